"""Questions for people and their answers, as a log holds them, and the reviewers' inbox."""

import unicodedata
from collections.abc import Container, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from secrets import token_hex
from typing import Any, Literal

from pydantic import BaseModel, Field

from episem_guard.data.text import printable
from episem_guard.data.values import UnreadableError, has_secret, plain
from episem_guard.evidence.events import Event, NewEvent
from episem_guard.evidence.records import Confirmation, Decision, Frozen, MissingFact
from episem_guard.evidence.secrets import MASK, Secrets
from episem_guard.guard import messages
from episem_guard.guard.edited import LostSecretError, as_given
from episem_guard.guard.invocation import Invocation
from episem_guard.journal.base import Journal

_FORMS = (
    'give Approve(), Reject() or Edit(args), or {"type": "approve"}, {"type": "reject"} or'
    ' {"type": "edit", "edited_action": {"args": {...}}}'
)


class AnswerError(ValueError):
    """An answer was refused, and nothing has changed. The message says why.

    Example:
        ```python
        try:
            guard.answer(question.id, Approve(reviewer="finance-lead"))
        except AnswerError as error:
            print(error)
        ```
    """


@dataclass(frozen=True, slots=True, kw_only=True)
class Approve:
    """Let the call run once, as it was shown.

    Attributes:
        reviewer: Who answers. A policy with `caller` needs it.
        question_id: If given, the answer counts for that question alone.

    Example:
        ```python
        guard.answer(question.id, Approve(reviewer="finance-lead"))
        ```
    """

    reviewer: str | None = None
    question_id: str | None = None


@dataclass(frozen=True, slots=True)
class Reject:
    """Never run the call. The model is told the `message`.

    Example:
        ```python
        guard.answer(question.id, Reject("Not this quarter.", reviewer="finance-lead"))
        ```
    """

    message: str | None = None
    _: KW_ONLY
    reviewer: str | None = None
    question_id: str | None = None


@dataclass(frozen=True, slots=True)
class Edit:
    """Run the call with these arguments instead, if the rules allow them. Give all of them.

    Example:
        ```python
        guard.answer(question.id, Edit({"order_id": "A-1", "amount": 50}, reviewer="finance-lead"))
        ```
    """

    args: Mapping[str, Any]
    _: KW_ONLY
    reviewer: str | None = None
    question_id: str | None = None


class Grounds(Frozen):
    """What a question was judged on, for the receipt of a rejection."""

    policy: str
    """The digest of the policy that judged it."""
    decision: Decision
    inputs: dict[str, Any]
    """Those of the receipt. The history of commits has names only."""
    bookmark: dict[str, Any] | None
    """Stands for that history, which holds other conversations' arguments."""


class Question(Frozen):
    """A call that waits for a person. `guard.questions()` lists those for reviewers.

    Attributes:
        id: What to give to `guard.answer`.
        tool: The tool that would run.
        args: The arguments that it would get.
        text: The question, with the call.
        thread_id: The conversation to resume.
        call_id: The call to make again.
        caller: The value of the policy's `caller`, or None.
        asked_at: When it was asked.
        expires_at: After this, an answer approves nothing. None for never.

    Example:
        ```python
        for question in guard.questions():
            print(question.id, question.text)
        ```
    """

    id: str
    by: Literal["reviewer", "user"] = "reviewer"
    policy: str
    tool: str
    args: dict[str, Any]
    description: str
    thread_id: str | None
    call_id: str | None
    caller: str | None = None
    tenant: str | None = None
    """Stands for the part of the context that its scope reads."""
    asked_at: datetime
    expires: timedelta | None = None
    confirmations: list[Confirmation]
    rules: list[str]
    """The rules that were undecided."""
    missing: list[MissingFact]
    sent: dict[str, Any] = Field(repr=False, exclude=True)
    """The arguments as the model chose them."""
    given: dict[str, Any] = Field(repr=False, exclude=True)
    """The same, after any edit."""
    is_edited: bool = False
    sensitive: list[str]
    sensitive_facts: list[str] = Field(default_factory=list)
    secret_subjects: list[str] = Field(default_factory=list)
    """The rest of its policy's marks. A journal holds a policy only from its first receipt on."""
    has_secrets: bool = False
    """Whether it holds an argument that must not outlast it."""
    answers_before: int = 0
    """How many answers the host held for the call when this was asked."""
    grounds: Grounds | None = None

    @property
    def text(self) -> str:
        return messages.with_call(self.description, self.tool, self.args)

    @property
    def expires_at(self) -> datetime | None:
        return None if self.expires is None else self.asked_at + self.expires

    def is_expired(self, now: datetime) -> bool:
        return self.expires_at is not None and now > self.expires_at


