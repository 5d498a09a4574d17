"""What `bench report` gives for one run or several: data, text for a terminal, and a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from episem_bench.report import page, terminal
from episem_bench.report.comparison import compare
from episem_bench.report.results import Results, read_results
from episem_bench.report.summary import summarize


@dataclass(frozen=True)
class Report:
    runs: list[Results]
    data: dict[str, Any]

    def terminal(self, full: bool = False) -> list[RenderableType]:
        if self.runs[1:]:
            return list(terminal.several_runs(self.data, full))
        return list(terminal.one_run(self.data, str(self.runs[0].folder), full))

    def page(self) -> str:
        if self.runs[1:]:
            return page.several_runs(self.data)
        return page.one_run(self.runs[0], self.data)


def report(folders: Sequence[Path]) -> Report:
    runs = [read_results(folder) for folder in folders]
    summaries = [summarize(results) for results in runs]
    return Report(runs, compare(summaries, list(map(str, folders))) if runs[1:] else summaries[0])
