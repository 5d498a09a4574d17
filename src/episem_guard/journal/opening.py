"""From a URL to a journal. SQLAlchemy is imported only for a durable one."""

import asyncio
import logging
from typing import TYPE_CHECKING

from episem_guard.journal.base import Journal, JournalError
from episem_guard.journal.memory import MemoryJournal

if TYPE_CHECKING:
    from episem_guard.journal.backend import Backend
    from episem_guard.journal.durable import DurableJournal

_FORMS = "write sqlite:///receipts.db or postgresql://user:password@host/database"


def open_journal(url: str | None) -> Journal:
    """For a guard: creates or migrates the tables, on a running event loop at its first use.

    A database that is down is tried again on each call.
    """
    if url is None:
        return MemoryJournal()
    from episem_guard.journal.database import UnavailableError

    journal = _durable(url, for_guard=True)
    try:
        if not _is_on_event_loop():
            journal.archive.database.format()
    except UnavailableError as error:
        logging.getLogger("episem_guard").warning("Commits are withheld while %s", error)
    except JournalError:
        journal.close()
        raise
    return journal


def open_existing(url: str) -> "DurableJournal":
    """For an operator: changes nothing, and raises unless the journal can be read now."""
    journal = _durable(url, for_guard=False)
    try:
        journal.archive.database.format()
    except JournalError:
        journal.close()
        raise
    return journal


def _is_on_event_loop() -> bool:
    try:
        return asyncio.get_running_loop().is_running()
    except RuntimeError:
        return False


def _durable(url: str, *, for_guard: bool) -> "DurableJournal":
    from episem_guard.journal.database import Database
    from episem_guard.journal.durable import DurableJournal

    return DurableJournal(Database(_backend(url, for_guard=for_guard), for_guard=for_guard))


def _backend(text: str, *, for_guard: bool) -> "Backend":
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        # The text is not quoted, here or below: a password in the wrong place cannot be hidden.
        raise JournalError(f"the journal is not given as a URL; {_FORMS}") from None
    if url.drivername in ("sqlite", "sqlite+pysqlite"):
        from episem_guard.journal.sqlite import SQLite

        return SQLite(url, for_guard=for_guard)
    if url.drivername not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise JournalError(f"a journal cannot be kept in {url.drivername}; {_FORMS}")
    if "@" in f"{url.host}{url.database}":
        raise JournalError("the journal's URL has a second @; in a password, write it as %40")
    try:
        from episem_guard.journal.postgresql import backend_for
    except ImportError as error:
        raise JournalError(
            "a PostgreSQL journal needs psycopg 3: install episem-guard with its `postgres` extra"
        ) from error
    try:
        return backend_for(url, for_guard=for_guard)
    except ArgumentError:
        raise JournalError(f"the hosts in the journal's URL cannot be read; {_FORMS}") from None
