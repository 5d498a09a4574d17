"""One commit's exclusive use of the journal, from waiting for its scopes to giving them back."""

import random
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from typing import TypeVar

from episem_guard.guard.effects import Steps, sleep, to_its_end, wait_for
from episem_guard.guard.scopes import Queues, ScopeError
from episem_guard.journal.base import Claim, Entry, Hold, Journal

T = TypeVar("T")
_FIRST_POLL, _LONGEST_POLL = 0.002, 0.1

enclosing_leases: ContextVar[tuple["Lease", ...]] = ContextVar("episem_leases", default=())


def using(journal: Journal, work: Callable[[], T]) -> Steps[T]:
    """Do something with the journal without blocking an event loop."""
    result: T = (yield to_its_end(work)) if journal.is_durable else work()
    return result


class Lease:
    """Its state is set by the work itself, since the caller may be cancelled meanwhile."""

    def __init__(self, journal: Journal, queues: Queues) -> None:
        self._journal, self._queues = journal, queues
        self._places: dict[str, Future[None]] = {}
        self.hold: Hold | None = None
        self.has_intent = False

    def acquire(self, claim: Claim, seconds: float) -> Steps[Hold]:
        for outer in enclosing_leases.get():
            if outer._queues is self._queues and not outer._places.keys().isdisjoint(claim.scopes):
                raise ScopeError(
                    "it was called from inside another commit in the same scope, which it would"
                    " wait for without end; classify the outer tool as unguarded"
                )
        deadline = time.monotonic() + seconds
        busy = ScopeError(f"another commit held its scope for more than {seconds:g} s")
        for scope in claim.scopes:
            place = self._places[scope] = self._queues.join(scope)
            if not place.done():
                yield wait_for(place, max(0.0, deadline - time.monotonic()))
            if not place.done():
                raise busy
        pause = _FIRST_POLL
        while (hold := (yield from using(self._journal, lambda: self._claim(claim)))) is None:
            if time.monotonic() > deadline:
                raise busy
            yield sleep(random.uniform(0, pause))
            pause = min(2 * pause, _LONGEST_POLL)
        return hold

    def _claim(self, claim: Claim) -> Hold | None:
        self.hold = self._journal.claim(claim)
        return self.hold

    def declare(self, entry: Entry) -> Steps[None]:
        """Write the intent to run."""

        def begin() -> None:
            if self.hold is None:
                raise ScopeError("its scopes are not held")
            self.hold.begin(entry)
            self.has_intent = True

        return using(self._journal, begin)

    def release(
        self, last_write: Callable[[Hold], None] = lambda hold: hold.release()
    ) -> Steps[None]:
        """`last_write` must free the hold, even if it raises."""
        hold, self.hold = self.hold, None
        try:
            if hold is not None:
                yield from using(self._journal, lambda: last_write(hold))
        finally:
            while self._places:
                self._queues.leave(*self._places.popitem())
