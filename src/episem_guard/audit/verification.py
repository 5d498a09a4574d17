"""Checking a whole journal, a page at a time, while workers go on writing to it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Select, case, exists, func, select

from episem_guard.audit.policies import StoredPolicies
from episem_guard.audit.verdicts import objections
from episem_guard.journal import stored
from episem_guard.journal.archive import PAGE, UNREADABLE, Archive, story_of, texts_of
from episem_guard.journal.tables import MAY_HAVE_RUN, commits, head, receipts, records

# Tested as the guard tests it: SQLite would store a 2, which is true only to Python.
_COMMITS = select(
    *(column for column in commits.c if column is not commits.c.may_have_run),
    case((MAY_HAVE_RUN, 1), else_=0).label("may_have_run"),
)
_Rows = dict[str, list[dict[str, Any]]]


class Problem(NamedTuple):
    receipt_id: str | None
    text: str


class Verification:
    """Iterate `problems()` to its end; the attributes then describe what was checked."""

    def __init__(self, archive: Archive, expected_head: str | None = None) -> None:
        self._database = archive.database
        self._policies = StoredPolicies(archive)
        self._unseen_head = None if expected_head == stored.GENESIS else expected_head
        self._position: int | None = None
        self.head = stored.GENESIS
        self.records = self.receipts = self.in_doubt = 0

    def problems(self) -> Iterator[Problem]:
        with self._database.transaction("snapshot") as connection:
            end = connection.execute(select(head.c.position, head.c.hash)).one()
            last = connection.scalar(select(func.max(records.c.position)))
        while last is not None and self._position != last:
            yield from self._next_page(last)
        if (self._position or 0, self.head) != tuple(end):
            yield Problem(
                None,
                f"the chain ends at record {self._position or 0}, which is not the journal's head"
                f" (record {end.position}): its end was removed or altered",
            )
        if self._unseen_head is not None:
            yield Problem(
                None, "the expected head is not in the chain: it was cut short or rewritten"
            )
        yield from self._strays()

    def _next_page(self, last: int) -> Iterator[Problem]:
        query = select(records).where(records.c.position <= last)
        if self._position is not None:
            query = query.where(records.c.position > self._position)
        with self._database.transaction("snapshot") as connection:
            page = connection.execute(query.order_by(records.c.position).limit(PAGE)).all()
            ids = list({record.receipt_id for record in page})
            texts = texts_of(connection, ids)
            listed = _by_receipt(connection, select(receipts), ids)
            counted = _by_receipt(connection, _COMMITS, ids)
        if not page:
            self._position = last
        for record in page:
            name = record.receipt_id
            yield from self._follow(record)
            if texts[name][0][0] == record.position:
                self.receipts += 1
                try:
                    found = list(self._check(name, texts[name], listed[name], counted[name]))
                except UNREADABLE:
                    found = ["its records cannot be read as a receipt"]
                yield from (Problem(str(name), text) for text in found)

    def _follow(self, record: Row[Any]) -> Iterator[Problem]:
        expected = (self._position or 0) + 1
        if record.position > expected:
            gap = record.position - 1
            span = f"record {gap} is" if gap == expected else f"records {expected} to {gap} are"
            yield Problem(None, f"{span} missing")
        elif record.position < 1 or stored.link(self.head, str(record.body)) != record.hash:
            text = f"record {record.position} does not match its hash: it was edited or moved"
            yield Problem(str(record.receipt_id), text)
        # Going on from the stored hash names each damaged record, and not all that follow it.
        self._position, self.head = record.position, str(record.hash)
        self.records += 1
        if self.head == self._unseen_head:
            self._unseen_head = None

    def _check(
        self,
        name: str,
        texts: Sequence[tuple[int, str]],
        listed: list[dict[str, Any]],
        counted: list[dict[str, Any]],
    ) -> Iterator[str]:
        story = story_of(texts)
        first, *later = (body["kind"] for body in story.bodies)
        if (
            any(stored.escaped(body["id"]) != name for body in story.bodies)
            or first not in (("intent",) if later else ("intent", "withheld"))
            or not {"outcome", "settlement"}.issuperset(later)
        ):
            yield "its records are incomplete, out of order, or another receipt's"
            return
        receipt = story.receipt()
        self.in_doubt += receipt.outcome == "in_doubt"
        if not _agree([story.receipt_row(receipt)], listed):
            yield f"its row in {receipts.name} is missing or differs from its records"
        positions = [position for position, _ in texts]
        if not _agree(story.commit_rows(receipt), counted) or any(
            row["change_position"] not in positions for row in counted
        ):
            yield f"the history in {commits.name} differs from its records"
        rulebook = self._policies.of(receipt)
        if rulebook is None:
            yield "the policy that it was judged under is missing or was altered"
        else:
            yield from objections(rulebook, receipt)

    def _strays(self) -> Iterator[Problem]:
        for table in (receipts, commits):
            is_recorded = exists().where(records.c.receipt_id == table.c.receipt_id)
            query = select(table.c.receipt_id).where(~is_recorded).distinct().limit(PAGE)
            with self._database.transaction("snapshot") as connection:
                strays = connection.scalars(query).all()
            for name in strays:
                yield Problem(str(name), f"it has a row in {table.name}, but no record")


def _by_receipt(connection: Connection, query: Select[Any], ids: list[str]) -> _Rows:
    rows: _Rows = {name: [] for name in ids}
    for row in connection.execute(query.where(query.selected_columns.receipt_id.in_(ids))).all():
        rows[row.receipt_id].append(row._asdict())
    return rows


def _agree(expected: list[dict[str, Any]], found: list[dict[str, Any]]) -> bool:
    return len(expected) == len(found) and all(
        any(wanted.items() <= row.items() for row in found) for wanted in expected
    )
