"""Running a commit once: the intent, the tool, the outcome."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from episem_guard.evidence.decision import outcome_of
from episem_guard.evidence.replies import Moment, Reply, tick
from episem_guard.evidence.returned import NO_REPLY, Returned
from episem_guard.guard.attempt import Attempt
from episem_guard.guard.effects import Steps
from episem_guard.guard.idempotency import current_key
from episem_guard.guard.locking import NOT_BEGUN
from episem_guard.guard.replies import show, take_in
from episem_guard.journal.base import Entry
from episem_guard.journal.receipt import Failure, Outcome, Receipt

_MAX_ERROR = 1_000
_logger = logging.getLogger("episem_guard")


class UnrecordedError(Exception):
    """The intent could not be written, so the tool did not run."""


def execute(attempt: Attempt, entry: Entry) -> Steps[tuple[Any, Receipt]]:
    """The tool's output or exception passes through. Whatever happens, the scopes are freed."""
    output: Any = None
    try:
        yield from _declare(attempt, entry)
        if attempt.is_cancelled:
            raise asyncio.CancelledError
        current_key.set(attempt.host.run_key)
        output = yield attempt.invocation.run()
    except BaseException as error:
        if attempt.lease.has_intent or not attempt.options.enforce:
            yield from _conclude(attempt, entry, error)
        else:
            yield from attempt.lease.release()
        raise
    return output, (yield from _conclude(attempt, entry, output))


def _declare(attempt: Attempt, entry: Entry) -> Steps[None]:
    try:
        if said := _spends(attempt, entry):
            memos, journal = attempt.thread.memos, attempt.shared.journal
            yield from memos.spend(journal, attempt.receipt_id, said, entry.changes)
        yield from attempt.lease.declare(entry)
    except Exception as error:
        _logger.error("the intent to run %r was not recorded: %s", attempt.tool, error)
        if attempt.options.enforce:
            raise UnrecordedError from error


def _spends(attempt: Attempt, entry: Entry) -> str | None:
    """The key of the user's latest message, if this commit changes a fact that it supplies."""
    facts, said = attempt.shared.rulebook.facts, attempt.said
    changed = facts if entry.changes is None else [name for name, _ in entry.changes]
    is_spent = said and any(s.user == "last" for name in changed for s in facts[name].sources)
    return said if is_spent else None


def _conclude(attempt: Attempt, entry: Entry, output: Any) -> Steps[Receipt]:
    """`output` may be the exception that ended the call."""
    invocation, attempt.has_receipt = attempt.invocation, True
    outcome: Outcome = "failed"
    returned, stored, error = NO_REPLY, NOT_BEGUN, _failure(attempt, output)
    try:
        if invocation.needs_input(output):
            error = Failure(type="input_required", message="the server asked for input first")
        elif invocation.has_begun:
            outcome, stored = "in_doubt", _stored(attempt, output)
            is_reply = isinstance(output, Exception) or not isinstance(output, BaseException)
            returned = invocation.returned(output) if is_reply else NO_REPLY
            error = _failure(attempt, output, returned)
            now, context = entry.receipt.inputs.now, attempt.thread.context.data
            outcome = outcome_of(attempt.rules, attempt.args, returned, now, context)
        yield from _update_evidence(attempt, entry, outcome, returned)
    finally:
        receipt = entry.receipt.model_copy(update={"outcome": outcome, "error": error})
        attempt.span.conclude(receipt)
        try:
            if attempt.lease.has_intent:
                yield from attempt.lease.release(lambda hold: hold.finish(outcome, stored, error))
        except Exception as problem:
            # The tool has run, so its answer is still owed to the model.
            _logger.error("receipt %s stays in doubt: %s", attempt.receipt_id, problem)
        yield from attempt.lease.release()
    return receipt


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


def _update_evidence(
    attempt: Attempt, entry: Entry, outcome: Outcome, returned: Returned
) -> Steps[None]:
    thread = attempt.thread
    if outcome == "failed":
        if _spends(attempt, entry):
            # If this fails, the user is asked once more than was needed.
            with suppress(Exception):
                yield from thread.memos.spend(attempt.shared.journal, attempt.receipt_id, None, ())
        return
    with thread.evidence.lock:
        thread.evidence.absorb()
        thread.evidence.make_stale(entry.changes, ended := tick())
        thread.own_receipts.add(attempt.receipt_id)
    if outcome == "executed":
        began, call_id = Moment(datetime.now(UTC), ended + 1), attempt.invocation.id
        reply = Reply(attempt.tool, attempt.args, returned, began, call_id, is_commit=True)
        yield from take_in(attempt.host, reply)
        yield from show(attempt.host, reply)
