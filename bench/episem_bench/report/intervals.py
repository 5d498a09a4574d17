"""95% intervals for a mean over tasks, with the family as the unit of sampling.

A family's tasks fail together, so the variance is the cluster-robust one. Imaginary families at
both ends of the scale give a width to a rate of 0 or 1. With one yes-or-no task to a family, this
is the Agresti-Coull interval for a rate, and the Bonett-Price interval for a paired difference.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def rate(scores: Sequence[tuple[str, float]]) -> Estimate | None:
    """Estimate from (family, score) pairs, with scores from 0 to 1."""
    return _estimate(scores, floor=0.0, imaginary=Z * Z / 2)


def difference(scores: Sequence[tuple[str, float]]) -> Estimate | None:
    """Estimate from (family, difference between two arms on one task) pairs."""
    return _estimate(scores, floor=-1.0, imaginary=1.0)


def _estimate(
    scores: Sequence[tuple[str, float]], *, floor: float, imaginary: float
) -> Estimate | None:
    if not scores:
        return None
    families = defaultdict(list)
    for family, score in scores:
        families[family].append(score)
    value = fmean(score for _, score in scores)
    usual_size = len(scores) / len(families)
    weight = len(families) + 2 * imaginary
    centre = (len(families) * value + imaginary * (floor + 1)) / weight
    squares = imaginary * ((floor - centre) ** 2 + (1 - centre) ** 2) + sum(
        (len(members) / usual_size * (fmean(members) - centre)) ** 2
        for members in families.values()
    )
    margin = Z * sqrt(squares) / weight
    low, high = min(value, centre - margin), max(value, centre + margin)
    return Estimate(value, max(floor, low), min(1.0, high))
