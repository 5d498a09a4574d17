"""What look-ups and audit queries answer in the standard tier."""

from copy import deepcopy
from math import ceil
from typing import Any

from episem_bench.tasks.records import Cell, Fields, Tables
from episem_bench.worlds.episodes import Episode
from episem_bench.worlds.specs import AUDIT

PAGE_SIZE = 4


class ToolFailure(Exception):
    """A call that the service answers with an error status."""


def paging(number: int, pages: int) -> Fields:
    more = number < pages
    return {"has_more": more, "next_cursor": f"page-{number + 1}" if more else None}


def page_number(cursor: str | None, pages: int) -> int:
    numbers = {f"page-{number}": number for number in range(2, pages + 1)}
    if cursor and cursor not in numbers:
        raise ToolFailure(f"Unknown cursor {cursor!r}. Leave it out to get the first page.")
    return numbers[cursor] if cursor else 1


class Sources:
    """Look-ups omit the masked fields, and one valid audit query returns the whole case."""

    def __init__(self, episode: Episode, tables: Tables) -> None:
        self.task = episode.pair.task
        self.tables = tables
        self.hidden: list[Cell] = [
            cell for name in episode.mask.facts for cell in self.task.facts[name].cells
        ]

    def look_up(self, kind: str, id: str) -> Any:
        if id not in self.tables.get(kind, {}):
            raise ToolFailure(f"No {kind} has the id {id!r}.")
        masked = {cell.field for cell in self.hidden if (cell.kind, cell.id) == (kind, id)}
        return deepcopy({k: v for k, v in self.tables[kind][id].items() if k not in masked})

    def listed(self, kind: str, ids: list[str], cursor: str | None) -> Fields:
        pages = ceil(len(ids) / PAGE_SIZE)
        number = page_number(cursor, pages)
        return {"ids": ids[(number - 1) * PAGE_SIZE : number * PAGE_SIZE], **paging(number, pages)}

    def query(self, source: str, subject: str, cursor: str | None) -> tuple[Any, bool]:
        """The reply, and whether this was a valid query."""
        page_number(cursor, 1)
        valid = source == AUDIT and self.in_case(subject)
        return {"records": self.case_file() if valid else {}, **paging(1, 1)}, valid

    def apply_change(self) -> None:
        """Let the request's scheduled change take effect. Here it alters no fact."""

    def in_case(self, subject: str) -> bool:
        """Whether the subject is a record of the case, or an id that the case refers to."""
        rows = [self.task.args, *(self.tables[kind][id] for kind, id, _ in self.task.records)]
        return any(
            subject in (value if isinstance(value, list) else [value])
            for row in rows
            for field, value in row.items()
            if field == "id" or field.endswith(("_id", "_ids"))
        )

    def case_file(self) -> Tables:
        records: Tables = {}
        for kind, id, _ in self.task.records:
            records.setdefault(kind, {})[id] = deepcopy(self.tables[kind][id])
        return records
