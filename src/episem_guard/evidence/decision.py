"""The one decision function, shared by the middleware, replay and receipt verification."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache, partial
from typing import Any, Literal

from episem_guard.data.values import UnreadableError, Unusable, frozen, is_usable
from episem_guard.evidence.extraction import marked
from episem_guard.evidence.message_text import computed_text
from episem_guard.evidence.parsing import as_result, parsed
from episem_guard.evidence.records import Confirmation, Decision, MissingFact, RuleResult, Verdict
from episem_guard.evidence.returned import Returned
from episem_guard.evidence.weighing import Finding
from episem_guard.expression.compiler import LOOK_UP, SAID, Frame, as_subject
from episem_guard.expression.operators import as_doubt
from episem_guard.expression.unknown import IN_REPLY, Gap, Need, Unknown, unknown_among
from episem_guard.policy.model import Commit, Rulebook

ARGUMENTS_RULE = "valid_arguments"
"""The name under which arguments that no rule could be trusted with are denied."""

CONFIRM_RULE = "confirm"
"""The name under which a call is unknown if its question for a person cannot be worded."""

CALLER_RULE = "caller"
"""The name under which a call is unknown if the policy's `caller` has no value."""

History = Mapping[str, list[dict[str, Any]] | Unknown]
"""For each tool, its earlier calls as `{args, at}`."""

NOT_READ = Unknown("it needs the read's own reply")
_NOT_IN_REPLY = "the read's own reply is an error, or lacks a part that the rule needs"
_UNWORDED = "the question for a person could not be computed, and it has no `message`"

_LOST_HISTORY = Unknown(
    "history is unknown: the conversation shows a commit that the journal lacks. A developer must"
    " pass the same thread_id on every turn, and use a durable journal across restarts"
)


@dataclass(slots=True)
class Judgement:
    verdict: Verdict
    report: Decision | Callable[[], Decision]
    """Made at first use, since a read that is allowed reports nothing."""
    wanted: dict[Need, Finding]
    """The missing facts that an undecided rule, or a question to a person, is waiting for."""
    frame: Frame
    found: Mapping[Need, Finding] = field(default_factory=dict)
    """Every fact that was looked up."""
    result: Any = None
    """A guarded read's own reply, if its rules could read it."""

    @classmethod
    def of(cls, refusal: Decision) -> "Judgement":
        """For a call whose rules were not evaluated."""
        return cls(refusal.verdict, refusal, {}, {})

    @property
    def decision(self) -> Decision:
        if callable(self.report):
            self.report = self.report()
        return self.report


def judge(
    rulebook: Rulebook,
    commit: Commit,
    args: dict[str, Any],
    find: Callable[[Need, datetime], Finding],
    now: datetime,
    context: Any,
    history: History | Unknown | None,
    *,
    reads: History | None = None,
    result: Any = NOT_READ,
) -> Judgement:
    """Give the verdict on a call. `args`, `context` and a read's own `result` are plain values.

    `history` is that of commits, and None or `Unknown` if it is lost. `reads` is that of reads.
    """
    found: dict[Need, Finding] = {}

    def look_up(need: Need) -> Any:
        finding = found.get(need)
        if finding is None:
            finding = found[need] = find(need, now)
        return finding.value

    asked: dict[str, dict[Any, Any]] = {}
    said: dict[str, bool] = {}

    def is_said(value: Any, place: str) -> Any:
        """A receipt keeps each answer by its place and turn, and so holds no text."""
        answers = asked.setdefault(place, {})
        if value not in answers:
            key = f"{place}.{len(answers)}"
            answers[value] = find(Need(SAID, (value, key)), now).value
            if type(answers[value]) is bool:
                said[key] = answers[value]
        return answers[value]

    history = _LOST_HISTORY if history is None else history
    if reads and isinstance(history, Unknown):
        history = dict.fromkeys(commit.history_read, history) | dict(reads)
    elif reads and not isinstance(history, Unknown):
        history = {**history, **reads}
    frame = {
        "args": args,
        "context": context,
        "now": now,
        "history": history,
        "result": result if type(result) is Unknown else marked(result, False),
        LOOK_UP: look_up,
        SAID: is_said,
    }
    if not is_usable(args):
        cause = "an argument is NaN, infinite, or has no JSON form"
        return Judgement("deny", refusal(ARGUMENTS_RULE, "deny", cause), {}, frame)
    rules = []
    gaps: dict[Need, list[str]] = {}

    def undecided(name: str, doubt: Unknown, error: "str | None") -> None:
        for need, part in doubt.gaps:
            if need is IN_REPLY:
                error = error or _NOT_IN_REPLY
                continue
            fields = gaps.setdefault(need, [])
            if part and part not in fields:
                fields.append(part)
        rules.append(_result(name, "unknown", error))

    def is_withheld(finding: Finding) -> bool:
        """No read is made for a message, so a fact that no rule here reads is never waited for."""
        answer = _withholding(rulebook, frame, found, find, finding)
        if isinstance(answer, Unknown):
            return any(gap.need.fact in commit.facts_read for gap in answer.gaps)
        return answer

    verdict: Verdict = "allow"
    for rule in commit.rules:
        value = rule.require.run(frame)
        if value is True:
            rules.append(_result(rule.name, "allow"))
        elif value is False:
            message = None
            if rule.message_expression is not None:
                text = computed_text(
                    rulebook, commit, rule.message_expression, frame, found, is_withheld
                )
                message = text if isinstance(text, str) else None
            rules.append(_broken(rule.name, message))
            verdict = "deny"
        else:
            undecided(rule.name, doubt := as_doubt(value), doubt.error)
            verdict = "deny" if verdict == "deny" else "unknown"

    asking: dict[str, Any] = {}
    doubts: list[Unknown] = []
    if commit.confirms and verdict != "deny":
        entries, doubts, unworded = _confirmations(rulebook, commit, frame, found, find)
        if unworded is not None:
            undecided(CONFIRM_RULE, unworded, _UNWORDED)
            verdict = "unknown"
        texts = dict.fromkeys(entry.text for entry in entries if entry.text)
        question = "\n".join(texts) or None
        asking = {"confirm": bool(entries), "question": question, "confirmations": entries}

    wanted = {need: found[need] for need in gaps}
    for doubt in doubts:
        wanted.update((each.need, found[each.need]) for each in doubt.gaps)
    # The frame may look up more, later.
    findings = [*found.values()]

    def report() -> Decision:
        facts = [record for finding in findings for record in finding.records]
        missing = [_missing(rulebook, need, found[need], fields) for need, fields in gaps.items()]
        return Decision(
            verdict=verdict, rules=rules, facts=facts, missing=missing, said=said, **asking
        )

    own = None if type(result) is Unknown else result
    return Judgement(verdict, report, wanted, frame, found, own)


