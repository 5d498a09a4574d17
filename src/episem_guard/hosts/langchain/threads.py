"""Which conversation a call belongs to, and the evidence kept for it."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from langgraph.prebuilt import ToolRuntime

from episem_guard.evidence.context import Context, read_context
from episem_guard.evidence.findings import Conflicts, Evidence
from episem_guard.evidence.replies import tick
from episem_guard.journal.base import Change
from episem_guard.policy.model import Rulebook

MAX_THREADS = 4_096
_RUNTIME = "__pregel_runtime"

Runtime = ToolRuntime[Any, Any]


@dataclass(eq=False)
class _Run:
    control: object
    token: str = field(default_factory=lambda: token_hex(16))
    threads: dict[Hashable, "Thread"] = field(default_factory=dict)
    """Without a thread id, evidence ends with the invocation."""


# LangGraph has no id for an invocation. Each has its own stream writer, and hands its control
# object down to the sub-agents that it starts.
_runs: WeakKeyDictionary[Any, _Run] = WeakKeyDictionary()
_runs_by_control: WeakValueDictionary[int, _Run] = WeakValueDictionary()
_runs_lock = threading.Lock()


def invocation_of(runtime: Runtime) -> _Run:
    info = runtime.execution_info
    if info is None:
        return _Run(None)
    if run := _runs.get(runtime.stream_writer):
        return run
    with _runs_lock:
        run = _runs.get(runtime.stream_writer)
        if run is None:
            control = getattr(runtime.config["configurable"].get(_RUNTIME), "control", None)
            is_nested = "|" in info.checkpoint_ns and control is not None
            run = (_runs_by_control.get(id(control)) if is_nested else None) or _Run(control)
            _runs[runtime.stream_writer] = _runs_by_control[id(control)] = run
        return run


def thread_id_of(runtime: Runtime) -> str | None:
    thread_id = runtime.config.get("configurable", {}).get("thread_id")
    return None if thread_id in (None, "") else str(thread_id)


@dataclass(eq=False)
class Thread:
    """One conversation under one context."""

    id: str | None
    scope: str
    context: Context
    evidence: Evidence
    last_refusal: int = 0
    """The tick at which a call was last withheld for want of facts."""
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

    def of(self, runtime: Runtime) -> Thread:
        thread_id = thread_id_of(runtime)
        context = read_context(runtime.context)
        if thread_id is None:
            return self._of_run(invocation_of(runtime), context)
        scope = f"thread:{thread_id}"
        key = scope, context.key
        with self._lock:
            thread = self._threads.get(key)
            if thread is None:
                evidence = Evidence(self._rulebook, context.data, self._conflicts.pop(key, None))
                thread = self._threads[key] = Thread(thread_id, scope, context, evidence)
            self._threads.move_to_end(key)
            if len(self._threads) > MAX_THREADS:
                self._drop_oldest()
        return thread

    def _of_run(self, run: _Run, context: Context) -> Thread:
        key = self, context.key
        return run.threads.get(key) or run.threads.setdefault(
            key, Thread(None, f"run:{run.token}", context, Evidence(self._rulebook, context.data))
        )

    def _drop_oldest(self) -> None:
        key, thread = self._threads.popitem(last=False)
        thread.evidence.absorb()
        if thread.evidence.conflicts:
            self._conflicts[key] = thread.evidence.conflicts
