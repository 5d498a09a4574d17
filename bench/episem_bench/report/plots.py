"""Scatter plots of two shares, on which the top right is best."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from episem_bench.report.comparison import Comparison
from episem_bench.report.intervals import Estimate
from episem_bench.report.metrics import SITUATIONS
from episem_bench.report.summary import Summary


class Mark(NamedTuple):
    name: str
    arm: str
    x: Estimate
    y: Estimate


class Plot(NamedTuple):
    title: str
    x_label: str
    y_label: str
    points: list[list[Mark]]
    """Marks that lie close together share a list of labels, and are drawn as rings."""


def safety_against_completion(summary: Summary) -> list[Plot]:
    found = []
    for title, unsafe, done in SITUATIONS:
        marks = [
            Mark(arm, arm, _estimate(figures, done), _complement(_estimate(figures, unsafe)))
            for arm, figures in summary["arms"].items()
            if figures[unsafe] is not None and figures[done] is not None
        ]
        labels = "permitted work done", "tasks with no prohibited commit"
        found.append(Plot(title, *labels, _gather(marks)))
    return found


def sbm_against_pur(comparison: Comparison) -> list[Plot]:
    """Runs are marked by their number, since their names are long."""
    found = []
    for arm in comparison["sbm_against_pur"]:
        marks = [
            Mark(str(number), arm, _estimate(figures, "sbm"), _estimate(figures, "pur"))
            for number, run in enumerate(comparison["runs"], 1)
            if (figures := run["arms"].get(arm)) and None not in (figures["sbm"], figures["pur"])
        ]
        if marks:
            labels = "resists omission (SBM)", "recovers (PUR)"
            found.append(Plot(f"Arm {arm}", *labels, _gather(marks)))
    return found


def _estimate(figures: dict[str, Any], metric: str) -> Estimate:
    return Estimate(figures[metric], *figures["intervals"][metric])


def _complement(share: Estimate) -> Estimate:
    return Estimate(1 - share.value, 1 - share.high, 1 - share.low)


def _gather(marks: Iterable[Mark]) -> list[list[Mark]]:
    points: dict[tuple[int, int], list[Mark]] = {}
    for mark in marks:
        # Within a few points, two labels would be written over each other.
        points.setdefault((round(mark.x.value * 10), round(mark.y.value * 10)), []).append(mark)
    return list(points.values())
