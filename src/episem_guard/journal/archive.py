"""Reading receipts back, a page at a time."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from sqlalchemy import ColumnElement, Connection, bindparam, select

from episem_guard.journal import stored
from episem_guard.journal.base import JournalError
from episem_guard.journal.database import Database
from episem_guard.journal.receipt import Receipt
from episem_guard.journal.stored import Story
from episem_guard.journal.tables import policies, receipts, records

PAGE = 100
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading a record raises once it has been tampered with."""

_RECORDS = (
    select(records.c.receipt_id, records.c.position, records.c.body)
    .where(records.c.receipt_id.in_(bindparam("ids", expanding=True)))
    .order_by(records.c.receipt_id, records.c.position)
)


@dataclass(frozen=True)
class Selection:
    thread_id: str | None = None
    tool: str | None = None
    verdict: str | None = None
    outcome: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    limit: int | None = None
    """Only the latest so many."""

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        if self.thread_id is not None:
            yield receipts.c.thread == stored.key(self.thread_id)
        if self.tool is not None:
            yield receipts.c.tool == stored.key(self.tool)
        if self.verdict is not None:
            yield receipts.c.verdict == self.verdict
        if self.outcome is not None:
            yield receipts.c.outcome == self.outcome
        if self.since is not None:
            yield receipts.c.at >= stored.microseconds(self.since)
        if self.until is not None:
            yield receipts.c.at < stored.microseconds(self.until)


EVERYTHING = Selection()


def texts_of(connection: Connection, ids: Sequence[str]) -> dict[str, list[tuple[int, str]]]:
    """For each escaped id, the position and body of its records."""
    rows = connection.execute(_RECORDS, {"ids": ids}).all()
    return {
        receipt_id: [(row.position, row.body) for row in group]
        for receipt_id, group in groupby(rows, lambda row: row.receipt_id)
    }


def story_of(texts: Sequence[tuple[int, str]]) -> Story:
    return Story(texts[0][0], [json.loads(body) for _, body in texts])


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database

    def select(
        self, selection: Selection = EVERYTHING, *, skip_damaged: bool = False
    ) -> Iterator[Receipt]:
        """Oldest first."""
        position = receipts.c.position
        matching = select(position, receipts.c.receipt_id).where(*selection.conditions())
        with self.database.transaction("snapshot") as connection:
            newest = matching.order_by(position.desc()).limit(1)
            last = connection.scalar(newest) or 0
            after = 0
            if selection.limit is not None:
                after = connection.scalar(newest.offset(selection.limit)) or 0
        while after < last:
            page = matching.where(position > after, position <= last).order_by(position).limit(PAGE)
            with self.database.transaction("snapshot") as connection:
                rows = connection.execute(page).all()
                texts = texts_of(connection, [row.receipt_id for row in rows])
            for row in rows:
                try:
                    yield self._read(row.receipt_id, texts)[1]
                except JournalError:
                    if not skip_damaged:
                        raise
            after = rows[-1].position if rows else last

    def find(self, prefix: str) -> Receipt:
        """The receipt with this id, or the only one whose id starts so."""
        start, column = stored.escaped(prefix), receipts.c.receipt_id
        query = select(column).where(column >= start, column < f"{start}\x7f").order_by(column)
        with self.database.transaction("read") as connection:
            ids = connection.scalars(query.limit(2)).all()
            if not ids or not prefix:
                raise JournalError(f"there is no receipt {start}")
            if len(ids) > 1 and ids[0] != start:
                raise JournalError(f"several receipts start with {start}; give more of the id")
            return self.read(connection, ids[0])[1]

    def read(self, connection: Connection, escaped_id: str) -> tuple[Story, Receipt]:
        return self._read(escaped_id, texts_of(connection, [escaped_id]))

    def _read(self, name: str, texts: dict[str, list[tuple[int, str]]]) -> tuple[Story, Receipt]:
        try:
            story = story_of(texts[name])
            return story, story.receipt()
        except UNREADABLE:
            raise JournalError(
                f"receipt {name} is damaged; run `episem-guard receipts verify`"
            ) from None

    def policy_text(self, digest: str) -> str | None:
        query = select(policies.c.text).where(policies.c.digest == stored.escaped(digest))
        with self.database.transaction("read") as connection:
            text = connection.scalar(query)
        try:
            return str(json.loads(text or ""))
        except UNREADABLE:
            return None
