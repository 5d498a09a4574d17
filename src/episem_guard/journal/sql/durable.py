"""The journal in a database, the same for SQLite and PostgreSQL."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import func, select, update

from episem_guard.journal import history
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
from episem_guard.journal.receipt import Receipt
from episem_guard.journal.sql import chain, log
from episem_guard.journal.sql.archive import IS_RUNNING, Archive, Selection
from episem_guard.journal.sql.backend import RefusedError
from episem_guard.journal.sql.claims import BY_RUN_KEY
from episem_guard.journal.sql.database import Database
from episem_guard.journal.sql.holds import Holds
from episem_guard.journal.sql.tables import FORMAT, NOW, SqlStep, commits, matching, receipts

_STATE = select(receipts.c.outcome, IS_RUNNING).where(matching(receipts, "receipt_id"))
_IS_OPEN = (receipts.c.outcome == "in_doubt") & ~IS_RUNNING
_BY_NOW = func.least(commits.c.ended, NOW)
_SETTLE = [
    chain.require(_STATE.where(_IS_OPEN).exists()),
    chain.SET_OUTCOME,
    chain.concluding(ended=_BY_NOW),
]
_END = update(commits).where(matching(commits, "receipt_id")).values(ended=_BY_NOW)
_IN_DOUBT = (
    select(commits.c.policy, func.count(commits.c.receipt_id.distinct()))
    .where(commits.c.receipt_id == receipts.c.receipt_id, _IS_OPEN)
    .group_by(commits.c.policy)
)


class DurableJournal(Journal):
    def __init__(self, database: Database, *, is_default: bool) -> None:
        self.name, self.is_default = database.name, is_default
        self._database, self.archive = database, Archive(database)
        self._holds = Holds(self.archive)

    def claim(self, claim: Claim) -> Hold | None:
        return self._holds.take(claim)

    def recall(self, run_key: str) -> Recorded | None:
        (rows,) = self._database.run("read", (BY_RUN_KEY, {"run_key": digest(run_key)}))
        return self.archive.recorded(rows[0][0]) if rows else None

    def note(self, entry: Entry) -> None:
        self._holds.write(entry, chain.withholding(entry, history.bookmark_of(entry, None)))

    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        return list(self.archive.select(Selection(thread_id=thread_id), load=True))

    def settle(self, receipt_id: str, *, ran: bool, by: str, note: str) -> Receipt:
        name, outcome = chain.escaped(receipt_id), "executed" if ran else "failed"
        self._check_in_doubt(name)
        at = history.moment(self.archive.now())
        header = {"kind": "settlement", "id": receipt_id, "outcome": outcome, "at": at, "by": by}
        steps = chain.append(header, {"note": note})
        steps += [(statement, {"receipt_id": name, "outcome": outcome}) for statement in _SETTLE]
        try:
            self._database.run("durable", *steps)
        except RefusedError:
            self._database.check_format()
            self._check_in_doubt(name)
            raise JournalError(f"receipt {name} changed meanwhile; try again") from None
        return self.archive.recorded(name).receipt

    def _check_in_doubt(self, name: str) -> None:
        rows = self._database.rows(_STATE, receipt_id=name)
        if not rows:
            raise JournalError(f"there is no receipt {name}")
        outcome, is_running = rows[0]
        if outcome != "in_doubt":
            raise JournalError(f"receipt {name} is {outcome}, not in doubt")
        if is_running:
            raise JournalError(f"the commit of receipt {name} is still running")

    def end(self, receipt_id: str) -> None:
        self._database.run("write", (_END, {"receipt_id": chain.escaped(receipt_id)}))

    def count_in_doubt(self, policy_name: str) -> int:
        counts = ((self.archive.rulebook(p), n) for p, n in self._database.rows(_IN_DOUBT))
        return sum(n for rulebook, n in counts if rulebook is None or rulebook.name == policy_name)

    def append(
        self, thread_id: str, kind: str, key: str, body: dict[str, Any], *, replace: bool = False
    ) -> Event:
        new = [(kind, key, body)]
        steps = log.adding(thread_id, new, replace=replace)
        *_, rows = self._database.run("durable", *steps, log.one(thread_id, kind, key))
        self._holds.wipe_replaced(new * replace)
        return log.read(rows)[0]

    def event(self, thread_id: str, kind: str, key: str) -> Event | None:
        return next(iter(self._events(log.one(thread_id, kind, key))), None)

    def events(self, thread_id: str, after: int = 0) -> list[Event]:
        return self._events(log.after(thread_id, after))

    def now(self) -> datetime:
        return history.moment(self._holds.archive.now())

    def catch_up(
        self, thread_id: str | None, after: int, watched: Mapping[str, int], within: float
    ) -> tuple[list[Event], Mapping[str, list[Change]]]:
        return self._holds.catch_up(thread_id, after, watched, within)

    def unanswered(self, thread_id: str | None = None) -> list[Event]:
        return self._events(log.unanswered(thread_id))

    def find(self, kind: str, key: str) -> Event | None:
        return next(iter(self._events(log.anywhere(kind, key))), None)

    def _events(self, query: SqlStep) -> list[Event]:
        return log.read(self._database.run("read", query)[0])

    @property
    def needs_upgrade(self) -> bool:
        return self._database.format() != FORMAT

    def upgrade(self) -> None:
        """Migrate it now, as its first write would."""
        if self.needs_upgrade:
            self._database.run("durable")

    def close(self) -> None:
        self._holds.release_idle()
        self._database.close()
