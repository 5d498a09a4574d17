"""What people have answered about a call, whether that covers it, and what to ask next.

An approval covers one tool, its exact arguments and the exact question, for one run.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from secrets import token_hex
from typing import Any, Literal

from episem_guard.data.values import UnreadableError, frozen, has_secret, plain
from episem_guard.evidence.decision import Judgement
from episem_guard.evidence.events import NewEvent, key_of, this_process
from episem_guard.evidence.records import Confirmation, Decision, MissingFact
from episem_guard.expression.flow import fields_read
from episem_guard.guard import chat, messages, stubs
from episem_guard.guard.attempt import Attempt
from episem_guard.guard.edited import may_be_misread
from episem_guard.guard.effects import Steps
from episem_guard.guard.exchanges import (
    Exchange,
    edit_in,
    exchange_of,
    exchanges_of,
    id_for,
    own_questions,
    take_answers,
    was_refused,
)
from episem_guard.guard.host import Host
from episem_guard.guard.invocation import Invocation
from episem_guard.guard.questions import (
    AnswerError,
    Grounds,
    Question,
    Ruling,
    binding,
    body_of,
    ending,
    question_in,
    ruling_in,
    understand,
)
from episem_guard.guard.recovery import Advice
from episem_guard.journal.base import Entry
from episem_guard.journal.receipt import Inputs

Person = Literal["reviewer", "user"]

_logger = logging.getLogger("episem_guard")


@dataclass(frozen=True, slots=True)
class Review:
    """Where the asking about a call stands."""

    invocation: Invocation
    """The call as the answers leave it."""
    own: Sequence[Exchange] = ()
    """What was asked about this very call, oldest first."""
    usable: Sequence[Exchange] = ()
    """The unspent approvals and edits that may cover it, also those given to an equal call."""
    rejection: Exchange | None = None
    waiting: Question | None = None
    note: str = ""
    """Why the answer that came with the call was not taken."""
    edit: Exchange | None = None
    """What gave it other arguments."""
    is_in_doubt: bool = False
    """It may have been refused or made, so a reviewer must approve it, whatever the policy says."""
    lost: Sequence[Exchange] = ()
    """The questions about an identical call that are gone. Its run ends the doubt about them."""
    outdated: Sequence[Exchange] = ()
    """Its unanswered questions under another `caller`."""

    @property
    def is_edited(self) -> bool:
        return self.edit is not None


def review(attempt: Attempt) -> Steps[Review]:
    """Read the log for the call's questions, after adding any answer that came with the call."""
    host, thread = attempt.host, attempt.host.thread
    given = host.answers()
    if not given and not thread.log.of("asked", "put"):
        return Review(attempt.invocation)
    own = list(own_questions(attempt))
    own, refusals, note, is_disputed = yield from take_answers(attempt, own, given)
    spent = chat.spent_answers(thread.log)
    others = [each for each in _equal_calls(attempt, own) if each.id not in spent]

    # A refusal or an edit binds, even without its question, and whoever the caller has become.
    former = exchanges_of(attempt, stubs.of_this_call(host))
    ours = {each.id for each in own}
    outdated = [each for each in former if not each.is_ended and each.id not in ours]
    answered = [each for each in (*own, *refusals, *others, *former) if each.ruling]
    if rejection := next((e for e in answered if e.ruling and e.ruling.decision == "reject"), None):
        return Review(attempt.invocation, own, rejection=rejection, outdated=outdated)
    edit = next(filter(edit_in, reversed([*others, *former, *own])), None)
    edited = edit and edit_in(edit)
    invocation = attempt.sent.edited(edited[0]) if edited else attempt.sent

    now = attempt.now()
    current = [each for each in (*others, *own) if each.id not in spent]
    usable = [*filter(_is_in_time, current), *agreed_to(attempt, invocation)]
    if is_disputed:
        usable = [each for each in usable if each.question and each.question.by == "user"]
    waiting = next((each.question for each in current[::-1] if each.is_open(now)), None)
    shown = (_as_in(each.question, invocation) for each in usable[::-1] if each.question)
    invocation = next(filter(None, shown), invocation)
    if frozen(plainly(invocation.given)) == frozen(plainly(attempt.invocation.given)):
        invocation = attempt.invocation

    heeded = spent | {each.id for each in (*own, *others, *former) if each.question}
    doubts, lost = _unheeded(attempt, heeded)
    is_in_doubt = (
        is_disputed
        or bool(doubts)
        # The answer that was not taken may have been meant to stop it.
        or bool(note and (own or former))
        or _may_have_lost_an_answer(own, former)
        # An equal call may have run in this one's place.
        or any(e and e.id in spent and _is_a_reviewers_yes(e) for e in (edit, *former[-1:]))
        # It still waits, under another `caller`.
        or any(e.is_open(now) and e.question and e.question.by == "reviewer" for e in former)
    )
    return Review(invocation, own, usable, None, waiting, note, edit, is_in_doubt, lost, outdated)


