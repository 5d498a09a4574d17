"""The evidence that this process keeps for each conversation."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field

from episem_guard.evidence.context import Context
from episem_guard.evidence.findings import Conflicts, Evidence
from episem_guard.evidence.replies import tick
from episem_guard.guard.memory import Memos
from episem_guard.journal.base import Change
from episem_guard.policy.model import Rulebook

MAX_THREADS = 4_096
MAX_BYTES = 256 * 2**20
"""For the replies of all threads together."""


@dataclass(eq=False)
class Thread:
    """One conversation under one context."""

    id: str | None
    scope: str
    context: Context
    evidence: Evidence
    memos: Memos
    memory_view: Hashable = None
    """Says which of its memos the evidence was last given."""
    born: int = field(default_factory=tick)
    weight: int = 0
    """Its size when it was last counted."""
    last_refusal: int = 0
    """The tick at which a call was last withheld."""
    refusals: dict[str, str] = field(default_factory=dict)
    """For each call that was withheld, a digest of the grounds."""
    positions: dict[str, int] = field(default_factory=dict)
    """For each scope, how far its commits have been applied to the evidence."""
    own_receipts: set[str] = field(default_factory=set)
    """Commits that were applied as they ended, with their exact tick."""

    def apply(self, scope: str, changes: list[Change]) -> None:
        """Make stale what commits made elsewhere have changed."""
        digest, caught_up = self.evidence.rulebook.digest, True
        for change in changes:
            if change.receipt_id not in self.own_receipts:
                # Another policy's names for facts say nothing about ours.
                facts = change.changes if change.policy_digest == digest else None
                self.evidence.make_stale(facts, tick() if change.ended is None else change.ended)
            caught_up = caught_up and change.ended is not None
            if caught_up:
                self.positions[scope] = change.position


class Threads:
    """A bounded cache. A thread that is dropped loses its replies, which are then read again."""

    def __init__(self, rulebook: Rulebook) -> None:
        self._rulebook = rulebook
        self._lock = threading.Lock()
        self._threads: OrderedDict[Hashable, Thread] = OrderedDict()
        self._conflicts: dict[Hashable, Conflicts] = {}
        self._size = 0

    def of(self, thread_id: str, context: Context) -> Thread:
        key = thread_id, context.key
        with self._lock:
            thread = self._threads.get(key)
            if thread is None:
                evidence = Evidence(self._rulebook, context.data, self._conflicts.pop(key, None))
                thread = Thread(
                    thread_id, f"thread:{thread_id}", context, evidence, Memos(thread_id)
                )
                self._threads[key] = thread
            self._threads.move_to_end(key)
            self._make_room()
        return thread

    def passing(self, token: str, context: Context) -> Thread:
        """For a conversation with no id. Its host keeps it for as long as it lasts."""
        evidence = Evidence(self._rulebook, context.data)
        return Thread(None, f"run:{token}", context, evidence, Memos(None))

    def weigh(self, thread: Thread) -> None:
        """After its evidence has grown."""
        with self._lock:
            if self._threads.get((thread.id, thread.context.key)) is thread:
                size = thread.evidence.size + thread.memos.size
                self._size, thread.weight = self._size + size - thread.weight, size
                self._make_room()

    def _make_room(self) -> None:
        while len(self._threads) > (MAX_THREADS if self._size <= MAX_BYTES else 1):
            key, thread = self._threads.popitem(last=False)
            self._size -= thread.weight
            thread.evidence.absorb()
            if thread.evidence.conflicts:
                self._conflicts[key] = thread.evidence.conflicts
