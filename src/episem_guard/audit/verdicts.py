"""Deriving a receipt's verdict again, from nothing but the receipt and its policy."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

from episem_guard.data.values import NOT_STORED, NotStored, frozen, leaves
from episem_guard.evidence.decision import CONFIRM_RULE, NOT_READ, History, judge
from episem_guard.evidence.merging import DisagreementError, merged
from episem_guard.evidence.records import (
    Confirmation,
    Decision,
    FactRecord,
    MissingFact,
    RuleResult,
)
from episem_guard.evidence.weighing import Finding, Report
from episem_guard.expression.compiler import SAID
from episem_guard.expression.unknown import Need, Unknown
from episem_guard.journal.receipt import DROPPED_ARGUMENTS, Approval, Receipt
from episem_guard.journal.sql.archive import Archive
from episem_guard.policy.model import Rule, Rulebook

UNDERIVED = "underived"
"""In place of an objection: the verdict cannot be derived in full, for a reason that is known."""
_THIS_FORMAT = Receipt.model_fields["format"].default
_ARITHMETIC = ("_+_", "_-_", "_*_", "_/_", "sum", "double")
_BYPASSED = "bypassed"
"""The one rule of a commit that another middleware answered, so that the guard never judged it."""


def policy_of(archive: Archive, receipt: Receipt) -> Rulebook | None:
    """None if its policy is gone, has been altered, or lacks what the receipt names."""
    rulebook = archive.rulebook(receipt.policy.digest)
    if rulebook is None:
        return None
    if receipt.tool not in (rulebook.commits if receipt.kind == "commit" else rulebook.reads):
        return None
    for record in receipt.facts:
        fact = rulebook.facts.get(record.name)
        if fact is None or set(fact.parameters) != record.subject.keys():
            return None
    return rulebook


class Derivation:
    """Judges a receipt's call again, on the facts that it records."""

    def __init__(self, rulebook: Rulebook, receipt: Receipt) -> None:
        self._rulebook, self._receipt = rulebook, receipt
        self.commit = rulebook.guarded(receipt.tool, receipt.kind)
        self.history = receipt.inputs.history_for_rules()
        self._reads: History = {
            tool: Unknown("history is unknown") if calls is None else [c.for_rules() for c in calls]
            for tool, calls in receipt.inputs.reads.items()
        }
        self._records: dict[Need, list[FactRecord]] = {}
        for record in receipt.facts:
            parameters = rulebook.facts[record.name].parameters
            need = Need(record.name, tuple(record.subject[name] for name in parameters))
            self._records.setdefault(need, []).append(record)

    def decide(self, only: Rule | None = None, history: History | None = None) -> Decision:
        """With `history`, as if those had been the earlier commits."""
        commit = self.commit if only is None else replace(self.commit, rules=(only,), confirms=())
        args, inputs = self._receipt.args, self._receipt.inputs
        return judge(
            *(self._rulebook, commit, args, self._find, inputs.now, inputs.context),
            self.history if history is None else history,
            reads=self._reads,
            result=NOT_READ if inputs.result is None else inputs.result,
        ).decision

    @property
    def lacks_inputs(self) -> bool:
        """Whether history has been dropped since, or a secret was left out of its evidence."""
        calls = (call for some in (self.history or {}).values() for call in some)
        inputs = self._receipt.inputs
        evidence: Any = [inputs.context, inputs.result, *(f.value for f in self._receipt.facts)]
        is_dropped = any(call["args"] is DROPPED_ARGUMENTS for call in calls)
        return is_dropped or NotStored in map(type, leaves(evidence))

    def _find(self, need: Need, now: datetime) -> Finding:
        if need.fact == SAID:
            return Finding(self._receipt.inputs.said.get(need.subject[1], Unknown()))
        if need not in self._records:
            return Finding.missing(need, "unread")
        fact, records = self._rulebook.facts[need.fact], self._records[need]
        try:
            value = merged((record.value for record in records), fact.spec.value_schema)
        except DisagreementError:
            return Finding.missing(need, "conflict")
        return Finding(fact.for_rules(value, need), report=Report(records))


