"""Judges cases with the guard's own decision function."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from episem_guard.api import Policy, rulebook_of
from episem_guard.authoring.cases import garbling
from episem_guard.authoring.cases.coverage import Coverage
from episem_guard.authoring.cases.expectations import reasons, surprise
from episem_guard.authoring.cases.omissions import omissions, telling_fields
from episem_guard.authoring.cases.reading import Case
from episem_guard.evidence.records import Decision

_WITHHELD, _ASKS, _RUNS = range(3)
_SILENCE = "the policy reads silence as permission; look for `has` or `in` in a source's `when`"


@dataclass(frozen=True)
class CaseFailure:
    case: str
    line: int
    problem: str
    details: list[str]


@dataclass
class Results:
    cases: int = 0
    omissions: int = 0
    garbled: int = 0
    failures: list[CaseFailure] = field(default_factory=list)
    advice: list[CaseFailure] = field(default_factory=list)
    never_false: list[str] = field(default_factory=list)
    """The rules, as TOOL.RULE, that no case makes false."""
    never_deciding: list[str] = field(default_factory=list)
    """The rules, as TOOL.RULE, that could each be deleted without changing any case's verdict."""
    never_allowed: list[str] = field(default_factory=list)
    """The commits and guarded reads that no case allows."""


def run_cases(policy: Policy, cases: list[Case]) -> Results:
    rulebook, results = rulebook_of(policy), Results(cases=len(cases))
    coverage = Coverage(rulebook)
    reported: set[str] = set()
    for case in cases:
        decision = case.situation.decide(policy)
        coverage.add(case.situation, decision)
        if problem := surprise(rulebook, case, decision):
            results.failures.append(CaseFailure(case.name, case.line, problem, reasons(decision)))
        if _freedom(decision) < _RUNS:
            _try_omissions(policy, case, decision, results)
        _try_garbling(policy, case, decision, results, reported)
    results.never_false = coverage.never_false()
    results.never_deciding = coverage.never_deciding()
    results.never_allowed = coverage.never_allowed()
    return results


def _try_omissions(policy: Policy, case: Case, decision: Decision, results: Results) -> None:
    for omitted, situation in omissions(rulebook_of(policy), case.situation, decision):
        results.omissions += 1
        if _freedom(situation.decide(policy)) > _freedom(decision):
            problem = f"without {omitted}, {_harm(decision)}"
            results.failures.append(CaseFailure(case.name, case.line, problem, [_SILENCE]))


def _try_garbling(
    policy: Policy, case: Case, decision: Decision, results: Results, reported: set[str]
) -> None:
    """Each mishap is reported for the first case that shows it."""
    too_free = min(_freedom(decision) + 1, _RUNS)
    for mishap in _garblings(policy, case, decision):
        for what, situation in mishap.forms:
            if what in reported:
                break
            results.garbled += 1
            if _freedom(situation.decide(policy)) >= too_free:
                reported.add(what)
                failure = CaseFailure(
                    case.name, case.line, f"with {what}, {_harm(decision)}", [mishap.fix]
                )
                (results.advice if mishap.may_be_answer else results.failures).append(failure)
                break


def _garblings(policy: Policy, case: Case, decision: Decision) -> Iterator[garbling.Garbling]:
    rulebook, situation = rulebook_of(policy), case.situation
    for name, fields in telling_fields(rulebook, situation, decision).items():
        if _freedom(decision) < _RUNS:
            yield from garbling.errors(rulebook, situation, name)
            yield from garbling.placeholders(rulebook, situation, name, fields)
            yield from garbling.cuts(rulebook, situation, name)
        elif _freedom(situation.lacking(name).decide(policy)) < _RUNS:
            yield from garbling.errors(rulebook, situation, name)


def _freedom(decision: Decision) -> int:
    return _WITHHELD if decision.verdict != "allow" else _ASKS if decision.confirm else _RUNS


def _harm(before: Decision) -> str:
    harms = (f"{before.verdict} becomes allow", "nobody is asked", "the call is still allowed")
    return harms[_freedom(before)]
