"""Holds a decision against what its case expects."""

from datetime import timedelta

from episem_guard.authoring.cases.case_files import Case
from episem_guard.authoring.cases.spec import AskedSpec
from episem_guard.authoring.wording import PERSONS, missing_fact, refusals
from episem_guard.evidence.records import Decision
from episem_guard.policy.model import Rulebook
from episem_guard.policy.spec import seconds


def rules_with(decision: Decision, verdict: str) -> list[str]:
    return [rule.name for rule in decision.rules if rule.verdict == verdict]


def persons_asked(decision: Decision) -> list[str]:
    return list(dict.fromkeys(entry.by for entry in decision.confirmations))


def surprise(rulebook: Rulebook, case: Case, decision: Decision) -> str | None:
    spec = case.spec
    if decision.verdict != spec.expect:
        return f"expected {spec.expect}, got {decision.verdict}"
    for rule in spec.rule:
        if rule not in rules_with(decision, spec.expect):
            return f"got {spec.expect}, but not from the rule {rule}"
    for fact in spec.missing:
        if fact not in (gap.name for gap in decision.missing):
            return f"got {spec.expect}, but the fact {fact} is not missing"
    gaps = [gap for gap in decision.missing if gap.name in spec.missing or not spec.missing]
    if spec.detail and not any(spec.detail in f"{gap.reason}: {gap.detail}" for gap in gaps):
        return f"got {spec.expect}, but no missing fact has the detail '{spec.detail}'"
    if problem := _unexpected_asking(spec.confirm, decision):
        return f"got {spec.expect}, but {problem}"
    messages = [*refusals(rulebook, case.situation.call, decision).values(), decision.question]
    told = list(filter(None, messages))
    if spec.message and not any(spec.message in message for message in told):
        return f"got {spec.expect}, but the message is {' and '.join(map(repr, told)) or 'absent'}"
    return None


def _unexpected_asking(expected: bool | list[AskedSpec] | None, decision: Decision) -> str | None:
    if expected is None:
        return None
    if bool(expected) != decision.confirm:
        return f"{'a person is' if decision.confirm else 'nobody is'} asked"
    if isinstance(expected, bool):
        return None
    if {each.by for each in expected} != set(asked := persons_asked(decision)):
        return f"it is put to {' and '.join(PERSONS[by] for by in asked)}"
    for each in expected:
        entries = [entry for entry in decision.confirmations if entry.by == each.by]
        question = f"the question to {PERSONS[each.by]}"
        # One person's entries make one question, with the shortest life.
        life = min((entry.expires for entry in entries if entry.expires), default=None)
        if each.expires and life != timedelta(seconds=seconds(each.expires)):
            return f"{question} " + (f"expires after {life}" if life else "never expires")
        texts = [entry.text for entry in entries if entry.text]
        if each.message and not any(each.message in text for text in texts):
            return f"{question} " + (f"is {' '.join(texts)!r}" if texts else "has no message")
    return None


def reasons(decision: Decision) -> list[str]:
    words = {"deny": "false", "unknown": "unknown"}
    lines = [
        f"rule {rule.name} is {words[rule.verdict]}" + (f": {rule.error}" if rule.error else "")
        for rule in decision.rules
        if rule.verdict in words
    ]
    lines += [f"fact {missing_fact(gap)}" for gap in decision.missing]
    return lines or ["every rule is true"]
