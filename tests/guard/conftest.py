import pytest

from tests.guard.shop import Shop


@pytest.fixture
def shop(sqlite_url):
    made = Shop(sqlite_url)
    yield made
    for guard in made.guards:
        guard.close()
