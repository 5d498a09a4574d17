"""The state machine that every commit passes through: its stages, and every route between them."""

import asyncio
from collections.abc import Callable
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from langsmith import tracing_context

from episem_guard.guard import refusals, stages
from episem_guard.guard.approval import covers
from episem_guard.guard.attempt import Attempt, is_refused
from episem_guard.guard.effects import Effect, Steps, within
from episem_guard.guard.stages import State


@dataclass(frozen=True, slots=True)
class Run:
    attempt: Attempt
    variables: Context
    """The host's context variables, in which each stage runs."""


@cache
def graph(*, is_async: bool) -> CompiledStateGraph[State, Run]:
    builder = StateGraph(State, context_schema=Run)
    for name in ("lock", "repeat", "evaluate", "query", "act", "ask", "withhold"):
        builder.add_node(name, _node(getattr(stages, name), is_async))

    def route(stage: str, choose: Callable[[State, Attempt], str], *ends: str) -> None:
        builder.add_conditional_edges(stage, _edge(choose, is_async), list(ends))

    builder.add_edge(START, "lock")
    route("lock", after_lock, "repeat", "evaluate")
    route("evaluate", after_evaluate, "query", "act", "ask", "withhold")
    builder.add_edge("query", "evaluate")
    route("act", unless_excused, "withhold", END)
    route("ask", unless_excused, "withhold", END)
    builder.add_edge("repeat", END)
    builder.add_edge("withhold", END)
    # With checkpoints, a resumed run would act on an old evaluation.
    return builder.compile(checkpointer=False, name="episem_commit")


def after_lock(state: State, attempt: Attempt) -> Literal["repeat", "evaluate"]:
    return "repeat" if "recorded" in state else "evaluate"


def after_evaluate(state: State, attempt: Attempt) -> Literal["query", "act", "ask", "withhold"]:
    judgement, options, review = state["judgement"], attempt.options, attempt.review
    decision = judgement.decision
    if state["queries"]:
        return "query"
    if not options.enforce:
        return "act"
    if review.is_rejected or decision.verdict == "deny" or is_refused(judgement):
        return "withhold"
    if decision.verdict == "unknown":
        is_models_turn = state["advice"] and not refusals.is_unchanged(attempt, judgement)
        if options.on_unknown == "withhold" or is_models_turn:
            return "withhold"
    if review.was_garbled:
        return "ask"
    if review.approval is not None:
        return "act" if covers(review.approval, attempt.args, decision) else "ask"
    return "act" if decision.verdict == "allow" and not decision.confirm else "ask"


def unless_excused(state: State, attempt: Attempt) -> str:
    return "withhold" if "excuse" in state else END


def traverse(attempt: Attempt, start: State, variables: Context) -> Effect:
    """Gives the final state. The graph runs in an empty context, so it is not the agent's child."""
    options: dict[str, Any] = {
        "config": {"recursion_limit": 2 * attempt.options.max_queries + 10},
        "context": Run(attempt, variables),
    }
    return Effect(
        lambda: _empty().copy().run(lambda: graph(is_async=False).invoke(start, **options)),
        lambda: asyncio.create_task(
            graph(is_async=True).ainvoke(start, **options), context=_empty().copy()
        ),
    )


@cache
def _empty() -> Context:
    """A context in which LangSmith would not start a trace of its own for the machine."""

    def capture() -> Context:
        with tracing_context(enabled=False):
            return copy_context()

    return Context().run(capture)


def _node(stage: Callable[[State, Attempt], Steps[State]], is_async: bool) -> Any:
    def blocking(state: State, runtime: Runtime[Run]) -> Any:
        return within(runtime.context.variables, stage(state, runtime.context.attempt)).run()

    async def on_the_loop(state: State, runtime: Runtime[Run]) -> Any:
        return await within(runtime.context.variables, stage(state, runtime.context.attempt)).arun()

    return on_the_loop if is_async else blocking


def _edge(choose: Callable[[State, Attempt], str], is_async: bool) -> Any:
    """In an async run, LangGraph would send a plain function to a thread."""

    def blocking(state: State, runtime: Runtime[Run]) -> str:
        return choose(state, runtime.context.attempt)

    async def on_the_loop(state: State, runtime: Runtime[Run]) -> str:
        return blocking(state, runtime)

    return on_the_loop if is_async else blocking
