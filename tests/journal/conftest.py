import pytest

from episem_guard.journal.opening import open_journal
from tests.journal.entries import restored


@pytest.fixture
def opened():
    """Opens journals, and closes them after the test."""
    journals = []

    def open_one(url):
        journals.append(open_journal(url or "memory://"))
        return journals[-1]

    yield open_one
    for journal in journals:
        journal.close()


@pytest.fixture
def journal(journal_url, opened):
    return opened(journal_url)


@pytest.fixture
def day(durable_url):
    """The URL of a journal that holds the receipts of the format 1 sample."""
    return restored(durable_url)


@pytest.fixture
def sqlite_day(sqlite_url):
    return restored(sqlite_url)
