"""The journal of one process. It keeps everything: forgetting a commit would permit another."""

import threading
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import count, takewhile
from typing import Any
from weakref import WeakValueDictionary

from episem_guard.evidence.replies import tick
from episem_guard.journal import history
from episem_guard.journal.base import (
    Bookmark,
    Change,
    Changes,
    Claim,
    Entry,
    Hold,
    Journal,
    JournalError,
    Memo,
    Recorded,
    digest,
)
from episem_guard.journal.history import Past, Timeline, microseconds
from episem_guard.journal.receipt import Failure, Outcome, PastCommits, Receipt, Settlement


@dataclass(slots=True)
class _Row:
    receipt: Receipt
    changes: Changes
    past: Past
    reply: dict[str, Any] | None = None
    ended: int | None = None


class MemoryJournal(Journal):
    is_durable = False

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._positions = count(1)
        self._rows: dict[str, _Row] = {}
        self._by_key: dict[str, _Row] = {}
        self._by_scope: defaultdict[str, list[_Row]] = defaultdict(list)
        self._timelines: defaultdict[tuple[str, str], Timeline] = defaultdict(Timeline)
        self._holds: WeakValueDictionary[str, _MemoryHold] = WeakValueDictionary()
        self._memos: defaultdict[str, dict[tuple[str, str], Memo]] = defaultdict(dict)

    def claim(self, claim: Claim) -> Hold | None:
        with self._lock:
            if any(scope in self._holds for scope in claim.scopes):
                return None
            hold = _MemoryHold(self, claim)
            self._holds.update(dict.fromkeys(claim.scopes, hold))
        return hold

    def recall(self, run_key: str) -> Recorded | None:
        row = self._by_key.get(run_key)
        return None if row is None else deepcopy(Recorded(row.receipt, row.reply))

    def note(self, entry: Entry) -> None:
        self._add(entry, None)

    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        with self._lock:
            receipts = [row.receipt for row in self._rows.values()]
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
            self._amend(row, "executed" if ran else "failed", settlement=settlement)
            return row.receipt.model_copy(deep=True)

    def remember(
        self, thread_id: str, kind: str, key: str, body: dict[str, Any], *, replace: bool = False
    ) -> Memo:
        name = kind, digest(key)
        with self._lock:
            memos = self._memos[thread_id]
            if replace or name not in memos:
                memos.pop(name, None)
                memos[name] = Memo(next(self._positions), *name, deepcopy(body), datetime.now(UTC))
            return _copied(memos[name])

    def memo(self, thread_id: str, kind: str, key: str) -> Memo | None:
        with self._lock:
            memo = self._memos.get(thread_id, {}).get((kind, digest(key)))
        return memo and _copied(memo)

    def memos(self, thread_id: str, after: int = 0) -> list[Memo]:
        with self._lock:
            newest_first = reversed(self._memos.get(thread_id, {}).values())
            return [*map(_copied, takewhile(lambda m: m.position > after, newest_first))][::-1]

    def close(self) -> None:
        with self._lock:
            idle = [hold for hold in self._holds.values() if hold.row is None]
        for hold in idle:
            hold.release()

    def _add(self, entry: Entry, bookmark: Bookmark | None, *scopes: str) -> _Row:
        receipt = entry.receipt
        call = {"args": deepcopy(receipt.args), "at": receipt.at}
        with self._lock:
            if entry.run_key in self._by_key:
                raise JournalError("this call is already in the journal")
            if bookmark := history.bookmark_of(entry, bookmark):
                receipt = history.with_history(receipt, self._history_at(bookmark))
            past = Past(next(self._positions), microseconds(receipt.at), call)
            row = self._rows[receipt.id] = _Row(receipt, entry.changes, past)
            if entry.run_key is not None:
                self._by_key[entry.run_key] = row
            for scope in set(scopes):
                self._by_scope[scope].append(row)
                self._timelines[scope, receipt.tool].put(past)
        return row

    def _history_at(self, bookmark: Bookmark) -> dict[str, PastCommits]:
        scope, since = bookmark["scope"], bookmark["since"]
        return {
            tool: PastCommits(
                mark["count"], partial(self._timelines[scope, tool].calls, since, mark["position"])
            )
            for tool, mark in bookmark["tools"].items()
        }

    def _amend(self, row: _Row, outcome: Outcome, **fields: Any) -> None:
        row.receipt = row.receipt.model_copy(update={"outcome": outcome, **fields})
        row.past.learn(next(self._positions), outcome != "failed")

    def _changes(self, scope: str, after: int, since: float) -> list[Change]:
        def matters(row: _Row) -> bool:
            return row.past.position > after and (row.ended is None or row.ended >= since)

        # A scope has one commit at a time, so they end in the order in which they began.
        rows = takewhile(matters, reversed(self._by_scope.get(scope, ())))
        return [
            Change(r.past.position, r.receipt.id, r.receipt.policy.digest, r.changes, r.ended)
            for r in rows
            if r.receipt.outcome != "failed"
        ][::-1]


def _copied(memo: Memo) -> Memo:
    return memo._replace(body=deepcopy(memo.body))


class _MemoryHold(Hold):
    history_problem = None
    row: _Row | None = None

    def __init__(self, journal: MemoryJournal, claim: Claim) -> None:
        self._journal, self._scopes = journal, claim.scopes
        self._is_released = False
        self.recorded = None if claim.run_key is None else journal.recall(claim.run_key)
        self.changes = {
            scope: journal._changes(scope, after, claim.made - claim.within * 1e9)
            for scope, after in claim.watched.items()
        }
        self.call_ids = {
            (scope, tool): [
                row.receipt.call_id
                for row in journal._by_scope.get(scope, ())
                if row.receipt.tool == tool
            ]
            for scope, tool in claim.call_ids_of
        }
        timelines = {t: journal._timelines[claim.own, t] for t in sorted(claim.commit.history_read)}
        for timeline in timelines.values():
            timeline.read_up_to = next(journal._positions)
        since = microseconds(self.now()) - history.window_of(claim.commit)
        self.history, self.bookmark = history.read(claim.own, since, timelines)

    def now(self) -> datetime:
        return datetime.now(UTC)

    def begin(self, entry: Entry) -> None:
        if self._is_released:
            raise JournalError("the lock was lost while the call was being judged")
        self.row = self._journal._add(entry.as_intent(), self.bookmark, *self._scopes)

    def finish(
        self, outcome: Outcome, reply: dict[str, Any] | None, error: Failure | None = None
    ) -> None:
        try:
            if self.row is None or self._is_released:
                raise JournalError("no commit is running under this hold")
            with self._journal._lock:
                self._journal._amend(self.row, outcome, error=error)
                self.row.reply = reply
        finally:
            self.release()

    def withhold(self, entry: Entry) -> None:
        try:
            self._journal._add(entry, self.bookmark)
        finally:
            self.release()

    def release(self) -> None:
        self._end()
        with self._journal._lock:
            for scope in self._scopes:
                if self._journal._holds.get(scope) is self:
                    del self._journal._holds[scope]

    def _end(self) -> None:
        if self.row is not None and self.row.ended is None:
            self.row.ended = tick()
        self._is_released = True

    __del__ = _end
