"""What SQLite and PostgreSQL have in common: the schema, transactions and failures."""

import os
import secrets
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Insert, Table, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from episem_guard.journal import tables
from episem_guard.journal.base import JournalError
from episem_guard.journal.forks import ForkAware
from episem_guard.journal.stored import GENESIS

Mode = Literal["read", "snapshot", "write", "durable"]
"""Single statements; one consistent view; a write that a power cut may undo; one it may not."""

_SLOW_FAILURE = 1.0


class UnavailableError(JournalError):
    """The database did not answer, or refused. It may work later."""


class Presence(ABC):
    """A lock that the operating system or the server drops when this process dies."""

    def __init__(self) -> None:
        self.id = secrets.randbits(63)
        self._process = os.getpid()

    @property
    def is_inherited(self) -> bool:
        """Whether this is a copy in a child process."""
        return self._process != os.getpid()

    @abstractmethod
    def end(self) -> None:
        """Drop the lock. After a fork, drop only the child's copy of it."""


class Database(ForkAware, ABC):
    now: ColumnElement[int]
    """Microseconds since 1970, on the database's clock."""
    driver_error: type[Exception]

    def __init__(self, name: str, *, create: bool) -> None:
        self.name = name
        self._create = create
        self._ready = False
        self._closed = False
        self._stall: str | None = None
        self._probe = threading.Lock()

    @abstractmethod
    def _connect(self, mode: Mode) -> AbstractContextManager[Connection]:
        """A connection on which the transaction has begun. Leaving it rolls back."""

    @abstractmethod
    def _lock_schema(self, connection: Connection) -> None: ...

    @abstractmethod
    def disconnect(self) -> None: ...

    @abstractmethod
    def _appear(self) -> Presence: ...

    @abstractmethod
    def is_alive(self, connection: Connection, worker: int) -> bool:
        """Whether the presence with this id is still there."""

    @abstractmethod
    def insert_if_absent(self, table: Table) -> Insert: ...

    def appear(self) -> Presence:
        with self._reporting():
            return self._appear()

    @contextmanager
    def transaction(self, mode: Mode, *, insist: bool = False) -> Iterator[Connection]:
        """With `insist`, tries even while another caller is waiting on a stalled database."""
        with self._reporting(insist=insist):
            if not self._ready:
                self._prepare()
            with self._connect(mode) as connection:
                yield connection
                if mode != "read":
                    connection.commit()

    def close(self) -> None:
        self._closed = True
        self.disconnect()

    def start_afresh(self) -> None:
        self._probe = threading.Lock()

    def check_format(self, connection: Connection) -> None:
        found = connection.scalars(select(tables.head.c.format)).all()
        if len(found) != 1:
            raise JournalError(f"the journal {self.name} is damaged: episem_head must have one row")
        if found[0] != tables.FORMAT:
            raise JournalError(
                f"the journal {self.name} has format {found[0]}, and this release reads only"
                f" format {tables.FORMAT}; upgrade episem-guard"
            )

    def _prepare(self) -> None:
        with self._connect("read") as connection:
            exists = inspect(connection).has_table(tables.head.name)
        if not exists and not self._create:
            raise JournalError(f"{self.name} holds no journal; give the URL that the guard uses")
        with self._connect("read" if exists else "durable") as connection:
            if not exists:
                self._lock_schema(connection)
                tables.metadata.create_all(connection)
                if connection.scalar(select(tables.head.c.format)) is None:
                    first = {"format": tables.FORMAT, "position": 0, "hash": GENESIS}
                    connection.execute(tables.head.insert(), first)
                connection.commit()
            self.check_format(connection)
        self._ready = True

    @contextmanager
    def _reporting(self, *, insist: bool = False) -> Iterator[None]:
        if self._closed:
            raise JournalError(f"the journal {self.name} is closed")
        # After a timeout one caller tries again and the rest fail at once, so that no queue forms.
        stall = None if insist else self._stall
        if stall is not None and not self._probe.acquire(blocking=False):
            raise UnavailableError(stall)
        started = time.monotonic()
        try:
            yield
            self._stall = None
        except (SQLAlchemyError, OSError, self.driver_error) as error:
            problem = f"the journal {self.name} cannot be used: {self._cause(error)}"
            self._stall = problem if time.monotonic() - started > _SLOW_FAILURE else None
            raise UnavailableError(problem) from None
        finally:
            if stall is not None:
                self._probe.release()

    def _cause(self, error: Exception) -> str:
        # Later lines can quote the rows.
        return str(getattr(error, "orig", None) or error).partition("\n")[0]
