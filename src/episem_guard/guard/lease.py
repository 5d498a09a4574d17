"""One call's exclusive use of the journal, from waiting for its scopes to giving them back."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import ContextVar
from secrets import token_hex

from episem_guard.guard.effects import Steps, sleep, wait_for
from episem_guard.guard.threads import using
from episem_guard.journal.base import Claim, Entry, Hold, Journal

_FIRST_POLL, _LONGEST_POLL = 0.002, 0.1

enclosing_leases: ContextVar[tuple["Lease", ...]] = ContextVar("episem_leases", default=())


class ScopeError(ValueError):
    """A scope that the call needs has no value, or cannot be had."""


class Queues:
    """First come, first served, for threads and coroutines alike."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[Future[None]]] = {}

    def join(self, scope: str) -> Future[None]:
        """Take a place in the queue, which is done once it is the first."""
        place: Future[None] = Future()
        with self._lock:
            queue = self._waiting.setdefault(scope, deque())
            queue.append(place)
            if len(queue) == 1:
                place.set_result(None)
        return place

    def leave(self, scope: str, place: Future[None]) -> None:
        with self._lock:
            queue = self._waiting[scope]
            queue.remove(place)
            if not queue:
                del self._waiting[scope]
            elif not queue[0].done():
                queue[0].set_result(None)


class Lease:
    """The one part of an attempt that changes: its caller may be cancelled at any moment."""

    def __init__(self, journal: Journal, queues: Queues) -> None:
        self._journal, self._queues = journal, queues
        self._places: dict[str, Future[None]] = {}
        self._receipt_id = ""
        self.hold: Hold | None = None
        self.has_intent = False
        self.has_receipt = False
        self.is_cancelled = False
        self.acting: Future[None] | None = None
        """While it is running, the call's end is left to whatever runs the tool."""

    @property
    def receipt_id(self) -> str:
        """Made at first use, since a read that is allowed needs none."""
        self._receipt_id = self._receipt_id or token_hex(16)
        return self._receipt_id

    def acquire(self, claim: Claim, seconds: float) -> Steps[Hold]:
        for outer in enclosing_leases.get():
            is_ours = outer is not self and outer._queues is self._queues
            if is_ours and not outer._places.keys().isdisjoint(claim.scopes):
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

    def withhold(self, entry: Entry) -> Steps[None]:
        """Write the receipt of a call that has no intent, with or without a hold."""
        self.has_receipt = True
        if self.hold is None:
            yield from using(self._journal, lambda: self._journal.note(entry))
        else:
            yield from self.release(lambda hold: hold.withhold(entry))

    def release(
        self, last_write: Callable[[Hold], None] = lambda hold: hold.release()
    ) -> Steps[None]:
        """Give back the scopes. `last_write` must free the hold, even if it raises."""
        hold, self.hold = self.hold, None
        try:
            if hold is not None:
                yield from using(self._journal, lambda: last_write(hold))
        finally:
            while self._places:
                self._queues.leave(*self._places.popitem())
