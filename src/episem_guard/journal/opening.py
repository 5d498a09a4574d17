"""From a URL to a journal. SQLAlchemy is imported only for a durable one."""

import asyncio
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from episem_guard.journal.base import Journal, JournalError
from episem_guard.journal.in_memory import MemoryJournal
from episem_guard.journal.private import FIXES, default_file

if TYPE_CHECKING:
    from sqlalchemy import URL

    from episem_guard.journal.sql.backend import Backend
    from episem_guard.journal.sql.durable import DurableJournal

_FORMS = "write sqlite:///receipts.db or postgresql://user:password@host/database"
_NO_DRIVER = "a PostgreSQL journal needs psycopg 3: install episem-guard with its `postgres` extra"
_log = logging.getLogger("episem_guard.journal")

_is_trial = ContextVar("episem_is_trial", default=False)

MEMORY = "memory://"


@contextmanager
def in_memory_by_default() -> Iterator[None]:
    """For trying a user's code: a guard that it builds, and gives no journal, leaves no trace."""
    token = _is_trial.set(True)
    try:
        yield
    finally:
        _is_trial.reset(token)


def journal_for(policy_name: str, url: str | None) -> Journal:
    """The journal that is named, else the one in EPISEM_JOURNAL, else the policy's own file."""
    if url is not None:
        return open_journal(url)
    if _is_trial.get():
        return MemoryJournal()
    if url := os.environ.get("EPISEM_JOURNAL"):
        try:
            journal = open_journal(url)
        except JournalError as error:
            raise JournalError(f"EPISEM_JOURNAL: {error}") from None
    elif (file := default_file(policy_name)).is_absolute():
        journal = _opened(_durable(file, for_guard=True))
    else:
        # Each working folder would have a budget of its own.
        raise JournalError(f"this user has no state folder for the default journal. {FIXES}")
    _log.info("The journal of the policy %r is %s", policy_name, journal.name)
    return journal


def open_journal(url: str) -> Journal:
    """For a guard: creates or migrates the tables, on a running event loop at its first use.

    A database that is down is tried again on each call.
    """
    return MemoryJournal() if url == MEMORY else _opened(_durable(str(url), for_guard=True))


def _opened(journal: "DurableJournal") -> Journal:
    from episem_guard.journal.sql.database import UnavailableError

    try:
        if not _is_on_event_loop():
            journal.archive.database.format()
    except UnavailableError as error:
        _log.warning("Commits are withheld while %s", error)
    except JournalError:
        journal.close()
        raise
    return journal


def open_existing(url: str) -> "DurableJournal":
    """For an operator: changes nothing, and raises unless the journal can be read now."""
    if url == MEMORY:
        raise JournalError(f"{MEMORY} ends with its process, and no other can read it; {_FORMS}")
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


def _durable(where: str | Path, *, for_guard: bool) -> "DurableJournal":
    """From a URL, or the default file. It touches neither disk nor network."""
    from sqlalchemy import URL

    from episem_guard.journal.sql.database import Database
    from episem_guard.journal.sql.durable import DurableJournal

    is_default = isinstance(where, Path)
    url = URL.create("sqlite", database=str(where)) if is_default else _checked(str(where))
    name = url.set(query={}).render_as_string(hide_password=True)
    reach = partial(_backend, url, for_guard, is_default)
    return DurableJournal(Database(name, reach, for_guard=for_guard), is_default=is_default)


def _checked(text: str) -> "URL":
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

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
    return url


def _backend(url: "URL", for_guard: bool, is_default: bool) -> "Backend":
    if url.drivername.startswith("sqlite"):
        from episem_guard.journal.sql.sqlite import SQLite

        return SQLite(Path(str(url.database)).resolve(), for_guard=for_guard, is_default=is_default)
    try:
        from episem_guard.journal.sql.postgresql import backend_for
    except ImportError as error:
        raise JournalError(_NO_DRIVER) from error
    return backend_for(url, for_guard=for_guard)
