"""A receipt without what its policy marks as sensitive."""

import re
from typing import Any

from episem_guard.evidence.records import MissingFact
from episem_guard.evidence.secrets import MASK, Redactor
from episem_guard.journal.receipt import Approval, PastCommit, PastCommits, Receipt
from episem_guard.policy.model import Rulebook

_NUMBER = re.compile(r"\d{1,100}(\.\d+)?")


def masked(rulebook: Rulebook | None, receipt: Receipt) -> Receipt:
    if receipt.dropped:
        return receipt
    if rulebook is None:
        return _without_values(receipt)
    marks = [each.spec.sensitive for each in (*rulebook.commits.values(), *rulebook.reads.values())]
    if not any(marks) and not any(fact.spec.sensitive for fact in rulebook.facts.values()):
        return receipt
    return _Masker(rulebook, receipt).receipt()


def _without_values(receipt: Receipt) -> Receipt:
    """With its policy gone, any value may be a sensitive one."""
    return receipt.model_copy(
        update={
            "args": dict.fromkeys(receipt.args, MASK),
            "rules": [
                _with(rule, error=rule.error and MASK, message=None) for rule in receipt.rules
            ],
            "facts": [_with(fact, subject={}, value=MASK, args={}) for fact in receipt.facts],
            "missing": [_with(fact, subject={}) for fact in receipt.missing],
            "inputs": _with(receipt.inputs, context=MASK, history={}),
            "approval": None,
            "error": receipt.error and _with(receipt.error, message=MASK),
            "settlement": receipt.settlement and _with(receipt.settlement, note=MASK),
        }
    )


class _Masker:
    def __init__(self, rulebook: Rulebook, receipt: Receipt) -> None:
        self._rulebook, self._receipt = rulebook, receipt
        self._redactor = Redactor(rulebook, receipt.tool, receipt.args, receipt.facts, receipt.kind)

    def receipt(self) -> Receipt:
        receipt, redactor = self._receipt, self._redactor
        facts = [
            _with(
                fact,
                subject=redactor.subject(fact),
                value=redactor.value(fact),
                args=self._args(fact.tool, redactor.source_args(fact)),
            )
            for fact in receipt.facts
        ]
        history = receipt.inputs.history and {
            tool: self._history(tool, calls) for tool, calls in receipt.inputs.history.items()
        }
        context, settlement = redactor.scrub(receipt.inputs.context), receipt.settlement
        result: Receipt = _with(
            receipt,
            args=redactor.args(),
            rules=[_with(rule, error=redactor.scrub(rule.error)) for rule in receipt.rules],
            facts=facts,
            missing=self._missing(receipt.missing),
            inputs=_with(receipt.inputs, context=context, history=history),
            approval=receipt.approval and self._approval(receipt.approval),
            error=receipt.error
            and _with(receipt.error, message=self._prose(receipt.error.message)),
            settlement=settlement and _with(settlement, note=self._prose(settlement.note)),
        )
        return result

    def _history(self, tool: str, calls: list[PastCommit]) -> Any:
        """Masked when it is read, since a listing seldom needs more than its length."""

        def for_rules() -> list[dict[str, Any]]:
            return [_with(call, args=self._args(tool, call.args)).for_rules() for call in calls]

        return PastCommits(len(calls), for_rules)

    def _prose(self, text: str) -> str:
        """A tool or a person may have quoted a sensitive number, too."""
        scrub = self._redactor.scrub

        def mask(number: re.Match[str]) -> str:
            value = float(number[0]) if number[1] else int(number[0])
            return MASK if scrub(value) == MASK else number[0]

        return _NUMBER.sub(mask, scrub(text))

    def _args(self, tool: str, args: dict[str, Any]) -> Any:
        if tool in self._rulebook.commits:
            args = Redactor(self._rulebook, tool, args, ()).args()
        if tool in self._rulebook.reads:
            args = Redactor(self._rulebook, tool, args, (), "read").args()
        return self._redactor.scrub(args)

    def _missing(self, facts: list[MissingFact]) -> list[MissingFact]:
        return [_with(fact, subject=self._redactor.subject(fact)) for fact in facts]

    def _approval(self, approval: Approval) -> Any:
        tool = self._receipt.tool
        missing = self._missing(approval.missing)
        # Before an edit, the sensitive arguments had other values.
        earlier = Redactor(self._rulebook, tool, approval.args, (), self._receipt.kind)
        description, message = self._redactor.scrub(
            earlier.scrub([approval.description, approval.message])
        )
        return _with(
            approval,
            args=self._args(tool, approval.args),
            edited_args=approval.edited_args and self._args(tool, approval.edited_args),
            # The reviewer was shown the subjects in full.
            description=description if missing == approval.missing else MASK,
            missing=missing,
            message=message,
        )


def _with(model: Any, **fields: Any) -> Any:
    return model.model_copy(update=fields)
