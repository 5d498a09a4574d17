"""Timing two things side by side."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Row(NamedTuple):
    name: str
    figures: str
    ratio: float | None = None
    goal: float | None = None

    @property
    def is_met(self) -> bool:
        return self.goal is None or (self.ratio is not None and self.ratio <= self.goal)


def compare(
    name: str,
    ours: Callable[[], object],
    theirs: Callable[[], object],
    *,
    rounds: int,
    calls: int = 1,
    goal: float | None = None,
) -> Row:
    """The median ratio over alternating rounds, so that drift in the machine affects both."""
    _seconds(ours, calls), _seconds(theirs, calls)
    pairs = []
    for number in range(rounds):
        order = 1 if number % 2 else -1
        pairs.append([_seconds(work, calls) for work in (ours, theirs)[::order]][::order])
    medians = (_duration(statistics.median(side)) for side in zip(*pairs, strict=True))
    ratio = statistics.median(mine / other for mine, other in pairs)
    return Row(name, " against ".join(medians), ratio, goal)


def _seconds(work: Callable[[], object], calls: int) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - began) / calls


def _duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"
