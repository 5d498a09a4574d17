"""The questions about one call. They wait in the journal, where any worker finds them."""

from datetime import datetime
from typing import Any

from episem_guard.evidence.records import Decision, Frozen, MissingFact
from episem_guard.guard.effects import Steps
from episem_guard.guard.lease import using
from episem_guard.guard.threads import Thread
from episem_guard.journal.base import Journal


class Grounds(Frozen):
    """What a question was judged on, for the receipt of a rejection."""

    decision: Decision
    now: datetime
    context: Any
    bookmark: dict[str, Any] | None
    """Stands for the history, which holds other conversations' arguments."""
    history_of: list[str] | None
    """None where history was unknown."""


class Question(Frozen):
    args: dict[str, Any]
    description: str
    rules: list[str]
    missing: list[MissingFact]
    was_shown: bool = True
    edited_args: dict[str, Any] | None = None
    """What a reviewer had changed the arguments to before this was asked."""
    grounds: Grounds | None = None


def as_body(questions: list[Question]) -> list[Any]:
    """Plain values. Pydantic's JSON mode would turn an exact number into text."""

    def plainly(value: Any) -> Any:
        if isinstance(value, Frozen):
            value = dict(value)
        if isinstance(value, dict):
            return {key: plainly(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(plainly, value))
        return value.isoformat() if isinstance(value, datetime) else value

    return list(map(plainly, questions))


def load_questions(journal: Journal, thread: Thread, run_key: str) -> Steps[list[Question]]:
    home, thread_id = thread.memos.home(journal)
    memo = yield from using(home, lambda: home.event(thread_id, "question", run_key))
    stored = memo.body["questions"] if memo and memo.body else ()
    return list(map(Question.model_validate, stored))


def save_questions(
    journal: Journal, thread: Thread, run_key: str, questions: list[Question]
) -> Steps[None]:
    body = {"questions": as_body(questions)}
    yield from thread.memos.write(journal, "question", run_key, body, replace=True)