def objection(host: Host, call: Invocation) -> Steps[Ruling | None]:
    """Find the refusal or edit of a call that was paused while its tool was still a commit."""
    thread, tool = host.thread, call.tool
    yield from thread.refresh()
    ids = stubs.of_this_call(host)
    if not ids and not thread.get("question", f"{host.run_keys[0]}:{tool}"):
        return None
    rulings = [ruling_in(thread.get("answered", name)) for name in ids]
    for number, answer in enumerate(host.answers()):
        with suppress(AnswerError):
            ruling = understand(answer, tool, (), host.shared.options.now())
            if ruling.decision == "reject" or not was_refused(host, number):
                rulings.append(ruling)
    bound = [
        binding(call, each) for each in rulings if each and each.decision in ("reject", "edit")
    ]
    latest = bound[-1] if bound else None
    return next((each for each in bound if each.decision == "reject"), latest)


def _unheeded(attempt: Attempt, heeded: set[str]) -> tuple[list[Exchange], list[Exchange]]:
    """Objections to equal calls that cannot bind, as they are lost or may be another caller's.

    Also gives those of them that this call's run settles.
    """
    host, call = attempt.host, attempt.sent
    alike = (name for name in stubs.of_equal_calls(host, call) if name not in heeded)
    doubts = list(filter(_may_object, exchanges_of(attempt, alike)))
    identical = stubs.of_identical_calls(host, call) if doubts else []
    lost = (each.id for each in doubts if each.question is None and each.id in identical)
    return doubts, [Exchange(name, None, None, True) for name in lost]


def _may_have_lost_an_answer(own: list[Exchange], former: list[Exchange]) -> bool:
    """Whether the call itself had one. A question that was put since then has made up for that."""
    is_asked_again = bool(own) and own[-1].question is not None
    return not is_asked_again and any(e.is_ended and e.ruling is None for e in (*own, *former))


def _is_a_reviewers_yes(exchange: Exchange) -> bool:
    question, ruling = exchange.question, exchange.ruling
    is_yes = ruling is not None and ruling.decision in ("approve", "edit")
    return is_yes and (question is None or question.by == "reviewer")


def _may_object(exchange: Exchange) -> bool:
    is_refusal = exchange.ruling is not None and exchange.ruling.decision == "reject"
    return is_refusal or exchange.question is None or edit_in(exchange) is not None


def _equal_calls(attempt: Attempt, own: Sequence[Exchange]) -> Iterator[Exchange]:
    """The questions about the same call under other ids, as when the model makes it again."""
    host, ours = attempt.host, {each.id for each in own}
    if own and not (own[-1].is_ended or own[-1].question is None):
        return
    for event in host.thread.log.of("asked"):
        body = event.body
        if not body or body["tool"] != attempt.tool or body["id"] in ours:
            continue
        each = exchange_of(attempt, body["id"])
        if each is None or (question := each.question) is None or question.caller != attempt.caller:
            continue
        is_awaited = not each.is_ended and host.shares_questions and question.by == "reviewer"
        is_answered = each.ruling is not None and each.ruling.decision != "lapsed"
        if (
            (is_awaited or is_answered)
            and _is_about(each, attempt.sent)
            and not _has(own, question)
        ):
            yield each


def _has(own: Sequence[Exchange], other: Question) -> bool:
    """Whether the call has an answer of its own from the same person, which goes first."""
    last = next((e for e in own[::-1] if e.question and e.question.by == other.by), None)
    return last is not None and last.ruling is not None and last.ruling.decision != "lapsed"


