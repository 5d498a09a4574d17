"""Threads' logs in a database."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from episem_guard.journal import stored
from episem_guard.journal.backend import Rows, Step
from episem_guard.journal.base import OVERTAKING, Entry, Event, NewEvent, digest, thread_of
from episem_guard.journal.database import Database
from episem_guard.journal.history import moment

_ALL = "SELECT position, kind, key, body, at FROM episem_memos"
_THIS = "thread = :thread AND kind = :kind AND key = :key"
_NEXT = "(SELECT coalesce(max(position), 0) + 1 FROM episem_memos WHERE thread = :thread)"
_ADD = f"""
INSERT INTO episem_memos (thread, kind, key, position, body, at)
VALUES (:thread, :kind, :key, {_NEXT}, :body, NOW())
ON CONFLICT (thread, kind, key) DO UPDATE
SET position = excluded.position, body = excluded.body, at = excluded.at WHERE :replace"""
_BLANK = f"UPDATE episem_memos SET body = NULL WHERE {_THIS} AND at < :before"
_LATER = "thread = :thread AND position > :after"
_UNANSWERED = f"""{_ALL} AS asked WHERE kind = 'asked' AND body IS NOT NULL AND NOT EXISTS (
SELECT 1 FROM episem_memos WHERE thread = asked.thread AND kind = 'answered' AND key = asked.key)"""


def _names(thread_id: str, kind: str, key: str) -> dict[str, Any]:
    return {"thread": digest(thread_id), "kind": kind, "key": digest(key)}


def adding(thread_id: str, events: Sequence[NewEvent], *, replace: bool) -> list[Step]:
    return [
        (_ADD, _names(thread_id, kind, key) | {"body": stored.encode(body), "replace": replace})
        for kind, key, body in events
    ]


def conflicts(entry: Entry) -> list[Step]:
    """Queries, of which none may find a row if the entry is to be written."""
    tests = [(_THIS, _names(thread_of(entry.receipt), kind, key)) for kind, key, _ in entry.events]
    if entry.log_position is not None:
        thread = digest(thread_of(entry.receipt))
        later = {"thread": thread, "after": entry.log_position, "kinds": list(OVERTAKING)}
        tests.append((f"{_LATER} AND kind IN (:kinds)", later))
    return [(f"SELECT 1 FROM episem_memos WHERE {test}", values) for test, values in tests]


def one(thread_id: str, kind: str, key: str) -> Step:
    return f"{_ALL} WHERE {_THIS}", _names(thread_id, kind, key)


def anywhere(kind: str, key: str) -> Step:
    query = f"{_ALL} WHERE kind = :kind AND key = :key ORDER BY at LIMIT 1"
    return query, {"kind": kind, "key": digest(key)}


def after(thread_id: str, position: int) -> Step:
    query = f"{_ALL} WHERE {_LATER} ORDER BY position"
    return query, {"thread": digest(thread_id), "after": position}


def unanswered(thread_id: str | None) -> Step:
    within = "" if thread_id is None else "AND thread = :thread"
    return f"{_UNANSWERED} {within} ORDER BY at, position", {"thread": digest(thread_id or "")}


def blank(database: Database, events: Iterable[tuple[str, ...]], before: int) -> None:
    """Drop the bodies of events, given by their stored thread, kind and key."""
    steps = []
    for thread, its in groupby(sorted(events), lambda event: event[0]):
        steps.append(take_turns(thread))
        for _, kind, key in its:
            steps.append((_BLANK, {"thread": thread, "kind": kind, "key": key, "before": before}))
        mark = {"thread": thread, "kind": "blanked", "key": digest(""), "body": "{}"}
        steps.append((_ADD, mark | {"replace": True}))
    database.run("durable", *steps)


def take_turns(thread: str) -> Step:
    """So that a thread's events are committed in the order of their positions."""
    return "SELECT SERIALIZE(:number)", {"number": -int(thread[:15], 16)}


def read(rows: Rows) -> list[Event]:
    return [
        Event(position, kind, key, None if body is None else stored.decode(body), moment(at))
        for position, kind, key, body, at in rows
    ]
