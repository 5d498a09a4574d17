"""What each stage of the state machine does. Each returns what it adds to the state."""

from functools import partial
from typing import Any, TypedDict

from episem_guard.evidence.decision import Judgement
from episem_guard.evidence.replies import Call
from episem_guard.evidence.secrets import may_be_same
from episem_guard.guard import messages, refusals
from episem_guard.guard.approval import undecided_rules
from episem_guard.guard.attempt import Attempt, refused, without_journal
from episem_guard.guard.effects import Steps, in_a_thread, run_blocking
from episem_guard.guard.execution import UnrecordedError, execute
from episem_guard.guard.locking import enter_scopes, stand_alone
from episem_guard.guard.memory import remembers
from episem_guard.guard.outcome import Outcome, withheld
from episem_guard.guard.questions import Grounds, Question
from episem_guard.guard.recovery import Advice
from episem_guard.guard.scopes import ScopeError
from episem_guard.journal.base import Entry, Recorded
from episem_guard.journal.receipt import Inputs


class State(TypedDict, total=False):
    recorded: Recorded
    """What became of this call before."""
    refusal: Judgement
    """Why its rules cannot be evaluated."""
    judgement: Judgement
    queries: list[Call]
    """What the guard reads next."""
    advice: Advice
    """What the model can do, once the guard has nothing left to read."""
    excuse: str
    """Why a call that was to run, or to be asked about, is withheld after all."""
    outcome: Outcome | Exception
    """An exception is the tool's. Raised here, an interrupt would be taken for the machine's."""


def lock(state: State, attempt: Attempt) -> Steps[State]:
    """Wait for the call's scopes, and look for an earlier run of it."""
    try:
        recorded = yield from enter_scopes(attempt)
        return {"recorded": recorded} if recorded else {}
    except ScopeError as error:
        refusal = refused("scope", "unknown", str(error))
    except Exception as error:
        refusal = without_journal(attempt.tool, error)
    if not attempt.options.enforce:
        try:
            yield from stand_alone(attempt)
        except Exception as error:
            refusal = without_journal(attempt.tool, error)
    return {"refusal": refusal}


def repeat(state: State, attempt: Attempt) -> Steps[State]:
    """Answer from the journal."""
    (receipt, reply), attempt.has_receipt = state["recorded"], True
    yield from attempt.lease.release()
    attempt.span.mark(receipt.verdict, "repeated", receipt.id)
    is_same = receipt.approval is not None or may_be_same(receipt.args, attempt.args)
    if reply is None or not is_same or receipt.outcome == "in_doubt" or receipt.settlement:
        message = messages.already_attempted(receipt)
        return {"outcome": Outcome("repeated", receipt=receipt, _instead=message)}
    return {"outcome": Outcome("repeated", attempt.invocation.restored(reply), receipt)}


def evaluate(state: State, attempt: Attempt) -> Steps[State]:
    """Judge the call on the evidence at hand."""
    yield from ()
    judgement = attempt.bad_arguments or state.get("refusal") or attempt.judge()
    queries = [] if attempt.review.is_rejected else attempt.recovery.plan(judgement)
    advice = Advice() if queries else attempt.recovery.advice(judgement)
    return {"judgement": judgement, "queries": queries, "advice": advice}


def query(state: State, attempt: Attempt) -> Steps[State]:
    """Read what is missing."""
    yield from attempt.recovery.query(state["queries"])
    try:
        if remembers(attempt.shared.rulebook):
            yield from attempt.recall()
    except Exception as error:
        return {"refusal": without_journal(attempt.tool, error)}
    return {}


def act(state: State, attempt: Attempt) -> Steps[State]:
    """Record the intent, run the tool, and record the outcome."""
    steps = _act(state["judgement"], attempt)
    if not attempt.invocation.is_blocking:
        return (yield from steps)
    # Such a tool cannot be stopped. Its thread holds the scopes, even if the loop is gone by then.
    update: State = yield in_a_thread(partial(run_blocking, steps))
    return update


def _act(judgement: Judgement, attempt: Attempt) -> Steps[State]:
    acting = attempt.acting
    if not acting.set_running_or_notify_cancel():
        return {}
    try:
        run_key = attempt.run_key if attempt.options.enforce else None
        output, receipt = yield from execute(attempt, attempt.entry(judgement, "in_doubt", run_key))
    except UnrecordedError:
        return {"excuse": messages.unrecorded(attempt.tool)}
    except Exception as error:
        return {"outcome": error}
    finally:
        acting.set_result(None)
    was_edited = attempt.review.edited_args is not None
    notice = messages.edited(attempt.redactor(judgement.decision)) if was_edited else ""
    return {"outcome": Outcome("ran", output, receipt, _notice=notice)}


def ask(state: State, attempt: Attempt) -> Steps[State]:
    """Leave a question for a person."""
    if attempt.host.cannot_pause is not None:
        return {"excuse": messages.cannot_ask(attempt.tool, attempt.host.cannot_pause)}
    decision, review = state["judgement"].decision, attempt.review
    inputs, hold = attempt.inputs(state["judgement"]), attempt.lease.hold
    description = messages.question(attempt.shared.rulebook, attempt.rules, decision)
    question = Question(
        args=attempt.args,
        description=description + (messages.NOT_UNDERSTOOD if review.was_garbled else ""),
        rules=undecided_rules(decision),
        missing=decision.missing,
        edited_args=review.edited_args,
        grounds=Grounds(
            decision=attempt.storable().decision(decision),
            now=inputs.now,
            context=inputs.context,
            bookmark=hold.bookmark if hold else None,
            history_of=None if inputs.history is None else list(inputs.history),
        ),
    )
    try:
        yield from attempt.host.keep_questions([*review.questions, question])
    except Exception as error:
        without_journal(attempt.tool, error)
        return {"excuse": messages.unrecorded(attempt.tool)}
    attempt.span.mark(decision.verdict, "paused")
    return {"outcome": paused(attempt.tool, attempt.invocation.id, question)}


def paused(tool: str, call_id: str | None, question: Question) -> Outcome:
    text = messages.with_call(question.description, tool, question.args)
    return Outcome("paused", None, None, text, call_id, question.args, messages.waiting(tool))


def withhold(state: State, attempt: Attempt) -> Steps[State]:
    """Tell the model why not, and leave a receipt."""
    judgement, approval = state["judgement"], attempt.review.approval
    if approval is not None and attempt.review.is_rejected:
        message, entry = messages.rejected(attempt.tool, approval), _rejection(attempt, judgement)
    else:
        message = state.get("excuse") or refusals.explain(attempt, judgement, state["advice"])
        entry = attempt.entry(judgement, "withheld")
    return {"outcome": withheld(message, (yield from refusals.record(attempt, entry)))}


def _rejection(attempt: Attempt, judgement: Judgement) -> Entry:
    """It holds what the person was shown. It takes the call's key, so that no resume can run it."""
    grounds, approval = attempt.review.rejected_on, attempt.review.approval
    if grounds is None or approval is None:
        return attempt.entry(judgement, "withheld", attempt.run_key)
    history: Any = None if grounds.history_of is None else {tool: [] for tool in grounds.history_of}
    inputs = Inputs(now=grounds.now, context=grounds.context, history=history)
    receipt = attempt.receipt(grounds.decision, "withheld", inputs)
    return Entry(receipt, attempt.shared.rulebook.text, attempt.run_key, bookmark=grounds.bookmark)
