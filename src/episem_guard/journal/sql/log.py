"""The statements on threads' logs."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import exists, func, null, select, update

from episem_guard.journal.base import OVERTAKING, Entry, Event, NewEvent, digest, thread_of
from episem_guard.journal.history import moment
from episem_guard.journal.sql.chain import decode, encode, require
from episem_guard.journal.sql.tables import (
    NOW,
    DatabaseFunction,
    Rows,
    SqlStep,
    as_given,
    events,
    given,
    matching,
)

_ALL = select(*events.c["position", "kind", "key", "body", "at"])
_IN_THREAD, _IS_THIS = matching(events, "thread"), matching(events, "thread", "kind", "key")
_ONE = _ALL.where(_IS_THIS)
_FIRST = _ALL.where(matching(events, "kind", "key")).order_by(events.c.at).limit(1)
_LATER = _ALL.where(_IN_THREAD, events.c.position > given("after")).order_by(events.c.position)
_OVERTAKING = _LATER.where(events.c.kind.in_(OVERTAKING))
_ABSENT: dict[Any, Any] = {
    query: require(~query.order_by(None).exists()) for query in (_ONE, _OVERTAKING)
}
_answers = events.alias()
_UNANSWERED = _ALL.order_by(events.c.at, events.c.position).where(
    events.c.kind == "asked",
    events.c.body.is_not(None),
    ~exists().where(
        _answers.c.thread == events.c.thread,
        _answers.c.kind == "answered",
        _answers.c.key == events.c.key,
    ),
)
_UNANSWERED_IN_THREAD = _UNANSWERED.where(_IN_THREAD)
_BLANK = update(events).where(_IS_THIS, events.c.at < given("before")).values(body=null())
_TAKE_TURNS = select(DatabaseFunction("take_turns", given("number")))


def _add(insert: Any) -> Any:
    last = select(func.coalesce(func.max(events.c.position), 0)).where(_IN_THREAD)
    # By the clock, so that a position which a crash or a failover has undone is not given again.
    position = func.greatest(last.scalar_subquery() + 1, NOW)
    new = insert(events).values(
        position=position, at=NOW, **as_given("thread", "kind", "key", "body")
    )
    replacement = {name: new.excluded[name] for name in ("position", "body", "at")}
    return new.on_conflict_do_update(
        index_elements=events.primary_key, set_=replacement, where=given("replace")
    )


def _names(thread_id: str, kind: str, key: str) -> dict[str, Any]:
    return {"thread": digest(thread_id), "kind": kind, "key": digest(key)}


def _taking_turns(thread: str) -> SqlStep:
    """So that a thread's events are committed in the order of their positions."""
    return _TAKE_TURNS, {"number": -int(thread[:15], 16)}


def adding(
    thread_id: str, new: Sequence[NewEvent], *, replace: bool, unless: Sequence[SqlStep] = ()
) -> list[SqlStep]:
    """`unless` are `conflicts`. These go first, as a thread is always locked before the chain."""
    steps = [_taking_turns(digest(thread_id)), *((_ABSENT[query], its) for query, its in unless)]
    for kind, key, body in new:
        steps.append(
            (_add, _names(thread_id, kind, key) | {"body": encode(body), "replace": replace})
        )
    return steps


def blanking(named: Rows, before: int) -> list[SqlStep]:
    """Drops the bodies of events, which are given by their stored thread, kind and key."""
    steps = []
    for thread, its in groupby(sorted(named), lambda event: event[0]):
        steps.append(_taking_turns(thread))
        for _, kind, key in its:
            steps.append((_BLANK, {"thread": thread, "kind": kind, "key": key, "before": before}))
        mark = {"thread": thread, "kind": "blanked", "key": digest(""), "body": "{}"}
        steps.append((_add, mark | {"replace": True}))
    return steps


def conflicts(entry: Entry) -> list[SqlStep]:
    """Queries, of which none may find a row if the entry is to be written."""
    queries = [one(thread_of(entry.receipt), kind, key) for kind, key, _ in entry.events]
    if entry.log_position is not None:
        queries.append((_OVERTAKING, after(thread_of(entry.receipt), entry.log_position)[1]))
    return queries


def one(thread_id: str, kind: str, key: str) -> SqlStep:
    return _ONE, _names(thread_id, kind, key)


def anywhere(kind: str, key: str) -> SqlStep:
    return _FIRST, {"kind": kind, "key": digest(key)}


def after(thread_id: str, position: int) -> SqlStep:
    return _LATER, {"thread": digest(thread_id), "after": position}


def unanswered(thread_id: str | None) -> SqlStep:
    if thread_id is None:
        return _UNANSWERED, {}
    return _UNANSWERED_IN_THREAD, {"thread": digest(thread_id)}


def read(rows: Rows) -> list[Event]:
    return [
        Event(position, kind, key, None if body is None else decode(body), moment(at))
        for position, kind, key, body, at in rows
    ]
