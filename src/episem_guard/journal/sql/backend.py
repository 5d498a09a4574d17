"""What SQLite and PostgreSQL each supply: transactions, and a worker's lock."""

import os
import secrets
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Literal

from sqlalchemy import Connection

from episem_guard.journal.sql.forks import ForkAware
from episem_guard.journal.sql.tables import Rows, SqlStep

Mode = Literal["read", "snapshot", "write", "durable"]
"""Short reads; one consistent view; a write that a power cut may undo; one that it may not."""


class RefusedError(Exception):
    """A batch broke a constraint, and none of it was written."""


class Presence(ForkAware):
    """A lock that lasts while this object is referred to, and never outlives its process.

    A hold is a row that names a presence, and counts while that lasts. So any number of holds cost
    one lock, none expires, and all of them end with the process.
    """

    def __init__(self, take: Callable[[int], Callable[[bool], None]]) -> None:
        """`take` gets the id. What it returns drops the lock, or a forked child's copy of it."""
        self.id = secrets.randbits(63)
        self._process = process = os.getpid()
        drop = take(self.id)
        self._end = weakref.finalize(self, lambda: drop(os.getpid() != process))
        # At exit a tool may still be running. The lock goes when the process does.
        self._end.atexit = False
        self.watch_forks()

    @property
    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    def start_afresh(self) -> None:
        self._end()


class Backend(ForkAware, ABC):
    driver_error: type[Exception]
    is_local = False
    """Whether all its workers are on this machine, and so have the same `tick`."""

    def __init__(self) -> None:
        self.users: weakref.WeakSet[object] = weakref.WeakSet()
        self._presence: Presence | None = None

    @abstractmethod
    def run(self, mode: Mode, steps: Sequence[SqlStep], then: Sequence[SqlStep] = ()) -> list[Rows]:
        """One transaction, in one round trip. Returns the rows of each of `steps`.

        With `then`, `steps` may be committed first, and free their locks before they are on disk.
        `then` must write a row, and waits for the disk on behalf of both.
        """

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def migrating(self) -> AbstractContextManager[Connection]:
        """A transaction that no other migration overlaps, and that may take any time."""

    @abstractmethod
    def _take_lock(self, worker: int) -> Callable[[bool], None]: ...

    @abstractmethod
    def disconnect(self) -> None:
        """Close what is open. Later work opens it again."""

    def wipe(self, *, thoroughly: bool) -> None:
        """Remove from the journal's own files what has left its tables. A server has none."""

    @property
    def worker(self) -> int | None:
        presence = self._presence
        return None if presence is None else presence.id

    def presence(self) -> Presence:
        presence = self._presence or Presence(self._take_lock)
        # If several threads get here at once, all but one of their locks end with their holds.
        self._presence = self._presence or presence
        return presence

    def retire(self, presence: Presence | None = None) -> None:
        """The lock ends with its last hold, which frees any row that was left behind."""
        if presence is None or presence is self._presence:
            self._presence = None

    def start_afresh(self) -> None:
        self._presence = None
