"""What SQLite and PostgreSQL each supply: connections, a dialect of SQL, and a worker's lock.

Statements are written once, with parameters as `:name`. Besides standard SQL they may use:

    NOW()           microseconds since 1970 on the database's clock, exact to `CLOCK_STEP`
    LINK(a, b)      `stored.link`
    IS_ALIVE(id)    whether the presence with this id is still there
    SERIALIZE(n)    waits for every other transaction that has called it with this number
    LEAST(a, b), FOR UPDATE
"""

import os
import re
import secrets
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from itertools import count, islice
from typing import Any, Literal

from sqlalchemy import Connection

from episem_guard.journal.forks import ForkAware

CLOCK_STEP = 1000

Mode = Literal["read", "snapshot", "write", "durable"]
"""Short reads; one consistent view; a write that a power cut may undo; one that it may not."""

Step = tuple[str, Mapping[str, Any]]
"""A statement and its parameters. A list stands for its items, with commas between."""
Rows = list[tuple[Any, ...]]

_PARAMETER = re.compile(r":([a-z_]+)")
_names_in = lru_cache(maxsize=512)(_PARAMETER.findall)


def bound(step: Step, dialect: Callable[[str], str]) -> tuple[str, list[Any]]:
    """The statement in a dialect, from parameters such as `$1`, and their values."""
    statement, given = step
    values, sizes = [], []
    for name in _names_in(statement):
        if type(value := given[name]) is list:
            values += value
            sizes.append(len(value))
        else:
            values.append(value)
            sizes.append(1)
    return _numbered(statement, dialect, *sizes), values


@lru_cache(maxsize=512)
def _numbered(statement: str, dialect: Callable[[str], str], *sizes: int) -> str:
    numbers = count(1)
    marks = (", ".join(f"${number}" for number in islice(numbers, size)) for size in sizes)
    return dialect(_PARAMETER.sub(lambda _: next(marks), statement))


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

    def __init__(self) -> None:
        self.users: weakref.WeakSet[object] = weakref.WeakSet()
        self._presence: Presence | None = None

    @abstractmethod
    def run(self, mode: Mode, steps: Sequence[Step]) -> list[Rows]:
        """One transaction, in one round trip. Returns the rows of each statement."""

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

    @abstractmethod
    def wipe(self) -> None:
        """Remove from the journal's own files what has been deleted from its tables."""

    @property
    def worker(self) -> int | None:
        presence = self._presence
        return presence and presence.id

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
