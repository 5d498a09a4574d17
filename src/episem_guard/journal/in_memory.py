"""The journal of one process. It keeps everything: forgetting a commit would permit another."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import count, takewhile
from typing import Any
from weakref import WeakValueDictionary

from episem_guard.evidence.replies import tick
from episem_guard.journal import edits, history
from episem_guard.journal.base import (
    OVERTAKING,
    Bookmark,
    Change,
    Claim,
    ConflictError,
    Entry,
    Event,
    Hold,
    Journal,
    JournalError,
    MadeStale,
    NewEvent,
    Recorded,
    digest,
    thread_of,
)
from episem_guard.journal.history import Past, Timeline, microseconds
from episem_guard.journal.receipt import Failure, PastCommits, Receipt, ReceiptOutcome, Settlement
from episem_guard.policy.model import Rulebook


@dataclass(slots=True)
class _Row:
    receipt: Receipt
    changes: MadeStale
    past: Past
    reply: dict[str, Any] | None = None
    ended: int | None = None
    """In the future while it lingers."""


class MemoryJournal(Journal):
    name, is_durable = "memory://", False

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._positions = count(1)
        self._rows: dict[str, _Row] = {}
        self._by_key: dict[str, _Row] = {}
        self._by_scope: defaultdict[str, list[_Row]] = defaultdict(list)
        self._timelines: defaultdict[tuple[str, str], Timeline] = defaultdict(Timeline)
        self._lingered: defaultdict[str, list[_Row]] = defaultdict(list)
        self._usages: dict[tuple[str, tuple[str, ...]], tuple[edits.Usage, Rulebook]] = {}
        self._rulebooks: dict[str, Rulebook] = {}
        self._holds: WeakValueDictionary[str, _MemoryHold] = WeakValueDictionary()
        self._logs: defaultdict[str, dict[tuple[str, str], Event]] = defaultdict(dict)
        self._by_name: defaultdict[str, dict[str, dict[str, Event]]] = defaultdict(dict)
        """The same events, by kind, key and thread."""

    def claim(self, claim: Claim) -> Hold | None:
        with self._lock:
            if any(scope in self._holds for scope in claim.scopes):
                return None
            self._rulebooks[claim.rulebook.digest] = claim.rulebook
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
            self.end(receipt_id)
            return row.receipt.model_copy(deep=True)

    def end(self, receipt_id: str) -> None:
        if (row := self._rows.get(receipt_id)) and row.ended is not None:
            row.ended = min(row.ended, tick())

    def count_in_doubt(self, policy_name: str) -> int:
        with self._lock:
            ended = (row.receipt for row in self._rows.values() if row.ended is not None)
            return sum(r.outcome == "in_doubt" and r.policy.name == policy_name for r in ended)

    def append(
        self, thread_id: str, kind: str, key: str, body: dict[str, Any], *, replace: bool = False
    ) -> Event:
        with self._lock:
            standing = None if replace else self.event(thread_id, kind, key)
            return standing or _copied(self._put(thread_id, kind, key, body))

    def event(self, thread_id: str, kind: str, key: str) -> Event | None:
        with self._lock:
            event = self._logs.get(thread_id, {}).get((kind, digest(key)))
        return event and _copied(event)

    def events(self, thread_id: str, after: int = 0) -> list[Event]:
        with self._lock:
            newer = []
            for event in reversed(self._logs.get(thread_id, {}).values()):
                if event.position <= after:
                    break
                newer.append(_copied(event))
            return newer[::-1]

    def now(self) -> datetime:
        return datetime.now(UTC)

    def catch_up(
        self, thread_id: str | None, after: int, watched: Mapping[str, int], within: float
    ) -> tuple[list[Event], Mapping[str, list[Change]]]:
        # The caller counted `within` from a moment ago.
        since = tick() - (within + 1) * 1e9
        with self._lock:
            changes = {scope: self._changes(scope, seen, since) for scope, seen in watched.items()}
            return [] if thread_id is None else self.events(thread_id, after), changes

    def unanswered(self, thread_id: str | None = None) -> list[Event]:
        with self._lock:
            found = [
                _copied(event)
                for key, threads in self._by_name["asked"].items()
                for thread, event in threads.items()
                if thread_id in (None, thread) and ("answered", key) not in self._logs[thread]
            ]
        return sorted(found, key=lambda event: event.position)

    def find(self, kind: str, key: str) -> Event | None:
        with self._lock:
            found = self._by_name[kind].get(digest(key), {}).values()
            return _copied(min(found)) if found else None

    def close(self) -> None:
        with self._lock:
            idle = [hold for hold in self._holds.values() if hold.row is None]
        for hold in idle:
            hold.release()

    def _put(self, thread_id: str, kind: str, key: str, body: dict[str, Any]) -> Event:
        event = Event(next(self._positions), kind, digest(key), deepcopy(body), datetime.now(UTC))
        self._logs[thread_id].pop((kind, event.key), None)
        self._logs[thread_id][kind, event.key] = event
        self._by_name[kind].setdefault(event.key, {})[thread_id] = event
        return event

    def _conflicts(self, entry: Entry) -> bool:
        if any(self.event(thread_of(entry.receipt), kind, key) for kind, key, _ in entry.events):
            return True
        after = entry.log_position
        later = [] if after is None else self.events(thread_of(entry.receipt), after)
        return any(event.kind in OVERTAKING for event in later)

    def _add(self, entry: Entry, bookmark: Bookmark | None, *scopes: str) -> _Row:
        receipt = entry.receipt
        call = {"args": deepcopy(receipt.args), "at": receipt.at}
        with self._lock:
            if entry.run_key in self._by_key or receipt.id in self._rows:
                raise JournalError("this call is already in the journal")
            if self._conflicts(entry):
                raise ConflictError
            if bookmark := history.bookmark_of(entry, bookmark):
                receipt = history.with_history(receipt, self._history_at(bookmark))
            past = Past(next(self._positions), microseconds(receipt.at), call)
            past.bypassed = receipt.id if history.is_bypassed(receipt) else None
            row = self._rows[receipt.id] = _Row(receipt, entry.changes, past)
            if entry.run_key is not None:
                self._by_key[entry.run_key] = row
            for event in entry.events:
                self._put(thread_of(receipt), *event)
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

    def _amend(self, row: _Row, outcome: ReceiptOutcome, **fields: Any) -> None:
        row.receipt = row.receipt.model_copy(update={"outcome": outcome, **fields})
        row.past.learn(next(self._positions), outcome != "failed")
        if outcome != "in_doubt":
            row.past.bypassed = None

    def _changes(self, scope: str, after: int, since: float) -> list[Change]:
        if scope not in self._by_scope:
            return []

        def matters(row: _Row) -> bool:
            return row.past.position > after and (row.ended is None or row.ended >= since)

        # A scope has one commit at a time, so they end in order, but for those that lingered.
        rows = [*takewhile(matters, reversed(self._by_scope.get(scope, ())))]
        rows += filter(matters, self._lingered.get(scope, ()))
        changes, now = {}, tick()
        for row in (row for row in rows if row.receipt.outcome != "failed"):
            lingers, receipt = (row.ended or 0) > now, row.receipt
            about = receipt.id, receipt.policy.digest, row.changes, None if lingers else row.ended
            changes[row.past.position] = Change(row.past.position, *about, lingers)
        return sorted(changes.values())

    def _edit_problem(self, claim: Claim, since: int) -> str | None:
        def has_calls(tool: str) -> bool:
            return bool(self._timelines[claim.own, tool].calls(since, history.FOREVER))

        usages = [usage for usage, _ in self._usages.values()]
        return edits.problem(claim, usages, since, self, has_calls)

    def last_policy(self, usage: edits.Usage) -> Rulebook:
        return self._usages[usage[:2]][1]

    def outlines(self) -> Iterable[tuple[str, Collection[str]]]:
        return [(each.name, each.commits) for each in self._rulebooks.values()]


def _copied(event: Event) -> Event:
    return event._replace(body=deepcopy(event.body))


class _MemoryHold(Hold):
    row: _Row | None = None

    def __init__(self, journal: MemoryJournal, claim: Claim) -> None:
        self._journal, self._scopes, self._rulebook = journal, claim.scopes, claim.rulebook
        self._linger = claim.linger
        self._is_released = False
        self.recorded = next(filter(None, map(journal.recall, claim.run_keys)), None)
        self.changes = {
            scope: journal._changes(scope, after, claim.made - claim.within * 1e9)
            for scope, after in claim.watched.items()
        }
        self.events = journal.events(*claim.thread) if claim.thread else []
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
        since = microseconds(claim.now or self.now()) - history.window_of(claim.commit)
        problem = history.bypass_problem(since, timelines) or journal._edit_problem(claim, since)
        known = (None, None) if problem else history.read(claim.own, since, timelines)
        self.history_problem, (self.history, self.bookmark) = problem, known

    def now(self) -> datetime:
        return datetime.now(UTC)

    def begin(self, entry: Entry) -> None:
        if self._is_released:
            raise JournalError("the lock was lost while the call was being judged")
        self.row = self._journal._add(entry.as_intent(), self.bookmark, *self._scopes)
        usage = edits.usage_of(self._rulebook, entry.receipt.tool, self.row.past.at)
        with self._journal._lock:
            earlier, _ = self._journal._usages.get(usage[:2], (usage, None))
            self._journal._usages[usage[:2]] = max(earlier, usage), self._rulebook

    def finish(
        self,
        outcome: ReceiptOutcome,
        reply: dict[str, Any] | None,
        error: Failure | None = None,
        events: Sequence[NewEvent] = (),
        linger: float = 0.0,
    ) -> None:
        try:
            if self.row is None or self._is_released:
                raise JournalError("no commit is running under this hold")
            with self._journal._lock:
                for event in events:
                    self._journal._put(thread_of(self.row.receipt), *event)
                self._journal._amend(self.row, outcome, error=error)
                self.row.reply, self._linger = reply, linger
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
            self.row.ended = tick() + int(self._linger * 1e9)
            for scope in self._scopes if self._linger else ():
                self._journal._lingered[scope].append(self.row)
        self._is_released = True

    __del__ = _end
