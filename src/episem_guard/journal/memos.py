"""Memos in a database."""

from collections.abc import Iterable
from typing import Any

from episem_guard.journal import stored
from episem_guard.journal.backend import Step
from episem_guard.journal.base import Memo, digest
from episem_guard.journal.database import Database
from episem_guard.journal.history import moment

_ALL = "SELECT position, kind, key, body, at FROM episem_memos WHERE thread = :thread"
_THIS = "kind = :kind AND key = :key"
_NEXT = "(SELECT coalesce(max(position), 0) + 1 FROM episem_memos WHERE thread = :thread)"
_ADD = f"""
INSERT INTO episem_memos (thread, kind, key, position, body, at)
VALUES (:thread, :kind, :key, {_NEXT}, :body, NOW())
ON CONFLICT (thread, kind, key) DO UPDATE
SET position = excluded.position, body = excluded.body, at = excluded.at WHERE :replace"""
_BLANK = f"""
UPDATE episem_memos SET position = {_NEXT}, body = NULL
WHERE thread = :thread AND {_THIS} AND at < :before"""


def remember(
    database: Database, thread_id: str, kind: str, key: str, body: dict[str, Any], replace: bool
) -> Memo:
    names = {"thread": digest(thread_id), "kind": kind, "key": digest(key)}
    *_, [row] = database.run(
        "durable",
        _take_turns(names["thread"]),
        (_ADD, names | {"body": stored.encode(body), "replace": replace}),
        (f"{_ALL} AND {_THIS}", names),
    )
    return _memo(*row)


def find(database: Database, thread_id: str, kind: str, key: str) -> Memo | None:
    names = {"thread": digest(thread_id), "kind": kind, "key": digest(key)}
    (rows,) = database.run("read", (f"{_ALL} AND {_THIS}", names))
    return _memo(*rows[0]) if rows else None


def after(database: Database, thread_id: str, position: int) -> list[Memo]:
    query = f"{_ALL} AND position > :after ORDER BY position"
    (rows,) = database.run("read", (query, {"thread": digest(thread_id), "after": position}))
    return [_memo(*row) for row in rows]


def blank(database: Database, memos: Iterable[tuple[str, ...]], before: int) -> None:
    """Drop the bodies of memos, given by their stored thread, kind and key."""
    steps = []
    for thread, kind, key in sorted(memos):
        names = {"thread": thread, "kind": kind, "key": key, "before": before}
        steps += [_take_turns(thread), (_BLANK, names)]
    database.run("durable", *steps)


def _take_turns(thread: str) -> Step:
    """So that a thread's memos are committed in the order of their positions."""
    return "SELECT SERIALIZE(:number)", {"number": -int(thread[:15], 16)}


def _memo(position: int, kind: str, key: str, body: str | None, at: int) -> Memo:
    return Memo(position, kind, key, None if body is None else stored.decode(body), moment(at))