def objections(rulebook: Rulebook, receipt: Receipt) -> Iterator[str]:
    """What is wrong with a receipt on its own. No objection quotes a value."""
    had_to_hold = receipt.mode == "enforce" and receipt.outcome != "withheld"
    if not receipt.inputs.evaluated:
        if receipt.verdict == "allow":
            yield "its verdict is allow, but its rules were never evaluated"
        if had_to_hold and [rule.name for rule in receipt.rules] != [_BYPASSED]:
            yield f"it ran although its verdict is {receipt.verdict}"
        return
    derivation = Derivation(rulebook, receipt)
    derived = derivation.decide()
    yield from _to_verdict(derivation, receipt, derived)
    if not had_to_hold:
        return
    answers = [answer for answer in (receipt.approval, receipt.consent) if answer]
    reviewer = next((answer for answer in answers if answer.by == "reviewer"), None)
    if receipt.verdict == "deny":
        yield "it ran although its verdict is deny"
    elif any(answer.decision == "reject" for answer in answers):
        yield "it ran although a person rejected it"
    elif receipt.verdict == "unknown" and not (reviewer and _covers(reviewer, receipt)):
        yield "it ran with neither an allow nor an approval that covers it"
    elif unmet := list(_unmet(derivation, derived, answers, receipt)):
        may_differ = derivation.lacks_inputs or receipt.format < _THIS_FORMAT
        if may_differ and all(each.when != "true" for each in unmet):
            yield UNDERIVED
        else:
            who = " and ".join(dict.fromkeys(f"the {each.by}" for each in unmet))
            yield f"it ran without the confirmation that the policy requires of {who}"
    if rulebook.caller is not None and receipt.kind == "commit":
        if receipt.caller is None:
            yield "it ran without a caller"
        elif reviewer and reviewer.reviewer in (None, "", receipt.caller):
            yield "it ran on the approval of its own caller, or of a reviewer with no name"


def _to_verdict(derivation: Derivation, receipt: Receipt, derived: Decision) -> Iterator[str]:
    history = derivation.history or {}
    if any(len(history[tool]) != len(c) for tool, c in (receipt.inputs.history or {}).items()):
        yield "the history that it refers to is not the one that it read"
    names = [rule.name for rule in derivation.commit.rules]
    # Whether a question could be worded turns on replies that no receipt holds.
    is_whole = [rule.name for rule in receipt.rules] in (names, [*names, CONFIRM_RULE])
    verdicts = {rule.verdict for rule in receipt.rules}
    overall = "deny" if "deny" in verdicts else "unknown" if "unknown" in verdicts else "allow"
    judged = zip(derivation.commit.rules, receipt.rules, derived.rules, strict=False)
    changed = [(rule, then, now) for rule, then, now in judged if then.verdict != now.verdict]
    is_consistent = is_whole and receipt.verdict == overall
    if is_consistent and all(_is_explained(derivation, receipt, *each) for each in changed):
        yield from [UNDERIVED] if changed else []
        return
    if derived.verdict != receipt.verdict:
        yield f"its verdict is {receipt.verdict}, but its facts give {derived.verdict}"
    else:
        yield "its rules' verdicts are not the ones that its facts give"


def _is_explained(
    derivation: Derivation, receipt: Receipt, rule: Rule, then: RuleResult, now: RuleResult
) -> bool:
    """Whether there is a known reason for a rule to be judged otherwise than it was."""
    if now.verdict == "unknown" and derivation.lacks_inputs:
        return True
    if receipt.format == _THIS_FORMAT:
        return False
    # Earlier releases rounded as they calculated, and drew the line of the unknown elsewhere.
    trees = (each.tree for each in (rule.require, *derivation.commit.lets.values()))
    names = {node.name for tree in trees for node in tree.walk()}
    if then.verdict == "unknown" or not names.isdisjoint(_ARITHMETIC):
        return True
    if now.verdict != "unknown":
        return False
    if now.error is not None:
        return derivation.history is not None or not derivation.commit.history_read
    # All of them doubted a fact that nobody read, and a field that a rule named and did not find.
    held = set(_keys([fact.value for fact in receipt.facts]))
    return any(
        fact.reason != "unread" and not (fact.fields and {*fact.fields} <= names - held)
        for fact in derivation.decide(rule).missing
    )


def _keys(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys(item)


def _unmet(
    derivation: Derivation, derived: Decision, answers: list[Approval], receipt: Receipt
) -> Iterator[Confirmation]:
    """The entries of `confirm` that applied, and that no answer of the right person's covers."""
    fixed = {entry.message for entry in derivation.commit.confirms if not entry.message_expression}

    def was_put(text: str | None, question: str) -> bool:
        # A computed text may have had values masked, and a question may have lost a secret.
        return not text or text not in fixed or NOT_STORED in question or text.strip() in question

    for entry in derived.confirmations:
        if not any(
            answer.decision == "edit"
            or (
                frozen(answer.args) == frozen(receipt.args)
                and was_put(entry.text, answer.description)
            )
            for answer in answers
            if answer.by == entry.by
        ):
            yield entry


def _covers(approval: Approval, receipt: Receipt) -> bool:
    return (
        approval.decision == "approve"
        and frozen(approval.args) == frozen(receipt.args)
        and all(gap in _gaps(approval.missing) for gap in _gaps(receipt.missing))
    )


def _gaps(missing: list[MissingFact]) -> list[MissingFact]:
    """An approval covers a missing fact however its `detail` is worded."""
    return [fact.model_copy(update={"detail": None}) for fact in missing]
