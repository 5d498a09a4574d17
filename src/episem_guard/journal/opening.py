"""From a URL to a journal."""

from episem_guard.journal.base import Journal
from episem_guard.journal.memory import MemoryJournal


def open_journal(url: str | None) -> Journal:
    if url is None:
        return MemoryJournal()
    raise NotImplementedError