def _is_about(exchange: Exchange, invocation: Invocation) -> bool:
    question, edited = exchange.question, exchange.ruling and exchange.ruling.edited_args
    assert question is not None
    if frozen(plainly(invocation.given)) in map(frozen, (question.sent, edited)):
        return True
    with suppress(Exception):
        if edited and frozen(invocation.edited(edited).args()) == frozen(invocation.args()):
            return True
    return _as_in(question, invocation) is not None


def _as_in(question: Question, invocation: Invocation) -> Invocation | None:
    """The call with exactly a question's arguments. None if it is another call.

    What validation makes up anew each time, such as an id, keeps the value that the person saw.
    """
    spellings = [question.given] if question.is_edited else [question.given, question.sent]

    def is_made_up(name: str) -> bool:
        if name not in given:
            return name not in invocation.parameters.defaults
        return any(frozen(given[name]) == frozen(each.get(name)) for each in spellings)

    try:
        args, given = invocation.args(), plain(invocation.given)
        shown = {n: v for n, v in question.args.items() if frozen(v) != frozen(args.get(n))}
        if shown and all(map(is_made_up, shown)):
            invocation = invocation.edited(invocation.given | shown)
            args = invocation.args()
    except Exception:
        return None
    # Rules cannot tell one secret from another.
    hidden = (name for name, value in args.items() if has_secret(value))
    is_same = frozen(args) == frozen(question.args) and all(
        frozen(given.get(name)) == frozen(question.given.get(name)) for name in hidden
    )
    return invocation if is_same else None


def plainly(given: dict[str, Any]) -> dict[str, Any]:
    try:
        copied: dict[str, Any] = plain(given)
    except UnreadableError:
        return {}
    return copied


def _is_in_time(exchange: Exchange) -> bool:
    question, ruling = exchange.question, exchange.ruling
    if question is None or ruling is None:
        return False
    return ruling.decision in ("approve", "edit") and not question.is_expired(ruling.at)


def agreed_to(attempt: Attempt, invocation: Invocation) -> Iterator[Exchange]:
    """The calls like this one that the user's latest message said yes to."""
    host = attempt.host
    for question, ruling in chat.agreed(host.thread):
        is_ours = (question.tool, question.caller) == (attempt.tool, attempt.caller)
        if is_ours and _as_in(question, invocation) and host.viewpoint().is_latest:
            yield Exchange(question.id, question, ruling, True)


def settle(
    attempt: Attempt, review: Review, decision: Decision
) -> tuple[list[Exchange], Person | None]:
    """The answers that let the call run as it is judged now, and who must still be asked."""
    covering: list[Exchange] = []
    people: tuple[Person, ...] = ("user", "reviewer")
    for by in people:
        entries = [entry for entry in decision.confirmations if entry.by == by]
        is_needed = bool(entries) or (
            by == "reviewer" and (decision.verdict != "allow" or review.is_in_doubt)
        )
        theirs = [each for each in review.usable if each.question and each.question.by == by]
        found = next((e for e in theirs[::-1] if _covers(e, attempt, decision, entries)), None)
        if found is None and is_needed:
            return covering, by
        if found is not None and (is_needed or found in review.own or review.is_edited):
            covering.append(found)
    edit = review.edit
    if not covering and edit and edit.ruling and edit.ruling.decision == "edit":
        # A late edit approves nothing, but the receipt must say who chose the arguments.
        return [edit], None
    return covering, None


def _covers(
    exchange: Exchange, attempt: Attempt, decision: Decision, entries: list[Confirmation]
) -> bool:
    question, ruling = exchange.question, exchange.ruling
    assert question is not None and ruling is not None
    if question.tenant not in (None, _tenant(attempt)):
        return False
    if ruling.decision == "edit":
        if may_be_misread(ruling.edited_args or {}, attempt.args, question.args, question.given):
            return False
        # The reviewer chose these arguments, but not for an entry that only they bring up.
        is_theirs = frozen(ruling.edited_args) == frozen(
            {
                name: value
                for name, value in plainly(attempt.invocation.given).items()
                if name in (ruling.edited_args or {})
            }
        )
        asked = {entry.when for entry in question.confirmations}
        return is_theirs and decision.verdict == "allow" and all(e.when in asked for e in entries)
    if _as_in(question, attempt.invocation) is not attempt.invocation:
        return False
    is_shown = {e.text for e in entries} <= {e.text for e in question.confirmations}
    return is_shown and (
        question.by == "user"
        or (
            set(_undecided(decision)) <= set(question.rules)
            and set(map(_gap, decision.missing)) <= set(map(_gap, question.missing))
        )
    )


