"""Running a commit once: the intent, the tool, the outcome."""

import asyncio
import logging
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from episem_guard.evidence.decision import Judgement, outcome_of
from episem_guard.evidence.events import NewEvent, body_of
from episem_guard.evidence.replies import Moment, Reply, tick
from episem_guard.evidence.returned import NO_REPLY, Returned
from episem_guard.guard import asking, locks
from episem_guard.guard.attempt import Attempt, refused, without_journal
from episem_guard.guard.effects import Steps
from episem_guard.guard.exchanges import Exchange
from episem_guard.guard.host import Outcome
from episem_guard.guard.locks import NOT_BEGUN
from episem_guard.guard.queries import take_in
from episem_guard.journal.base import ConflictError, Entry, Hold
from episem_guard.journal.receipt import Failure, Receipt
from episem_guard.policy.model import Fact

_MAX_ERROR = 1_000
_logger = logging.getLogger("episem_guard")
_current_key: ContextVar[str] = ContextVar("episem_idempotency_key")


def idempotency_key() -> str:
    """Inside a commit tool: a key that is the same for every retry and resume of this call.

    Example:
        ```python
        def pay(invoice_id: str, amount: float) -> str:
            return bank.transfer(invoice_id, amount, key=idempotency_key())
        ```
    """
    try:
        return _current_key.get()
    except LookupError:
        raise RuntimeError(
            "idempotency_key() works only inside a commit tool that a guard is running"
        ) from None


class UnrecordedError(Exception):
    """The intent could not be written, so the tool did not run."""


def execute(attempt: Attempt, judgement: Judgement, answers: Sequence[Exchange]) -> Steps[Outcome]:
    """Run the tool, and free the scopes whatever happens. Its exception passes through."""
    lease, options = attempt.lease, attempt.host.shared.options
    entry = _intent(attempt, judgement, answers)
    try:
        yield from _declare(attempt, entry)
        if lease.is_cancelled:
            raise asyncio.CancelledError
        _current_key.set(attempt.host.run_keys[0])
        output = yield attempt.invocation.run()
    except BaseException as error:
        if lease.has_intent or not options.enforce:
            yield from _conclude(attempt, entry, answers, error)
        else:
            yield from lease.release()
        raise
    return Outcome("ran", output, (yield from _conclude(attempt, entry, answers, output)))


def record_bypass(attempt: Attempt) -> Steps[Outcome]:
    """Leave a receipt for a commit that something else answered. Nobody knows what was done."""
    cause = refused("bypassed", "unknown", "something else answered in the tool's place")
    try:
        attempt, recorded = yield from locks.enter(attempt)
        entry = attempt.entry(cause, "in_doubt")
        if recorded is None:
            if attempt.lease.hold is None:
                yield from locks.stand_alone(attempt)
            yield from attempt.lease.declare(entry)
            attempt.span.conclude(entry.receipt)
            yield from attempt.lease.release(lambda hold: hold.finish("in_doubt", None, None))
    finally:
        yield from attempt.lease.release()
        attempt.span.end()
    return Outcome("ran", (yield attempt.invocation.run()), entry.receipt)


def _intent(attempt: Attempt, judgement: Judgement, answers: Sequence[Exchange]) -> Entry:
    """The receipt as it stands while the tool runs, with all that the run uses up."""
    thread, rulebook = attempt.host.thread, attempt.host.shared.rulebook
    approvals = [each.approval(attempt.args) for each in answers if each.ruling]
    entry = attempt.entry(judgement, "in_doubt", approvals)
    changed = rulebook.facts if entry.changes is None else [name for name, _ in entry.changes]
    is_logged = any(_is_in_the_log(rulebook.facts[name]) for name in changed)
    events: list[NewEvent] = []
    if is_logged or answers:
        changes = entry.changes if is_logged else ()
        events.append(thread.spending(attempt.receipt_id, changes, [each.id for each in answers]))
    kept = [fact.name for fact, _ in rulebook.readers.get(attempt.tool, ()) if fact.spec.keep]
    if kept:
        # If the reply is never recorded, these facts are lost, and no later reply can set them.
        events.append(_keeping_nothing(attempt, kept))
    rests_on_words = rulebook.hears or bool(answers)
    is_checked = rests_on_words and thread.id is not None and attempt.host.shared.options.enforce
    position = attempt.log_position if is_checked else None
    return replace(entry, events=thread.for_journal(events), log_position=position)


def _is_in_the_log(fact: Fact) -> bool:
    """Whether workers learn a fact from the thread's log, which must then show what ends it."""
    return bool(fact.spec.read_by) or any(s.user == "last" or s.is_commit for s in fact.sources)


