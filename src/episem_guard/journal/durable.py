"""The journal in a database, the same for SQLite and PostgreSQL."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import bindparam, select

from episem_guard.journal import stored
from episem_guard.journal.archive import Archive, Selection
from episem_guard.journal.base import Entry, Journal, JournalError, OldHold, Recorded
from episem_guard.journal.chain import Chain, Opening
from episem_guard.journal.database import Database
from episem_guard.journal.holds import Holds
from episem_guard.journal.receipt import Receipt, Settlement
from episem_guard.journal.tables import RUNNING, commits, head, receipts

_BY_RUN_KEY = select(receipts.c.receipt_id).where(receipts.c.run_key == bindparam("run_key"))


class DurableJournal(Journal):
    def __init__(self, database: Database) -> None:
        self.archive = Archive(database)
        self._database = database
        self._chain = Chain(database)
        self._holds = Holds(database, self._chain)

    def try_hold(self, scopes: Sequence[str]) -> OldHold | None:
        return self._holds.take(scopes)

    def recall(self, run_key: str) -> Recorded | None:
        with self._database.transaction("read") as connection:
            name = connection.scalar(_BY_RUN_KEY, {"run_key": stored.key(run_key)})
            if name is None:
                return None
            story, receipt = self.archive.read(connection, name)
        return Recorded(receipt, story.reply)

    def note(self, entry: Entry) -> None:
        opening = Opening("withheld", entry)
        with self._database.transaction("durable") as connection:
            self._chain.open(connection, opening)

    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        return list(self.archive.select(Selection(thread_id=thread_id)))

    def settle(self, receipt_id: str, *, ran: bool, by: str, note: str) -> Receipt:
        name = stored.escaped(receipt_id)
        its_rows = commits.c.receipt_id == name
        body = {
            "kind": "settlement",
            "id": receipt_id,
            "outcome": "executed" if ran else "failed",
            "settlement": Settlement(at=datetime.now(UTC), by=by, note=note).model_dump(),
        }
        with self._database.transaction("durable") as connection:
            # With the end of the chain locked, no outcome can arrive between check and write.
            connection.execute(select(head.c.position).with_for_update()).all()
            outcome = connection.scalar(
                select(receipts.c.outcome).where(receipts.c.receipt_id == name)
            )
            if outcome is None:
                raise JournalError(f"there is no receipt {name}")
            if outcome != "in_doubt":
                raise JournalError(f"receipt {name} is {outcome}, not in doubt")
            running = select(commits.c.worker).where(its_rows, commits.c.ended == RUNNING)
            worker = connection.scalar(running.limit(1))
            if worker is not None and self._database.is_alive(connection, worker):
                raise JournalError(f"the commit of receipt {name} is still running")
            self._chain.amend(connection, body)
            connection.execute(self._holds.end_if_running, {"id": name})
            connection.execute(commits.update().where(its_rows).values(may_have_run=ran))
            return self.archive.read(connection, name)[1]

    def close(self) -> None:
        self._holds.workers.close()
        self._database.close()
