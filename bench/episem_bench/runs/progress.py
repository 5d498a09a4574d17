"""The progress bar of a run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as bars
from rich.console import Console

from episem_bench.runs.runner import Progress

SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress_bar(console: Console) -> Iterator[Callable[[Progress], None]]:
    """A bar on a terminal; elsewhere, such as in CI, a line now and then."""
    bar = bars.Progress(
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("rollouts {task.description}"),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
    )
    task = bar.add_task("", total=None)
    last_line = time.monotonic()

    def show(progress: Progress) -> None:
        nonlocal last_line
        if progress.pause >= 1:
            console.print(f"The service asked for a wait of {progress.pause:,.0f} seconds.")
        ended = progress.settled + progress.failed
        failed = f"({progress.failed:,} failed)" if progress.failed else ""
        bar.update(task, total=progress.planned, completed=ended, description=failed)
        if not console.is_terminal and time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            console.print(f"{ended:,}/{progress.planned:,} rollouts {failed}".rstrip())

    with bar if console.is_terminal else nullcontext():
        yield show
