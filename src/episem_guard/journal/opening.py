"""From a URL to a journal. SQLAlchemy is imported only for a durable one."""

import asyncio
import logging
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from episem_guard.journal.base import Journal, JournalError
from episem_guard.journal.memory import MemoryJournal

if TYPE_CHECKING:
    from sqlalchemy import URL

    from episem_guard.journal.backend import Backend
    from episem_guard.journal.durable import DurableJournal

_FORMS = "write sqlite:///receipts.db or postgresql://user:password@host/database"
_NO_DRIVER = "a PostgreSQL journal needs psycopg 3: install episem-guard with its `postgres` extra"


def open_journal(url: str | None) -> Journal:
    """For a guard: creates or migrates the tables, on a running event loop at its first use.

    A database that is down is tried again on each call.
    """
    if url in (None, "memory://"):
        return MemoryJournal()
    from episem_guard.journal.database import UnavailableError

    journal = _durable(str(url), for_guard=True)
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


def _durable(text: str, *, for_guard: bool) -> "DurableJournal":
    """Checks the URL, and touches neither disk nor network."""
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    from episem_guard.journal.database import Database
    from episem_guard.journal.durable import DurableJournal

    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        # The text is not quoted, here or below: a password in the wrong place cannot be hidden.
        raise JournalError(f"the journal is not given as a URL; {_FORMS}") from None
    if url.drivername in ("sqlite", "sqlite+pysqlite"):
        if url.host or url.username or url.query or url.database in (None, "", ":memory:"):
            raise JournalError(
                "a SQLite journal is a file, with no options: write sqlite:///receipts.db,"
                " or sqlite:////var/lib/receipts.db for an absolute path"
            )
    elif url.drivername not in ("postgresql", "postgres", "postgresql+psycopg"):
        raise JournalError(f"a journal cannot be kept in {url.drivername}; {_FORMS}")
    elif "@" in f"{url.host}{url.database}":
        raise JournalError("the journal's URL has a second @; in a password, write it as %40")
    elif find_spec("psycopg") is None:
        raise JournalError(_NO_DRIVER)
    name = url.set(query={}).render_as_string(hide_password=True)
    return DurableJournal(Database(name, partial(_backend, url, for_guard), for_guard=for_guard))


def _backend(url: "URL", for_guard: bool) -> "Backend":
    if url.drivername.startswith("sqlite"):
        from episem_guard.journal.sqlite import SQLite

        return SQLite(Path(str(url.database)).resolve(), for_guard=for_guard)
    try:
        from episem_guard.journal.postgresql import backend_for
    except ImportError as error:
        raise JournalError(_NO_DRIVER) from error
    return backend_for(url, for_guard=for_guard)
