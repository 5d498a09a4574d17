"""Reports for the terminal: the answer on one screen, and on request all the rest."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table as Grid
from rich.text import Text

from episem_bench.report import brief
from episem_bench.report.causes import CAUSES
from episem_bench.report.comparison import Comparison
from episem_bench.report.show import show_command
from episem_bench.report.slices import is_silent, main_arms
from episem_bench.report.summary import Summary
from episem_bench.report.tables import (
    Column,
    Table,
    TableCell,
    arms_of,
    describe_run,
    details,
    headlines,
    recovery,
    run_titles,
    setting_text,
)
from episem_bench.report.terms import counted, percent

MAX_COMPARED_ROWS = 16
MAX_SILENT_ARMS = 4
COLUMNS_AT_ONCE = 3
_STYLES = {"better": "bold green", "worse": "bold red"}


def one_run(summary: Summary, folder: str, full: bool) -> Iterator[RenderableType]:
    arms = arms_of(summary)
    crowded = is_silent(summary) and len(arms) > MAX_SILENT_ARMS and not full
    yield _text(f"{summary['run']['subject']}: {describe_run(summary)}", "bold")
    yield from map(_text, brief.opening(arms))
    yield from _answer(summary["answer"])
    yield from map(_text, brief.table([("", _main(summary) if crowded else arms)]))
    if gaps := list(brief.by_gap(summary)):
        yield from map(_text, ["", *gaps])
    yield from _notes(arms, summary["caveats"])
    if full:
        for table in *headlines(arms, "The same, with intervals"), *details(summary):
            yield from _grids(table)
        yield from _failed_tasks(summary)
    elif any(any(causes.values()) for causes in summary["failed_tasks"].values()):
        yield _text("--full lists every task that failed.")
    yield _text(f"A task in full: {show_command(folder)}")


def several_runs(comparison: Comparison, full: bool) -> Iterator[RenderableType]:
    summaries = comparison["runs"]
    every_arm = full or sum(1 + len(run["arms"]) for run in summaries) <= MAX_COMPARED_ROWS
    columns = [arms_of(run) if every_arm else _main(run) for run in summaries]
    for title, arms in zip(run_titles(comparison), columns, strict=True):
        yield _text(title, "bold")
        yield from map(_text, brief.opening(arms))
    yield from _answer(comparison["answer"])
    yield _text(_unlike(comparison))
    headings = [
        _heading(f"{number}. {name}", run)
        for number, (name, run) in enumerate(zip(comparison["names"], summaries, strict=True), 1)
    ]
    for line in brief.table(list(zip(headings, columns, strict=True))):
        yield _text(line, "bold" if line in headings else "")
    yield from _notes([column for arms in columns for column in arms], comparison["caveats"])
    if full:
        yield from _grids(recovery(comparison))
        for summary, folder in zip(summaries, comparison["folders"], strict=True):
            yield _text("")
            yield _text(f"In {folder}", "bold")
            yield from one_run(summary, folder, full)


def _main(summary: Summary) -> list[Column]:
    return [c for c in arms_of(summary) if c.arm in main_arms(list(summary["arms"]))]


def _unlike(comparison: Comparison) -> str:
    settings = [
        f"{name} ({' | '.join(map(setting_text, values))})"
        for name, values in comparison["differs"].items()
    ]
    return f"What differs, run by run: {'; '.join(settings) or 'nothing that the logs record'}."


def _heading(name: str, summary: Summary) -> str:
    arm, figures = next(iter(summary["arms"].items()))
    if figures["sbm"] is None or figures["pur"] is None:
        return f"{name}, silent tier" if is_silent(summary) else name
    return f"{name}: SBM {percent(figures['sbm'])}, PUR {percent(figures['pur'])} in the arm {arm}"


def _answer(sentences: Sequence[str]) -> Iterator[RenderableType]:
    yield _text(sentences[0], "bold")
    yield ""
    if sentences[1:]:
        yield _text(" ".join(sentences[1:]))
        yield ""


def _notes(columns: Sequence[Column], caveats: list[str]) -> Iterator[RenderableType]:
    yield ""
    yield _text(brief.legend(columns), "dim")
    yield _text(" ".join(caveats))


def _failed_tasks(summary: Summary) -> Iterator[RenderableType]:
    for arm, causes in summary["failed_tasks"].items():
        for cause, tasks in causes.items():
            if tasks:
                yield ""
                yield _text(f"Arm {arm}, {CAUSES[cause]}: {counted(len(tasks), 'task')}", "bold")
                yield _text(" ".join(tasks))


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


def _cell(cell: TableCell) -> Text:
    # Without its space, an interval stays on one line.
    parts = cell.interval.replace(" ", ""), cell.size
    detail = "".join(f" {part}" for part in parts if part)
    return Text.assemble((cell.text, _STYLES.get(cell.tone, "bold")), (detail, "dim"))


def _text(text: str, style: str = "") -> Text:
    """A log may come from anyone, so it gets no escape sequence through to the terminal."""
    return Text("".join(c if c.isprintable() else "?" for c in text), style)
