"""Holding scopes across processes. A commit takes three round trips: claim, intent and outcome."""

import logging
import secrets
import threading
from collections.abc import Hashable, Mapping, Sequence
from datetime import datetime
from typing import Any
from weakref import WeakSet

from episem_guard.evidence.replies import tick
from episem_guard.journal import chain, history, scoping, stored
from episem_guard.journal import events as log
from episem_guard.journal.archive import Archive
from episem_guard.journal.backend import Presence, RefusedError, Rows, Step
from episem_guard.journal.base import (
    Change,
    Claim,
    ConflictError,
    Entry,
    Event,
    Hold,
    JournalError,
    NewEvent,
    digest,
    thread_of,
)
from episem_guard.journal.forks import ForkAware
from episem_guard.journal.history import Timelines
from episem_guard.journal.reading import Clock, Reading, change_queries, changes_of
from episem_guard.journal.receipt import Failure, Outcome
from episem_guard.journal.stored import RUNNING
from episem_guard.journal.writer import Writer

_log = logging.getLogger("episem_guard")

_OURS = "episem_holds WHERE scope IN (:scopes) AND token = :token"
_EVICT = "DELETE FROM episem_holds WHERE scope IN (:scopes) AND NOT IS_ALIVE(worker)"
_TAKE = """
INSERT INTO episem_holds (scope, worker, token, overtaken) VALUES (:scope, :worker, :token, FALSE)
ON CONFLICT DO NOTHING"""
_ALL_OR_NONE = f"DELETE FROM {_OURS} AND (SELECT count(*) FROM {_OURS}) < :count"
_END_ORPHANS = f"""
UPDATE episem_commits SET ended = NOW() WHERE scope IN (:watched) AND ended = {RUNNING}
AND (scope IN (SELECT scope FROM {_OURS}) OR NOT IS_ALIVE(worker))"""
_STANDING = f"SELECT NOW(), IS_ALIVE(:worker), (SELECT count(*) FROM {_OURS})"
# Locking our rows makes whoever takes them over wait, and then see the intent.
_FENCE = f"""
(SELECT count(*) FROM (SELECT 1 FROM {_OURS} AND NOT overtaken FOR UPDATE) AS held) = :count
AND IS_ALIVE(:worker)"""
# Whoever holds these scopes now has judged as if this commit had long ended.
_OVERTAKE = "UPDATE episem_holds SET overtaken = TRUE WHERE scope IN (:scopes) AND token <> :token"
_ENDING = "ended = NOW(), ended_tick = :tick, may_have_run = :may_have_run"
_END = "UPDATE episem_commits SET ended = NOW() WHERE receipt_id = :receipt_id"
_RELEASE = f"DELETE FROM {_OURS}"


class Holds(ForkAware):
    """What the holds on one journal share."""

    def __init__(self, archive: Archive, writer: Writer) -> None:
        self.archive, self.database, self.writer = archive, archive.database, writer
        self.clock: Clock | None = None
        self.start_afresh()
        self.watch_forks()

    def start_afresh(self) -> None:
        self.timelines = Timelines()
        self._lock = threading.Lock()
        self._given: WeakSet[_DurableHold] = WeakSet()

    def take(self, claim: Claim) -> Hold | None:
        # Once more for a presence that was lost while idle, as in a restart of the server, and
        # once more for a clock that stepped back.
        for _ in range(3):
            hold = _DurableHold(self, claim)
            with self._lock:
                self._given.add(hold)
            try:
                is_taken = hold.take()
            except BaseException:
                hold.abandon()
                raise
            if is_taken is not None:
                return hold if is_taken else None
        raise JournalError(
            f"the journal {self.database.name} does not keep this worker's lock; keep SQLite on a"
            " local disk, and connect to only one PostgreSQL server"
        )

    def catch_up(
        self, thread_id: str | None, after: int, watched: Mapping[str, int], within: float
    ) -> tuple[list[Event], Mapping[str, list[Change]]]:
        reads = dict(change_queries(watched, within, tick(), self.clock))
        if thread_id is not None:
            reads["events"] = log.after(thread_id, after)
        steps = [*reads.values(), ("SELECT NOW()", {})]
        results = self.database.run("read", *steps)
        if not all(row[-1] for rows in results[: len(watched)] for row in rows):
            scopes = sorted(map(digest, watched))
            nothing_held = {"watched": scopes, "scopes": scopes, "token": -1}
            _, *results = self.database.run("write", (_END_ORPHANS, nothing_held), *steps)
        clock = self.clock = Clock(results.pop()[0][0], tick())
        found = dict(zip(reads, results, strict=True))
        changes = changes_of(watched, found, clock, self.database.backend.worker)
        return log.read(found.get("events", [])), changes

    def release_idle(self) -> None:
        with self._lock:
            given = list(self._given)
        for hold in given:
            hold.release_if_idle()


