"""The journal in a database, the same for SQLite and PostgreSQL."""

from collections.abc import Mapping
from typing import Any

from episem_guard.journal import chain, events, history, stored
from episem_guard.journal.archive import Archive, Selection
from episem_guard.journal.backend import RefusedError, Step
from episem_guard.journal.base import (
    Change,
    Claim,
    Entry,
    Event,
    Hold,
    Journal,
    JournalError,
    Recorded,
    digest,
)
from episem_guard.journal.database import Database
from episem_guard.journal.holds import Holds
from episem_guard.journal.receipt import Receipt
from episem_guard.journal.stored import RUNNING
from episem_guard.journal.writer import BY_RUN_KEY, Writer

IS_RUNNING = f"""EXISTS (
SELECT 1 FROM episem_commits WHERE receipt_id = episem_receipts.receipt_id
AND CASE WHEN ended = {RUNNING} THEN IS_ALIVE(worker) ELSE FALSE END)"""
"""Of a row of `episem_receipts`."""

_THE_RECEIPT = "FROM episem_receipts WHERE receipt_id = :name"
_CAN_BE_SETTLED = f"EXISTS (SELECT 1 {_THE_RECEIPT} AND outcome = 'in_doubt' AND NOT {IS_RUNNING})"


class DurableJournal(Journal):
    def __init__(self, database: Database) -> None:
        self.name, self.archive = database.name, Archive(database)
        self._database = database
        self._writer = Writer(database)
        self._holds = Holds(self.archive, self._writer)

    def claim(self, claim: Claim) -> Hold | None:
        return self._holds.take(claim)

    def recall(self, run_key: str) -> Recorded | None:
        (rows,) = self._database.run("read", (BY_RUN_KEY, {"run_key": digest(run_key)}))
        return self.archive.recorded(rows[0][0]) if rows else None

    def note(self, entry: Entry) -> None:
        self._writer.write(entry, chain.open_receipt(entry, history.bookmark_of(entry, None)))

    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        return list(self.archive.select(Selection(thread_id=thread_id), load=True))

    def settle(self, receipt_id: str, *, ran: bool, by: str, note: str) -> Receipt:
        name, outcome = stored.escaped(receipt_id), "executed" if ran else "failed"
        self._check_in_doubt(name)
        at = history.moment(self.archive.now())
        header = {"kind": "settlement", "id": receipt_id, "outcome": outcome, "at": at, "by": by}
        try:
            self._database.run(
                "durable",
                *chain.append(header, {"note": note}),
                chain.require(_CAN_BE_SETTLED, {"name": name}),
                chain.set_outcome(receipt_id, outcome),
                chain.revise(
                    receipt_id, "ended = LEAST(ended, NOW()), may_have_run = :ran", ran=ran
                ),
            )
        except RefusedError:
            self._database.check_format()
            self._check_in_doubt(name)
            raise JournalError(f"receipt {name} changed meanwhile; try again") from None
        return self.archive.recorded(name).receipt

    def _check_in_doubt(self, name: str) -> None:
        rows = self._database.rows(f"SELECT outcome, {IS_RUNNING} {_THE_RECEIPT}", name=name)
        if not rows:
            raise JournalError(f"there is no receipt {name}")
        outcome, is_running = rows[0]
        if outcome != "in_doubt":
            raise JournalError(f"receipt {name} is {outcome}, not in doubt")
        if is_running:
            raise JournalError(f"the commit of receipt {name} is still running")

    def append(
        self, thread_id: str, kind: str, key: str, body: dict[str, Any], *, replace: bool = False
    ) -> Event:
        *_, rows = self._database.run(
            "durable",
            events.take_turns(digest(thread_id)),
            *events.adding(thread_id, [(kind, key, body)], replace=replace),
            events.one(thread_id, kind, key),
        )
        return events.read(rows)[0]

    def event(self, thread_id: str, kind: str, key: str) -> Event | None:
        return next(iter(self._events(events.one(thread_id, kind, key))), None)

    def events(self, thread_id: str, after: int = 0) -> list[Event]:
        return self._events(events.after(thread_id, after))

    def catch_up(
        self, thread_id: str | None, after: int, watched: Mapping[str, int], within: float
    ) -> tuple[list[Event], Mapping[str, list[Change]]]:
        return self._holds.catch_up(thread_id, after, watched, within)

    def unanswered(self, thread_id: str | None = None) -> list[Event]:
        return [] if self.archive.is_old else self._events(events.unanswered(thread_id))

    def find(self, kind: str, key: str) -> Event | None:
        found = [] if self.archive.is_old else self._events(events.anywhere(kind, key))
        return next(iter(found), None)

    def _events(self, query: Step) -> list[Event]:
        return events.read(self._database.run("read", query)[0])

    def upgrade(self) -> None:
        """Migrate it now, as its first write would."""
        if self.archive.is_old:
            self._database.run("durable")

    def close(self) -> None:
        self._holds.release_idle()
        self._database.close()
