"""How far a long command has come, on standard error. A quick command says nothing."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

import typer

QUIET_SECONDS = 2.0
_SECONDS_BETWEEN_DRAWINGS = 0.2
_SECONDS_BETWEEN_LOG_LINES = 10.0
_T = TypeVar("_T")


@contextmanager
def progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """Yields a function that takes the stage, how much is done, and the total if it is known."""
    is_terminal = sys.stderr.isatty()
    due, drawn = monotonic() + QUIET_SECONDS, 0

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal due, drawn
        if monotonic() < due:
            return
        line = f"{stage}: {done:,}" + (f" of {total:,} ({done / total:.0%})" if total else "")
        if is_terminal:
            # The cursor goes back, so that the command's own output replaces the line.
            typer.echo(f"{line.ljust(drawn)}\r", err=True, nl=False)
            due, drawn = monotonic() + _SECONDS_BETWEEN_DRAWINGS, max(drawn, len(line))
        else:
            typer.echo(line, err=True)
            due = monotonic() + _SECONDS_BETWEEN_LOG_LINES

    try:
        yield report
    finally:
        if drawn:
            typer.echo(f"{' ' * drawn}\r", err=True, nl=False)


def tracked(items: Iterable[_T], stage: str, total: int | None = None) -> Iterator[_T]:
    with progress() as report:
        for done, item in enumerate(items, 1):
            yield item
            report(stage, done, total)
