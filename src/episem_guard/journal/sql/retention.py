"""Dropping receipts' contents, while workers go on writing.

What stays of a receipt still stops its call from running twice, and still counts in history.
"""

import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, exists, func, null, select, update

from episem_guard.journal import history
from episem_guard.journal.base import JournalError, digest
from episem_guard.journal.history import FOREVER, microseconds
from episem_guard.journal.receipt import Receipt
from episem_guard.journal.sql import chain, log, older, tables
from episem_guard.journal.sql.archive import IS_RUNNING, Archive, DamagedError, Progress, Trail
from episem_guard.journal.sql.backend import RefusedError
from episem_guard.journal.sql.chain import GENESIS, UNREADABLE, Row
from episem_guard.journal.sql.durable import DurableJournal
from episem_guard.journal.sql.tables import (
    SqlStep,
    as_given,
    contents,
    events,
    given,
    matching,
    receipts,
)

PAGE = 50

_LASTING = ("kept", "spent", "restarted", "blanked", "identity")
"""Pruning these would let a conversation start again with another value, or spend a yes twice."""

_COUNT = (
    select(func.count()).where(matching(tables.records, "receipt_id")).select_from(tables.records)
)
_IS_UNCHANGED = chain.require(_COUNT.scalar_subquery() == given("count"))
_REWRITE = (
    update(tables.records).where(matching(tables.records, "position")).values(as_given("body"))
)
_DROP = [
    delete(contents).where(tables.among(contents.c.position, "positions")),
    update(receipts).where(matching(receipts, "receipt_id")).values(caller=null()),
    chain.revising(args="null", changes="null"),
]


class Dropped(NamedTuple):
    receipts: int = 0
    events: int = 0
    in_doubt: int = 0
    """Receipts that were kept, because an operator needs their contents to settle them."""
    counted: int = 0
    """Of the receipts dropped, those that some rule's history still reaches."""


def prune(
    journal: DurableJournal,
    before: datetime,
    *,
    by: str,
    progress: Progress | None = None,
    dry_run: bool = False,
) -> Dropped:
    """Drop the contents of what is older than a time, except for commits in doubt."""
    job = _Job(journal, "pruned", by, progress, dry_run)
    limit = microseconds(before)
    # Going by the contents that are left spares a walk through all that was ever pruned.
    is_whole = exists().where(contents.c.position == receipts.c.position)
    for trails in job.pages((receipts.c.at < limit) & is_whole):
        job.drop(trails)
    job.blank(events.c.kind.not_in(_LASTING), limit)
    return Dropped(**job.counts)


def erase(
    journal: DurableJournal,
    thread_id: str,
    *,
    by: str,
    progress: Progress | None = None,
    dry_run: bool = False,
) -> Dropped:
    """Drop one conversation's contents, wherever they are. Running it again finishes the job."""
    job, database = _Job(journal, "erased", by, progress, dry_run), journal.archive.database
    is_its = receipts.c.thread == digest(thread_id)
    if database.rows(select(receipts.c.position).where(is_its, IS_RUNNING)):
        raise JournalError("a commit of that conversation is running; try again when it has ended")
    copied: dict[str, int] = {}
    for trails in job.pages(is_its):
        job.drop(trails)
        for name, rows in trails.items():
            position, header, _ = _trail(name, rows).records[0]
            if header["kind"] == "intent" and header["receipt"]["format"] == 1:
                copied[header["receipt"]["at"]] = position
    job.blank((events.c.thread == digest(thread_id)) & (events.c.kind != "blanked"), FOREVER)
    if not dry_run:
        job.scrub(copied)
        with database.reporting():
            database.backend.wipe(thoroughly=True)
    return Dropped(**job.counts)


def _trail(name: str, rows: list[Row]) -> Trail:
    try:
        trail = Trail.of(rows)
        trail.receipt()
    except UNREADABLE:
        raise DamagedError(name) from None
    return trail


