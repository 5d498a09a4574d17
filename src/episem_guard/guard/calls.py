"""Where every host hands over a call, and what surrounds the state machine."""

import logging
from contextvars import copy_context

from episem_guard.guard import machine, messages, refusals
from episem_guard.guard.approval import Review, review
from episem_guard.guard.attempt import Attempt, refused, without_journal
from episem_guard.guard.effects import Steps, cancelled_once
from episem_guard.guard.host import Host, Invocation
from episem_guard.guard.lease import enclosing_leases, using
from episem_guard.guard.locking import NOT_BEGUN, enter_scopes, stand_alone
from episem_guard.guard.outcome import Outcome, withheld
from episem_guard.guard.questions import Question
from episem_guard.guard.reads import read
from episem_guard.guard.scopes import ScopeError
from episem_guard.guard.stages import State, paused
from episem_guard.policy.fit import unknown_sensitive
from episem_guard.policy.model import Commit, Rulebook

_logger = logging.getLogger("episem_guard")


def admit(host: Host, invocation: Invocation) -> Steps[Outcome]:
    """Run the call or withhold it, as the policy says. The tool's exception passes through."""
    rulebook, tool = host.shared.rulebook, invocation.tool
    role = rulebook.role(tool, writes=invocation.declares_writes)
    if tool in host.shared.sources:
        return withheld(messages.guard_only(tool))
    # The tool may have appeared, or changed, since the host checked the policy against it.
    for guarded in filter(None, (rulebook.commits.get(tool), rulebook.reads.get(tool))):
        for misfit in unknown_sensitive(rulebook, guarded, invocation.parameters.taken):
            _logger.error("the policy %r: %s. %s", rulebook.name, misfit.cause, misfit.fix)
            if host.shared.options.enforce:
                return withheld(messages.misfit(tool, misfit.cause))
    if host.is_commit(invocation) and invocation.is_answered:
        return (yield cancelled_once(_bypassed(host, invocation, rulebook.commits[tool])))
    if host.is_commit(invocation):
        outcome: Outcome = yield cancelled_once(_commit(host, invocation, rulebook.commits[tool]))
        return outcome
    if role in ("source", "commit"):
        return (yield from read(host, invocation))
    if role == "unclassified":
        message = unclassified(rulebook, tool)
        if host.shared.options.enforce:
            return withheld(message)
    return Outcome("ran", (yield invocation.run()))


def unclassified(rulebook: Rulebook, tool: str) -> str:
    _logger.warning("the policy %r does not classify the tool %r", rulebook.name, tool)
    return messages.unclassified(rulebook, tool)


def _commit(host: Host, invocation: Invocation, commit: Commit) -> Steps[Outcome]:
    start: State = {}
    questions: list[Question] = []
    try:
        if _may_ask(host, commit):
            questions = yield from _open_questions(host)
    except Exception as error:
        start["refusal"] = without_journal(commit.name, error)
    except BaseException:
        yield from _wind_up(Attempt(host, invocation, commit, Review()), was_cancelled=True)
        raise
    answered = Review()
    if questions:
        answers = host.answers(questions)
        if not answers:
            return paused(commit.name, invocation.id, questions[-1])
        invocation, answered = review(invocation, questions, answers, commit.spec.sensitive)
    attempt = Attempt(host, invocation, commit, answered)
    variables = copy_context()
    variables.run(_enclose, attempt)
    try:
        state: State = yield machine.traverse(attempt, start, variables)
    except BaseException as error:
        attempt.span.fail(type(error).__name__)
        yield from _wind_up(attempt, was_cancelled=True)
        raise
    yield from _wind_up(attempt, was_cancelled=False)
    if isinstance(state["outcome"], Exception):
        raise state["outcome"]
    return state["outcome"]


def _bypassed(host: Host, invocation: Invocation, commit: Commit) -> Steps[Outcome]:
    """Nobody knows what was done in the tool's place, so the receipt is in doubt."""
    attempt = Attempt(host, invocation, commit, Review())
    cause = refused("bypassed", "unknown", "something else answered in the tool's place")
    entry = attempt.entry(cause, "in_doubt")
    try:
        try:
            is_repeat = (yield from enter_scopes(attempt)) is not None
        except ScopeError:
            is_repeat = False
            yield from stand_alone(attempt)
        if not is_repeat:
            yield from attempt.lease.declare(
                entry := attempt.entry(cause, "in_doubt", attempt.run_key)
            )
            attempt.span.conclude(entry.receipt)
            yield from attempt.lease.release(lambda hold: hold.finish("in_doubt", None, None))
    finally:
        yield from attempt.lease.release()
        attempt.span.end()
    return Outcome("ran", (yield invocation.run()), entry.receipt)


def _may_ask(host: Host, commit: Commit) -> bool:
    options = host.shared.options
    may_ask = bool(commit.confirms) or options.on_unknown == "ask"
    return options.enforce and may_ask and host.cannot_pause is None


def _open_questions(host: Host) -> Steps[list[Question]]:
    """A call that has run is not asked about again."""
    journal, questions = host.shared.journal, (yield from host.questions())
    if not questions:
        return []
    recorded = yield from using(journal, lambda: journal.recall(host.run_key))
    return [] if recorded and recorded.reply != NOT_BEGUN else questions


def _enclose(attempt: Attempt) -> None:
    attempt.span.make_current()
    enclosing_leases.set((*enclosing_leases.get(), attempt.lease))


def _wind_up(attempt: Attempt, *, was_cancelled: bool) -> Steps[None]:
    """However the machine ended, the scopes are freed and the attempt has a receipt."""
    attempt.is_cancelled = was_cancelled
    if not attempt.acting.cancel() and not attempt.acting.done():
        attempt.acting.add_done_callback(lambda _: attempt.span.end())
        return
    try:
        if was_cancelled and not attempt.has_receipt:
            cause = refused("cancelled", "unknown", "the call was cut off before its tool ran")
            yield from refusals.record(attempt, attempt.entry(cause, "withheld"))
    finally:
        yield from attempt.lease.release()
        attempt.span.end()
