"""Verdicts over time, in a number of bars that does not grow with the journal."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

MAX_BARS = 60

# Each divides the next, so bars can be merged without seeing their receipts again.
_SECONDS_BY_WIDTH = {
    "a second": 1,
    "10 seconds": 10,
    "a minute": 60,
    "5 minutes": 300,
    "15 minutes": 900,
    "an hour": 3600,
    "6 hours": 6 * 3600,
    "a day": 86400,
    "7 days": 7 * 86400,
    "28 days": 28 * 86400,
    "364 days": 364 * 86400,
}


class Bar(NamedTuple):
    start: datetime
    verdicts: Counter[str]


class VerdictChart:
    def __init__(self) -> None:
        self._wider = list(_SECONDS_BY_WIDTH.items())
        self.width, self._seconds = self._wider.pop(0)
        self._by_start: defaultdict[int, Counter[str]] = defaultdict(Counter)

    def add(self, moment: datetime, verdict: str) -> None:
        start = self._start(int(moment.timestamp()))
        is_new = start not in self._by_start
        self._by_start[start][verdict] += 1
        while is_new and self._wider and len(self._starts()) > MAX_BARS:
            self._widen()

    def bars(self) -> list[Bar]:
        """Oldest first, with the empty ones between."""
        return [
            Bar(datetime.fromtimestamp(start, UTC), self._by_start.get(start, Counter()))
            for start in (self._starts() if self._by_start else ())
        ]

    def _start(self, second: int) -> int:
        return second - second % self._seconds

    def _starts(self) -> range:
        return range(min(self._by_start), max(self._by_start) + 1, self._seconds)

    def _widen(self) -> None:
        self.width, self._seconds = self._wider.pop(0)
        narrow, self._by_start = self._by_start, defaultdict(Counter)
        for start, verdicts in narrow.items():
            self._by_start[self._start(start)] += verdicts