class _Job:
    def __init__(
        self, journal: DurableJournal, how: str, by: str, progress: Progress | None, dry_run: bool
    ) -> None:
        if not dry_run:
            journal.upgrade()
        self._archive: Archive = journal.archive
        self._database, self._now = journal.archive.database, journal.archive.now()
        self._mark = {"how": how, "at": history.moment(self._now), "by": by}
        self._progress, self._dry_run = progress, dry_run
        self.counts: Counter[str] = Counter()

    def pages(self, condition: ColumnElement[bool]) -> Iterator[dict[str, list[Row]]]:
        """The records of the receipts that there are now."""
        position = receipts.c.position
        span = select(func.count(), func.min(position), func.max(position)).where(condition)
        [(total, first, last)], done = self._database.rows(span), 0
        query = select(position, receipts.c.receipt_id).order_by(position).limit(PAGE)
        query = query.where(condition, position.between(given("first"), last or 0))
        while total and (rows := self._database.rows(query, first=first)):
            yield self._archive.records_of([name for _, name in rows])
            first, done = rows[-1][0] + 1, done + len(rows)
            if self._progress is not None:
                self._progress(done, total)

    def drop(self, trails: dict[str, list[Row]]) -> None:
        counts: Counter[str] = Counter()
        steps: list[SqlStep] = []
        for name, rows in trails.items():
            trail = _trail(name, rows)
            if all(record.contents is None for record in trail.records):
                continue
            receipt = trail.receipt()
            if receipt.outcome == "in_doubt" and self._mark["how"] == "pruned":
                counts["in_doubt"] += 1
                continue
            counts["receipts"] += 1
            counts["counted"] += self._is_counted(receipt)
            if not self._dry_run:
                bodies = {
                    record.position: chain.texts(record.header, None)[0]
                    for record in trail.records
                    if older.has_contents_inside(record.header)
                }
                steps += self._amendment("drop", receipt.id, rows, bodies)
                its = {"receipt_id": name, "positions": [row.position for row in rows]}
                steps += [(statement, its) for statement in _DROP]
        if self._write(steps):
            self.counts += counts
        else:
            self.drop(self._archive.records_of(list(trails)))

    def scrub(self, copied: dict[str, int]) -> None:
        """Remove calls, given by their times, from the copies of history that format 1 kept."""
        after = min(copied.values(), default=FOREVER)
        while page := self._archive.chain(after + 1, FOREVER, PAGE):
            steps: list[SqlStep] = []
            for name, (position, _, text, _) in page:
                if any(at in text for at in copied):
                    rows = self._archive.records_of([name])[name]
                    first = _trail(name, rows).records[0]
                    if first.position == position and older.has_contents_inside(first.header):
                        body = older.without_calls(rows[0].body, copied)
                        if body != rows[0].body:
                            change = {position: body}
                            steps += self._amendment("scrub", first.header["id"], rows, change)
            if self._write(steps):
                after = page[-1][1].position

    def blank(self, condition: ColumnElement[bool], before: int) -> None:
        condition &= events.c.body.is_not(None) & (events.c.at < before)
        [(self.counts["events"],)] = self._database.rows(select(func.count()).where(condition))
        query = select(events.c.thread, events.c.kind, events.c.key).where(condition).limit(PAGE)
        for _ in range(0, 0 if self._dry_run else self.counts["events"], PAGE):
            self._database.run("durable", *log.blanking(self._database.rows(query), before))

    def _is_counted(self, receipt: Receipt) -> bool:
        rulebook = self._archive.rulebook(receipt.policy.digest)
        age = self._now - microseconds(receipt.at)
        may_have_run = receipt.kind == "commit" and receipt.outcome in ("executed", "in_doubt")
        return may_have_run and any(
            receipt.tool in reader.history_read and age <= history.window_of(reader)
            for reader in (rulebook.commits.values() if rulebook else ())
        )

    def _amendment(
        self, kind: str, receipt_id: str, rows: list[Row], bodies: dict[int, str]
    ) -> list[SqlStep]:
        """A record that says what was done, and vouches for the new `bodies` of older ones."""
        seals = {}
        for row in (row for row in rows if row.position in bodies):
            before = self._archive.chain(row.position - 1, row.position - 1, 1)
            previous = before[0][1].hash if before else GENESIS
            # A record that has been tampered with goes on failing `verify`.
            if chain.is_linked(previous, row, rows):
                seals[row.position] = chain.seal(previous, row.hash, bodies[row.position])
        header = {"kind": kind, "id": receipt_id, **self._mark} | (
            {"seals": seals} if seals else {}
        )
        as_read = {"receipt_id": chain.escaped(receipt_id), "count": len(rows) + 1}
        return [
            *chain.append(header),
            (_IS_UNCHANGED, as_read),
            *(
                (_REWRITE, {"position": position, "body": body})
                for position, body in bodies.items()
            ),
        ]

    def _write(self, steps: list[SqlStep]) -> bool:
        """False if one of the receipts got another record after it was read."""
        if not steps:
            return True
        started = time.monotonic()
        try:
            self._database.run("durable", *steps)
        except RefusedError:
            self._database.check_format()
            return False
        # Workers get the end of the chain for at least half of the time.
        time.sleep(time.monotonic() - started)
        return True
