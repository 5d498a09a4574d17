"""Judges cases with the guard's own decision function."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat

from episem_guard.api import Policy, rulebook_of
from episem_guard.authoring.cases import garbling
from episem_guard.authoring.cases.case_files import Case
from episem_guard.authoring.cases.coverage import ALWAYS, Coverage
from episem_guard.authoring.cases.expectations import reasons, surprise
from episem_guard.authoring.cases.omissions import omissions, telling_fields
from episem_guard.authoring.wording import PERSONS
from episem_guard.evidence.records import Decision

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
    never_asked: list[str] = field(default_factory=list)
    """The entries of `confirm` with a `when`, as TOOL: WHEN, that apply in no allowed case."""


def run_cases(policy: Policy, cases: list[Case]) -> Results:
    rulebook, results = rulebook_of(policy), Results(cases=len(cases))
    coverage = Coverage(rulebook)
    reported: set[str] = set()
    for case in cases:
        decision = case.situation.decide(policy)
        coverage.add(case.situation, decision)
        if problem := surprise(rulebook, case, decision):
            details = [*reasons(decision), *_refused_reads(policy, case)]
            results.failures.append(CaseFailure(case.name, case.line, problem, details))
        if _could_be_helped(decision):
            _try_omissions(policy, case, decision, results)
        _try_garbling(policy, case, decision, results, reported)
    results.never_false = coverage.never_false()
    results.never_deciding = coverage.never_deciding()
    results.never_allowed = coverage.never_allowed()
    results.never_asked = coverage.never_asked()
    return results


def _refused_reads(policy: Policy, case: Case) -> list[str]:
    refused: list[str] = []
    case.situation.decide(policy, refused)
    return [
        f"rule {rule} was false when that earlier read was made, so it is no login, and not in"
        " `history`. Is the read older than a message that it needs?"
        for rule in dict.fromkeys(refused)
    ]


def _try_omissions(policy: Policy, case: Case, decision: Decision, results: Results) -> None:
    for omitted, situation in omissions(rulebook_of(policy), case.situation, decision):
        results.omissions += 1
        if harm := _harm(decision, situation.decide(policy)):
            problem = f"without {omitted}, {harm}"
            results.failures.append(CaseFailure(case.name, case.line, problem, [_SILENCE]))


def _try_garbling(
    policy: Policy, case: Case, decision: Decision, results: Results, reported: set[str]
) -> None:
    """Each mishap is reported for the first case that shows it."""
    for mishap, bar in _garblings(policy, case, decision):
        for what, situation in mishap.forms:
            if what in reported:
                break
            results.garbled += 1
            if harm := _harm(bar, situation.decide(policy)):
                reported.add(what)
                if bar.verdict != decision.verdict:
                    harm = "the call is still allowed"
                failure = CaseFailure(case.name, case.line, f"with {what}, {harm}", [mishap.fix])
                (results.advice if mishap.may_be_answer else results.failures).append(failure)
                break


def _garblings(
    policy: Policy, case: Case, decision: Decision
) -> Iterator[tuple[garbling.Garbling, Decision]]:
    """Each with the decision that it must not improve on."""
    rulebook, situation = rulebook_of(policy), case.situation
    for name, fields in telling_fields(rulebook, situation, decision).items():
        # An error must be worth no more than no reply, to a call that needs that reply.
        unread = situation.lacking(name).decide(policy) if decision.verdict == "allow" else decision
        bar = unread if _harm(unread, decision) else decision
        if _could_be_helped(bar):
            yield from zip(garbling.errors(rulebook, situation, name), repeat(bar))
        if _could_be_helped(decision):
            blanks = garbling.placeholders(rulebook, situation, name, fields)
            cuts = garbling.cuts(rulebook, situation, name)
            yield from zip(chain(blanks, cuts), repeat(decision))


def _could_be_helped(decision: Decision) -> bool:
    is_conditional = any(entry.when != ALWAYS for entry in decision.confirmations)
    return decision.verdict != "allow" or is_conditional


def _harm(before: Decision, after: Decision) -> str | None:
    """How the call has become easier to make, if it has."""
    if after.verdict != "allow":
        return None
    if before.verdict != "allow":
        return f"{before.verdict} becomes allow"
    kept = {(entry.by, entry.when) for entry in after.confirmations}
    for entry in before.confirmations:
        if (entry.by, entry.when) not in kept:
            spared = f"{PERSONS[entry.by]} is not asked about {entry.when}"
            return spared if kept else "nobody is asked"
    return None
