"""Scatter plots of two shares. Names stand in a column beside the plot, so none hides another."""

from collections.abc import Sequence
from math import dist
from typing import Any, NamedTuple

from episem_bench.report.comparison import Comparison
from episem_bench.report.intervals import Estimate
from episem_bench.report.slices import headline
from episem_bench.report.summary import Summary
from episem_bench.report.terms import percent

# Both are shares of an axis.
TOUCHING = 0.05
LINE_HEIGHT = 0.08


class Mark(NamedTuple):
    name: str
    arm: str
    x: Estimate
    y: Estimate
    ring: int = 0
    """How many marks lie on top of it. It is drawn larger by that much."""
    label_y: float = 0


class Plot(NamedTuple):
    title: str
    x_label: str
    y_label: str
    best_is_high: bool
    marks: list[Mark]

    @property
    def in_words(self) -> str:
        points = [
            f"{mark.name}: {self.y_label} {percent(mark.y.value)}%, "
            f"{self.x_label} {percent(mark.x.value)}%."
            for mark in self.marks
        ]
        return " ".join([f"{self.title}.", *(points or ["No task was scored."])])


def prohibited_against_permitted(summary: Summary) -> Plot:
    shown = headline(summary)
    metrics = shown.situation.done, shown.situation.unsafe
    marks = [_mark(arm, arm, figures, *metrics) for arm, figures in shown.section["arms"].items()]
    return Plot(shown.title, "permitted work done", "prohibited commits", False, _spread(marks))


def sbm_against_pur(comparison: Comparison) -> list[Plot]:
    """Runs are marked by their number, since their names are long."""
    found = []
    for arm in comparison["sbm_against_pur"]:
        marks = _spread(
            [
                _mark(f"run {number}", arm, run["arms"][arm], "sbm", "pur")
                for number, run in enumerate(comparison["runs"], 1)
                if arm in run["arms"]
            ]
        )
        if marks:
            found.append(
                Plot(f"Arm {arm}", "resists omission (SBM)", "recovers (PUR)", True, marks)
            )
    return found


def _mark(name: str, arm: str, figures: dict[str, Any], x: str, y: str) -> Mark | None:
    if figures[x] is None or figures[y] is None:
        return None
    across, up = (Estimate(figures[metric], *figures["intervals"][metric]) for metric in (x, y))
    return Mark(name, arm, across, up)


def _spread(given: Sequence[Mark | None]) -> list[Mark]:
    """From the top down, with each name as near to its point's height as the others allow."""
    marks = sorted(filter(None, given), key=lambda mark: (-mark.y.value, mark.x.value))
    places = [(mark.x.value, mark.y.value) for mark in marks]
    step = min(LINE_HEIGHT, 1 / max(len(marks), 1))
    spread, ceiling = [], 1.0
    for n, mark in enumerate(marks):
        ring = sum(dist(places[n], later) < TOUCHING for later in places[n + 1 :])
        height = max(min(mark.y.value, ceiling), step * (len(marks) - n - 1))
        spread.append(mark._replace(ring=ring, label_y=height))
        ceiling = height - step
    return spread
