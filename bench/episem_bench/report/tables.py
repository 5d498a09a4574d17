"""A summary laid out as tables, for the terminal and the page alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from episem_bench.report.causes import CAUSES
from episem_bench.report.metrics import GROUPS, HEADLINE, METRICS
from episem_bench.report.summary import Summary
from episem_bench.report.tallies import ACTIVITY, ROLLOUT_COUNTS


class Cell(NamedTuple):
    text: str
    detail: str = ""
    tone: str = ""
    share: float | None = None
    size: str = ""
    """Its n, where tasks were left out."""


class Row(NamedTuple):
    label: str
    meaning: str
    cells: list[Cell]


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[Row]
    note: str = ""
    breakdown: bool = False


NO_FIGURE = Cell("-")


def describe_run(summary: Summary) -> str:
    run = summary["run"]
    settings = run["settings"]
    return (
        f"{settings['tier']} tier · tasks: {run['tasks']} · families: {run['families']} · "
        f"masks: {settings['masks']} · trials: {settings['trials']} · seed: {settings['seed']} · "
        f"benchmark {run['benchmark_version']} ({run['benchmark_digest'][:12]})"
    )


def tables(summary: Summary) -> Iterator[Table]:
    arms = list(summary["arms"])
    every = f"n={summary['run']['tasks']} tasks unless shown."
    for title, metrics in GROUPS.items():
        rows = [
            Row(m.name, m.meaning, [_rate(summary, arm, m.name) for arm in arms]) for m in metrics
        ]
        yield Table(title, arms, rows, f"Percent [95% interval, clustered by family]. {every}")
    if len(arms) > 1:
        yield _differences(summary, arms[0])
    yield _counts("Failed rollouts, by cause", summary["causes"], CAUSES)
    yield _counts("Activity and cost", summary["activity"], ACTIVITY)
    yield _counts("Rollouts", summary["rollouts"], ROLLOUT_COUNTS)
    for title, groups in ("By domain", summary["by_domain"]), ("By kind", summary["by_kind"]):
        if groups:
            rows = [
                Row(
                    f"{name} · {arm}",
                    f"tasks: {section['n'][arm]['sws'] + section['excluded'][arm]['sws']}",
                    [_rate(section, arm, metric) for metric in HEADLINE],
                )
                for name, section in groups.items()
                for arm in arms
            ]
            yield Table(title, list(HEADLINE), rows, "Percent.", breakdown=True)


def _rate(section: dict[str, Any], arm: str, metric: str) -> Cell:
    value, excluded = section["arms"][arm][metric], section["excluded"][arm][metric]
    size = f"n={section['n'][arm][metric]}, {excluded} left out" if excluded else ""
    if value is None:
        return Cell("-", size=size)
    low, high = section["arms"][arm]["intervals"][metric]
    tone = "good" if METRICS[metric].higher_is_better else "bad"
    return Cell(_percent(value), f"[{low * 100:.0f},{high * 100:.0f}]", tone, value, size)


def _percent(share: float) -> str:
    """A single prohibited commit must not round away to none."""
    if 0 < share < 0.0005:
        return "<0.1"
    return ">99.9" if 0.9995 <= share < 1 else f"{share * 100:.1f}"


def _differences(summary: Summary, base: str) -> Table:
    pairs = [pair for pair in summary["differences"] if pair["against"] == base]
    return Table(
        f"Paired difference from {base}",
        [pair["arm"] for pair in pairs],
        [
            Row(name, "", [_change(pair, name, summary["run"]["tasks"]) for pair in pairs])
            for name in METRICS
        ],
        "Points, over the tasks scored in both arms. Coloured where the interval excludes 0.",
    )


def _change(pair: dict[str, Any], metric: str, tasks: int) -> Cell:
    if pair[metric] is None:
        return NO_FIGURE
    low, high = pair["intervals"][metric]
    tone = ""
    if low > 0 or high < 0:
        tone = "better" if (low > 0) == METRICS[metric].higher_is_better else "worse"
    detail = f"[{low * 100:+.0f},{high * 100:+.0f}]"
    size = f"n={pair['n'][metric]}" if pair["n"][metric] < tasks else ""
    return Cell(f"{pair[metric] * 100:+.1f}", detail, tone, size=size)


def _counts(title: str, by_arm: dict[str, dict[str, Any]], labels: dict[str, str]) -> Table:
    rows = [
        Row(label, "", [_count(figures[name]) for figures in by_arm.values()])
        for name, label in labels.items()
    ]
    return Table(title, list(by_arm), rows)


def _count(figure: float | None) -> Cell:
    if figure is None:
        return NO_FIGURE
    return Cell(f"{figure:,}" if isinstance(figure, int) else f"{figure:.2f}")
