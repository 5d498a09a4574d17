"""The way of every commit, from top to bottom: its lock, and then the state machine.

Each stage of the machine takes the state, and returns the next stage with what has changed.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context, ContextVar, copy_context
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypedDict, cast

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command
from langsmith import tracing_context

from episem_guard.evidence.decision import Judgement, is_unworded
from episem_guard.evidence.replies import Call
from episem_guard.evidence.secrets import may_be_same
from episem_guard.guard import asking, locks, messages
from episem_guard.guard.asking import Review
from episem_guard.guard.attempt import Attempt, is_refused, refused, without_journal
from episem_guard.guard.effects import Effect, Steps, in_a_thread, run_blocking, within
from episem_guard.guard.execution import UnrecordedError, execute
from episem_guard.guard.host import Outcome, paused, withheld
from episem_guard.guard.lease import enclosing_leases
from episem_guard.guard.questions import Question
from episem_guard.guard.upgrade import upgrade_question
from episem_guard.journal.base import ConflictError, Recorded

_MAX_LAPS = 6
UNSET_FOR_THE_MACHINE: list[ContextVar[Any]] = []
"""Variables by which a host has LangChain watch every graph."""
_NO_QUESTION = withheld("")


class Excuse(NamedTuple):
    """Why a call that was to run, or to be asked about, is withheld after all."""

    message: str
    could_not_ask: bool = False


Ending = Outcome | Exception | None
"""An exception is the tool's. Raised in the machine, an interrupt would be taken for its own.

