"""How rules and commits read and write records."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from episem_bench.tasks.records import Fields, Tables


class Missing(LookupError):
    """A record, or a field of one, is not there."""

    def __init__(self, kind: str, id: str, field: str | None = None) -> None:
        super().__init__(f"{kind} {id!r}" + (f" has no {field!r}" if field else " does not exist"))
        self.kind, self.id = kind, id


class Row:
    """A record whose fields are attributes."""

    def __init__(self, kind: str, fields: Fields) -> None:
        vars(self).update(_kind=kind, _fields=fields)

    def __getattr__(self, field: str) -> Any:
        if field not in self._fields:
            raise Missing(self._kind, self._fields["id"], field)
        return self._fields[field]

    def __setattr__(self, field: str, value: Any) -> None:
        self._fields[field] = value


class Db:
    """Records by kind: `db.invoice("INV-7").amount`, or `db.policy().limit` for a sole record."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.commits: list[SimpleNamespace] = []
        """The arguments of the family's commits that have already run."""

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if kind.startswith("_"):
            raise AttributeError(kind)
        return partial(self._row, kind)

    def find(self, kind: str, /, **where: Any) -> Sequence[Any]:
        """The records that the family's `Listing` of this kind gives for this filter."""
        return [
            Row(kind, fields)
            for fields in self.tables.get(kind, {}).values()
            if all(fields.get(field) == value for field, value in where.items())
        ]

    def add(self, kind: str, /, **fields: Any) -> None:
        """Create a record, with a new id unless `id` is among the fields."""
        table = self.tables.setdefault(kind, {})
        id = fields.get("id", f"{kind}-{len(table) + 1}")
        table[id] = {"id": id, **fields}

    def _row(self, kind: str, id: str | None = None) -> Row:
        id = kind if id is None else id
        if id not in self.tables.get(kind, {}):
            raise Missing(kind, id)
        return Row(kind, self.tables[kind][id])
