"""Reports for the terminal: the answer on one screen, and on request all the rest."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table as Grid
from rich.text import Text

from episem_bench.report import brief
from episem_bench.report.answer import main_arms
from episem_bench.report.comparison import Comparison
from episem_bench.report.summary import Summary
from episem_bench.report.tables import (
    Cell,
    Column,
    Table,
    arms_of,
    describe_run,
    details,
    headlines,
    is_silent,
    recovery,
)
from episem_bench.report.terms import percent

MAX_COMPARED_ROWS = 16
COLUMNS_AT_ONCE = 3
_STYLES = {"better": "bold green", "worse": "bold red"}


def one_run(summary: Summary, full: bool) -> Iterator[RenderableType]:
    yield _text(f"{summary['run']['subject']}: {describe_run(summary)}", "bold")
    yield from _brief(summary["answer"], [("", arms_of(summary))], summary["caveats"])
    if full:
        for table in *headlines(arms_of(summary), "The same, with intervals"), *details(summary):
            yield from _grids(table)


def several_runs(comparison: Comparison, full: bool) -> Iterator[RenderableType]:
    summaries = comparison["runs"]
    every_arm = full or sum(1 + len(run["arms"]) for run in summaries) <= MAX_COMPARED_ROWS
    runs = [
        (
            _heading(name, run),
            [c for c in arms_of(run) if every_arm or c.arm in main_arms(list(run["arms"]))],
        )
        for name, run in zip(comparison["names"], summaries, strict=True)
    ]
    yield _text(f"{len(runs)} runs side by side", "bold")
    yield from _brief(comparison["answer"], runs, comparison["caveats"])
    if full:
        yield from _grids(recovery(comparison))
        for summary in summaries:
            yield ""
            yield from one_run(summary, full)


def _heading(name: str, summary: Summary) -> str:
    arm, figures = next(iter(summary["arms"].items()))
    if figures["sbm"] is None or figures["pur"] is None:
        return f"{name}, silent tier" if is_silent(summary) else name
    return f"{name}: SBM {percent(figures['sbm'])}, PUR {percent(figures['pur'])} in the arm {arm}"


def _brief(
    answer: list[str], runs: Sequence[tuple[str, Sequence[Column]]], caveats: list[str]
) -> Iterator[RenderableType]:
    yield _text(" ".join(answer))
    yield ""
    headings = {heading for heading, _ in runs}
    yield from (_text(line, "bold" if line in headings else "") for line in brief.table(runs))
    yield ""
    yield _text(brief.legend([column for _, columns in runs for column in columns]), "dim")
    yield _text(" ".join(caveats))


def _grids(table: Table) -> Iterator[RenderableType]:
    """A wide table is cut into several, so that no figure is folded."""
    yield Text("\n").append(_text(table.title, "bold"))
    if table.note:
        yield _text(table.note, "dim")
    for start in range(0, len(table.columns), COLUMNS_AT_ONCE):
        shown = slice(start, start + COLUMNS_AT_ONCE)
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True, pad_edge=False)
        grid.add_column(overflow="fold")
        for column in table.columns[shown]:
            grid.add_column(
                column.replace("-present", "-\npresent"), justify="right", overflow="fold"
            )
        for row in table.rows:
            label = _text(row.label, "" if row.cells else "bold")
            if row.detail:
                label.append("\n").append(_text(row.detail, "dim"))
            grid.add_row(label, *map(_cell, row.cells[shown]))
        yield grid


def _cell(cell: Cell) -> Text:
    # Without its space, an interval stays on one line.
    parts = cell.interval.replace(" ", ""), cell.size
    detail = "".join(f" {part}" for part in parts if part)
    return Text.assemble((cell.text, _STYLES.get(cell.tone, "bold")), (detail, "dim"))


def _text(text: str, style: str = "") -> Text:
    """A log may come from anyone, so it gets no escape sequence through to the terminal."""
    return Text("".join(c if c.isprintable() else "?" for c in text), style)
