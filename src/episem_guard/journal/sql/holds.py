"""Holding scopes across processes. A commit takes three round trips: claim, intent and outcome."""

import logging
import secrets
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from weakref import WeakSet

from sqlalchemy import case, delete, exists, func, insert, select, update

from episem_guard.evidence.replies import tick
from episem_guard.journal import edits, history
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
from episem_guard.journal.history import Timelines
from episem_guard.journal.receipt import Failure, Receipt, ReceiptOutcome
from episem_guard.journal.sql import chain, claims, log, scoping
from episem_guard.journal.sql.archive import Archive
from episem_guard.journal.sql.backend import Presence, RefusedError
from episem_guard.journal.sql.claims import ClaimQueries, Clock
from episem_guard.journal.sql.database import UnavailableError
from episem_guard.journal.sql.forks import ForkAware
from episem_guard.journal.sql.tables import (
    NOW,
    RUNNING,
    DatabaseFunction,
    SqlStep,
    among,
    as_given,
    commits,
    given,
    holds,
    matching,
    policies,
    receipts,
)

_log = logging.getLogger("episem_guard")

_LOST = "the lock was lost while the call was being judged"
_QUESTIONS = {"asked", "answered", "proposed", "put", "question"}
"""The kinds of event that may hold a secret until they are replaced."""

_IN_SCOPES, _IS_PRESENT = (
    among(holds.c.scope, "scopes"),
    DatabaseFunction("is_alive", given("worker")),
)
_OURS = select(holds.c.scope).where(_IN_SCOPES, matching(holds, "token")).correlate(None)
_HELD = _OURS.with_only_columns(func.count()).select_from(holds).scalar_subquery()
_EVICT = delete(holds).where(_IN_SCOPES, ~DatabaseFunction("is_alive", holds.c.worker))
_RELEASE = delete(holds).where(_IN_SCOPES, matching(holds, "token"))
_ALL_OR_NONE = _RELEASE.where(given("count") > _HELD)
_LINGER = func.coalesce(commits.c.linger, 0)


def _ending(at_tick: Any) -> Any:
    return update(commits).values(ended=NOW + _LINGER, ended_tick=case((_LINGER == 0, at_tick)))


_END = _ending(given("tick")).where(matching(commits, "receipt_id"))
_END_ORPHANS = _ending(DatabaseFunction("tick")).where(
    among(commits.c.scope, "watched"),
    commits.c.ended == RUNNING,
    commits.c.scope.in_(_OURS) | ~DatabaseFunction("is_alive", commits.c.worker),
)
_NOW, _STANDING = select(NOW), select(NOW, _IS_PRESENT, _HELD)
# Locking our rows makes whoever takes them over wait, and then see the intent.
_LOCKED = _OURS.where(~holds.c.overtaken).with_for_update().subquery()
_FENCE = chain.require(
    (select(func.count()).select_from(_LOCKED).scalar_subquery() == given("count")) & _IS_PRESENT
)
_NEW_COMMIT = as_given(*commits.c.keys()) | {
    "scope": holds.c.scope,
    "position": chain.END,
    "change_position": chain.END,
}
_ADD_COMMITS = insert(commits).from_select(
    list(_NEW_COMMIT), select(*_NEW_COMMIT.values()).where(_IN_SCOPES)
)
_ITS_RECEIPT = matching(receipts, "receipt_id")
_TOUCH = update(receipts).where(_ITS_RECEIPT).values(verdict=receipts.c.verdict)
_FINISH = [
    chain.require(exists().where(_ITS_RECEIPT)),
    chain.SET_OUTCOME,
    # It ends once it is on disk, so that no worker reads past a record that a crash may undo.
    chain.concluding(ended=RUNNING, linger=given("linger")),
    # Whoever holds these scopes now has judged as if this commit had long ended.
    update(holds).where(_IN_SCOPES, holds.c.token != given("token")).values(overtaken=True),
]


def _take(insert: Any) -> Any:
    row = as_given("scope", "worker", "token") | {"overtaken": False}
    return insert(holds).values(row).on_conflict_do_nothing()


def _add_policy(insert: Any) -> Any:
    return insert(policies).values(as_given("digest", "text")).on_conflict_do_nothing()


