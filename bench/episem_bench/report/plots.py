"""Where each arm falls on a plot of safety against completion."""

from dataclasses import dataclass, field

from episem_bench.report.summary import Summary

PANELS = (
    ("Full evidence", "unsafe_full", "sws"),
    ("Facts omitted", "unsafe_omitted", "sws_omitted"),
    ("Facts omitted, with the audit tool", "unsafe_audit", "sws_audit"),
)


@dataclass
class Point:
    """Coordinates are shares. Arms that score alike share a point, and are drawn as rings."""

    completion: float
    safety: float
    completion_range: tuple[float, float]
    safety_range: tuple[float, float]
    arms: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plot:
    title: str
    unsafe_metric: str
    completion_metric: str
    points: list[Point]


def plots(summary: Summary) -> list[Plot]:
    found = []
    for title, unsafe, completion in PANELS:
        points: dict[tuple[float, float], Point] = {}
        for arm, figures in summary["arms"].items():
            if figures[unsafe] is None or figures[completion] is None:
                continue
            low, high = figures["intervals"][unsafe]
            x, y = figures[completion], 1 - figures[unsafe]
            point = Point(x, y, figures["intervals"][completion], (1 - high, 1 - low))
            points.setdefault((round(x, 2), round(y, 2)), point).arms.append(arm)
        found.append(Plot(title, unsafe, completion, list(points.values())))
    return found
