"""One receipt as the page shows it: each rule beside the facts and the calls that decided it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, NamedTuple

from episem_guard.audit.masking import Masker
from episem_guard.audit.verdicts import Derivation, policy_of
from episem_guard.data.values import frozen
from episem_guard.evidence.records import RuleResult
from episem_guard.journal.receipt import PastCommit, Receipt
from episem_guard.journal.sql.archive import Archive, Selection
from episem_guard.policy.model import Commit, Rule, Rulebook

_MAX_HISTORY = 10
_MAX_DECISIVE = 3


@dataclass(frozen=True, slots=True)
class RuleView:
    result: RuleResult
    rule: Rule | None = None
    facts: Sequence[int] = ()
    missing: Sequence[int] = ()
    """Both are places in the receipt's own lists."""
    earlier: Sequence[Receipt] = ()
    """The few earlier calls that are enough to break it, if there are such."""


class ReceiptView(NamedTuple):
    receipt: Receipt
    rulebook: Rulebook | None
    rules: list[RuleView]
    history_sizes: dict[str, int]

    @property
    def commit(self) -> Commit | None:
        rulebook, receipt = self.rulebook, self.receipt
        return None if rulebook is None else rulebook.guarded(receipt.tool, receipt.kind)


def view_of(archive: Archive, receipt: Receipt, masker: Masker) -> ReceiptView:
    rulebook, rules = policy_of(archive, receipt), [RuleView(result) for result in receipt.rules]
    if rulebook is not None and receipt.inputs.evaluated and not receipt.dropped:
        derivation = Derivation(rulebook, receipt)
        rules = [_trace(archive, derivation, receipt, result) for result in receipt.rules]
    history = receipt.inputs.history
    sizes = {tool: len(calls) for tool, calls in (history or {}).items()}
    latest = history and {tool: calls[-_MAX_HISTORY:] for tool, calls in history.items()}
    inputs = receipt.inputs.model_copy(update={"history": latest})
    receipt = masker.receipt(receipt.model_copy(update={"inputs": inputs}))
    rules = [
        replace(view, result=result, earlier=list(map(masker.receipt, view.earlier)))
        for view, result in zip(rules, receipt.rules, strict=True)
    ]
    return ReceiptView(receipt, rulebook, rules, sizes)


def _trace(
    archive: Archive, derivation: Derivation, receipt: Receipt, result: RuleResult
) -> RuleView:
    """Evaluate a rule on its own, to see what it reads."""
    rule = next((rule for rule in derivation.commit.rules if rule.name == result.name), None)
    if rule is None:
        return RuleView(result)
    decision = derivation.decide(only=rule)
    read = set(map(id, decision.facts))
    lacked = [(fact.name, fact.subject) for fact in decision.missing]
    facts = [n for n, fact in enumerate(receipt.facts) if id(fact) in read]
    missing = [n for n, f in enumerate(receipt.missing) if (f.name, f.subject) in lacked]
    calls = _decisive_calls(derivation, rule) if decision.verdict == "deny" else []
    earlier = (_receipt_of(archive, tool, PastCommit.of(call)) for tool, call in calls)
    return RuleView(result, rule, facts, missing, list(filter(None, earlier)))


def _decisive_calls(derivation: Derivation, rule: Rule) -> list[tuple[str, dict[str, Any]]]:
    """Earlier calls that break a rule by themselves. None if it takes many, as a budget may."""
    history = derivation.history or {}
    pairs = ((tool, call) for tool, calls in history.items() for call in calls)
    others = sorted(pairs, key=lambda pair: pair[1]["at"])
    found: list[tuple[str, dict[str, Any]]] = []

    def is_broken_by_latest(count: int) -> bool:
        calls = [*found, *others[len(others) - count :]]
        some = {name: [call for tool, call in calls if tool == name] for name in history}
        return derivation.decide(rule, some).verdict == "deny"

    while not is_broken_by_latest(0):
        if not others or len(found) == _MAX_DECISIVE:
            return []
        # The oldest of the fewest latest calls that break it is one that cannot be left out.
        start = len(others) - bisect_left(range(len(others)), True, key=is_broken_by_latest)
        found.append(others[min(start, len(others) - 1)])
        del others[: start + 1]
    return found


def _receipt_of(archive: Archive, tool: str, call: PastCommit) -> Receipt | None:
    instant = Selection(tool=tool, since=call.at, until=call.at + timedelta(microseconds=1))
    ran = (r for r in archive.select(instant, skip_damaged=True) if r.outcome != "withheld")
    return next((receipt for receipt in ran if frozen(receipt.args) == frozen(call.args)), None)
