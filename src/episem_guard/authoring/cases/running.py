"""Judges cases with the guard's own decision function."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from episem_guard.api import Policy, rulebook_of
from episem_guard.authoring.cases import garbling
from episem_guard.authoring.cases.omissions import omissions, telling_fields
from episem_guard.authoring.cases.reading import Case
from episem_guard.authoring.wording import missing_fact
from episem_guard.evidence.records import Decision

_SILENCE = "the policy reads silence as permission; look for `has` or `in` in a source's `when`"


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
    garbled: int = 0
    failures: list[Failure] = field(default_factory=list)
    advice: list[Failure] = field(default_factory=list)
    never_false: list[str] = field(default_factory=list)
    """The rules, as TOOL.RULE, that could be deleted without any case noticing a denial."""


def run_cases(policy: Policy, cases: list[Case]) -> Results:
    rulebook, results = rulebook_of(policy), Results(cases=len(cases))
    made_false: set[tuple[str, str]] = set()
    reported: set[str] = set()
    for case in cases:
        decision = case.situation.decide(policy)
        made_false |= {(case.situation.call, rule) for rule in _rules(decision, "deny")}
        if problem := _surprise(case, decision):
            results.failures.append(Failure(case.name, case.line, problem, _explain(decision)))
        if decision.verdict != "allow":
            _try_omissions(policy, case, decision, results)
        _try_garbling(policy, case, decision, results, reported)
    results.never_false = [
        f"{commit.name}.{rule.name}"
        for commit in rulebook.commits.values()
        for rule in commit.rules
        if (commit.name, rule.name) not in made_false
    ]
    return results


def _try_omissions(policy: Policy, case: Case, decision: Decision, results: Results) -> None:
    for omitted, situation in omissions(rulebook_of(policy), case.situation, decision):
        results.omissions += 1
        if situation.decide(policy).verdict == "allow":
            problem = f"without {omitted}, {decision.verdict} becomes allow"
            results.failures.append(Failure(case.name, case.line, problem, [_SILENCE]))


def _try_garbling(
    policy: Policy, case: Case, decision: Decision, results: Results, reported: set[str]
) -> None:
    """Each mishap is reported for the first case that shows it."""
    outcome = "the call is still allowed"
    if decision.verdict != "allow":
        outcome = f"{decision.verdict} becomes allow"
    for mishap in _garblings(policy, case, decision):
        for what, situation in mishap.forms:
            if what in reported:
                break
            results.garbled += 1
            if situation.decide(policy).verdict == "allow":
                reported.add(what)
                is_advice = rulebook_of(policy).spec.version == 1 or mishap.may_be_answer
                failure = Failure(case.name, case.line, f"with {what}, {outcome}", [mishap.fix])
                (results.advice if is_advice else results.failures).append(failure)
                break


def _garblings(policy: Policy, case: Case, decision: Decision) -> Iterator[garbling.Garbling]:
    rulebook, situation = rulebook_of(policy), case.situation
    for name, fields in telling_fields(rulebook, situation, decision).items():
        if decision.verdict != "allow":
            yield from garbling.errors(rulebook, situation, name)
            yield from garbling.placeholders(rulebook, situation, name, fields)
            yield from garbling.cuts(rulebook, situation, name)
        elif situation.lacking(name).decide(policy).verdict != "allow":
            yield from garbling.errors(rulebook, situation, name)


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
    gaps = [gap for gap in decision.missing if gap.name in spec.missing or not spec.missing]
    if spec.detail and not any(spec.detail in f"{gap.reason}: {gap.detail}" for gap in gaps):
        return f"got {spec.expect}, but no missing fact has the detail '{spec.detail}'"
    return None


def _explain(decision: Decision) -> list[str]:
    words = {"deny": "false", "unknown": "unknown"}
    lines = [
        f"rule {rule.name} is {words[rule.verdict]}" + (f": {rule.error}" if rule.error else "")
        for rule in decision.rules
        if rule.verdict in words
    ]
    lines += [f"fact {missing_fact(gap)}" for gap in decision.missing]
    return lines or ["every rule is true"]
