"""The calls of one tool in one scope, as they stood at any point of the journal.

A receipt stores a bookmark into these, and not a copy, so its size does not grow with its history.
"""

import threading
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

from episem_guard.journal.base import Bookmark, Entry, JournalError
from episem_guard.journal.receipt import PastCommits, Receipt
from episem_guard.policy.model import Commit

FOREVER = 2**62
"""More microseconds than any window has."""
MAX_CACHED_CALLS = 250_000
MAX_CACHED_TIMELINES = 1_024
MAX_CACHED_BYTES = 16 * 2**20
"""Of arguments, as they are stored."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_position = attrgetter("position")


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def moment(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND


def window_of(commit: Commit) -> int:
    window = commit.history_window
    return FOREVER if window is None else min(window // _MICROSECOND, FOREVER)


def is_bypassed(receipt: Receipt) -> bool:
    """Whether something else answered in the tool's place, and nobody has settled what it did."""
    is_unjudged = receipt.outcome == "in_doubt" and not receipt.inputs.evaluated
    return is_unjudged and [rule.name for rule in receipt.rules] == ["bypassed"]


@dataclass(slots=True)
class Past:
    """A commit that was begun."""

    position: int
    at: int
    call: dict[str, Any]
    """`{args, at}`, as rules read it."""
    flips: tuple[int, ...] = ()
    """The positions at which it was found not to have run, then to have run, and so on."""
    size: int = 0
    bypassed: str | None = None
    """Its receipt's id, for as long as nobody knows what was done in the tool's place."""

    def learn(self, position: int, may_have_run: bool) -> None:
        if may_have_run == len(self.flips) % 2:
            self.flips += (position,)


class Timeline:
    def __init__(self) -> None:
        self.since = -FOREVER
        """It may lack calls from before this time."""
        self.read_up_to = 0
        """How far its owner has filled it."""
        self.size = 0
        self.bypassed: dict[int, Past] = {}
        self._pasts: list[Past] = []
        # The latest time so far. A clock can step back, so the times themselves may be unsorted.
        self._reach: list[int] = []

    def __len__(self) -> int:
        return len(self._pasts)

    @property
    def latest(self) -> int:
        return self._reach[-1] if self._reach else 0

    def put(self, past: Past) -> None:
        self.size += past.size
        self.bypassed.pop(past.position, None)
        if past.bypassed:
            self.bypassed[past.position] = past
        place = bisect_left(self._pasts, past.position, key=_position)
        if place < len(self._pasts) and self._pasts[place].position == past.position:
            self.size -= self._pasts[place].size
            self._pasts[place] = past
            return
        self._pasts.insert(place, past)
        del self._reach[place:]
        for later in self._pasts[place:]:
            self._reach.append(max(later.at, self.latest))

    def calls(self, since: int, position: int) -> list[dict[str, Any]]:
        """Those from a time on that were executed or in doubt at a position, oldest first."""
        start = bisect_left(self._reach, since)
        stop = bisect_right(self._pasts, position, key=_position)
        return [
            past.call
            for past in self._pasts[start:stop]
            if past.at >= since and not (past.flips and bisect_right(past.flips, position) % 2)
        ]

    def is_mostly_before(self, since: int) -> bool:
        return 2 * bisect_left(self._reach, since) > len(self)


class Timelines:
    """A bounded cache. A timeline is taken out while in use, so no two threads share one."""

    def __init__(self, *, keeps_latest: bool = False) -> None:
        """With `keeps_latest`, the timeline that was last in use stays, whatever its size."""
        self._lock, self._keeps_latest = threading.Lock(), keeps_latest
        self._kept: OrderedDict[Hashable, Timeline] = OrderedDict()
        self._calls = self._size = 0

    def take(self, key: Hashable) -> Timeline:
        with self._lock:
            return self._remove(key)

    def keep(self, key: Hashable, timeline: Timeline) -> None:
        if not timeline or (timeline.size > MAX_CACHED_BYTES and not self._keeps_latest):
            return
        with self._lock:
            self._remove(key)
            self._kept[key] = timeline
            self._calls, self._size = self._calls + len(timeline), self._size + timeline.size
            while len(self._kept) > (1 if self._is_full() else MAX_CACHED_TIMELINES):
                self._remove(next(iter(self._kept)))

    def _is_full(self) -> bool:
        return self._calls > MAX_CACHED_CALLS or self._size > MAX_CACHED_BYTES

    def _remove(self, key: Hashable) -> Timeline:
        timeline = self._kept.pop(key, Timeline())
        self._calls, self._size = self._calls - len(timeline), self._size - timeline.size
        return timeline


def bypass_problem(since: int, timelines: Mapping[str, Timeline]) -> str | None:
    for tool, timeline in timelines.items():
        for past in timeline.bypassed.values():
            if past.bypassed and past.at >= since:
                return (
                    f"history is unknown: something answered a call of {tool} in the tool's place."
                    " An operator must say whether it ran:"
                    f" `episem-guard receipts settle {past.bypassed}`"
                )
    return None


def read(
    scope: str, since: int, timelines: Mapping[str, Timeline]
) -> tuple[dict[str, list[dict[str, Any]]], Bookmark]:
    """The history of each tool as it stands, and the bookmark that will give it again."""
    history = {tool: line.calls(since, line.read_up_to) for tool, line in timelines.items()}
    tools = {
        tool: {"count": len(history[tool]), "position": line.read_up_to, "until": line.latest}
        for tool, line in timelines.items()
    }
    return history, {"scope": scope, "since": since, "tools": tools}


def bookmark_of(entry: Entry, of_hold: Bookmark | None) -> Bookmark | None:
    """None where the receipt has no calls to refer to."""
    history = entry.receipt.inputs.history
    if history is not None and entry.bookmark is not None:
        return entry.bookmark
    if not any((history or {}).values()):
        return None
    if of_hold is None:
        raise JournalError("a receipt's history must be one that the journal gave")
    return of_hold


def with_history(receipt: Receipt, history: Mapping[str, PastCommits]) -> Receipt:
    inputs = receipt.inputs.model_copy(update={"history": history})
    return receipt.model_copy(update={"inputs": inputs})
