"""A summary for the terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from episem_bench.report.summary import Summary
from episem_bench.report.tables import Cell, describe_run, tables

_STYLES = {"better": "bold green", "worse": "bold red"}


def render(summary: Summary) -> Iterator[RenderableType]:
    yield _text(summary["run"]["subject"], "bold")
    yield _text(describe_run(summary), "dim")
    for table in tables(summary):
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True, pad_edge=False)
        # Metrics' names stay whole; sentences may wrap.
        grid.add_column(overflow="fold", no_wrap=all(" " not in row.label for row in table.rows))
        for column in table.columns:
            grid.add_column(_header(column, table.breakdown), justify="right", overflow="fold")
        for row in table.rows:
            cells = [c._replace(detail="") for c in row.cells] if table.breakdown else row.cells
            grid.add_row(_text(row.label), *map(_cell, cells))
        yield Text.assemble("\n", (table.title, "bold"), (f"\n{table.note}".rstrip(), "dim"))
        yield grid
    yield ""
    yield from (_text(f"* {caveat}") for caveat in summary["caveats"])


def _header(column: str, narrow: bool) -> str:
    return column.replace("_", "_\n") if narrow else column.replace("-present", "-\npresent")


def _cell(cell: Cell) -> Text:
    detail = "".join(f" {part}" for part in (cell.detail, cell.size) if part)
    return Text.assemble((cell.text, _STYLES.get(cell.tone, "bold")), (detail, "dim"))


def _text(text: str, style: str = "") -> Text:
    """A log may come from anyone, so it gets no escape sequence through to the terminal."""
    return Text("".join(c if c.isprintable() else "?" for c in text), style)