None if the conversation has moved on since the verdict.
"""


class State(TypedDict, total=False):
    attempt: Attempt
    review: Review
    """What people have answered."""
    judgement: Judgement
    cue: Any
    """What the next stage works on: the queries, the answers, whom to ask, or an excuse."""
    outcome: Ending


Next = tuple[str, State]
Stage = Callable[[State], Steps[Next]]


def commit(attempt: Attempt) -> Steps[Outcome]:
    """Take a call through the machine. However that ends, it has a receipt and frees its scopes."""
    lease, variables = attempt.lease, attempt.span.context()
    variables.run(enclosing_leases.set, (*enclosing_leases.get(), lease))
    try:
        outcome = yield from _see_through(attempt, variables)
    except BaseException as error:
        lease.is_cancelled = True
        attempt.span.fail(type(error).__name__)
        raise
    finally:
        acting = lease.acting
        if acting is not None and not acting.cancel() and not acting.done():
            acting.add_done_callback(lambda _: attempt.span.end())
        else:
            yield from _wind_up(attempt)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _see_through(attempt: Attempt, variables: Context) -> Steps[Outcome | Exception]:
    """Lock and judge, and again after an edit or a new message."""
    for _ in range(_MAX_LAPS):
        attempt, found = yield within(variables, lock(attempt))
        if isinstance(found, Recorded):
            return repeat(attempt, found)
        if found.invocation is not attempt.invocation:
            # Other arguments may have other scopes.
            attempt = attempt.edited(found.invocation)
        elif (outcome := (yield from _traverse(attempt, found, variables))) is not None:
            return outcome
        yield from attempt.lease.release()
        attempt.recovery.start_over()
    cause = refused("journal", "unknown", "the conversation kept moving on; try again")
    last = yield from _traverse(attempt.refusing(cause), Review(attempt.invocation), variables)
    return cast(Outcome | Exception, last)


def lock(attempt: Attempt) -> Steps[tuple[Attempt, Recorded | Review]]:
    """Wait for the call's scopes. Look for an earlier run of it, and for people's answers."""
    attempt, recorded = yield from locks.enter(attempt)
    if recorded is not None:
        return attempt, recorded
    review = Review(attempt.invocation)
    try:
        is_held = attempt.lease.hold is not None
        if not is_held and attempt.host.answers():
            yield from attempt.host.thread.refresh()
        if is_held or attempt.host.answers():
            yield from upgrade_question(attempt)
            review = yield from asking.review(attempt)
        if review.invocation is not attempt.invocation:
            return attempt, review
        if not is_held and not attempt.host.shared.options.enforce:
            yield from locks.stand_alone(attempt)
    except Exception as error:
        attempt = attempt.refusing(without_journal(attempt.host, attempt.tool, error))
    if review.usable:
        # A person has had time, so what was read before they answered counts no more.
        attempt.recovery.read_all_again()
    return attempt, review


def repeat(attempt: Attempt, recorded: Recorded) -> Outcome:
    """Answer from the journal."""
    receipt, attempt.lease.has_receipt = recorded.receipt, True
    attempt.span.mark(receipt.verdict, "repeated", receipt.id)
    # A deploy may have added or removed an argument since.
    known = {*attempt.args, *(attempt.invocation.parameters.taken or receipt.args)}
    before = {name: value for name, value in receipt.args.items() if name in known}
    args = {name: value for name, value in attempt.args.items() if name in receipt.args}
    is_same = receipt.approval is not None or may_be_same(before, args)
    if recorded.reply is None or not is_same or receipt.outcome == "in_doubt" or receipt.settlement:
        return Outcome("repeated", receipt=receipt, _instead=messages.already_attempted(receipt))
    return Outcome("repeated", attempt.invocation.restored(recorded.reply), receipt)


def evaluate(state: State) -> Steps[Next]:
    """Judge the call on the evidence at hand, and choose what follows."""
    yield from ()
    attempt, review = state["attempt"], state["review"]
    options, judgement = attempt.host.shared.options, attempt.judge()
    decision = judgement.decision

    def then(stage: str, cue: Any = None) -> Next:
        return stage, {"judgement": judgement, "cue": cue}

    if review.rejection is not None:
        return then("withhold")
    if review.waiting is not None and options.enforce:
        return then("ask", review.waiting)
    if queries := attempt.recovery.plan(judgement):
        return then("query", queries)
    if not options.enforce:
        return then("act", [])
    if decision.verdict == "deny" or is_refused(judgement) or is_unworded(decision):
        return then("withhold")
    if decision.verdict == "unknown":
        advice = attempt.recovery.advice(judgement, attempt.host.hears)
        if options.on_unknown == "withhold" or (
            advice and asking.give_turn(attempt, decision, advice)
        ):
            return then("withhold")
    answers, next_person = asking.settle(attempt, review, decision)
    return then("ask", next_person) if next_person else then("act", [*answers, *review.lost])


def query(state: State) -> Steps[Next]:
    """Read what is missing, or what a deny rests on if that is old."""
    calls: list[Call] = state["cue"]
    yield from state["attempt"].recovery.query(calls)
    return "evaluate", {}


def act(state: State) -> Steps[Next]:
    """Record the intent, run the tool, and record the outcome."""
    attempt, judgement, answers = state["attempt"], state["judgement"], state["cue"]
    if attempt.host.only_asks:
        return END, {"outcome": _NO_QUESTION}
    acting = attempt.lease.acting = Future()

    def steps() -> "Steps[Any]":
        if not acting.set_running_or_notify_cancel():
            return None
        try:
            return (yield from execute(attempt, judgement, answers))
        except Exception as error:
            return error
        finally:
            acting.set_result(None)

    # A blocking tool cannot be stopped. Its thread holds the scopes, even if the loop is gone.
    in_its_thread = in_a_thread(lambda: run_blocking(steps()))
    outcome = (yield in_its_thread) if attempt.invocation.is_blocking else (yield from steps())
    if isinstance(outcome, UnrecordedError) and isinstance(outcome.__cause__, ConflictError):
        return END, {"outcome": None}
    if isinstance(outcome, UnrecordedError):
        return "withhold", {"cue": Excuse(messages.unrecorded(attempt.tool))}
    return END, {"outcome": outcome}


def ask(state: State) -> Steps[Next]:
    """Leave a question for a person, or go on waiting for the one that is open."""
    attempt, review, judgement = state["attempt"], state["review"], state["judgement"]
    question = state["cue"]
    if not isinstance(question, Question):
        if (why := attempt.host.cannot_ask(question)) is not None:
            return "withhold", {"cue": Excuse(messages.cannot_ask(attempt.tool, why), True)}
        try:
            question = yield from asking.ask(attempt, review, judgement, question)
        except Exception as error:
            without_journal(attempt.host, attempt.tool, error)
            return "withhold", {"cue": Excuse(messages.unrecorded(attempt.tool))}
    attempt.span.mark(judgement.verdict, "paused")
    attempt.span.asked(question.by, question.id)
    return END, {"outcome": paused(question, review.note)}


def withhold(state: State) -> Steps[Next]:
    """Tell the model why not, and leave a receipt."""
    attempt, review, judgement = state["attempt"], state["review"], state["judgement"]
    host, decision, excuse = attempt.host, judgement.decision, state["cue"]
    if host.only_asks:
        return END, {"outcome": _NO_QUESTION}
    answers = [each for each in review.usable if each in review.own][-2:]
    entry = attempt.entry(judgement, "withheld", [each.approval(attempt.args) for each in answers])
    asked = [*review.own, *review.outdated]
    try:
        if review.rejection is not None:
            entry = asking.rejection_entry(attempt, review.rejection, judgement)
            note = review.rejection.approval(attempt.args).message
            message = messages.rejected(attempt.tool, attempt.redactor(decision).scrub(note))
            yes = asking.agreed_to(attempt, attempt.invocation)
            yield from asking.withdraw(attempt, [*asked, review.rejection, *yes])
        elif excuse is not None:
            message = excuse.message
        else:
            advice = attempt.recovery.advice(judgement, host.hears)
            message = attempt.explain(judgement, advice)
            if decision.verdict == "deny" and not is_refused(judgement):
                reviewed = [e for e in review.usable if e.question and e.question.by == "reviewer"]
                yield from asking.withdraw(attempt, [*asked, *reviewed])
            elif advice and host.shared.options.on_unknown == "ask":
                yield from host.thread.write(
                    list(filter(None, [asking.give_turn(attempt, decision, advice)]))
                )
    except Exception as error:
        without_journal(host, attempt.tool, error)
    outcome = withheld(message, (yield from attempt.record(entry)))
    return END, {"outcome": replace(outcome, _could_not_ask=bool(excuse and excuse.could_not_ask))}


_ROUTES: dict[Stage, tuple[str, ...]] = {
    evaluate: ("query", "act", "ask", "withhold"),
    query: ("evaluate",),
    act: ("withhold", END),
    ask: ("withhold", END),
    withhold: (END,),
}


@cache
def graph(*, is_async: bool) -> CompiledStateGraph[State, Any]:
    """Its context is the host's context variables, in which each stage runs."""
    builder: StateGraph[State, Any] = StateGraph(State)
    builder.add_edge(START, "evaluate")
    for stage, ends in _ROUTES.items():
        builder.add_node(stage.__name__, _node(stage, is_async), destinations=ends)
    # With checkpoints, a resumed run would act on an old evaluation.
    return builder.compile(checkpointer=False, name="episem_commit")


