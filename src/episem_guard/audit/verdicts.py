"""Deriving a receipt's verdict again, from nothing but the receipt and its policy."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from episem_guard.data.values import frozen
from episem_guard.evidence.decision import History, judge
from episem_guard.evidence.findings import Finding
from episem_guard.evidence.merging import ConflictError, merged
from episem_guard.evidence.records import Decision
from episem_guard.expression.unknown import Need
from episem_guard.journal.receipt import Receipt
from episem_guard.policy.model import Rule, Rulebook


class Rehearing:
    def __init__(self, rulebook: Rulebook, receipt: Receipt) -> None:
        self._rulebook, self._receipt = rulebook, receipt
        self.commit = rulebook.commits[receipt.tool]
        self._findings: dict[Need, Finding] = {}
        for record in receipt.facts:
            parameters = rulebook.facts[record.name].parameters
            need = Need(record.name, tuple(record.subject[name] for name in parameters))
            self._findings.setdefault(need, Finding(None)).records.append(record)
        past = receipt.inputs.history
        self._history: History | None = None
        if past is not None:
            self._history = {tool: list(map(vars, calls)) for tool, calls in past.items()}

    def decide(self, only: Rule | None = None) -> Decision:
        commit = self.commit if only is None else replace(self.commit, rules=(only,))
        args, inputs = self._receipt.args, self._receipt.inputs
        return judge(
            self._rulebook, commit, args, self._find, inputs.now, inputs.context, self._history
        ).decision

    def _find(self, need: Need, now: datetime) -> Finding:
        if need not in self._findings:
            return Finding.missing(need, "unread")
        records = self._findings[need].records
        try:
            value = merged(record.value for record in records)
        except ConflictError:
            return Finding.missing(need, "conflict")
        return Finding(self._rulebook.facts[need.fact].for_rules(value, need), records)


def objections(rulebook: Rulebook, receipt: Receipt) -> Iterator[str]:
    """What is wrong with a receipt on its own. No objection quotes a value."""
    if receipt.inputs.evaluated:
        derived = Rehearing(rulebook, receipt).decide()
        if derived.verdict != receipt.verdict:
            yield f"its verdict is {receipt.verdict}, but its facts give {derived.verdict}"
        elif _verdicts(derived) != _verdicts(receipt):
            yield "its rules' verdicts are not the ones that its facts give"
    elif receipt.verdict == "allow":
        yield "its verdict is allow, but its rules were never evaluated"
    if receipt.mode == "shadow" or receipt.outcome == "withheld":
        return
    answer = receipt.approval and receipt.approval.decision
    if receipt.verdict == "deny" or not receipt.inputs.evaluated:
        yield f"it ran although its verdict is {receipt.verdict}"
    elif answer == "reject":
        yield "it ran although a person rejected it"
    elif receipt.verdict == "unknown" and not _is_approved(receipt):
        yield "it ran with neither an allow nor an approval that covers it"
    elif rulebook.commits[receipt.tool].spec.confirm and not (
        answer == "edit" or _is_approved(receipt)
    ):
        yield "it ran without the confirmation that the policy requires"


def _verdicts(judged: Decision | Receipt) -> list[tuple[str, str]]:
    return [(rule.name, rule.verdict) for rule in judged.rules]


def _is_approved(receipt: Receipt) -> bool:
    approval = receipt.approval
    return (
        approval is not None
        and approval.decision == "approve"
        and frozen(approval.args) == frozen(receipt.args)
        and all(fact in approval.missing for fact in receipt.missing)
    )
