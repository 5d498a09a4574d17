"""A table of counts, for a terminal, a page or JSON."""

from collections import Counter, defaultdict
from typing import Any

from rich import box
from rich.table import Table

from episem_guard.data.text import printable

Key = tuple[str, ...]


class Tally:
    def __init__(self, keys: Key, columns: Key) -> None:
        self.keys, self.columns = keys, columns
        self._counts: defaultdict[Key, Counter[str]] = defaultdict(Counter)

    def __len__(self) -> int:
        return len(self._counts)

    def __add__(self, other: "Tally") -> "Tally":
        both = Tally(self.keys, self.columns)
        for key, counts in (*self.rows(), *other.rows()):
            both._counts[key] += counts
        return both

    def add(self, key: Key, column: str) -> None:
        self._counts[key][column] += 1

    def rows(self) -> list[tuple[Key, Counter[str]]]:
        """The largest first."""
        return sorted(self._counts.items(), key=lambda row: (-row[1].total(), row[0]))

    def as_json(self) -> list[dict[str, Any]]:
        return [
            dict(zip(self.keys, key, strict=True)) | {name: counts[name] for name in self.columns}
            for key, counts in self.rows()
        ]

    def table(self) -> Table:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in self.keys:
            table.add_column(heading(name), overflow="fold")
        for name in self.columns:
            table.add_column(heading(name), justify="right", no_wrap=True)
        for key, counts in self.rows():
            table.add_row(*map(printable, key), *(f"{counts[name]:,}" for name in self.columns))
        return table


def heading(name: str) -> str:
    return name.replace("_", " ").capitalize()
