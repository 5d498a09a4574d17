"""All that knows the tables and records of older formats: migrating them, and reading them as is.

Format 1 had no contents, events or scopings. Format 2 called its events memos, and lacked the
columns in `_ADDED`. No migration rewrites a record, so a head that was noted stays in the chain.
"""

import json
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, case, func, insert, select, update
from sqlalchemy.schema import CreateColumn
from sqlalchemy.sql.visitors import replacement_traverse

from episem_guard.journal.base import digest
from episem_guard.journal.edits import usage_of
from episem_guard.journal.sql import tables
from episem_guard.journal.sql.chain import (
    GENESIS,
    Fields,
    as_json,
    divided,
    rulebook_from,
    usage_row,
)
from episem_guard.journal.sql.tables import (
    FORMAT,
    commits,
    contents,
    events,
    head,
    policies,
    receipts,
    scopings,
)

_ADDED = (commits.c.bypassed, commits.c.linger, receipts.c.caller)
_MEMOS = sa.table("episem_memos", *map(sa.column, events.c.keys()))
# A receipt of format 1 holds its own contents. An empty row says that they are still there.
_OWN_CONTENTS = select(receipts.c.position, sa.literal("").label("text"))


_ASKED = (
    select(events.c.thread, func.count().label("calls"))
    .where(events.c.kind == "question", events.c.body.like('{"questions":[{%'))
    .group_by(events.c.thread)
    .subquery()
)
_ANSWERED = select(func.count()).where(
    receipts.c.thread == _ASKED.c.thread,
    receipts.c.position == tables.records.c.position,
    receipts.c.position == contents.c.position,
    tables.records.c.body.like('%"format":2,%'),
    contents.c.text.like('%"approval":{"args":%'),
)
WAITING = select(_ASKED.c.calls - _ANSWERED.scalar_subquery())
"""For each thread, the calls that format 2 asked about, less those whose receipt has an answer."""


def upgrade(connection: Connection) -> None:
    """Create the tables, or bring them to this format, within the caller's one transaction."""
    if not sa.inspect(connection).has_table(head.name):
        tables.metadata.create_all(connection)
        connection.execute(insert(head).values(format=FORMAT, position=0, hash=GENESIS))
    found = connection.execute(select(head.c.format)).scalar_one()
    if found >= FORMAT:
        return
    # First, so that no older worker appends from here on.
    connection.execute(update(head).values(format=FORMAT))
    for column in _ADDED:
        definition = CreateColumn(column).compile(connection)
        connection.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD COLUMN {definition}")
    (_from_format_1 if found == 1 else _from_format_2)(connection)
    for index in (*receipts.indexes, *events.indexes):
        index.create(connection, checkfirst=True)


def _from_format_1(connection: Connection) -> None:
    tables.metadata.create_all(connection)
    connection.execute(insert(contents).from_select(contents.c.keys(), _OWN_CONTENTS))
    # The scopes that commits were recorded under follow from the policy of each.
    latest, used = func.max(commits.c.at), (policies.c.text, policies.c.digest, commits.c.tool)
    usage = select(*used, latest).where(commits.c.policy == policies.c.digest).group_by(*used)
    rows = {}
    for text, policy, tool_digest, at in connection.execute(usage.order_by(latest)).all():
        if rulebook := rulebook_from(text, policy):
            for tool in (tool for tool in rulebook.commits if digest(tool) == tool_digest):
                row = usage_row(rulebook, usage_of(rulebook, tool, at))
                rows[row["key"]] = row
    if rows:
        connection.execute(insert(scopings), list(rows.values()))


def _from_format_2(connection: Connection) -> None:
    for change in (
        # With no table of that name, an older worker serves no read from its memos either.
        f"ALTER TABLE {_MEMOS.name} RENAME TO {events.name}",
        "DROP INDEX ix_episem_memos_position",
        "DROP INDEX ix_episem_memos_at",
        "DROP TABLE IF EXISTS episem_version",
    ):
        connection.exec_driver_sql(change)
    # A memo that was blanked went to the end of its thread. Its time says where it stood.
    thread, position, is_blank = events.c.thread, events.c.position, events.c.body.is_(None)
    so_far = func.max(events.c.at).over(partition_by=thread, order_by=position)
    time = case((is_blank, events.c.at), else_=so_far).label("time")
    pruned = select(thread).where(is_blank).correlate(None)
    timed = select(events, time).where(thread.in_(pruned)).subquery()
    order = timed.c.time, timed.c.body.is_not(None), timed.c.position
    place = func.row_number().over(partition_by=timed.c.thread, order_by=order).label("place")
    placed = select(*timed.c["thread", "kind", "key"], place).subquery()
    is_same = (column == placed.c[column.name] for column in events.primary_key)
    connection.execute(update(events).where(*is_same).values(position=placed.c.place))


@lru_cache(maxsize=256)
def seen_in(format: int, query: Any) -> Any:
    """A query that reads an older journal, with stand-ins for the tables and columns it lacks."""

    def nothing(table: sa.Table) -> Any:
        return select(*(sa.cast(None, c.type).label(c.name) for c in table.c)).where(sa.false())

    def replace(element: Any, **_: Any) -> Any:
        is_added = any(element is column for column in _ADDED)
        return sa.cast(None, element.type) if is_added else None

    stand_ins = {events: select(_MEMOS)}
    if format == 1:
        stand_ins = {contents: _OWN_CONTENTS, events: nothing(events), scopings: nothing(scopings)}
    # A common table expression hides the table of its name.
    hiding = (rows.cte(t.name).prefix_with("NOT MATERIALIZED") for t, rows in stand_ins.items())
    return replacement_traverse(query, {}, replace).add_cte(*hiding)


def has_contents_inside(header: Fields) -> bool:
    """Whether a record is of format 1, and so has to be rewritten to drop its contents."""
    return "contents" not in header


def header_and_contents(body: Fields) -> tuple[Fields, Fields]:
    """The two parts of a record of format 1, which kept both in its body."""
    if "receipt" in body:
        header, its = divided(body["kind"], body["receipt"], body["run_key"], body["scopes"])
        return header, its | {"changes": body["changes"]}
    body |= body.pop("settlement", {})
    return body, {name: body.pop(name) for name in ("reply", "note") if name in body}


def without_calls(text: str, times: Collection[str]) -> str:
    """A record of format 1, less the arguments of some calls in its copy of history."""
    body = json.loads(text)
    for calls in (body["receipt"]["inputs"]["history"] or {}).values():
        for call in calls:
            if call["at"] in times:
                call.update(args={}, dropped=True)
    return as_json(body)