def _node(stage: Stage, is_async: bool) -> Any:
    def blocking(state: State, runtime: Runtime[Any]) -> Any:
        following, update = within(runtime.context, stage(state)).run()
        return Command(update=update, goto=following)

    async def on_the_loop(state: State, runtime: Runtime[Any]) -> Any:
        following, update = await within(runtime.context, stage(state)).arun()
        return Command(update=update, goto=following)

    return on_the_loop if is_async else blocking


def _wind_up(attempt: Attempt) -> Steps[None]:
    try:
        if attempt.lease.is_cancelled and not attempt.lease.has_receipt:
            cause = refused("cancelled", "unknown", "the call was cut off before its tool ran")
            yield from attempt.record(attempt.entry(cause, "withheld"))
    finally:
        yield from attempt.lease.release()
        attempt.span.end()


def _traverse(attempt: Attempt, review: Review, variables: Context) -> Steps[Ending]:
    """Run the machine. It runs in an empty context, so it is not the agent's child."""
    limit = 2 * attempt.host.shared.options.max_queries + 10
    start: State = {"attempt": attempt, "review": review}
    # LangGraph builds the output anew whenever one of its keys changes.
    wanted = ["outcome", "judgement"] if review.is_edited else ["outcome"]
    options: dict[str, Any] = {"config": {"recursion_limit": limit}, "context": variables}
    options["output_keys"] = wanted
    end: State = yield Effect(
        lambda: _empty().copy().run(lambda: graph(is_async=False).invoke(start, **options)),
        lambda: asyncio.create_task(
            graph(is_async=True).ainvoke(start, **options), context=_empty().copy()
        ),
    )
    outcome = end["outcome"]
    if not (review.is_edited and isinstance(outcome, Outcome)):
        return outcome
    notice = messages.edited(attempt.redactor(end["judgement"].decision))
    if outcome._instead is None:
        return replace(outcome, _notice=f"{notice}\n")
    return replace(outcome, _instead=f"{outcome._instead}\n{notice}")


@cache
def _empty() -> Context:
    """A context in which LangSmith would not start a trace of its own for the machine."""

    def capture() -> Context:
        for variable in UNSET_FOR_THE_MACHINE:
            variable.set(None)
        with tracing_context(enabled=False):
            return copy_context()

    return Context().run(capture)