class _DurableHold(Hold):
    history_problem = None
    _presence: Presence | None = None
    """None once the hold is over."""

    def __init__(self, shared: Holds, claim: Claim) -> None:
        self._shared, self._database, self._claim = shared, shared.database, claim
        self._lock = threading.RLock()
        self._scopes = list(dict.fromkeys(claim.scopes))
        self._begun: str | None = None
        self._presence = self._database.presence()
        self._names: dict[str, Any] = {
            # Sorted, so that two claims cannot deadlock.
            "scopes": sorted(map(digest, self._scopes)),
            "count": len(self._scopes),
            "worker": self._presence.id,
            "token": secrets.randbits(63),
        }

    def take(self) -> bool | None:
        """Whether the scopes are now held. None if it is worth trying again at once."""
        claim, names = self._claim, self._names
        reading = Reading(claim, names["worker"], self._shared.timelines)
        reads = dict(reading.steps(self._shared.clock))
        watched = sorted({*names["scopes"], *map(digest, claim.watched)})
        with self._lock:
            *results, [(time, is_alive, held)] = self._database.run(
                "write",
                (_EVICT, names),
                *((_TAKE, names | {"scope": scope}) for scope in names["scopes"]),
                *[(_ALL_OR_NONE, names)] * (names["count"] > 1),
                (_END_ORPHANS, names | {"watched": watched}),
                *reads.values(),
                (_STANDING, names),
            )
        self._clock = self._shared.clock = Clock(time, tick())
        found: dict[Hashable, Rows] = dict(zip(reads, results[-len(reads) :], strict=True))
        known = reading.history(found, self._clock)
        if not is_alive:
            self.abandon()
            return None
        if held < names["count"]:
            self._presence = None
            return False
        if known is None:
            self.release()
            return None
        self.history, self.bookmark = known
        self.changes = changes_of(claim.watched, found, self._clock, names["worker"])
        self.events, self.call_ids = log.read(found.get("events", [])), reading.call_ids(found)
        now = history.microseconds(claim.now) if claim.now else time
        self.history_problem = scoping.problem(claim, found.get("scopings", []), now)
        if self.history_problem is not None:
            self.history = self.bookmark = None
        earlier = [row for key in claim.run_keys for row in found["run", key]]
        self.recorded = self._shared.archive.recorded(earlier[0][0]) if earlier else None
        return True

    def now(self) -> datetime:
        return history.moment(self._clock.time + (tick() - self._clock.tick) // 1000)

    def begin(self, entry: Entry) -> None:
        entry, fence = entry.as_intent(), chain.require(_FENCE, self._names)
        bookmark = history.bookmark_of(entry, self.bookmark)
        steps = chain.open_receipt(entry, bookmark, self._scopes, fence)
        steps.append(scoping.record(self._claim.rulebook, entry.receipt.tool, entry.receipt.at))
        with self._lock:
            if not self._is_ours:
                raise JournalError("the lock was lost while the call was being judged")
            # Set before the write, which can succeed and yet raise.
            self._begun, self._receipt = entry.receipt.id, entry.receipt
            try:
                self._shared.writer.write(entry, steps)
            except ConflictError:
                self._begun = None
                raise

    def finish(
        self,
        outcome: Outcome,
        reply: dict[str, Any] | None,
        error: Failure | None = None,
        events: Sequence[NewEvent] = (),
    ) -> None:
        try:
            if self._begun is None or not self._is_ours:
                raise JournalError("no commit is running under this hold")
            header = {"kind": "outcome", "id": self._begun, "at": self.now(), "outcome": outcome}
            has_intent = "EXISTS (SELECT 1 FROM episem_receipts WHERE receipt_id = :receipt_id)"
            steps = [
                *chain.append(header, {"reply": reply, "error": error and error.model_dump()}),
                chain.require(has_intent, {"receipt_id": stored.escaped(self._begun)}),
                chain.set_outcome(self._begun, outcome),
                chain.revise(self._begun, _ENDING, tick=tick(), may_have_run=outcome != "failed"),
                (_OVERTAKE, self._names),
                (_RELEASE, self._names),
            ]
            if events:
                thread_id = thread_of(self._receipt)
                adding = log.adding(thread_id, events, replace=True)
                steps = [log.take_turns(digest(thread_id)), *adding, *steps]
            self._database.run("durable", *steps, insist=True)
            self._presence = None
        except RefusedError:
            self._database.check_format()
            raise JournalError("no commit is running under this hold") from None
        finally:
            self.release()

    def withhold(self, entry: Entry) -> None:
        try:
            steps = chain.open_receipt(entry, history.bookmark_of(entry, self.bookmark))
            with self._lock:
                self._shared.writer.write(entry, steps + self._freeing())
                self._presence = None
        finally:
            self.release()

    def release(self) -> None:
        with self._lock:
            if steps := self._freeing():
                try:
                    self._database.run("write", *steps)
                    self._presence = None
                except Exception as error:
                    _log.warning("A lock is freed when this worker's other commits end: %s", error)
                finally:
                    self.abandon()

    def release_if_idle(self) -> None:
        if not self._is_ours:
            return
        with self._lock:
            if self._begun is None:
                self.release()

    def abandon(self) -> None:
        """Leave any rows behind, to lapse with the worker's lock."""
        if self._presence is not None:
            self._database.backend.retire(self._presence)
            self._presence = None

    __del__ = abandon

    @property
    def _is_ours(self) -> bool:
        presence = self._presence
        return presence is not None and not presence.is_inherited

    def _freeing(self) -> list[Step]:
        if not self._is_ours:
            return []
        ending = [(_END, {"receipt_id": stored.escaped(self._begun)})] if self._begun else []
        return [(_RELEASE, self._names), *ending]