class Holds(ForkAware):
    """What the holds on one journal share."""

    def __init__(self, archive: Archive) -> None:
        self.archive, self.database = archive, archive.database
        self.clock: Clock | None = None
        self.renames: dict[str, scoping.Renames] = {}
        """For each policy's name, as they were last read."""
        self._stored_policies: set[str] = set()
        self.start_afresh()
        self.watch_forks()

    def start_afresh(self) -> None:
        self.timelines = Timelines()
        self._lock = threading.Lock()
        self._given: WeakSet[_DurableHold] = WeakSet()

    def take(self, claim: Claim) -> Hold | None:
        # Once more for a presence that was lost while idle, as in a restart of the server, for a
        # clock that stepped back, and for a tool that turns out to have had another name.
        for _ in range(4):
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
        reads = dict(claims.change_queries(watched, within, tick(), self.clock))
        if thread_id is not None:
            reads["events"] = log.after(thread_id, after)
        steps = [*reads.values(), (_NOW, {})]
        results = self.database.run("read", *steps)
        if not all(row[-1] for rows in results[: len(watched)] for row in rows):
            scopes = sorted(map(digest, watched))
            nothing_held = {"watched": scopes, "scopes": scopes, "token": -1}
            _, *results = self.database.run("write", (_END_ORPHANS, nothing_held), *steps)
        clock = self.clock = Clock(results.pop()[0][0], tick())
        found = dict(zip(reads, results, strict=True))
        backend = self.database.backend
        changes = claims.changes_of(watched, found, clock, backend.worker, backend.is_local)
        return log.read(found.get("events", [])), changes

    def write(self, entry: Entry, steps: list[SqlStep], then: Sequence[SqlStep] = ()) -> None:
        """Durably write a receipt's first record and its events, or say why that was refused."""
        receipt, policy = entry.receipt, entry.receipt.policy.digest
        if policy not in self._stored_policies:
            text = chain.as_json(entry.policy_text)
            steps = [*steps, (_add_policy, {"digest": policy, "text": text})]
        if conflicts := log.conflicts(entry):
            new = log.adding(thread_of(receipt), entry.events, replace=False, unless=conflicts)
            steps = new + steps
        touch = _TOUCH, {"receipt_id": chain.escaped(receipt.id)}
        try:
            self.database.run("durable", *steps, then=[*then, touch])
        except RefusedError:
            self.database.check_format()
            key = entry.run_key
            if key is not None and self.database.rows(claims.BY_RUN_KEY, run_key=digest(key)):
                raise JournalError("this call is already in the journal") from None
            if conflicts and any(self.database.run("read", *conflicts)):
                raise ConflictError from None
            raise JournalError(_LOST) from None
        self._stored_policies.add(policy)

    def wipe_replaced(self, events: Sequence[NewEvent]) -> None:
        """If a reader is in the way, the old bodies go with the next that are wiped."""
        if any(kind in _QUESTIONS for kind, _, _ in events):
            with suppress(UnavailableError), self.database.reporting(insist=True):
                self.database.backend.wipe(thoroughly=False)

    def release_idle(self) -> None:
        with self._lock:
            given = list(self._given)
        for hold in given:
            hold.release_if_idle()


