"""The conversations that this process knows, each kept in step with its log in the journal."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from episem_guard.evidence.context import Context
from episem_guard.evidence.events import Event, NewEvent, is_anothers_reply, this_process
from episem_guard.evidence.knowledge import Conflicts, Evidence
from episem_guard.evidence.memory import EndTime
from episem_guard.evidence.replies import Moment, tick
from episem_guard.evidence.thread import Thread
from episem_guard.guard.effects import Steps, to_its_end
from episem_guard.journal.base import Change, Journal, digest
from episem_guard.policy.model import Rulebook

T = TypeVar("T")

_MAX_ENDS = 32
MAX_THREADS = 4_096
MAX_BYTES = 256 * 2**20
"""For the replies of all threads together."""


def using(journal: Journal, work: Callable[[], T]) -> Steps[T]:
    """Do something with the journal without blocking an event loop."""
    result: T = (yield to_its_end(work)) if journal.is_durable else work()
    return result


class LiveThread(Thread):
    """A conversation under way. Without an id no other worker can know it: its log is local."""

    def __init__(
        self,
        thread_id: str | None,
        scope: str,
        context: Context,
        evidence: Evidence,
        journal: Journal,
    ) -> None:
        super().__init__(evidence)
        self.id, self.scope, self.context, self._journal = thread_id, scope, context, journal
        self.born = Moment.now()
        self.weight = 0
        """Its size when it was last counted."""
        self.refusals: dict[str, str] = {}
        """For each call that was withheld, a digest of the grounds."""
        self.own_receipts: set[str] = set()
        """Commits that were applied as they ended, with their exact tick."""
        self.uncounted: set[str] = set()
        """The guarded reads of which the log is known to say that they were not all counted."""
        self._positions: dict[str, int] = {}
        self._taken: dict[str, int] = {}
        self._ends: deque[EndTime] = deque(maxlen=_MAX_ENDS)

    def apart(self) -> "LiveThread":
        """The same conversation with no evidence, for a reply that no other call may rest on."""
        other = copy(self)
        other.evidence, other._folded = Evidence(self.rulebook, self.context.data), None
        other._positions = dict(self._positions)
        return other

    def get(self, kind: str, key: str) -> Event | None:
        return self.log.get(kind, key if self.id is None else digest(key))

    def write(self, events: Sequence[NewEvent], *, replace: bool = False) -> Steps[None]:
        """Append to the log. The first event of a kind and key stands, unless it is replaced."""
        if self.id is None:
            return self.note(events, datetime.now(UTC), replace=replace)
        for event in events:
            append = partial(self._journal.append, self.id, *event, replace=replace)
            yield from using(self._journal, append)

    def for_journal(self, events: Sequence[NewEvent]) -> Sequence[NewEvent]:
        """The events that a receipt's transaction is to carry. A local log takes them now."""
        if self.id is not None:
            return events
        self.note(events, datetime.now(UTC), replace=True)
        return ()

    def refresh(self) -> Steps[None]:
        """Learn what has been added to the log on any worker."""
        if self.id is not None:
            read = partial(self._journal.events, self.id, self.log.position)
            yield from self.learn((yield from using(self._journal, read)), {})

    def begin(self) -> Steps[None]:
        """Start a conversation, under an id that an earlier run may have used."""
        yield from self.refresh()
        if self.log.has_foreign(process := this_process()):
            yield from self.write([("restarted", process, {"process": process})], replace=True)
            yield from self.refresh()

    def watching(self, scopes: set[str]) -> tuple[dict[str, int], float]:
        """How far each scope's commits are known, and how many seconds back one can matter."""
        within = self.rulebook.longest_max_age
        if not self.rulebook.has_older_evidence:
            # Ticks stop while a machine sleeps, and the wall clock can step back.
            now, born = Moment.now(), self.born
            within = min(
                within, max((now.tick - born.tick) / 1e9, (now.at - born.at).total_seconds())
            )
        return {scope: self._positions.get(scope, 0) for scope in scopes}, within

    def catch_up(self, scopes: set[str]) -> Steps[None]:
        """Learn, with no lock, what the log and these scopes have had on any worker."""
        read = partial(self._journal.catch_up, self.id, self.log.position, *self.watching(scopes))
        events, changes = yield from using(self._journal, read)
        if events or any(changes.values()) or self.evidence.lingering:
            yield from self.learn(events, changes)

    def learn(
        self,
        events: Sequence[Event],
        changes: Mapping[str, list[Change]],
        now: datetime | None = None,
    ) -> Steps[None]:
        """Take in what the journal has answered. `now` is by its clock."""
        afresh = self.log.position > 0 and any(event.kind == "blanked" for event in events)
        if afresh and self.id is not None:
            events = yield from using(self._journal, partial(self._journal.events, self.id))
        if now is None and any(map(is_anothers_reply, events)):
            now = yield from using(self._journal, self._journal.now)
        self.log.add(events, now or datetime.now(UTC), afresh=afresh)
        for scope, each in changes.items():
            with self.evidence.lock:
                self._apply(scope, each)
        if self.rulebook.has_older_evidence and (events or any(changes.values())):
            # Another worker's reply is timed by a clock, which may have stepped. The log has not.
            with self.evidence.lock:
                self.log.put_after(self._ends)
                self._folded = None
                for facts, ended in self.log.overtaken(self.rulebook.digest, self._taken):
                    self.evidence.make_stale(facts, ended)

    def _apply(self, scope: str, changes: list[Change]) -> None:
        """Make stale what commits made elsewhere have changed."""
        is_caught_up, lingering = True, {}
        for change in changes:
            # Another policy's names for facts say nothing about ours.
            facts = change.changes if change.policy_digest == self.rulebook.digest else None
            if self.rulebook.shown_tools and change.at and change.ended is not None:
                is_shared = change.is_local and scope == self.scope
                self._ends.append(EndTime(change.at, change.ended, is_shared))
            if change.lingers:
                lingering[change.receipt_id] = facts
                self.own_receipts.discard(change.receipt_id)
            if change.receipt_id not in self.own_receipts:
                self.evidence.make_stale(facts, tick() if change.ended is None else change.ended)
                if scope == self.scope and change.ended is not None:
                    self._take_reply(change.receipt_id, change.ended)
            is_caught_up = is_caught_up and change.ended is not None
            if is_caught_up:
                self._positions[scope] = change.position
        self.evidence.set_lingering(scope, lingering)

    def _take_reply(self, receipt_id: str, ended: int) -> None:
        """Count the reply that another worker's commit gave, from just after its end."""
        event = self.get("committed", receipt_id)
        if event and event.body and event.body["context"] == self.audience:
            reply = self.log.reply(event.kind, event.key)
            if reply is not None:
                self.evidence.add(replace(reply, began=Moment(reply.began.at, ended + 1)))
                self.own_receipts.add(receipt_id)
                self._taken[event.key] = ended + 1