def _tenant(attempt: Attempt) -> str:
    scope, context = attempt.rules.scope, attempt.host.thread.context.data
    names = fields_read(scope.tree, "context") if scope else set()
    if names is not None and isinstance(context, dict):
        context = {name: context.get(name) for name in names}
    return key_of(context)


def _undecided(decision: Decision) -> list[str]:
    rules = (rule for rule in decision.rules if rule.verdict == "unknown")
    return [f"{rule.name}: {rule.error}" if rule.error else rule.name for rule in rules]


def _gap(fact: MissingFact) -> object:
    return frozen([fact.name, fact.subject, fact.reason, fact.fields])


def give_turn(attempt: Attempt, decision: Decision, advice: Advice) -> NewEvent | None:
    """The event that gives the model or the user a turn to supply a fact. None once they had it."""
    thread, storable = attempt.host.thread, attempt.storable()
    key = key_of(
        attempt.tool,
        storable.args(attempt.args),
        sorted({fact.name for fact in decision.missing}),
        len(advice.calls) and [storable.evidence(call.args) for call in advice.calls.values()],
        len(thread.log.of("spent")),
    )
    advised, said = thread.get("advised", key), thread.log.latest_said()
    has_spoken = advised and said and said.position > advised.position
    had_turn = advised is not None and (has_spoken or not advice.asks_user)
    return None if had_turn else ("advised", key, {})


def ask(attempt: Attempt, review: Review, judgement: Judgement, by: Person) -> Steps[Question]:
    """Leave a question in the log, in place of any that the call had for the same person."""
    host, thread, decision = attempt.host, attempt.host.thread, judgement.decision
    entries = [entry for entry in decision.confirmations if entry.by == by]
    inputs, hold, storable = attempt.inputs(judgement), attempt.lease.hold, attempt.storable()
    is_in_chat = by == "user" and not host.elicits
    texts = [text for text in dict.fromkeys(entry.text for entry in entries) if text]
    if by == "user":
        shown = (redactor := attempt.redactor(decision)).args()
        chosen = {name: shown[name] for name in attempt.invocation.given if name in shown}
        description = messages.for_user(attempt.tool, redactor.scrub(texts), chosen | shown)
        description += messages.MADE_BEFORE * _was_made(attempt)
    else:
        description = messages.for_reviewer(thread.rulebook, attempt.rules, decision, texts)
        # A client may make the call anew to bring its answer, and must then get the same form.
        if not host.elicits:
            description += messages.ASKED_BEFORE * review.is_in_doubt
            description += _about_equal_calls(attempt, review)
    sent, given = plainly(attempt.sent.given), plainly(attempt.invocation.given)
    names_only = inputs.history and {tool: [] for tool in inputs.history}
    question = Question(
        id=token_hex(8) if is_in_chat else id_for(attempt, host.run_keys[0], len(review.own)),
        by=by,
        policy=thread.rulebook.name,
        tool=attempt.tool,
        args=attempt.args,
        description=description,
        thread_id=thread.id,
        call_id=attempt.invocation.id,
        caller=attempt.caller,
        tenant=_tenant(attempt),
        asked_at=attempt.now(),
        expires=min((entry.expires for entry in entries if entry.expires), default=None),
        confirmations=entries,
        rules=_undecided(decision),
        missing=decision.missing,
        sent=sent,
        given=given,
        is_edited=review.is_edited,
        **secrets_in(attempt, attempt.args, sent, given),
        answers_before=len(host.answers()) if host.keeps_answers else 0,
        grounds=None
        if is_in_chat
        else Grounds(
            policy=thread.rulebook.digest,
            decision=storable.decision(decision),
            inputs=body_of(inputs.model_copy(update={"history": names_only})),
            bookmark=hold.bookmark if hold else None,
        ),
    )
    if is_in_chat:
        yield from thread.write(
            [("proposed", question.id, body_of(question) | {"process": this_process()})]
        )
        return question
    replaced = [e for e in (*review.own, *review.usable) if e.question and e.question.by == by]
    yield from thread.write(stubs.leave(attempt, question.id, for_equal_calls=by == "reviewer"))
    yield from thread.write([("asked", question.id, body_of(question))])
    yield from withdraw(attempt, [*replaced, *(review.outdated if by == "reviewer" else ())])
    return question


