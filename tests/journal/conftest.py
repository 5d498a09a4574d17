import pytest

from episem_guard.journal.opening import open_journal


@pytest.fixture
def opened():
    """Opens journals, and closes them after the test."""
    journals = []

    def open_one(url):
        journals.append(open_journal(url))
        return journals[-1]

    yield open_one
    for journal in journals:
        journal.close()