class Threads:
    """A bounded cache. A thread that is dropped loses its replies, which are then read again."""

    def __init__(self, rulebook: Rulebook, journal: Journal, limit: int | None = None) -> None:
        self._rulebook, self._journal, self.limit = rulebook, journal, limit
        self._lock = threading.Lock()
        self._threads: OrderedDict[Hashable, LiveThread] = OrderedDict()
        self._conflicts: dict[Hashable, Conflicts] = {}
        self._size = 0

    def under(self, rulebook: Rulebook) -> "Threads":
        """An empty cache for another policy, whose facts these replies may not supply."""
        return Threads(rulebook, self._journal, self.limit)

    def of(self, thread_id: str, context: Context) -> LiveThread:
        key = thread_id, context.key
        with self._lock:
            thread = self._threads.get(key)
            if thread is None:
                evidence = Evidence(self._rulebook, context.data, self._conflicts.pop(key, None))
                scope = f"thread:{thread_id}"
                thread = LiveThread(thread_id, scope, context, evidence, self._journal)
                self._threads[key] = thread
                self._make_room()
            else:
                self._threads.move_to_end(key)
        return thread

    def passing(self, token: str, context: Context) -> LiveThread:
        """For a conversation with no id. Its host keeps it for as long as it lasts."""
        evidence = Evidence(self._rulebook, context.data)
        return LiveThread(None, f"run:{token}", context, evidence, self._journal)

    def weigh(self, thread: LiveThread) -> None:
        """Count a thread again, after its evidence has grown."""
        with self._lock:
            if self._threads.get((thread.id, thread.context.key)) is thread:
                size = thread.evidence.size + thread.log.size
                self._size, thread.weight = self._size + size - thread.weight, size
                if self._size > MAX_BYTES:
                    self._make_room()

    def _make_room(self) -> None:
        while len(self._threads) > ((self.limit or MAX_THREADS) if self._size <= MAX_BYTES else 1):
            key, thread = self._threads.popitem(last=False)
            self._size -= thread.weight
            thread.evidence.absorb()
            if thread.evidence.conflicts:
                self._conflicts[key] = thread.evidence.conflicts
