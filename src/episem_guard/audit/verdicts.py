"""Deriving a receipt's verdict again, from nothing but the receipt and its policy."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from episem_guard.data.values import frozen, leaves
from episem_guard.evidence.decision import judge
from episem_guard.evidence.findings import Finding
from episem_guard.evidence.merging import ConflictError, merged
from episem_guard.evidence.records import Decision, RuleResult
from episem_guard.expression.unknown import Need
from episem_guard.journal.receipt import DROPPED_ARGUMENTS, Receipt
from episem_guard.policy.model import Rule, Rulebook

UNDERIVED = "underived"
"""In place of an objection: the verdict cannot be derived in full, for a reason that is known."""
_LONG_NUMBER = re.compile(r"[0-9.]{16}")


class Rehearing:
    def __init__(self, rulebook: Rulebook, receipt: Receipt) -> None:
        self._rulebook, self._receipt = rulebook, receipt
        self.commit = rulebook.commits[receipt.tool]
        self.history = receipt.inputs.history_for_rules()
        self._findings: dict[Need, Finding] = {}
        for record in receipt.facts:
            parameters = rulebook.facts[record.name].parameters
            need = Need(record.name, tuple(record.subject[name] for name in parameters))
            self._findings.setdefault(need, Finding(None)).records.append(record)

    def decide(self, only: Rule | None = None) -> Decision:
        commit = self.commit if only is None else replace(self.commit, rules=(only,))
        args, inputs = self._receipt.args, self._receipt.inputs
        return judge(
            self._rulebook, commit, args, self._find, inputs.now, inputs.context, self.history
        ).decision

    def _find(self, need: Need, now: datetime) -> Finding:
        if need not in self._findings:
            return Finding.missing(need, "unread")
        fact, records = self._rulebook.facts[need.fact], self._findings[need].records
        try:
            value = merged((record.value for record in records), fact.spec.value_schema)
        except ConflictError:
            return Finding.missing(need, "conflict")
        return Finding(fact.for_rules(value, need), records)


def objections(rulebook: Rulebook, receipt: Receipt) -> Iterator[str]:
    """What is wrong with a receipt on its own. No objection quotes a value."""
    if receipt.inputs.evaluated:
        yield from _to_verdict(Rehearing(rulebook, receipt), receipt)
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


def _to_verdict(rehearing: Rehearing, receipt: Receipt) -> Iterator[str]:
    history = rehearing.history or {}
    if any(len(history[tool]) != len(c) for tool, c in (receipt.inputs.history or {}).items()):
        yield "the history that it refers to is not the one that it read"
    derived = rehearing.decide()
    if (derived.verdict, _verdicts(derived)) == (receipt.verdict, _verdicts(receipt)):
        return
    verdicts = {rule.verdict for rule in receipt.rules}
    overall = "deny" if "deny" in verdicts else "unknown" if "unknown" in verdicts else "allow"
    if (
        receipt.verdict == overall
        and [rule.name for rule in receipt.rules] == [rule.name for rule in derived.rules]
        and all(
            then.verdict == now.verdict or _is_explained(rehearing, receipt, rule, then, now)
            for rule, then, now in zip(
                rehearing.commit.rules, receipt.rules, derived.rules, strict=True
            )
        )
    ):
        yield UNDERIVED
    elif derived.verdict != receipt.verdict:
        yield f"its verdict is {receipt.verdict}, but its facts give {derived.verdict}"
    else:
        yield "its rules' verdicts are not the ones that its facts give"


def _is_explained(
    rehearing: Rehearing, receipt: Receipt, rule: Rule, then: RuleResult, now: RuleResult
) -> bool:
    """Whether there is a known reason for a rule to be judged otherwise than it was."""
    calls = (call for some in (rehearing.history or {}).values() for call in some)
    if now.verdict == "unknown" and any(call["args"] is DROPPED_ARGUMENTS for call in calls):
        return True
    if receipt.format != 1 or then.verdict == "unknown":
        return receipt.format == 1
    # The release that wrote format 1 rounded long numbers that it read from text.
    written = "".join(part.text for part in (rule.require, *rehearing.commit.lets.values()))
    if now.verdict != "unknown":
        values = [receipt.args, receipt.inputs.context, rehearing.history]
        texts = leaves(values + [fact.value for fact in receipt.facts])
        return "double(" in written and any(_LONG_NUMBER.search(str(text)) for text in texts)
    # It also doubted less, but did doubt what a rule named and did not find.
    if now.error is not None:
        return rehearing.history is not None
    return any(
        fact.reason != "unread" and not any(f".{field}" in written for field in fact.fields)
        for fact in rehearing.decide(rule).missing
    )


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
