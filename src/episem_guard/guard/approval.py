"""What a person's answers mean for a call. An answer counts only for what its question showed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from episem_guard.data.values import UnreadableError, frozen, plain
from episem_guard.evidence.records import Decision, MissingFact
from episem_guard.evidence.secrets import MASK
from episem_guard.guard.host import Invocation
from episem_guard.guard.questions import Grounds, Question
from episem_guard.journal.receipt import Approval


@dataclass(frozen=True, slots=True)
class Review:
    """Where the asking stands."""

    questions: Sequence[Question] = ()
    approval: Approval | None = None
    edited_args: dict[str, Any] | None = None
    was_garbled: bool = False
    """The last answer could not be understood."""
    rejected_on: Grounds | None = None

    @property
    def is_rejected(self) -> bool:
        return self.approval is not None and self.approval.decision == "reject"


def review(
    invocation: Invocation,
    questions: Sequence[Question],
    answers: Sequence[tuple[Question, Any]],
    sensitive: Collection[str],
) -> tuple[Invocation, Review]:
    """The call as the answers leave it."""
    approval, edited_args, answer = None, None, None
    for question, given in answers:
        answer = _understand(invocation.tool, question, given, sensitive)
        approval = answer or approval
        for args in (question.edited_args, answer.edited_args if answer else None):
            if args is not None:
                edited_args = args
        if answer is not None and answer.decision == "reject":
            return invocation, Review(questions, answer, rejected_on=question.grounds)
    if edited_args is not None:
        invocation = invocation.edited(edited_args)
    if approval is not None and approval.decision == "approve":
        invocation = _as_shown(invocation, approval.args)
    return invocation, Review(questions, approval, edited_args, was_garbled=answer is None)


def covers(approval: Approval, args: dict[str, Any], decision: Decision) -> bool:
    """Whether what the person answered lets this call run as it is judged now."""
    if approval.decision == "edit":
        return decision.verdict == "allow"
    return (
        approval.decision == "approve"
        and decision.verdict != "deny"
        and frozen(approval.args) == frozen(args)
        and (decision.question or "") in approval.description
        and set(undecided_rules(decision)) <= set(approval.rules)
        and set(map(_gap, decision.missing)) <= set(map(_gap, approval.missing))
    )


def undecided_rules(decision: Decision) -> list[str]:
    rules = (rule for rule in decision.rules if rule.verdict == "unknown")
    return [f"{rule.name}: {rule.error}" if rule.error else rule.name for rule in rules]


def _gap(fact: MissingFact) -> object:
    return frozen([fact.name, fact.subject, fact.reason, fact.fields])


def _as_shown(invocation: Invocation, shown: Mapping[str, Any]) -> Invocation:
    """A generated default, such as an id or a time, keeps the value that the person saw."""
    generated = invocation.generated() & shown.keys()
    if not generated:
        return invocation
    return invocation.edited(invocation.given | {name: shown[name] for name in generated})


def _understand(
    tool: str, question: Question, answer: Any, sensitive: Collection[str]
) -> Approval | None:
    decisions = answer.get("decisions") if isinstance(answer, Mapping) else None
    if not isinstance(decisions, list | tuple) or not decisions:
        return None
    if not all(isinstance(decision, Mapping) for decision in decisions):
        return None
    reviewer = decisions[0].get("reviewer", answer.get("reviewer"))
    shown = partial(
        Approval,
        args=question.args,
        description=question.description,
        rules=question.rules,
        missing=question.missing,
        at=datetime.now(UTC),
        reviewer=None if reviewer is None else str(reviewer),
    )
    for decision in decisions:
        if decision.get("type") == "reject":
            return shown(decision="reject", message=str(decision.get("message") or "") or None)
    match decisions:
        case [{"type": "approve"}]:
            return shown(decision="approve")
        case [{"type": "edit", "edited_action": {"args": Mapping() as args} as action}]:
            if action.get("name", tool) != tool:
                told = {name: MASK if name in sensitive else args[name] for name in args}
                return shown(
                    decision="reject", message=f"Call {action['name']} instead, with {told}."
                )
            try:
                return shown(decision="edit", edited_args=plain(args))
            except UnreadableError:
                return None
    return None
