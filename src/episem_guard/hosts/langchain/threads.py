"""Which conversation a call belongs to."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime

from episem_guard.evidence.context import read_context
from episem_guard.guard.threads import Thread, Threads
from episem_guard.hosts.langchain.nesting import running_tool

AnyRuntime = ToolRuntime[Any, Any] | Runtime[Any]


@dataclass(eq=False)
class Run:
    """One invocation of an agent, with the sub-agents that it starts."""

    control: object
    token: str = field(default_factory=lambda: token_hex(16))
    threads: dict[Hashable, Thread] = field(default_factory=dict)
    """Without a thread id, evidence ends with the invocation."""


# LangGraph has no id for an invocation. Each has its own stream writer, and hands its control
# object down to the sub-agents that it starts.
_runs: WeakKeyDictionary[Any, Run] = WeakKeyDictionary()
_runs_by_control: WeakValueDictionary[int, Run] = WeakValueDictionary()
_runs_lock = threading.Lock()


def is_nested(runtime: AnyRuntime) -> bool:
    return runtime.execution_info is None or "|" in runtime.execution_info.checkpoint_ns


def is_top_level(runtime: AnyRuntime) -> bool:
    """An agent that a tool starts under a thread id of its own choice does not look nested."""
    return not is_nested(runtime) and running_tool.get() is None


def run_of(runtime: AnyRuntime, config: RunnableConfig) -> Run:
    if runtime.execution_info is None:
        return Run(None)
    if run := _runs.get(runtime.stream_writer):
        return run
    with _runs_lock:
        run = _runs.get(runtime.stream_writer)
        if run is None:
            settings = config.get("configurable", {}).values()
            control = next((each.control for each in settings if isinstance(each, Runtime)), None)
            is_child = is_nested(runtime) and control is not None
            run = (_runs_by_control.get(id(control)) if is_child else None) or Run(control)
            _runs[runtime.stream_writer] = _runs_by_control[id(control)] = run
        return run


def thread_of(threads: Threads, runtime: AnyRuntime, config: RunnableConfig) -> Thread:
    thread_id, context = (
        config.get("configurable", {}).get("thread_id"),
        read_context(runtime.context),
    )
    if thread_id not in (None, ""):
        return threads.of(str(thread_id), context)
    run, key = run_of(runtime, config), (threads, context.key)
    return run.threads.get(key) or run.threads.setdefault(key, threads.passing(run.token, context))
