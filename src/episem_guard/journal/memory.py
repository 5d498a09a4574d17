"""The journal of one process. It keeps everything: forgetting a commit would permit another."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from episem_guard.evidence.replies import tick
from episem_guard.journal.base import Change, Entry, Journal, JournalError, OldHold, Ran, Recorded
from episem_guard.journal.receipt import Outcome, Receipt, Settlement


@dataclass(slots=True)
class _Row:
    entry: Entry
    receipt: Receipt
    reply: dict[str, Any] | None = None
    ended: int | None = None

    @property
    def may_have_run(self) -> bool:
        return self.receipt.outcome != "failed"


class MemoryJournal(Journal):
    is_durable = False

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rows: dict[str, _Row] = {}
        self._by_key: dict[str, _Row] = {}
        self._by_scope: dict[str, list[_Row]] = {}
        self._held: set[str] = set()

    def try_hold(self, scopes: Sequence[str]) -> OldHold | None:
        with self._lock:
            if not self._held.isdisjoint(scopes):
                return None
            self._held.update(scopes)
        return _MemoryHold(self, scopes)

    def recall(self, run_key: str) -> Recorded | None:
        row = self._by_key.get(run_key)
        return None if row is None else Recorded(row.receipt, row.reply)

    def note(self, entry: Entry) -> None:
        self._add(entry, ())

    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        with self._lock:
            receipts = [row.receipt for row in self._rows.values()]
        # Copies, since history is read from the originals.
        return [r.model_copy(deep=True) for r in receipts if thread_id in (None, r.thread_id)]

    def settle(self, receipt_id: str, *, ran: bool, by: str, note: str) -> Receipt:
        with self._lock:
            row = self._rows.get(receipt_id)
            if row is None:
                raise JournalError(f"there is no receipt {receipt_id}")
            if row.receipt.outcome != "in_doubt":
                raise JournalError(f"receipt {receipt_id} is {row.receipt.outcome}, not in doubt")
            if row.ended is None:
                raise JournalError(f"the commit of receipt {receipt_id} is still running")
            settlement = Settlement(at=datetime.now(UTC), by=by, note=note)
            update = {"outcome": "executed" if ran else "failed", "settlement": settlement}
            row.receipt = row.receipt.model_copy(update=update)
            return row.receipt.model_copy(deep=True)

    def close(self) -> None:
        pass

    def _add(self, entry: Entry, scopes: Sequence[str]) -> _Row:
        row = _Row(entry, entry.receipt)
        with self._lock:
            if entry.run_key is not None and self._by_key.setdefault(entry.run_key, row) is not row:
                raise JournalError("this call is already in the journal")
            self._rows[entry.receipt.id] = row
            for scope in scopes:
                self._by_scope.setdefault(scope, []).append(row)
        return row


class _MemoryHold(OldHold):
    def __init__(self, journal: MemoryJournal, scopes: Sequence[str]) -> None:
        self._journal, self._scopes = journal, scopes
        self._row: _Row | None = None

    def _rows(self, scope: str) -> list[_Row]:
        return self._journal._by_scope.get(scope, [])

    def history(
        self, scope: str, tools: Collection[str], since: datetime | None = None
    ) -> list[Ran]:
        receipts = (row.receipt for row in self._rows(scope) if row.may_have_run)
        return [
            Ran(r.tool, r.args, r.at)
            for r in receipts
            if r.tool in tools and r.at >= (since or r.at)
        ]

    def call_ids(self, scope: str, tool: str) -> list[str | None]:
        return [row.receipt.call_id for row in self._rows(scope) if row.receipt.tool == tool]

    def changes(self, scope: str, after: int, within: float) -> list[Change]:
        return [
            Change(
                position, row.receipt.id, row.receipt.policy.digest, row.entry.changes, row.ended
            )
            for position, row in enumerate(self._rows(scope)[after:], after + 1)
            if row.may_have_run
        ]

    def begin(self, entry: Entry) -> None:
        self._row = self._journal._add(entry, self._scopes)

    def finish(self, outcome: Outcome, reply: dict[str, Any] | None) -> None:
        assert self._row is not None
        row = self._row
        row.receipt = row.receipt.model_copy(update={"outcome": outcome})
        row.reply, row.ended = reply, tick()

    def release(self) -> None:
        if self._row is not None and self._row.ended is None:
            self._row.ended = tick()
        with self._journal._lock:
            self._journal._held.difference_update(self._scopes)