def _missing(rulebook: Rulebook, need: Need, gap: Finding, fields: list[str]) -> MissingFact:
    subject = rulebook.facts[need.fact].subject(need.subject)
    return MissingFact(
        name=need.fact, subject=subject, reason=gap.reason, fields=fields, detail=gap.detail
    )


def is_unworded(decision: Decision) -> bool:
    """Whether the call needs a person, and there is no question that could be put to them."""
    return bool(decision.rules) and decision.rules[-1].error == _UNWORDED


def _confirmations(
    rulebook: Rulebook,
    commit: Commit,
    frame: Frame,
    found: dict[Need, Finding],
    find: Callable[[Need, datetime], Finding],
) -> tuple[list[Confirmation], list[Unknown], Unknown | None]:
    """The entries that apply; what they lack; and what an entry that has no text lacks."""

    entries, doubts, unworded = [], list[Unknown](), []
    for confirm in sorted(commit.confirms, key=lambda confirm: confirm.by != "user"):
        applies = confirm.when.run(frame)
        if applies is False:
            continue
        text: str | Unknown | None = None
        if confirm.message_expression is not None:
            is_for_user = confirm.by == "user"
            test = partial(_withholding, rulebook, frame, found, find) if is_for_user else None
            text = computed_text(rulebook, commit, confirm.message_expression, frame, found, test)
        doubts += (part for part in (applies, text) if isinstance(part, Unknown))
        if isinstance(text, Unknown) and confirm.message is None:
            unworded.append(text)
        text = text if isinstance(text, str) else confirm.message
        entries.append(
            Confirmation(by=confirm.by, text=text, expires=confirm.expires, when=confirm.when.text)
        )
    return entries, doubts, unknown_among(unworded)


def _withholding(
    rulebook: Rulebook,
    frame: Frame,
    found: dict[Need, Finding],
    find: Callable[[Need, datetime], Finding],
    finding: Finding,
) -> Unknown | bool:
    """Whether a guarded read would keep this value from the model and the user."""
    for sighting in finding.sightings:
        read, reply = rulebook.reads.get(sighting.reply.tool), sighting.reply
        if read is None or reply.is_commit:
            continue
        result = own_result(rulebook, read, reply.returned)
        uncounted = dict.fromkeys(read.reads_counted, _LOST_HISTORY)
        now, context = frame["now"], frame["context"]
        own = judge(
            rulebook, read, reply.args, find, now, context, None, reads=uncounted, result=result
        )
        if own.verdict == "unknown" and own.wanted:
            found.update(own.wanted)
            return Unknown(gaps=tuple(map(Gap, own.wanted)))
        if own.verdict != "allow":
            return True
    return False


def own_result(rulebook: Rulebook, read: Commit, returned: Returned) -> Any:
    """A guarded read's reply as its own rules read it: a plain value, or `Unknown`."""
    if not read.reads_result:
        return NOT_READ
    try:
        forms = [] if returned.failed else list(map(as_result, parsed(returned, read.parse).forms))
    except UnreadableError:
        forms = []
    if len(set(map(frozen, forms))) != 1 or forms[0] is None or isinstance(forms[0], Unusable):
        return Unknown(_NOT_IN_REPLY)
    result = read.placeholders.replaced(forms[0])
    return Unknown(_NOT_IN_REPLY) if isinstance(result, Unusable) else result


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


def without_caller(rulebook: Rulebook, context: Any) -> Decision | None:
    """The decision for every call, if the policy has `caller` and the context names nobody."""
    if rulebook.caller is None or rulebook.caller_in(context) is not None:
        return None
    cause = "has no value here; a developer must put it in the context"
    return refusal(CALLER_RULE, "unknown", f"the caller, {rulebook.caller.text}, {cause}")


def scope_name(value: object) -> str | None:
    """The scope that the value of a `scope` stands for. None if it can be no scope."""
    parts = value if isinstance(value, list) else [value]
    parts = [int(part) if type(part) is float and part.is_integer() else part for part in parts]
    if not all(type(part) in (str, int) for part in parts):
        return None
    return f"scope:{json.dumps([str(part) for part in parts])}"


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
