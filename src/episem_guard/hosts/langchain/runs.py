"""Which run of which graph a call belongs to, and what starts inside a guarded agent's tools.

Middleware is told neither, so one callback handler watches every LangChain run in the process.
"""

import logging
from collections.abc import Hashable, Sequence
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any, NamedTuple, Protocol
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers.context import register_configure_hook

from episem_guard.guard.machine import UNSET_FOR_THE_MACHINE
from episem_guard.guard.settings import Shared
from episem_guard.guard.threads import LiveThread
from episem_guard.hosts.langchain import internals

_logger = logging.getLogger("episem_guard")


class UnguardedError(RuntimeError):
    """A tool was about to run without passing the guard, and did not."""


@dataclass(eq=False)
class Run:
    """One invocation of a top-level graph, with the sub-agents that it starts."""

    given: Any
    """Its input."""
    token: str = field(default_factory=lambda: token_hex(16))
    threads: dict[Hashable, LiveThread] = field(default_factory=dict)
    """Without a thread id, evidence ends with the invocation."""
    done: set[Hashable] = field(default_factory=set)
    """What each guard does once in a run, and has done."""


class CallView(Protocol):
    """A guard's view of one tool call."""

    shared: Shared
    thread: LiveThread
    task: str
    run: Run | None

    @property
    def messages(self) -> Sequence[Any]: ...

    def is_commit_call(self, tool: str, args: dict[str, Any]) -> bool: ...


class Running(NamedTuple):
    """A tool that a guard has let run."""

    tool: str
    task: str
    caller: CallView | None


running: ContextVar[tuple[Running, ...]] = ContextVar("episem_running", default=())
"""Outermost first."""
under_way: set[CallView] = set()
"""Unlike `running`, these are seen from a Python thread that a tool starts."""


def enter(tool: str, config: RunnableConfig | None, caller: CallView | None) -> Token[Any]:
    """Note that a tool is about to run. The token resets `running`."""
    return running.set((*running.get(), Running(tool, internals.task_of(config), caller)))


def calls_around(task: str) -> list[CallView]:
    """The guarded calls inside whose tools this task runs."""
    around = [each.caller for each in running.get() if each.caller]
    if around or not internals.graph_of(task):
        return around
    return [each for each in list(under_way) if internals.is_below(task, each.task)]


def is_busy(shared: Shared, thread_id: str | None, run: Run | None) -> bool:
    """Whether another run has a tool call under way in this thread."""
    here = shared.rulebook.name, thread_id
    others = (each for each in list(under_way) if each.run is not run)
    return any((each.shared.rulebook.name, each.thread.id) == here for each in others)


def run_of(task: str) -> Run | None:
    return _watcher.tasks.get(internals.root_task(task))


class _Watcher(BaseCallbackHandler):
    run_inline = raise_error = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._runs: dict[UUID | None, Run] = {}
        self.tasks: WeakValueDictionary[str, Run] = WeakValueDictionary()

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **details: Any) -> None:
        if not internals.is_a_node(details.get("tags")):
            self._runs[run_id] = Run(inputs)
        elif graph := self._runs.get(details.get("parent_run_id")):
            # A task that is resumed keeps its name, and belongs to the new run.
            self.tasks[internals.task_of(details)] = graph

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **details: Any) -> None:
        self._runs.pop(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        self._runs.pop(run_id, None)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **details: Any) -> None:
        """Raising here keeps the tool's body from running."""
        tool, task, outer = serialized.get("name", ""), internals.task_of(details), running.get()
        if outer and outer[-1][:2] == (tool, task):
            return
        is_own_code = bool(outer) and outer[-1].task == task and not details.get("tool_call_id")
        for caller in calls_around(task):
            rulebook = caller.shared.rulebook
            # A tool that was judged may read as it likes: that is no model's call.
            may_read = is_own_code and outer[-1].tool in {*rulebook.commits, *rulebook.reads}
            if caller.is_commit_call(tool, details.get("inputs") or {}) or (
                tool in rulebook.reads and not may_read
            ):
                _logger.error(message := _without_the_guard(tool))
                if caller.shared.options.enforce:
                    raise UnguardedError(message)


def _without_the_guard(tool: str) -> str:
    return (
        f"{tool} was stopped before it ran: it was started inside another tool, without the guard."
        " Sub-agents do not inherit middleware, so a developer must give each one"
        " middleware=[guard]. In deepagents, replace the built-in one too, with"
        ' subagents=[{**GENERAL_PURPOSE_SUBAGENT, "middleware": [guard]}].'
    )


_watcher = _Watcher()


def has_other_handlers(config: RunnableConfig) -> bool:
    """Whether any callback but the guard's own sees what runs under this config."""
    given = config.get("callbacks") or ()
    if isinstance(given, BaseCallbackManager):
        given = [*given.handlers, *given.inheritable_handlers]
    return any(handler is not _watcher for handler in given)


def watch() -> None:
    """From now on, LangChain adds the handler to every run that starts."""
    variable: ContextVar[Any] = ContextVar("episem_watcher", default=_watcher)
    register_configure_hook(variable, inheritable=True)
    UNSET_FOR_THE_MACHINE.append(variable)
