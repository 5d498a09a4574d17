"""Dropping receipts' contents, while workers go on writing.

What stays of a receipt still stops its call from running twice, and still counts in history.
"""

import json
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from episem_guard.journal import chain, events, history, stored
from episem_guard.journal.archive import UNREADABLE, Archive, DamagedError, Progress
from episem_guard.journal.backend import RefusedError, Rows, Step
from episem_guard.journal.base import JournalError, digest
from episem_guard.journal.durable import IS_RUNNING, DurableJournal
from episem_guard.journal.history import FOREVER, microseconds
from episem_guard.journal.receipt import Receipt
from episem_guard.journal.stored import GENESIS, Fields, Row, Trail

PAGE = 50

_LASTING = ("kept", "spent", "restarted", "blanked")
"""Pruning these would let a conversation start again with another value, or spend a yes twice."""

_IS_UNCHANGED = "(SELECT count(*) FROM episem_records WHERE receipt_id = :name) = :count"
_DROP = "DELETE FROM episem_contents WHERE position IN (:positions)"
_REWRITE = "UPDATE episem_records SET body = :body WHERE position = :position"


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
    old = {"before": microseconds(before), "lasting": list(_LASTING)}
    # Going by the contents that are left spares a walk through all that was ever pruned.
    whole = "" if journal.archive.is_old else "JOIN episem_contents USING (position)"
    for trails in job.pages(f"episem_receipts {whole} WHERE at < :before", old):
        job.drop(trails)
    job.blank_events("at < :before AND kind NOT IN (:lasting)", old)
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
    its = {"thread": digest(thread_id), "before": FOREVER}
    receipts = "episem_receipts WHERE thread = :thread"
    if database.rows(f"SELECT 1 FROM {receipts} AND {IS_RUNNING}", **its):
        raise JournalError("a commit of that conversation is running; try again when it has ended")
    copied: dict[str, int] = {}
    for trails in job.pages(receipts, its):
        job.drop(trails)
        for name, rows in trails.items():
            position, header, _ = _trail(name, rows).records[0]
            if header["kind"] == "intent" and header["receipt"]["format"] == 1:
                copied[header["receipt"]["at"]] = position
    job.blank_events("thread = :thread AND kind <> 'blanked'", its)
    if not dry_run:
        job.scrub(copied)
        with database.reporting():
            database.backend.wipe()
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

    def pages(self, source: str, values: Fields) -> Iterator[dict[str, list[Row]]]:
        """The records of the receipts that there are now."""
        [(total, first, last)] = self._database.rows(
            f"SELECT count(*), min(position), max(position) FROM {source}", **values
        )
        query = f"""
        SELECT position, receipt_id FROM {source} AND position BETWEEN :first AND :last
        ORDER BY position LIMIT {PAGE}"""
        done = 0
        while total and (rows := self._database.rows(query, first=first, last=last, **values)):
            yield self._archive.records_of([name for _, name in rows])
            first, done = rows[-1][0] + 1, done + len(rows)
            if self._progress is not None:
                self._progress(done, total)

    def drop(self, trails: dict[str, list[Row]]) -> None:
        counts: Counter[str] = Counter()
        steps: list[Step] = []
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
                    record.position: stored.texts(record.header, None)[0]
                    for record in trail.records
                    if record.is_format_1
                }
                steps += self._amendment("drop", receipt.id, rows, bodies)
                steps.append((_DROP, {"positions": [row.position for row in rows]}))
                steps.append(chain.revise(receipt.id, "args = 'null', changes = 'null'"))
        if self._write(steps):
            self.counts += counts
        else:
            self.drop(self._archive.records_of(list(trails)))

    def scrub(self, copied: dict[str, int]) -> None:
        """Remove calls, given by their times, from the copies of history that format 1 kept."""
        query = f"""
        SELECT position, receipt_id, body FROM episem_records WHERE position > :after
        ORDER BY position LIMIT {PAGE}"""
        after = min(copied.values(), default=FOREVER)
        while page := self._database.rows(query, after=after):
            steps: list[Step] = []
            for position, name, text in page:
                if any(at in text for at in copied):
                    rows = self._archive.records_of([name])[name]
                    first = _trail(name, rows).records[0]
                    if first.position == position and first.is_format_1:
                        body = _without(rows[0].body, copied)
                        if body != rows[0].body:
                            change = {position: body}
                            steps += self._amendment("scrub", first.header["id"], rows, change)
            if self._write(steps):
                after = page[-1][0]

    def blank_events(self, condition: str, values: Fields) -> None:
        if self._archive.is_old:
            return
        source = f"FROM episem_memos WHERE body IS NOT NULL AND {condition}"
        self.counts["events"] = self._database.rows(f"SELECT count(*) {source}", **values)[0][0]
        query = f"SELECT thread, kind, key {source} LIMIT {PAGE}"
        for _ in range(0, 0 if self._dry_run else self.counts["events"], PAGE):
            events.blank(self._database, self._database.rows(query, **values), values["before"])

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
    ) -> list[Step]:
        """A record that says what was done, and vouches for the new `bodies` of older ones."""
        seals = {}
        for row in (row for row in rows if row.position in bodies):
            query = "SELECT hash FROM episem_records WHERE position = :position"
            before: Rows = self._database.rows(query, position=row.position - 1)
            previous = before[0][0] if before else GENESIS
            # A record that has been tampered with goes on failing `verify`.
            if stored.is_linked(previous, row, rows):
                seals[row.position] = stored.seal(previous, row.hash, bodies[row.position])
        header = {"kind": kind, "id": receipt_id, **self._mark} | (
            {"seals": seals} if seals else {}
        )
        as_read = {"name": stored.escaped(receipt_id), "count": len(rows) + 1}
        return [
            *chain.append(header),
            chain.require(_IS_UNCHANGED, as_read),
            *(
                (_REWRITE, {"position": position, "body": body})
                for position, body in bodies.items()
            ),
        ]

    def _write(self, steps: list[Step]) -> bool:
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


def _without(text: str, times: dict[str, int]) -> str:
    body = json.loads(text)
    for calls in (body["receipt"]["inputs"]["history"] or {}).values():
        for call in calls:
            if call["at"] in times:
                call.update(args={}, dropped=True)
    return stored.as_json(body)