class Ruling(Frozen):
    """How a question ended. It has `lapsed` if it was withdrawn without an answer."""

    decision: Literal["approve", "reject", "edit", "lapsed"]
    at: datetime
    reviewer: str | None = None
    message: str | None = None
    edited_args: dict[str, Any] | None = None
    question_id: str | None = None


def body_of(value: Any) -> Any:
    """A record as plain values. Pydantic's JSON mode would turn an exact number into text."""
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, dict):
        return {key: body_of(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(body_of, value))
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.isoformat() if isinstance(value, datetime) else value


def question_in(event: Event | None) -> Question | None:
    """None if it was pruned, or dropped for the secrets in it once it had ended."""
    return Question.model_validate(event.body) if event and event.body else None


def ruling_in(event: Event | None) -> Ruling | None:
    return Ruling.model_validate(event.body) if event and event.body else None


def ending(question_id: str, ruling: Ruling) -> NewEvent:
    return "answered", question_id, body_of(ruling)


def understand(answer: Any, tool: str, sensitive: Container[str], now: datetime) -> Ruling:
    """Read an answer in any of its forms. Raises `AnswerError` if it is in none of them."""
    try:
        match answer := _typed(answer, tool, sensitive):
            case Approve():
                fields: dict[str, Any] = {"decision": "approve"}
            case Reject(message):
                fields = {"decision": "reject", "message": str(message or "") or None}
            case Edit(Mapping() as args):
                fields = {"decision": "edit", "edited_args": plain(args)}
            case _:
                raise AnswerError(f"this answer was not understood; {_FORMS}")
    except UnreadableError as error:
        raise AnswerError(f"the edited arguments cannot be read: {error}") from None
    reviewer = None if answer.reviewer is None else str(answer.reviewer)
    return Ruling(at=now, reviewer=reviewer, question_id=answer.question_id, **fields)


def answering(question: Question, ruling: Ruling) -> Ruling:
    """An answer as it is kept: its note repeats no secret, and its edit is what the tool takes."""
    hidden = (name for name, value in question.args.items() if has_secret(value))
    names = {*question.sensitive, *hidden}
    versions = question.args, question.given, question.sent
    secrets = Secrets([args.get(name) for args in versions for name in names])
    try:
        edited = ruling.edited_args and as_given(ruling.edited_args, question.args, question.given)
    except LostSecretError as error:
        raise AnswerError(str(error)) from None
    return ruling.model_copy(
        update={"message": secrets.scrub(ruling.message), "edited_args": edited}
    )


def binding(call: Invocation, ruling: Ruling) -> Ruling:
    """The same where the question is gone. An edit that cannot be applied refuses the call."""
    if not ruling.edited_args:
        return ruling
    try:
        shown, given = call.args(), plain(call.given)
    except Exception:
        return ruling
    try:
        return ruling.model_copy(update={"edited_args": as_given(ruling.edited_args, shown, given)})
    except LostSecretError as error:
        return Ruling(decision="reject", at=ruling.at, reviewer=ruling.reviewer, message=str(error))


def _typed(answer: Any, tool: str, sensitive: Container[str]) -> Any:
    """From LangChain's format, with or without its `decisions`. One refusal refuses all."""
    outer = answer if isinstance(answer, Mapping) and "decisions" in answer else {}
    decisions = outer["decisions"] if outer else [answer]
    if not isinstance(decisions, list | tuple):
        return None
    typed = [_one(each, outer, tool, sensitive) for each in decisions]
    refusals = (each for each in typed if isinstance(each, Reject))
    return next(refusals, typed[0] if len(typed) == 1 else None)


def _one(decision: Any, outer: Mapping[str, Any], tool: str, sensitive: Container[str]) -> Any:
    if not isinstance(decision, Mapping):
        return decision
    marks = {name: decision.get(name, outer.get(name)) for name in ("reviewer", "question_id")}
    match decision:
        case {"type": "approve"} if not decision.get("edited_action"):
            return Approve(**marks)
        case {"type": "reject"}:
            return Reject(decision.get("message"), **marks)
        case {"type": "edit", "edited_action": {"name": name, "args": Mapping() as args}} if (
            name != tool
        ):
            told = {each: MASK if each in sensitive else args[each] for each in args}
            return Reject(f"Call {name} instead, with {told}.", **marks)
        case {"type": "edit", "edited_action": {"args": args}}:
            return Edit(args, **marks)
    return None


def require_four_eyes(question: Question, ruling: Ruling) -> None:
    """Raise `AnswerError` unless the reviewer is known to be somebody other than the caller."""
    if question.by != "user":
        refuse_the_caller(question.caller, ruling, or_nobody=True)


def refuse_the_caller(caller: str | None, ruling: Ruling, *, or_nobody: bool) -> None:
    if caller is None:
        return
    reviewer = _person(ruling.reviewer or "")
    if or_nobody and not reviewer:
        raise AnswerError("this call has a caller, so the answer must name its `reviewer`")
    if reviewer == _person(caller):
        raise AnswerError("the caller cannot review their own call; somebody else must answer")


def _person(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(c for c in folded if unicodedata.category(c) not in ("Cf", "Cc")).strip()


def open_questions(
    journal: Journal, now: datetime, thread_id: str | None = None, policy: str | None = None
) -> list[Question]:
    """List the questions that a reviewer can still approve, oldest first."""
    asked = filter(None, map(question_in, journal.unanswered(thread_id)))
    return [
        question
        for question in asked
        if question.by == "reviewer" and policy in (None, question.policy)
        if not question.is_expired(now)
    ]


def find_question(journal: Journal, question_id: str) -> tuple[Question, Ruling | None]:
    """Find a reviewer's question and its answer, if it has one. Raises `AnswerError`."""
    question = question_in(event := journal.find("asked", str(question_id)))
    if question is None or question.by != "reviewer":
        cause = "has ended, and its record is gone" if event and not question else "does not exist"
        name = printable(str(question_id))[:100]
        raise AnswerError(f"the question '{name}' {cause}; list the open ones to get their ids")
    return question, ruling_in(journal.event(str(question.thread_id), "answered", question.id))


def record_answer(journal: Journal, question_id: str, answer: Any, now: datetime) -> Question:
    """Record a reviewer's answer, unless the question has one. Raises `AnswerError`."""
    question, _ = find_question(journal, question_id)
    ruling = answering(question, understand(answer, question.tool, question.sensitive, now))
    if ruling.question_id not in (None, question.id):
        raise AnswerError(f"this answer names another question than {question.id}")
    require_four_eyes(question, ruling)
    # Two answers may be alike in all else, and only one of them is the first.
    kind, key, body = ending(question.id, ruling)
    body["token"] = token_hex(8)
    standing = journal.append(str(question.thread_id), kind, key, body)
    if (standing.body or {}).get("token") == body["token"]:
        return question
    first = ruling_in(standing)
    if first is None or first.decision == "lapsed":
        raise AnswerError(f"the question {question.id} has ended; list the open ones")
    who = f" by {printable(first.reviewer)}" if first.reviewer else ""
    raise AnswerError(
        f"the question {question.id} was already answered{who}, with {first.decision};"
        " the first answer stands"
    )
