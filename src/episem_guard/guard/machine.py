"""The state machine that every commit passes through."""

import asyncio
from collections.abc import Callable
from contextvars import Context, ContextVar, copy_context
from functools import cache
from typing import Any, Literal, Protocol, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.types import Command
from langsmith import tracing_context

from episem_guard.guard.effects import Effect, Steps, run_async, run_blocking

Stage = Literal["evaluate", "query", "act", "withhold", "ask"]

TRANSITIONS: dict[Stage, tuple[str, ...]] = {
    "evaluate": ("query", "act", "withhold", "ask"),
    "query": ("evaluate",),
    "act": ("withhold", END),
    "ask": ("withhold", END),
    "withhold": (END,),
}


class Traveller(Protocol):
    def enter(self, stage: Stage) -> Steps[Stage | None]:
        """Do the work of a stage, and name the next one."""


class _State(TypedDict):
    """Empty: what a stage leaves for the next is neither checkpointed nor traced."""


_current: ContextVar[tuple[Traveller, Context]] = ContextVar("episem_traveller")


def traverse(traveller: Traveller, context: Context, max_queries: int) -> Effect:
    """Each stage runs in a copy of `context`, and the graph itself in an empty one.

    As a subgraph it would be checkpointed, and a resumed run would act on an old evaluation.
    """
    config: RunnableConfig = {"recursion_limit": 2 * max_queries + 10}

    def blocking() -> None:
        _current.set((traveller, context))
        for _ in _runnable(is_async=False).stream(True, config, stream_mode=[]):
            pass

    async def on_the_loop() -> None:
        _current.set((traveller, context))
        async for _ in _runnable(is_async=True).astream(True, config, stream_mode=[]):
            pass

    return Effect(
        lambda: _untraced().copy().run(blocking),
        lambda: asyncio.create_task(on_the_loop(), context=_untraced().copy()),
    )


@cache
def _untraced() -> Context:
    """An empty context, in which LangSmith would not start a trace of its own for the machine."""

    def capture() -> Context:
        with tracing_context(enabled=False):
            return copy_context()

    return Context().run(capture)


@cache
def graph(*, is_async: bool) -> CompiledStateGraph[_State]:
    builder = StateGraph(_State)
    for stage, destinations in TRANSITIONS.items():
        builder.add_node(stage, _node(stage, is_async), destinations=destinations)
    return builder.add_edge(START, "evaluate").compile(name="episem_commit")


@cache
def _runnable(*, is_async: bool) -> Pregel[Any]:
    """The input goes straight to `evaluate`: LangGraph's own first step has nothing to do."""
    machine = graph(is_async=is_async)
    (entrance,) = machine.nodes["evaluate"].triggers
    return machine.copy({"input_channels": entrance, "auto_validate": False})


def _node(stage: Stage, is_async: bool) -> Callable[..., Any]:
    def onward(following: Stage | None) -> Command[Stage] | None:
        assert (following or END) in TRANSITIONS[stage]
        return None if following is None else Command(goto=following)

    def blocking(state: _State) -> Any:
        traveller, context = _current.get()
        return onward(context.copy().run(run_blocking, traveller.enter(stage)))

    async def on_the_loop(state: _State) -> Any:
        traveller, context = _current.get()
        steps = run_async(traveller.enter(stage))
        return onward(await asyncio.create_task(steps, context=context.copy()))

    return on_the_loop if is_async else blocking