def _keeping_nothing(attempt: Attempt, facts: list[str]) -> NewEvent:
    nothing = Reply(attempt.tool, {}, NO_REPLY, Moment.now(), attempt.invocation.id, is_commit=True)
    return "kept", attempt.receipt_id, body_of(nothing) | {"facts": facts}


def _declare(attempt: Attempt, entry: Entry) -> Steps[None]:
    try:
        yield from attempt.lease.declare(entry)
    except Exception as error:
        if not isinstance(error, ConflictError):
            without_journal(attempt.host, attempt.tool, error)
        if attempt.host.shared.options.enforce:
            raise UnrecordedError from error


def _conclude(
    attempt: Attempt, entry: Entry, answers: Sequence[Exchange], output: Any
) -> Steps[Receipt]:
    """Record how the call ended. `output` may be the exception that ended it."""
    invocation, lease, shared = attempt.invocation, attempt.lease, attempt.host.shared
    lease.has_receipt, lingering = True, invocation.lingering
    outcome: Any = "failed"
    returned, stored, error = NO_REPLY, NOT_BEGUN, _failure(attempt, output)
    events: Sequence[NewEvent] = ()

    def finish(hold: Hold) -> None:
        is_lingering = lingering is not None and not lingering.done()
        hold.finish(outcome, stored, error, events, shared.options.linger if is_lingering else 0)
        if lingering is not None and is_lingering:
            lingering.add_done_callback(lambda _: shared.journal.end(attempt.receipt_id))

    try:
        if invocation.needs_input(output):
            error = Failure(type="input_required", message="the server asked for input first")
        elif invocation.has_begun:
            outcome, stored = "in_doubt", _stored(attempt, output)
            is_reply = isinstance(output, Exception) or not isinstance(output, BaseException)
            returned = invocation.returned(output) if is_reply else NO_REPLY
            error = _failure(attempt, output, returned)
            if lingering is None:
                now, context = entry.receipt.inputs.now, attempt.host.thread.context.data
                outcome = outcome_of(attempt.rules, attempt.args, returned, now, context)
        elif isinstance(output, Exception):
            error = _failure(attempt, output, invocation.returned(output))
        used = [] if stored == NOT_BEGUN else answers
        events = attempt.host.thread.for_journal(
            _aftermath(attempt, entry, outcome, returned, used)
        )
    finally:
        receipt = entry.receipt.model_copy(update={"outcome": outcome, "error": error})
        attempt.span.conclude(receipt)
        try:
            if lease.has_intent:
                yield from lease.release(finish)
        except Exception as problem:
            # The tool has run, so its answer is still owed to the model.
            _logger.error("receipt %s stays in doubt: %s", attempt.receipt_id, problem)
            shared.telemetry.journal_failed()
        yield from lease.release()
    if stored != NOT_BEGUN:
        yield from asking.forget_secrets(attempt, answers)
    return receipt


def _aftermath(
    attempt: Attempt, entry: Entry, outcome: str, returned: Returned, used: Sequence[Exchange]
) -> list[NewEvent]:
    """Bring this process's evidence up to date, and give the events that tell other workers."""
    host, thread, name = attempt.host, attempt.host.thread, attempt.receipt_id
    readers = thread.rulebook.readers.get(attempt.tool, ())
    is_kept = attempt.tool in thread.rulebook.kept_tools
    events = [_keeping_nothing(attempt, [])] if is_kept else []
    if outcome == "failed":
        if any(kind == "spent" for kind, _, _ in entry.events):
            events.append(thread.spending(name, (), [each.id for each in used]))
        return events
    with thread.evidence.lock:
        thread.evidence.absorb()
        thread.evidence.make_stale(entry.changes, ended := tick())
        thread.own_receipts.add(name)
    if outcome == "executed" and readers:
        began, call_id = Moment(datetime.now(UTC), ended + 1), attempt.invocation.id
        reply = Reply(attempt.tool, attempt.args, returned, began, call_id, is_commit=True)
        take_in(host, reply)
        events = [("kept", name, body) for _, _, body in thread.keeping(reply)] or events
        events += thread.showing(reply, host.turn, began.at)
        if any(source.is_commit and not fact.spec.keep for fact, source in readers):
            events.append(thread.committing(reply, name))
    return events


def _failure(attempt: Attempt, output: Any, returned: Returned = NO_REPLY) -> Failure | None:
    if returned.error is not None:
        message = attempt.storable().text(returned.error["message"])
        return Failure(type=returned.error["type"], message=message[:_MAX_ERROR])
    if isinstance(output, BaseException):
        return Failure(type=type(output).__name__, message="the call ended without a reply")
    return None


def _stored(attempt: Attempt, output: Any) -> Any:
    try:
        stored = None if isinstance(output, BaseException) else attempt.invocation.stored(output)
        return attempt.storable().reply(stored)
    except Exception:
        # Copying a reply runs its owner's serializers, which can raise anything.
        return None
