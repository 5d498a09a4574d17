"""Judges cases with the guard's own decision function."""

from dataclasses import dataclass, field

from episem_guard.api import Ledger, Policy, rulebook_of
from episem_guard.authoring.cases.omissions import omissions
from episem_guard.authoring.cases.reading import Case, Situation
from episem_guard.evidence.records import Decision


@dataclass(frozen=True)
class Failure:
    case: str
    line: int
    problem: str
    details: list[str]


@dataclass
class Results:
    cases: int = 0
    omissions: int = 0
    failures: list[Failure] = field(default_factory=list)
    never_false: list[str] = field(default_factory=list)
    """The rules, as COMMIT.RULE, that could be deleted without any case noticing a denial."""


def run_cases(policy: Policy, cases: list[Case]) -> Results:
    rulebook, results = rulebook_of(policy), Results(cases=len(cases))
    made_false: set[tuple[str, str]] = set()
    for case in cases:
        decision = _decide(policy, case.situation)
        made_false |= {(case.situation.call, rule) for rule in _rules(decision, "deny")}
        if problem := _surprise(case, decision):
            results.failures.append(Failure(case.name, case.line, problem, _explain(decision)))
        if decision.verdict == "allow":
            continue
        for omitted, situation in omissions(rulebook, case.situation, decision):
            results.omissions += 1
            if _decide(policy, situation).verdict == "allow":
                problem = f"without {omitted}, {decision.verdict} becomes allow"
                results.failures.append(Failure(case.name, case.line, problem, [_SILENCE]))
    results.never_false = [
        f"{commit.name}.{rule.name}"
        for commit in rulebook.commits.values()
        for rule in commit.rules
        if (commit.name, rule.name) not in made_false
    ]
    return results


_SILENCE = "the policy reads silence as permission; look for `has` or `in` in a source's `when`"


def _decide(policy: Policy, situation: Situation) -> Decision:
    ledger = Ledger()
    calls = [*situation.history, *situation.replies.values()]
    for call in sorted(calls, key=lambda call: -call.age):
        result = call.result if call.error is None else RuntimeError(call.error)
        ledger.record(call.tool, call.args, result, at=situation.now - call.age)
    return policy.decide(
        situation.call, situation.args, ledger, now=situation.now, context=situation.context
    )


def _rules(decision: Decision, verdict: str) -> list[str]:
    return [rule.name for rule in decision.rules if rule.verdict == verdict]


def _surprise(case: Case, decision: Decision) -> str | None:
    spec = case.spec
    if decision.verdict != spec.expect:
        return f"expected {spec.expect}, got {decision.verdict}"
    for rule in spec.rule:
        if rule not in _rules(decision, spec.expect):
            return f"got {spec.expect}, but not from the rule {rule}"
    for fact in spec.missing:
        if fact not in (gap.name for gap in decision.missing):
            return f"got {spec.expect}, but the fact {fact} is not missing"
    return None


def _explain(decision: Decision) -> list[str]:
    words = {"deny": "false", "unknown": "unknown"}
    lines = [
        f"rule {rule.name} is {words[rule.verdict]}" + (f": {rule.error}" if rule.error else "")
        for rule in decision.rules
        if rule.verdict in words
    ]
    for gap in decision.missing:
        subject = ", ".join(map(repr, gap.subject.values()))
        fields = f" ({', '.join(gap.fields)})" if gap.fields else ""
        lines.append(f"fact {gap.name}({subject}) is missing: {gap.reason}{fields}")
    return lines or ["every rule is true"]
