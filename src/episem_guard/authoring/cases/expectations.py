"""Holds a decision against what its case expects."""

from episem_guard.authoring.cases.reading import Case
from episem_guard.authoring.wording import missing_fact, refusals
from episem_guard.evidence.records import Decision
from episem_guard.policy.model import Rulebook


def rules_with(decision: Decision, verdict: str) -> list[str]:
    return [rule.name for rule in decision.rules if rule.verdict == verdict]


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
    if spec.confirm not in (None, decision.confirm):
        return f"got {spec.expect}, but {'a person is' if decision.confirm else 'nobody is'} asked"
    messages = [*refusals(rulebook, case.situation.call, decision).values(), decision.question]
    told = list(filter(None, messages))
    if spec.message and not any(spec.message in message for message in told):
        return f"got {spec.expect}, but the message is {' and '.join(map(repr, told)) or 'absent'}"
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
