"""What `bench report` gives for one run or several: data, text for a terminal, and a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from episem_bench.report import page, terminal
from episem_bench.report.results import Results, read_results
from episem_bench.report.summary import Summary, summarize


@dataclass(frozen=True)
class Report:
    runs: list[Results]
    summaries: list[Summary]

    @property
    def data(self) -> dict[str, Any]:
        return self.summaries[0] if len(self.runs) == 1 else {"runs": self.summaries}

    def terminal(self, full: bool = False) -> list[RenderableType]:
        return [part for summary in self.summaries for part in terminal.render(summary)]

    def page(self) -> str:
        return page.render(self.runs[0], self.summaries[0])


def report(folders: Sequence[Path]) -> Report:
    runs = [read_results(folder) for folder in folders]
    return Report(runs, [summarize(results) for results in runs])
