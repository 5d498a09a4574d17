"""One commit's exclusive use of the journal, from waiting for its scopes to giving them back."""

import random
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import TypeVar

from episem_guard.guard.effects import Steps, off_the_loop, sleep, wait_for
from episem_guard.guard.scopes import Queues, ScopeError
from episem_guard.journal.base import Hold, Journal

T = TypeVar("T")
_FIRST_POLL, _LONGEST_POLL = 0.002, 0.1

enclosing_leases: ContextVar[tuple["Lease", ...]] = ContextVar("episem_leases", default=())


class Lease:
    def __init__(self, journal: Journal, queues: Queues) -> None:
        self.journal, self._queues = journal, queues
        self._places: dict[str, Future[None]] = {}
        self.hold: Hold | None = None

    def use(self, work: Callable[[], T]) -> Steps[T]:
        """Do something with the journal without blocking an event loop."""
        result: T = (yield off_the_loop(work)) if self.journal.is_durable else work()
        return result

    def acquire(self, scopes: list[str], seconds: float) -> Steps[None]:
        for outer in enclosing_leases.get():
            if outer._queues is self._queues and not outer._places.keys().isdisjoint(scopes):
                raise ScopeError(
                    "it was called from inside another commit in the same scope, which it would"
                    " wait for without end; classify the outer tool as unguarded"
                )
        deadline = time.monotonic() + seconds
        busy = ScopeError(f"another commit held its scope for more than {seconds:g} s")
        for scope in scopes:
            place = self._places[scope] = self._queues.join(scope)
            if not place.done():
                yield wait_for(place, max(0.0, deadline - time.monotonic()))
            if not place.done():
                raise busy
        pause = _FIRST_POLL
        while not (yield from self.use(lambda: self._try_hold(scopes))):
            if time.monotonic() > deadline:
                raise busy
            yield sleep(random.uniform(0, pause))
            pause = min(2 * pause, _LONGEST_POLL)

    def _try_hold(self, scopes: list[str]) -> bool:
        # Stored here and not by the caller, who may have been cancelled meanwhile.
        self.hold = self.journal.try_hold(scopes)
        return self.hold is not None

    def release(self) -> Steps[None]:
        try:
            if self.hold is not None:
                yield from self.use(self.hold.release)
        finally:
            self.hold = None
            while self._places:
                self._queues.leave(*self._places.popitem())
