"""Deriving a receipt's verdict again, from nothing but the receipt and its policy."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from episem_guard.data.values import frozen, leaves
from episem_guard.evidence.decision import judge
from episem_guard.evidence.merging import ConflictError, merged
from episem_guard.evidence.records import Decision, MissingFact, RuleResult
from episem_guard.evidence.weighing import Finding
from episem_guard.expression.unknown import Need
from episem_guard.journal.receipt import DROPPED_ARGUMENTS, Receipt
from episem_guard.policy.model import Rule, Rulebook

UNDERIVED = "underived"
"""In place of an objection: the verdict cannot be derived in full, for a reason that is known."""
_LONG_NUMBER = re.compile(r"[0-9.]{16}")


class Rehearing:
    def __init__(self, rulebook: Rulebook, receipt: Receipt) -> None:
        self._rulebook, self._receipt = rulebook, receipt
        self.commit = rulebook.guarded(receipt.tool, receipt.kind)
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

    @property
    def lacks_history(self) -> bool:
        """Whether some of the arguments in its history have been dropped."""
        calls = (call for some in (self.history or {}).values() for call in some)
        return any(call["args"] is DROPPED_ARGUMENTS for call in calls)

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
    had_to_hold = receipt.mode == "enforce" and receipt.outcome != "withheld"
    if not receipt.inputs.evaluated:
        if receipt.verdict == "allow":
            yield "its verdict is allow, but its rules were never evaluated"
        if had_to_hold and [rule.name for rule in receipt.rules] != ["bypassed"]:
            yield f"it ran although its verdict is {receipt.verdict}"
        return
    rehearing = Rehearing(rulebook, receipt)
    derived = rehearing.decide()
    yield from _to_verdict(rehearing, receipt, derived)
    if not had_to_hold:
        return
    answer = receipt.approval and receipt.approval.decision
    if receipt.verdict == "deny":
        yield "it ran although its verdict is deny"
    elif answer == "reject":
        yield "it ran although a person rejected it"
    elif receipt.verdict == "unknown" and not _is_approved(receipt):
        yield "it ran with neither an allow nor an approval that covers it"
    elif derived.confirm and not (answer == "edit" or _is_approved(receipt)):
        if rehearing.lacks_history and all(c.when != "true" for c in derived.confirmations):
            yield UNDERIVED
        else:
            yield "it ran without the confirmation that the policy requires"


def _to_verdict(rehearing: Rehearing, receipt: Receipt, derived: Decision) -> Iterator[str]:
    history = rehearing.history or {}
    if any(len(history[tool]) != len(c) for tool, c in (receipt.inputs.history or {}).items()):
        yield "the history that it refers to is not the one that it read"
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
    if now.verdict == "unknown" and rehearing.lacks_history:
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
        and all(gap in _gaps(approval.missing) for gap in _gaps(receipt.missing))
    )


def _gaps(missing: list[MissingFact]) -> list[MissingFact]:
    """An approval covers a missing fact however its `detail` is worded."""
    return [fact.model_copy(update={"detail": None}) for fact in missing]
