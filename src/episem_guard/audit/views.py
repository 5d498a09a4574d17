"""One receipt as the page shows it: each rule beside the facts that it read or lacked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from episem_guard.audit.masking import masked
from episem_guard.audit.verdicts import Rehearing
from episem_guard.evidence.records import RuleResult
from episem_guard.journal.receipt import Receipt
from episem_guard.policy.model import Commit, Rule, Rulebook

_MAX_HISTORY = 10


@dataclass(frozen=True, slots=True)
class RuleView:
    result: RuleResult
    rule: Rule | None = None
    facts: Sequence[int] = ()
    missing: Sequence[int] = ()
    """Both are places in the receipt's own lists."""


@dataclass(frozen=True, slots=True)
class ReceiptView:
    receipt: Receipt
    rulebook: Rulebook | None
    rules: list[RuleView]
    history_sizes: dict[str, int]

    @property
    def commit(self) -> Commit | None:
        return (
            None
            if self.rulebook is None
            else self.rulebook.guarded(self.receipt.tool, self.receipt.kind)
        )


def view_of(rulebook: Rulebook | None, receipt: Receipt, *, show_sensitive: bool) -> ReceiptView:
    rules = [RuleView(result) for result in receipt.rules]
    if rulebook is not None and receipt.inputs.evaluated and not receipt.dropped:
        rules = _trace(rulebook, receipt)
    history = receipt.inputs.history
    sizes = {tool: len(calls) for tool, calls in (history or {}).items()}
    latest = history and {tool: calls[-_MAX_HISTORY:] for tool, calls in history.items()}
    receipt = receipt.model_copy(
        update={"inputs": receipt.inputs.model_copy(update={"history": latest})}
    )
    if not show_sensitive:
        receipt = masked(rulebook, receipt)
    rules = [
        replace(view, result=result) for view, result in zip(rules, receipt.rules, strict=True)
    ]
    return ReceiptView(receipt, rulebook, rules, sizes)


def _trace(rulebook: Rulebook, receipt: Receipt) -> list[RuleView]:
    """Evaluate each rule on its own, to see which facts it reads."""
    rehearing = Rehearing(rulebook, receipt)
    rules = {rule.name: rule for rule in rehearing.commit.rules}
    views = []
    for result in receipt.rules:
        if result.name not in rules:
            views.append(RuleView(result))
            continue
        decision = rehearing.decide(only=rules[result.name])
        read = set(map(id, decision.facts))
        lacked = [(fact.name, fact.subject) for fact in decision.missing]
        facts = [n for n, fact in enumerate(receipt.facts) if id(fact) in read]
        missing = [n for n, f in enumerate(receipt.missing) if (f.name, f.subject) in lacked]
        views.append(RuleView(result, rules[result.name], facts, missing))
    return views
