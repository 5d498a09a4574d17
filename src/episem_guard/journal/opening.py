"""From a URL to a journal. SQLAlchemy is imported only for a durable one."""

import logging
from typing import TYPE_CHECKING

from episem_guard.journal.base import Journal, JournalError
from episem_guard.journal.memory import MemoryJournal

if TYPE_CHECKING:
    from episem_guard.journal.database import Database
    from episem_guard.journal.durable import DurableJournal

_FORMS = "write sqlite:///receipts.db or postgresql://user:password@host/database"


def open_journal(url: str | None) -> Journal:
    """For a guard: creates the tables. A database that is down is tried again on each call."""
    if url is None:
        return MemoryJournal()
    from episem_guard.journal.database import UnavailableError
    from episem_guard.journal.durable import DurableJournal

    database = _database(url, create=True)
    try:
        _check(database)
    except UnavailableError as error:
        logging.getLogger("episem_guard").warning("Commits are withheld while %s", error)
    return DurableJournal(database)


def open_existing(url: str) -> "DurableJournal":
    """For an operator: creates nothing, and raises unless the journal can be read now."""
    from episem_guard.journal.durable import DurableJournal

    database = _database(url, create=False)
    _check(database)
    return DurableJournal(database)


def _check(database: "Database") -> None:
    try:
        with database.transaction("read"):
            pass
    except JournalError:
        database.disconnect()
        raise


def _database(text: str, *, create: bool) -> "Database":
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        # The text is not quoted, here or below: a password in the wrong place cannot be hidden.
        raise JournalError(f"the journal is not given as a URL; {_FORMS}") from None
    if url.drivername in ("sqlite", "sqlite+pysqlite"):
        from episem_guard.journal.sqlite import SQLite

        return SQLite(url, create=create)
    if url.drivername not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise JournalError(f"a journal cannot be kept in {url.drivername}; {_FORMS}")
    if "@" in f"{url.host}{url.database}":
        raise JournalError("the journal's URL has a second @; in a password, write it as %40")
    try:
        from episem_guard.journal.postgresql import PostgreSQL
    except ImportError as error:
        raise JournalError(
            "a PostgreSQL journal needs psycopg 3: install episem-guard with its `postgres` extra"
        ) from error
    try:
        return PostgreSQL(url, create=create)
    except ArgumentError:
        raise JournalError(f"the hosts in the journal's URL cannot be read; {_FORMS}") from None
