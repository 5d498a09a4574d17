"""A question with its answer: finding them in the log, and adding what comes with a call."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from episem_guard.data.values import frozen
from episem_guard.evidence.events import NewEvent, key_of
from episem_guard.guard import messages, stubs
from episem_guard.guard.attempt import Attempt
from episem_guard.guard.effects import Steps
from episem_guard.guard.host import Host
from episem_guard.guard.questions import (
    AnswerError,
    Question,
    Ruling,
    answering,
    binding,
    ending,
    question_in,
    refuse_the_caller,
    require_four_eyes,
    ruling_in,
    understand,
)
from episem_guard.journal.receipt import Approval


class Exchange(NamedTuple):
    """A question and its answer. Either is None if it is yet to come, or its record is gone."""

    id: str
    question: Question | None
    ruling: Ruling | None
    is_ended: bool
    """It has had an answer, or was withdrawn."""

    def is_open(self, now: datetime) -> bool:
        return not (self.is_ended or self.question is None or self.question.is_expired(now))

    def approval(self, args: dict[str, Any]) -> Approval:
        """For a receipt. `args` stands in for those of a question that is gone."""
        question, ruling = self.question, self.ruling
        assert ruling is not None and ruling.decision != "lapsed"
        return Approval(
            args=question.args if question else args,
            description=question.description if question else "",
            rules=question.rules if question else [],
            missing=question.missing if question else [],
            by=question.by if question else "reviewer",
            question_id=self.id or None,
            decision=ruling.decision,
            message=ruling.message,
            edited_args=ruling.edited_args,
            at=ruling.at,
            reviewer=ruling.reviewer,
        )


def id_for(attempt: Attempt, run_key: str, number: int) -> str:
    """Computed from the call, so that two workers ask one question."""
    return key_of(run_key, attempt.tool, attempt.caller, number)[:16]


def exchanges_of(attempt: Attempt, ids: Iterable[str]) -> list[Exchange]:
    return list(filter(None, (exchange_of(attempt, name) for name in ids)))


def exchange_of(attempt: Attempt, question_id: str) -> Exchange | None:
    thread = attempt.host.thread
    if (asked := thread.get("asked", question_id)) is None:
        return None
    answered = thread.get("answered", question_id)
    return Exchange(question_id, question_in(asked), ruling_in(answered), answered is not None)


def own_questions(attempt: Attempt) -> Iterator[Exchange]:
    number, keys = 0, attempt.host.run_keys
    while True:
        found = exchanges_of(attempt, (id_for(attempt, key, number) for key in keys))
        if not found:
            return
        yield found[0]
        number += 1


def was_refused(host: Host, number: int) -> bool:
    """Whether this one of the answers that the host keeps was not taken when it first came."""
    return host.thread.get("untaken", _place(host, number)) is not None


def _place(host: Host, number: int) -> str:
    return key_of(host.run_keys[0], number)


def take_answers(
    attempt: Attempt, own: list[Exchange], given: Sequence[Any]
) -> Steps[tuple[list[Exchange], list[Exchange], str, bool]]:
    """Log what came with the call.

    Gives its questions, any refusals, why an answer failed, and whether an edit was lost.
    """
    last = own[-1] if own else None
    question = last.question if last else None
    host, rulings, events = attempt.host, [], list[NewEvent]()
    note, is_disputed = "", False
    for number, answer in enumerate(given):
        # A fork of the thread counts its answers anew, so a refusal binds wherever it stands.
        is_new = question is None or number >= question.answers_before
        ruling = None
        try:
            ruling = understand(answer, attempt.tool, attempt.rules.spec.sensitive, attempt.now())
            ruling = answering(question, ruling) if question else binding(attempt.sent, ruling)
            if ruling.decision == "reject":
                rulings.append(ruling)
            elif question is None or (is_new and ruling.question_id in (None, question.id)):
                if question is not None:
                    require_four_eyes(question, ruling)
                else:
                    refuse_the_caller(attempt.caller, ruling, or_nobody=ruling.decision == "edit")
                if was_refused(host, number):
                    raise AnswerError("it was refused when it first came; send another")
                rulings.append(ruling)
        except AnswerError as error:
            note = messages.not_taken(str(error)) if is_new else note
            is_disputed |= question is None and ruling is not None and ruling.decision == "edit"
            if ruling is not None and host.keeps_answers and not was_refused(host, number):
                # It will come again, perhaps under a policy that cannot see its flaw.
                events.append(("untaken", _place(host, number), {}))
    edit = next((each for each in rulings[::-1] if each.decision == "edit"), None)
    if last and question and not last.is_ended and rulings:
        events += [ending(question.id, rulings[0])]
    elif question is None and edit and not (last and edit_in(last) == (edit.edited_args,)):
        name = id_for(attempt, host.run_keys[0], len(own))
        events += [*stubs.leave(attempt, name), ending(name, edit), ("asked", name, {})]
    if events:
        yield from host.thread.write(events)
        yield from host.thread.refresh()
        own = list(own_questions(attempt))
    name = question.id if question else ""
    refusals = [Exchange(name, question, r, True) for r in rulings if r.decision == "reject"]
    first = next((each.ruling for each in own if each.id == name), None)
    if edit and first and frozen(first.edited_args) != frozen(edit.edited_args):
        note, is_disputed = messages.not_taken("the question had ended before this edit came"), True
    return own, refusals, note, is_disputed


def edit_in(exchange: Exchange) -> tuple[dict[str, Any]] | None:
    question, ruling = exchange.question, exchange.ruling
    if ruling is not None and ruling.edited_args is not None:
        return (ruling.edited_args,)
    return (question.given,) if question and question.is_edited else None
