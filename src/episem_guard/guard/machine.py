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
from langgraph.types import Command
from langsmith import tracing_context

from episem_guard.guard import refusals, stages
from episem_guard.guard.approval import covers
from episem_guard.guard.attempt import Attempt, is_refused
from episem_guard.guard.effects import Effect, Steps, within
from episem_guard.guard.stages import State

Stage = Callable[[State, Attempt], Steps[State]]
Choice = Callable[[State, Attempt], str]


@dataclass(frozen=True, slots=True)
class Run:
    attempt: Attempt
    variables: Context
    """The host's context variables, in which each stage runs."""


@cache
def graph(*, is_async: bool) -> CompiledStateGraph[State, Run]:
    builder = StateGraph(State, context_schema=Run)

    def add(stage: Stage, *ends: str, choose: Choice | None = None) -> None:
        node = _node(stage, choose or (lambda *_: ends[0]), is_async)
        builder.add_node(stage.__name__, node, destinations=ends)

    builder.add_edge(START, "lock")
    add(stages.lock, "repeat", "evaluate", choose=after_lock)
    add(stages.repeat, END)
    add(stages.evaluate, "query", "act", "ask", "withhold", choose=after_evaluate)
    add(stages.query, "evaluate")
    add(stages.act, "withhold", END, choose=unless_excused)
    add(stages.ask, "withhold", END, choose=unless_excused)
    add(stages.withhold, END)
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


def _node(stage: Stage, choose: Choice, is_async: bool) -> Any:
    def steps(state: State, attempt: Attempt) -> Steps[Command[str]]:
        update = yield from stage(state, attempt)
        return Command(update=update, goto=choose(state | update, attempt))

    def blocking(state: State, runtime: Runtime[Run]) -> Any:
        return within(runtime.context.variables, steps(state, runtime.context.attempt)).run()

    async def on_the_loop(state: State, runtime: Runtime[Run]) -> Any:
        return await within(runtime.context.variables, steps(state, runtime.context.attempt)).arun()

    return on_the_loop if is_async else blocking
