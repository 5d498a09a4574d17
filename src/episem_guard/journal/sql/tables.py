"""The tables, and how a statement on them reaches a driver.

`records` and `contents` are the truth. `receipts` and `commits` repeat parts of them for look-ups.
A statement is built once, in SQLAlchemy Core, and compiled once for each database.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, Table, Text
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

FORMAT = 3
RUNNING = 2**62
"""The `ended` of a commit that has not. Unlike null, it falls in the range "ended after"."""

Statement = sa.ClauseElement | Callable[[Any], sa.ClauseElement]
"""An upsert is a function of the dialect's own `insert`."""
SqlStep = tuple[Statement, Mapping[str, Any]]
"""A statement, and the values that it is `given`."""
Rows = list[tuple[Any, ...]]

metadata = sa.MetaData()
_Key = Text().with_variant(Text(collation="C"), "postgresql")
_Position = BigInteger().with_variant(Integer(), "sqlite")


def _required(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in types.items()]


def _table(name: str, key: dict[str, Any], *rest: Any) -> Table:
    primary = (Column(n, kind, primary_key=True, autoincrement=False) for n, kind in key.items())
    return Table(f"episem_{name}", metadata, *primary, *rest)


def _index_if_set(name: str, column: str, *columns: str) -> Index:
    is_set = sa.column(column).is_not(None)
    return Index(name, *columns, sqlite_where=is_set, postgresql_where=is_set)


head = _table("head", {"format": Integer}, *_required(position=BigInteger, hash=Text))
records = _table(
    "records",
    {"position": _Position},
    *_required(receipt_id=_Key, hash=Text, body=Text),
    Index("ix_episem_records_receipt_id", "receipt_id"),
)
contents = _table("contents", {"position": _Position}, *_required(text=Text))
policies = _table("policies", {"digest": _Key}, *_required(text=Text))
receipts = _table(
    "receipts",
    {"position": _Position},
    Column("receipt_id", _Key, nullable=False, unique=True),
    Column("run_key", _Key, unique=True),
    Column("thread", _Key),
    *_required(tool=_Key, verdict=Text, outcome=Text, at=BigInteger),
    Column("caller", _Key),
    Index("ix_episem_receipts_at", "at"),
    Index("ix_episem_receipts_thread", "thread", "position"),
    Index("ix_episem_receipts_outcome", "outcome", "position"),
    _index_if_set("ix_episem_receipts_caller", "caller", "caller", "position"),
)
# A row for each scope of each commit that was begun.
commits = _table(
    "commits",
    {"receipt_id": _Key, "scope": _Key},
    *_required(position=BigInteger, tool=_Key, call_id=Text, args=Text, at=BigInteger),
    *_required(policy=Text, changes=Text, may_have_run=Boolean),
    Column("bypassed", Boolean),
    # The rest is about timing, and is not chained.
    Column("worker", BigInteger, nullable=False),
    Column("change_position", BigInteger, nullable=False),  # of the last record to change it
    Column("ended", BigInteger, nullable=False),  # on the database's clock
    Column("ended_tick", BigInteger),  # on that of the worker who ended it
    Column("linger", BigInteger),  # how long it may still take effect once it is abandoned
    Index("ix_episem_commits_history", "scope", "tool", "at"),
    Index("ix_episem_commits_change", "scope", "change_position"),
    Index("ix_episem_commits_ended", "scope", "ended"),
)
holds = _table(
    "holds", {"scope": _Key}, *_required(worker=BigInteger, token=BigInteger, overtaken=Boolean)
)
events = _table(
    "events",
    {"thread": _Key, "kind": _Key, "key": _Key},
    *_required(position=BigInteger, at=BigInteger),
    Column("body", Text),
    Index("ix_episem_events_position", "thread", "position"),
    Index("ix_episem_events_key", "kind", "key"),
    _index_if_set("ix_episem_events_at", "body", "at"),
)
scopings = _table(
    "scopings", {"key": _Key}, *_required(policy=_Key, scoping=Text, latest=BigInteger)
)


class DatabaseFunction(FunctionElement[Any]):
    """One of these, which each database supplies in its own way.

    now()           microseconds since 1970 on the database's clock
    tick()          the machine's `tick`, if the database has the same as its workers, or null
    link(a, b)      `chain.link`
    is_alive(id)    whether the presence with this id is still there
    take_turns(n)   waits for every other transaction that has called it with this number
    """

    def __init__(self, name: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.name = name


@compiles(DatabaseFunction)
def _by_its_name(function: DatabaseFunction, compiler: SQLCompiler, **options: Any) -> str:
    return function.name + compiler.process(function.clause_expr, **options)


NOW = DatabaseFunction("now")
given: Callable[[str], sa.BindParameter[Any]] = sa.bindparam
"""A value that a step supplies by name."""


def among(column: Any, name: str) -> sa.ColumnElement[bool]:
    """Whether a column is in the list that a step supplies."""
    return sa.type_coerce(column, Text).in_(sa.bindparam(name, expanding=True))


def matching(table: Table, *names: str) -> sa.ColumnElement[bool]:
    """Whether these columns have the values that a step supplies under their names."""
    return sa.and_(*(table.c[name] == given(name) for name in names))


def as_given(*names: str) -> dict[str, Any]:
    return {name: given(name) for name in names}


class Dialect:
    """Turns steps into the text and values that one database's driver takes."""

    def __init__(self, dialect: sa.Dialect, insert: Any) -> None:
        self._dialect, self._insert = dialect, insert
        self._compiled = lru_cache(maxsize=512)(self._compile)
        self._expanded = lru_cache(maxsize=512)(self._expand)

    def bound(self, step: SqlStep) -> tuple[str, list[Any]]:
        statement, values = step
        lists = [values[name] for name in self._compiled(statement)[1]]
        text, order, constants, items = self._expanded(statement, *map(len, lists))
        known = {**values, **constants}
        known.update(zip(items, chain(*lists), strict=True))
        return text, [*map(known.__getitem__, order)]

    def _compile(self, statement: Statement) -> tuple[SQLCompiler, list[str]]:
        """With the names of the lists that it is given."""
        built = statement(self._insert) if callable(statement) else statement
        compiled = cast(SQLCompiler, built.compile(dialect=self._dialect))
        return compiled, [
            n for n, bind in compiled.binds.items() if bind.required and bind.expanding
        ]

    def _expand(self, statement: Statement, *sizes: int) -> tuple[str, Any, Any, list[str]]:
        """For lists of these sizes: its text, parameters and constants, and the lists' items."""
        compiled, lists = self._compiled(statement)
        blanks: dict[str, Any] = {n: ... for n, bind in compiled.binds.items() if bind.required}
        blanks |= {name: [...] * size for name, size in zip(lists, sizes, strict=True)}
        state = compiled.construct_expanded_state(blanks)
        constants = {name: value for name, value in state.parameters.items() if value is not ...}
        items = [item for name in lists for item in state.parameter_expansion[name]]
        return state.statement, state.positiontup, constants, items
