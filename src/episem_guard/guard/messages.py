"""What the guard says to the model and to reviewers. The model never sees a fact's value."""

import json
from collections.abc import Sequence
from typing import Any

from episem_guard.data.spelling import hint
from episem_guard.evidence.records import Decision, MissingFact, Reason
from episem_guard.evidence.redaction import Redactor
from episem_guard.evidence.replies import Call
from episem_guard.journal.receipt import Approval, Receipt
from episem_guard.policy.model import Commit, Rulebook

_MAX_LISTED = 20
_MAX_SUBJECT = 200
_REASONS: dict[Reason, str] = {
    "unread": "no source has been read",
    "omitted": "the reply left it out",
    "partial": "only part of the list was returned",
    "invalid": "the reply was not of the expected form",
    "stale": "the last reading is out of date",
    "failed": "the tool gave an error or timed out; the subject may not exist",
    "conflict": "its sources disagree",
}
NOT_UNDERSTOOD = (
    '\nThe last answer was not understood. Its form is {"decisions": [{"type": "approve"}]}.'
)
_GIVE_UP = "Do not assume what is unknown. Tell the user what could not be confirmed, or escalate."


def denied(commit: Commit, decision: Decision, redactor: Redactor) -> str:
    messages = {rule.name: rule.message for rule in commit.rules}
    lines = [_opening(commit, decision)]
    for rule in decision.rules:
        if rule.verdict == "deny":
            # A tool's own validator may quote the argument that it rejects.
            explanation = redactor.scrub(rule.error) or messages.get(rule.name)
            lines.append(f"Broken rule: {rule.name}" + (f": {explanation}" if explanation else ""))
    advice = (
        "Do not repeat or split this call. Correct a mistaken argument, or tell the user why not."
    )
    return "\n".join([*lines, advice])


def undecided(
    rulebook: Rulebook,
    commit: Commit,
    decision: Decision,
    redactor: Redactor,
    calls: Sequence[Call],
) -> str:
    lines = [_opening(commit, decision), *_gaps(rulebook, decision, redactor)]
    if not calls:
        return "\n".join([*lines, _GIVE_UP])
    lines.append(f"Make these calls, then call {commit.name} again if it is still permitted:")
    lines += [f"- {call.tool} {_json(call.args)}" for call in calls[:_MAX_LISTED]]
    return "\n".join(lines)


def question(rulebook: Rulebook, commit: Commit, decision: Decision) -> str:
    """For a reviewer, who has to see sensitive subjects to judge them."""
    if decision.verdict == "allow":
        return f"{commit.name} meets every rule of the policy, and needs your confirmation."
    opening = f"The guard could not confirm that {commit.name} is permitted."
    return "\n".join([opening, *_gaps(rulebook, decision, None)])


def rejected(tool: str, approval: Approval) -> str:
    reason = f" Their reason: {_json(approval.message)}" if approval.message else ""
    return (
        f"{tool} was withheld and did not run: a reviewer rejected it.{reason} Do not try it again."
    )


def needs_own_turn(tool: str) -> str:
    return (
        f"{tool} was withheld and did not run: it needs a person's approval, which cannot be asked"
        " for beside other calls. Call it again on its own."
    )


def unrecorded(tool: str) -> str:
    return (
        f"{tool} was withheld and did not run: the guard's journal could not be written."
        " Try again later, or tell the user."
    )


def edited(redactor: Redactor) -> str:
    return f"A reviewer changed the arguments to {_json(redactor.args())}.\n"


def already_attempted(receipt: Receipt) -> str:
    """For a repeated call that has no reply to repeat."""
    tool, reference = receipt.tool, f"(receipt {receipt.id})"
    if receipt.outcome == "withheld" and receipt.approval is not None:
        return rejected(tool, receipt.approval)
    if receipt.outcome == "in_doubt":
        return (
            f"{tool} was not run again: this call was already started and its outcome is in_doubt"
            f" {reference}. It may have taken effect. Do not repeat it; tell the user that an"
            " operator has to check."
        )
    effect = "took effect" if receipt.outcome == "executed" else "had no effect"
    return f"{tool} was not run again: this call was already made, and {effect} {reference}."


def unclassified(rulebook: Rulebook, tool: str) -> str:
    advice = hint(tool, [*rulebook.commits, *rulebook.readers, *rulebook.spec.unguarded])
    return (
        f"{_json(tool)} was withheld and did not run: the policy does not classify it.{advice}"
        " To use it, a developer must list it under `commits`, as a fact's source, or under"
        f" `unguarded` in the policy '{rulebook.name}'."
    )


def unregistered(tool: str) -> str:
    return (
        f"{tool} was withheld and did not run: the agent has no such tool. If a middleware supplies"
        " it, a developer must list EvidenceGuard after that middleware."
    )


def is_withholding(tool: str, content: object) -> bool:
    """Whether it is one of the messages above. OpenAI's format drops their error status."""
    return isinstance(content, str) and content.startswith(f"{tool} was withheld and did not run")


def _opening(commit: Commit, decision: Decision) -> str:
    return f"{commit.name} was withheld and did not run. Verdict: {decision.verdict}."


def _gaps(rulebook: Rulebook, decision: Decision, redactor: Redactor | None) -> list[str]:
    lines = [_missing(rulebook, fact, redactor) for fact in decision.missing[:_MAX_LISTED]]
    if len(decision.missing) > _MAX_LISTED:
        lines.append(f"And {len(decision.missing) - _MAX_LISTED} more missing facts.")
    undecided_rules = [rule for rule in decision.rules if rule.verdict == "unknown"]
    lines += [
        f"Cannot evaluate {rule.name}: {rule.error}." for rule in undecided_rules if rule.error
    ]
    return [*lines, f"Undecided rules: {', '.join(rule.name for rule in undecided_rules)}."]


def _missing(rulebook: Rulebook, fact: MissingFact, redactor: Redactor | None) -> str:
    subject = fact.subject if redactor is None else redactor.subject(fact)
    about = ", ".join(f"{name}={_json(value)[:_MAX_SUBJECT]}" for name, value in subject.items())
    fields = f", field {', '.join(fact.fields)}" if fact.fields else ""
    description = rulebook.facts[fact.name].spec.description
    line = f"Missing fact: {fact.name}({about}){fields}: {fact.reason}, {_REASONS[fact.reason]}."
    return f"{line} {description}" if description else line


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
