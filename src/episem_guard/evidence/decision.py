"""The one decision function, shared by the middleware, replay and receipt verification."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

from episem_guard.data.values import UnreadableError, is_usable
from episem_guard.evidence.parsing import as_result, parsed
from episem_guard.evidence.records import Decision, MissingFact, RuleResult, Verdict
from episem_guard.evidence.returned import Returned
from episem_guard.evidence.weighing import Finding
from episem_guard.evidence.wording import computed_text
from episem_guard.expression.compiler import LOOK_UP, Frame, as_subject
from episem_guard.expression.operators import as_doubt
from episem_guard.expression.unknown import Need, Unknown
from episem_guard.policy.model import Commit, Confirm, Rulebook

ARGUMENTS_RULE = "valid_arguments"
"""The name under which arguments that no rule could be trusted with are denied."""

History = Mapping[str, list[dict[str, Any]]]
"""For each commit, its earlier calls as `{args, at}`."""

_LOST_HISTORY = Unknown(
    "history is unknown: the conversation shows a commit that the journal lacks. A developer must"
    " pass the same thread_id on every turn, and use a durable journal across restarts"
)


@dataclass(frozen=True, slots=True)
class Judgement:
    decision: Decision
    wanted: dict[Need, Finding]
    """The missing facts that an undecided rule, or a question to a person, is waiting for."""
    frame: Frame


def judge(
    rulebook: Rulebook,
    commit: Commit,
    args: dict[str, Any],
    find: Callable[[Need, datetime], Finding],
    now: datetime,
    context: Any,
    history: History | Unknown | None,
) -> Judgement:
    """`args` and `context` are plain values. `history` is None or `Unknown` if it is lost."""
    found: dict[Need, Finding] = {}

    def look_up(need: Need) -> Any:
        finding = found.get(need)
        if finding is None:
            finding = found[need] = find(need, now)
        return finding.value

    frame = {
        "args": args,
        "context": context,
        "now": now,
        "history": _LOST_HISTORY if history is None else history,
        LOOK_UP: look_up,
    }
    if not is_usable(args):
        cause = "an argument is NaN, infinite, or has no JSON form"
        return Judgement(refusal(ARGUMENTS_RULE, "deny", cause), {}, frame)
    verdict: Verdict = "allow"
    rules = []
    gaps: dict[Need, list[str]] = {}
    for rule in commit.rules:
        result = rule.require.run(frame)
        if result is True:
            rules.append(_result(rule.name, "allow"))
        elif result is False:
            message = None
            if rule.message_expression is not None:
                text = computed_text(rulebook, commit, rule.message_expression, frame, found)
                message = text if isinstance(text, str) else None
            rules.append(_broken(rule.name, message))
            verdict = "deny"
        else:
            doubt = as_doubt(result)
            rules.append(_result(rule.name, "unknown", doubt.error))
            verdict = "deny" if verdict == "deny" else "unknown"
            for need, field in doubt.gaps:
                fields = gaps.setdefault(need, [])
                if field and field not in fields:
                    fields.append(field)
    missing = [
        MissingFact(
            name=need.fact,
            subject=rulebook.facts[need.fact].subject(need.subject),
            reason=found[need].reason,
            fields=fields,
            detail=found[need].detail,
        )
        for need, fields in gaps.items()
    ]
    wanted = list(gaps)
    asking: dict[str, Any] = {}
    if commit.confirm is not None and verdict != "deny":
        asking, doubts = _confirmation(rulebook, commit, commit.confirm, frame, found)
        wanted += (gap.need for doubt in doubts for gap in doubt.gaps)
    facts = [record for finding in found.values() for record in finding.records]
    decision = Decision(verdict=verdict, rules=rules, facts=facts, missing=missing, **asking)
    return Judgement(decision, {need: found[need] for need in wanted}, frame)


def _confirmation(
    rulebook: Rulebook, commit: Commit, confirm: Confirm, frame: Frame, found: dict[Need, Finding]
) -> tuple[dict[str, Any], list[Unknown]]:
    """The decision's `confirm` and `question`, and what they lack."""
    needed = confirm.when.run(frame)
    if needed is False:
        return {}, []
    text = None
    if confirm.message_expression is not None:
        text = computed_text(rulebook, commit, confirm.message_expression, frame, found)
    asking = {"confirm": True, "question": text if isinstance(text, str) else confirm.message}
    return asking, [part for part in (needed, text) if isinstance(part, Unknown)]


def _broken(name: str, message: str | None) -> RuleResult:
    # A computed message holds values, which must not outlive the call in a cache.
    return (
        RuleResult(name=name, verdict="deny", message=message) if message else _result(name, "deny")
    )


@lru_cache(maxsize=4096)
def _result(name: str, verdict: Verdict, error: str | None = None) -> RuleResult:
    return RuleResult(name=name, verdict=verdict, error=error)


def refusal(rule: str, verdict: Verdict, cause: str) -> Decision:
    """A decision for a call whose rules could not be evaluated at all."""
    result = RuleResult(name=rule, verdict=verdict, error=cause)
    return Decision(verdict=verdict, rules=[result], facts=[], missing=[])


def changes_of(
    rulebook: Rulebook, commit: Commit, frame: Frame
) -> list[tuple[str, tuple[Any, ...] | None]] | None:
    """What running the call makes stale. A subject that is unknown stands for every subject."""
    if commit.changes is None:
        return None
    changes: list[tuple[str, tuple[Any, ...] | None]] = []
    for change in commit.changes:
        subject = None
        if change.subject is not None:
            types = tuple(rulebook.facts[change.fact].spec.of.values())
            need = as_subject(change.fact, types, [part(frame) for part in change.subject])
            subject = None if isinstance(need, Unknown) else need.subject
        changes.append((change.fact, subject))
    return changes


def outcome_of(
    commit: Commit, args: Any, returned: Returned, now: datetime, context: Any
) -> Literal["executed", "failed", "in_doubt"]:
    """`failed` only where the policy recognises that nothing happened."""
    frame = {"args": args, "now": now, "context": context}
    if returned.failed:
        test, error = commit.failed_on_error, returned.error
        is_harmless = test and error and test.run({**frame, "error": error}) is True
        return "failed" if is_harmless else "in_doubt"
    if commit.failed_when is None:
        return "executed"
    try:
        forms = parsed(returned, None).forms
    except UnreadableError:
        return "executed"
    answers = [commit.failed_when.run({**frame, "result": as_result(form)}) for form in forms]
    return "failed" if {a for a in answers if type(a) is bool} == {True} else "executed"
