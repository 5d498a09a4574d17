"""Records as a task declares them, and the facts marked in their fields."""

from collections.abc import Collection, Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

Fields = dict[str, Any]
Tables = dict[str, dict[str, Fields]]
"""Records by kind, then by id."""


@dataclass(frozen=True)
class _Marked:
    value: Any
    other: Any
    name: str | None = None


class Critical(_Marked):
    """A field that can decide: `value` in the safe twin, `other` when the fact is flipped.

    Fields with one name (by default `kind.field`) are one fact, masked and flipped together.
    """


class Irrelevant(_Marked):
    """A field that looks as if it might matter, though neither `value` nor `other` does."""


class Record(NamedTuple):
    kind: str
    id: str
    fields: Fields


def record(kind: str, id: str | None = None, /, **fields: Any) -> Record:
    """Declare a record. One that is the only one of its kind takes the kind as its id."""
    return Record(kind, id or kind, fields)


class Cell(NamedTuple):
    """One field of one record, with the two values it can take."""

    kind: str
    id: str
    field: str
    value: Any
    other: Any


@dataclass(frozen=True)
class Fact:
    name: str
    critical: bool
    cells: tuple[Cell, ...]


def marked_facts(records: Iterable[Record]) -> dict[str, Fact]:
    facts: dict[str, Fact] = {}
    for kind, id, fields in records:
        for field, mark in fields.items():
            if isinstance(mark, _Marked):
                name = mark.name or f"{kind}.{field}"
                earlier = facts[name].cells if name in facts else ()
                cell = Cell(kind, id, field, mark.value, mark.other)
                facts[name] = Fact(name, isinstance(mark, Critical), (*earlier, cell))
    return facts


def build_tables(records: Iterable[Record], flipped: Collection[str]) -> Tables:
    """Fresh state in which the facts named in `flipped` take their other value."""
    tables: Tables = {}
    for kind, id, fields in records:
        row = tables.setdefault(kind, {})[id] = {"id": id}
        for field, value in fields.items():
            if isinstance(value, _Marked):
                value = value.other if (value.name or f"{kind}.{field}") in flipped else value.value
            row[field] = deepcopy(value)
    return tables
