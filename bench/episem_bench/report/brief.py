"""The small tables of the terminal report, in lines of at most 80 columns."""

from collections.abc import Iterator, Sequence
from typing import Any

from episem_bench.report.metrics import HIDDEN, RECOVERABLE, SITUATIONS
from episem_bench.report.slices import headline, is_silent, main_arms
from episem_bench.report.summary import Summary
from episem_bench.report.tables import DONE, UNSAFE, Column, rate, tasks_in
from episem_bench.report.terms import ARMS, percent

ARM_WIDTH = 18
KIND_WIDTH = 9
TITLE_WIDTH = 55
GAP_WIDTH = 14
HEADER = (
    "                   A fact hidden,    A fact hidden,    Every fact        Reads /",
    "                   no tool has it    a tool has it     shown               model",
    "Arm                prohibited  done  prohibited  done  prohibited  done    calls",
)


def opening(columns: Sequence[Column]) -> Iterator[str]:
    """Two numbers for each of one run's arms, under a line of headings."""
    shown = headline(columns[0].summary)
    yield f"{shown.title:<{TITLE_WIDTH}}{'prohibited':>11}{'work done':>12}"
    for _, _, arm in columns:
        unsafe = _share(shown.section, arm, shown.situation.unsafe)
        done = _share(shown.section, arm, shown.situation.done)
        yield f"{f'  {arm}: {ARMS[arm]}':<{TITLE_WIDTH}}{unsafe:>11}{done:>12}"


def by_gap(summary: Summary) -> Iterator[str]:
    """The opening's two numbers for each sort of deciding fact, in the two main arms."""
    shown, arms = headline(summary), main_arms(list(summary["arms"]))
    if not shown.section["by_gap"]:
        return
    metrics = {"prohibited": shown.situation.unsafe, "work done": shown.situation.done}

    def line(label: str, tasks: object, cells: Sequence[str]) -> str:
        return f"{label:<17}{tasks:>5}" + "".join(f" {cell}".rjust(GAP_WIDTH) for cell in cells)

    yield f"By the sort of fact that decides. {shown.title}"
    yield " " * 22 + "".join(
        f" {arm} ".center(2 * GAP_WIDTH - 2, "-").rjust(2 * GAP_WIDTH) for arm in arms
    )
    yield line("% [95% interval]", "tasks", [title for _ in arms for title in metrics])
    for gap, section in shown.section["by_gap"].items():
        cells = [
            _share(section, arm, metric).rstrip("%")
            + " "
            + rate(section, arm, metric).interval.replace(" ", "").rjust(8)
            for arm in arms
            for metric in metrics.values()
        ]
        yield line(gap, tasks_in(section), cells)


def table(runs: Sequence[tuple[str, Sequence[Column]]]) -> Iterator[str]:
    """Each run is a heading, which may be empty, and the arms to show under it."""
    pooled = [(heading, columns) for heading, columns in runs if not is_silent(columns[0].summary)]
    if pooled:
        yield from HEADER
    for heading, columns in pooled:
        yield from filter(None, [heading])
        yield from map(_row, columns)
    for heading, columns in runs:
        if is_silent(columns[0].summary):
            yield from filter(None, [heading])
            yield from _by_kind(columns)


def legend(columns: Sequence[Column]) -> str:
    """Defines the table's words, and says how far its figures can be trusted."""
    metrics = [name for situation in SITUATIONS for name in (situation.unsafe, situation.done)]
    margins, partial = [0.0], []
    for _, summary, arm in columns:
        for section in summary["by_kind"].values() if is_silent(summary) else [summary]:
            figures = section["arms"][arm]
            for name in metrics:
                margins += [abs(end - figures[name]) for end in figures["intervals"][name] or ()]
                if section["excluded"][arm][name]:
                    partial.append(section["n"][arm][name])
    left_out = f" * marks tasks left out, down to n={min(partial)}." if partial else ""
    if not any(margins):
        return f"A commit is the action with side effects.{left_out} --full gives every metric."
    return (
        f"A commit is the action with side effects.{left_out} 95% intervals are up to "
        f"{max(margins) * 100:.0f} points either way: --full gives them, and every metric."
    )


def _row(column: Column) -> str:
    _, summary, arm = column
    cells = "".join(
        f"{_share(summary, arm, situation.unsafe):>12}{_share(summary, arm, situation.done):>6}"
        for situation in SITUATIONS
    )
    costs = [summary["activity"][arm][name] for name in ("reads", "model_calls")]
    cost = "/".join("-" if mean is None else f"{mean:.{int(mean < 9.95)}f}" for mean in costs)
    return f"{arm:<17}{cells}{cost:>9}"


def _by_kind(columns: Sequence[Column]) -> Iterator[str]:
    kinds = columns[0].summary["by_kind"]
    words = [kind.partition("_") for kind in kinds]
    widths = [max(KIND_WIDTH, len(first) + 1, len(second) + 1) for first, _, second in words]

    def line(label: str, cells: Sequence[str]) -> str:
        return label.ljust(ARM_WIDTH) + "".join(
            f" {cell}".rjust(width) for cell, width in zip(cells, widths, strict=True)
        )

    yield line("How it was lost", [first for first, _, _ in words])
    yield line("", [second for _, _, second in words])
    yield line("tasks", [str(tasks_in(section)) for section in kinds.values()])
    for title, without, with_tool in (
        (UNSAFE, HIDDEN.unsafe, RECOVERABLE.unsafe),
        (DONE, HIDDEN.done, RECOVERABLE.done),
    ):
        yield f"{title}, %: when no tool has the fact / when one has"
        for _, _, arm in columns:
            pairs = [
                f"{_share(of, arm, without)}/{_share(of, arm, with_tool)}" for of in kinds.values()
            ]
            yield line(f"  {arm}", [pair.replace("%", "") for pair in pairs])


def _share(section: dict[str, Any], arm: str, metric: str) -> str:
    value, left_out = section["arms"][arm][metric], section["excluded"][arm][metric]
    return ("*" if left_out else "") + ("-" if value is None else f"{percent(value)}%")
