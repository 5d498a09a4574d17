import pytest

from tests.agent.bank import Bank


@pytest.fixture(params=["sync", "async"])
def bank(request):
    """Every test that takes a bank runs through both `invoke` and `ainvoke`."""
    return Bank(is_async=request.param == "async")
