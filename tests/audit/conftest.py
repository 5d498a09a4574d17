import pytest

from tests.audit.week import week, write
from tests.journal.conftest import day, opened, sqlite_day  # noqa: F401


@pytest.fixture(scope="session")
def week_url(tmp_path_factory):
    """Shared, so no test may write to it."""
    return write(f"sqlite:///{tmp_path_factory.mktemp('week') / 'receipts.db'}", week())
