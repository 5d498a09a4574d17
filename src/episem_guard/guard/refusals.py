"""Telling the model why a call was withheld, and recording it."""

import logging

from episem_guard.evidence.decision import Judgement
from episem_guard.evidence.replies import tick
from episem_guard.guard import messages
from episem_guard.guard.attempt import Attempt, is_refused
from episem_guard.guard.effects import Steps
from episem_guard.guard.idempotency import key_of
from episem_guard.guard.lease import using
from episem_guard.guard.recovery import Advice
from episem_guard.journal.base import Entry
from episem_guard.journal.receipt import Receipt

_MAX_REMEMBERED = 100
_logger = logging.getLogger("episem_guard")


def explain(attempt: Attempt, judgement: Judgement, advice: Advice) -> str:
    decision, thread = judgement.decision, attempt.thread
    redactor = attempt.redactor(decision)
    if decision.verdict == "deny":
        text = messages.denied(attempt.rules, decision, redactor)
    else:
        text = messages.undecided(
            attempt.shared.rulebook, attempt.rules, decision, redactor, advice
        )
    if is_unchanged(attempt, judgement):
        text += messages.NOTHING_CHANGED
    if len(thread.refusals) >= _MAX_REMEMBERED:
        thread.refusals.clear()
    thread.refusals[key_of(attempt.tool, attempt.args)] = _grounds(attempt, judgement)
    thread.last_refusal = tick()
    return text


def is_unchanged(attempt: Attempt, judgement: Judgement) -> bool:
    """Whether this very call was withheld before, on the same grounds."""
    if is_refused(judgement) and judgement.decision.verdict == "unknown":
        return False
    earlier = attempt.thread.refusals.get(key_of(attempt.tool, attempt.args))
    return earlier is not None and earlier == _grounds(attempt, judgement)


def _grounds(attempt: Attempt, judgement: Judgement) -> str:
    """Whether a value has changed is left out: that would say something of a withheld reply."""
    decision, said = judgement.decision, attempt.thread.memos.latest_said()
    return key_of(
        [[rule.name, rule.verdict, rule.message] for rule in decision.rules],
        [[fact.name, fact.subject, fact.reason, fact.fields] for fact in decision.missing],
        [lead.reply is None for finding in judgement.wanted.values() for lead in finding.leads],
        said and said.key,
    )


def record(attempt: Attempt, entry: Entry) -> Steps[Receipt]:
    """For a call that has no intent in the journal. It frees the call's scopes."""
    journal, attempt.has_receipt = attempt.shared.journal, True
    attempt.span.conclude(entry.receipt)
    try:
        if attempt.lease.hold is None:
            yield from using(journal, lambda: journal.note(entry))
        else:
            yield from attempt.lease.release(lambda hold: hold.withhold(entry))
    except Exception as error:
        _logger.error("a withheld call to %r was not recorded: %s", attempt.tool, error)
    return entry.receipt