def _was_made(attempt: Attempt) -> bool:
    """Whether an equal call has used a yes. A run that failed afterwards may have hidden that."""
    log = attempt.host.thread.log
    spent = chat.spent_answers(log)
    made = (
        question_in(each) for each in log.of("proposed") if (each.body or {}).get("id") in spent
    )
    return any(q and q.tool == attempt.tool and _as_in(q, attempt.invocation) for q in made)


def _about_equal_calls(attempt: Attempt, review: Review) -> str:
    """Tell a reviewer of an equal call that waits or was approved, which this may only repeat."""
    log, own = attempt.host.thread.log, {each.id: each for each in review.own}
    asked = (event.body for event in log.of("asked") if event.body)
    alike = [b["id"] for b in asked if (b["tool"], b["by"]) == (attempt.tool, "reviewer")]
    spent, note = chat.spent_answers(log), ""
    for each in exchanges_of(attempt, dict.fromkeys([*alike, *own])):
        question, ruling = each.question, each.ruling
        if question and (question.by != "reviewer" or not _as_in(question, attempt.invocation)):
            continue
        if each.is_open(attempt.now()) and each.id not in own and each not in review.outdated:
            return messages.also_asked(each.id)
        if ruling and ruling.decision == "approve" and each.id in spent:
            note = messages.approved_before(each.id)
    return note


def secrets_in(attempt: Attempt, *held: dict[str, Any]) -> dict[str, Any]:
    """What is secret in a question that holds these arguments."""
    rules, storable = attempt.rules, attempt.storable()
    return {
        "sensitive": rules.spec.sensitive,
        "sensitive_facts": sorted(rules.secret_values),
        "secret_subjects": sorted(rules.secret_subjects),
        "has_secrets": any(frozen(storable.args(args)) != frozen(args) for args in held),
    }


def withdraw(attempt: Attempt, exchanges: Sequence[Exchange]) -> Steps[None]:
    """End questions that no run will use, so that their answers approve nothing later."""
    thread, lapsed = attempt.host.thread, Ruling(decision="lapsed", at=attempt.now())
    if ids := list(dict.fromkeys(each.id for each in exchanges if each.id)):
        yield from thread.write([ending(e.id, lapsed) for e in exchanges if not e.is_ended])
        yield from thread.write([thread.spending(token_hex(16), (), ids)])
        yield from forget_secrets(attempt, exchanges)


def forget_secrets(attempt: Attempt, exchanges: Sequence[Exchange]) -> Steps[None]:
    """Drop the questions that held a secret. They have ended, so the call goes on if this fails."""
    thread, blanks = attempt.host.thread, []
    for name, question, ruling, _ in exchanges:
        edited = ruling and ruling.edited_args
        if name and question and question.has_secrets:
            blanks.append(("asked" if thread.get("asked", name) else "proposed", name))
        if name and edited and frozen(attempt.storable(edited).args(edited)) != frozen(edited):
            blanks.append(("answered", name))
    try:
        yield from thread.write([(kind, name, {}) for kind, name in blanks], replace=True)
    except Exception as error:
        _logger.error("a question that has ended keeps its arguments until it is pruned: %s", error)


def rejection_entry(attempt: Attempt, rejection: Exchange, judgement: Judgement) -> Entry:
    """Holds what the person was shown, and takes the call's key, so that no resume can run it."""
    approval = rejection.approval(attempt.args)
    entry = replace(attempt.entry(judgement, "withheld", [approval]), run_key=attempt.run_key)
    grounds = rejection.question.grounds if rejection.question else None
    # A receipt is verified under the policy that it names, which a deploy may have changed.
    if grounds is None or grounds.policy != entry.receipt.policy.digest:
        return entry
    inputs = Inputs.model_validate(grounds.inputs)
    receipt = attempt.receipt(grounds.decision, "withheld", inputs, [approval], approval.args)
    return replace(entry, receipt=receipt, bookmark=grounds.bookmark)
