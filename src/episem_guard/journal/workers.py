"""The identity under which a process holds scopes.

A hold is a row that names a worker, and counts while that worker's presence lasts. So any number
of holds cost one lock, none expires, and all of them end with the process.
"""

import threading
import weakref
from collections import Counter
from collections.abc import Iterable

from episem_guard.journal.database import Database, Presence
from episem_guard.journal.forks import ForkAware


class Workers(ForkAware):
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._current: Presence | None = None
        self._users: Counter[Presence] = Counter()
        self._finalizer = weakref.finalize(self, _end_all, self._users)
        # At exit a tool may still be running. The lock goes when the process does.
        self._finalizer.atexit = False
        self.watch_forks()

    def enter(self) -> Presence:
        with self._lock:
            if self._current is not None:
                self._users[self._current] += 1
                return self._current
        fresh = self._database.appear()
        with self._lock:
            if self._current is None:
                self._current, self._users[fresh] = fresh, 0
            current = self._current
            self._users[current] += 1
        if current is not fresh:
            fresh.end()
        return current

    def leave(self, presence: Presence, *, retire: bool = False) -> None:
        """A retired presence ends with its last hold, which frees any row that it left behind."""
        with self._lock:
            if retire and presence is self._current:
                self._current = None
            self._users[presence] -= 1
            if self._users[presence] or presence is self._current:
                return
            del self._users[presence]
        presence.end()

    def close(self) -> None:
        """A tool that is still running keeps its scopes."""
        with self._lock:
            current = self._current
            if current is None:
                return
            self._users[current] += 1
        self.leave(current, retire=True)

    def start_afresh(self) -> None:
        _end_all(self._users)
        self._users.clear()
        self._lock, self._current = threading.Lock(), None


def _end_all(presences: Iterable[Presence]) -> None:
    for presence in presences:
        presence.end()