class _DurableHold(Hold):
    _presence: Presence | None = None
    """None once the hold is over."""

    def __init__(self, shared: Holds, claim: Claim) -> None:
        self._shared, self._database, self._claim = shared, shared.database, claim
        self._lock = threading.RLock()
        self._scopes = list(dict.fromkeys(claim.scopes))
        self._begun: Receipt | None = None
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
        renames = self._shared.renames.get(claim.rulebook.name, ())
        queries = ClaimQueries(claim, names["worker"], self._shared.timelines, renames)
        reads = dict(queries.steps(self._shared.clock))
        watched = sorted({*names["scopes"], *map(digest, claim.watched)})
        with self._lock:
            *results, [(time, is_alive, held)] = self._database.run(
                "write",
                (_EVICT, names),
                *((_take, names | {"scope": scope}) for scope in names["scopes"]),
                *[(_ALL_OR_NONE, names)] * (names["count"] > 1),
                (_END_ORPHANS, names | {"watched": watched}),
                *reads.values(),
                (_STANDING, names),
            )
        self._clock = self._shared.clock = Clock(time, tick())
        found = dict(zip(reads, results[len(results) - len(reads) :], strict=True))
        since = queries.since(self._clock)
        known = queries.history(found, since)
        if not is_alive:
            self.abandon()
            return None
        if held < names["count"]:
            self._presence = None
            return False
        usages, recorded_renames = scoping.read(found.get("scopings", []))
        if "scopings" in found and recorded_renames != renames:
            self._shared.renames[claim.rulebook.name], known = recorded_renames, None
        if known is None:
            self.release()
            return None
        self.history, self.bookmark, bypassed = known
        is_local = self._database.backend.is_local
        self.changes = claims.changes_of(
            claim.watched, found, self._clock, names["worker"], is_local
        )
        self.events, self.call_ids = log.read(found.get("events", [])), queries.call_ids(found)

        def has_calls(tool: str) -> bool:
            tools = [*map(digest, (tool, *scoping.former_names(claim.rulebook, tool, renames)))]
            wanted = {"scope": digest(claim.own), "tools": tools, "since": since}
            return bool(self._database.rows(claims.ANY_CALL, **wanted))

        archive = self._shared.archive
        self.history_problem = bypassed or edits.problem(claim, usages, since, archive, has_calls)
        if self.history_problem is not None:
            self.history = self.bookmark = None
        earlier = [row for key in claim.run_keys for row in found["run", key]]
        self.recorded = archive.recorded(earlier[0][0]) if earlier else None
        return True

    def now(self) -> datetime:
        return history.moment(self._clock.time + (tick() - self._clock.tick) // 1000)

    def begin(self, entry: Entry) -> None:
        entry, claim = entry.as_intent(), self._claim
        receipt, bookmark = entry.receipt, history.bookmark_of(entry, self.bookmark)
        header, contents = chain.opening("intent", entry, self._scopes, bookmark)
        timing = {"ended": RUNNING, "ended_tick": None, "linger": int(claim.linger * 1e6)}
        row: dict[str, Any] = chain.commit_row(contents, receipt) | timing | self._names
        steps = [
            *chain.open_receipt(header, contents, receipt),
            (_FENCE, row),
            (_ADD_COMMITS, row),
        ]
        steps.append(scoping.record(claim.rulebook, receipt.tool, row["at"]))
        with self._lock:
            if not self._is_ours:
                raise JournalError(_LOST)
            # Set before the write, which can succeed and yet raise.
            self._begun = receipt
            try:
                self._shared.write(entry, steps)
            except ConflictError:
                self._begun = None
                raise

    def finish(
        self,
        outcome: ReceiptOutcome,
        reply: dict[str, Any] | None,
        error: Failure | None = None,
        events: Sequence[NewEvent] = (),
        linger: float = 0.0,
    ) -> None:
        try:
            if self._begun is None or not self._is_ours:
                raise JournalError("no commit is running under this hold")
            receipt, at = self._begun, self.now()
            header = {"kind": "outcome", "id": receipt.id, "at": at, "outcome": outcome}
            ending = {"outcome": outcome, "linger": int(linger * 1e6)} | self._names
            ending["receipt_id"] = chain.escaped(receipt.id)
            steps = log.adding(thread_of(receipt), events, replace=True) if events else []
            steps += chain.append(header, {"reply": reply, "error": error and error.model_dump()})
            steps += [(statement, ending) for statement in _FINISH]
            self._database.run("durable", *steps, then=self._freeing(), insist=True)
            self._presence = None
            self._shared.wipe_replaced(events)
        except RefusedError:
            self._database.check_format()
            raise JournalError("no commit is running under this hold") from None
        finally:
            self.release()

    def withhold(self, entry: Entry) -> None:
        try:
            steps = chain.withholding(entry, history.bookmark_of(entry, self.bookmark))
            with self._lock:
                self._shared.write(entry, steps, self._freeing())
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

    def _freeing(self) -> list[SqlStep]:
        if not self._is_ours:
            return []
        steps: list[SqlStep] = [(_RELEASE, self._names)]
        if self._begun is not None:
            steps.append((_END, {"receipt_id": chain.escaped(self._begun.id), "tick": tick()}))
        return steps
