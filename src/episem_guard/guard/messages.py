"""What the guard says to the model and to reviewers. Only a policy's own message holds a value."""

import json
from collections.abc import Iterable
from typing import Any

from episem_guard.data.spelling import hint
from episem_guard.data.stored import for_display
from episem_guard.data.text import printable
from episem_guard.evidence.records import Decision, MissingFact
from episem_guard.evidence.replies import Call
from episem_guard.evidence.secrets import Redactor
from episem_guard.guard.recovery import Advice
from episem_guard.journal.receipt import Receipt
from episem_guard.policy.model import Commit, Rulebook

_MAX_LISTED = 20
_MAX_SUBJECT = 200
MADE_BEFORE = "\n  (The same call was already made in this conversation. A yes makes it again.)"
ASKED_BEFORE = "\nA reviewer was asked about such a call before. It may have been refused, or made."
NOTHING_CHANGED = (
    "\nThis same call was withheld before, and nothing has changed since."
    " Repeating it will not help."
)
_CHECK_ARGUMENTS = (
    "Do not assume what is unknown. If an argument was wrong, correct it and call again;"
    " otherwise tell the user what could not be confirmed."
)
_GIVE_UP = "Do not assume what is unknown. Tell the user what could not be confirmed, or escalate."


def denied(commit: Commit, decision: Decision, redactor: Redactor) -> str:
    messages = {rule.name: rule.message for rule in commit.rules}
    lines = [_opening(commit, decision)]
    for rule in decision.rules:
        if rule.verdict == "deny":
            # A tool's own validator may quote the argument that it rejects.
            explanation = redactor.scrub(rule.error) or rule.message or messages.get(rule.name)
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
    advice: Advice,
) -> str:
    lines = [_opening(commit, decision), *_gaps(rulebook, commit, decision, redactor)]
    then = f"then call {commit.name} again if it is still permitted"
    if advice.asks_user:
        facts = ", ".join(sorted(advice.asks_user))
        lines.append(f"Only the user can supply {facts}. Ask them, wait for their answer, {then}.")
    for call, lacking in advice.open_calls.values():
        given = f" with {quoted(call.args)}" if call.args else ""
        needs = f", giving it {', '.join(lacking)}" if lacking else ""
        lines.append(f"Call {call.tool}{given} yourself{needs}, {then}.")
    for tool, lacking in advice.mistakes.items():
        lines.append(
            f"The policy gives {tool} no {', '.join(lacking)}, so its reply may not count."
            " A developer must give that source `args`, or `match: subset` and `when`."
        )
    if advice.calls:
        lines += [f"Make these calls, {then}:", *_listed(advice.calls.values())]
    elif advice.guesses:
        lines += [f"If you have these tools, call them, {then}:", *_listed(advice.guesses.values())]
    if not advice:
        may_be_mistaken = any(fact.reason == "failed" and fact.subject for fact in decision.missing)
        lines.append(_CHECK_ARGUMENTS if may_be_mistaken and commit.kind == "commit" else _GIVE_UP)
    return "\n".join(lines)


def _listed(calls: Iterable[Call]) -> list[str]:
    return [f"- {call.tool} {quoted(call.args)}" for call in calls][:_MAX_LISTED]


def for_reviewer(rulebook: Rulebook, commit: Commit, decision: Decision, texts: list[str]) -> str:
    """A reviewer has to see sensitive subjects to judge them."""
    lines = list(texts)
    if decision.verdict != "allow":
        lines.append(f"The guard could not confirm that {commit.name} is permitted.")
        lines += _gaps(rulebook, commit, decision, None)
    met = f"{commit.name} meets every rule of the policy, and needs your confirmation."
    return "\n".join(lines or [met])


def also_asked(question_id: str) -> str:
    return (
        f"\nAn equal call in this conversation was already waiting, as question {question_id}."
        " Approve both only if it is to run twice."
    )


def approved_before(question_id: str) -> str:
    return (
        f"\nAn equal call in this conversation was already approved, as question {question_id},"
        " and may have run."
    )


def for_user(tool: str, texts: list[str], args: dict[str, Any]) -> str:
    """The policy's messages, then each argument on a line that no value can break out of."""
    listed = (f"  {_name(name)}: {printable(quoted(value))}" for name, value in args.items())
    return "\n".join([*(text.strip() for text in texts or [f"Go ahead with {tool}?"]), *listed])


def _name(name: str) -> str:
    return name if name.isidentifier() and name.isprintable() else printable(quoted(name))


def numbered(calls: list[str], last_line: str) -> str:
    if len(calls) > 1:
        calls = [f"{at}. " + call.replace("\n", "\n ") for at, call in enumerate(calls, 1)]
    return "\n".join([*calls, last_line])


def with_call(description: str, tool: str, args: dict[str, Any]) -> str:
    return f"{description}\nThe call: {tool} {printable(quoted(args))}"


def not_taken(cause: str) -> str:
    return f"\nThe last answer was not taken: {cause}."


def waiting(tool: str, by: str) -> str:
    if by == "reviewer":
        return f"{tool} has not run: it is waiting for a person's approval."
    return (
        f"{tool} has not run: the user will be asked to agree to it. Do not ask them yourself, and"
        " do not make this call again until they have answered."
    )


def rejected(tool: str, message: str | None) -> str:
    reason = f" Their reason: {quoted(message)}" if message else ""
    return (
        f"{tool} was withheld and did not run: a reviewer rejected it.{reason} Do not try it again."
    )


def cannot_ask(tool: str, why: str) -> str:
    return f"{tool} was withheld and did not run: it needs a person's approval, {why}"


def unusable(tool: str, why: str) -> str:
    return f"{tool} was withheld and did not run: {why}."


def guard_only(tool: str) -> str:
    return unusable(tool, "it is not one of the agent's tools")


def unrecorded(tool: str) -> str:
    return (
        f"{tool} was withheld and did not run: the guard's journal could not be written."
        " Try again later, or tell the user."
    )


def edited(redactor: Redactor) -> str:
    return f"A reviewer changed the arguments to {quoted(redactor.args())}."


def already_attempted(receipt: Receipt) -> str:
    """For a repeated call that has no reply to repeat."""
    tool, reference = receipt.tool, f"(receipt {receipt.id})"
    if receipt.outcome == "withheld" and receipt.approval is not None:
        return rejected(tool, receipt.approval.message)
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
        f"{quoted(tool)} was withheld and did not run: the policy does not classify it.{advice}"
        " To use it, a developer must list it under `commits`, as a fact's source, or under"
        f" `unguarded` in the policy '{rulebook.name}'."
        + (_NO_GLOB if rulebook.role(tool) == "unguarded" else "")
    )


_NO_GLOB = " It declares that it writes, so no glob covers it."


def misfit(tool: str, cause: str) -> str:
    return (
        f"{quoted(tool)} was withheld and did not run: the policy's `sensitive` is wrong. {cause}."
        " A developer must correct the policy."
    )


def unregistered(tool: str) -> str:
    return (
        f"{tool} was withheld and did not run: the agent has no such tool. If a middleware supplies"
        " it, a developer must list EvidenceGuard after that middleware."
    )


def is_withholding(tool: str, content: object) -> bool:
    """Whether it is one of the messages above. OpenAI's format drops their error status."""
    openings = f"{tool} was withheld and did not run", f"{tool} has not run: "
    return isinstance(content, str) and content.startswith(openings)


def _opening(commit: Commit, decision: Decision) -> str:
    return f"{commit.name} was withheld and did not run. Verdict: {decision.verdict}."


def _gaps(
    rulebook: Rulebook, commit: Commit, decision: Decision, redactor: Redactor | None
) -> list[str]:
    missing = decision.missing
    if commit.kind == "read":
        # That a fact from the withheld reply is missing, or why, would say something of that reply.
        missing = [fact for fact in missing if not _is_from_a_guarded_read(rulebook, fact)]
    lines = [_missing(rulebook, fact, redactor) for fact in missing[:_MAX_LISTED]]
    if len(missing) > _MAX_LISTED:
        lines.append(f"And {len(missing) - _MAX_LISTED} more missing facts.")
    if decision.missing and not missing:
        lines.append("A fact that its rules need could not be confirmed. Check the arguments.")
    undecided_rules = [rule for rule in decision.rules if rule.verdict == "unknown"]
    lines += [
        f"Cannot evaluate {rule.name}: {rule.error}." for rule in undecided_rules if rule.error
    ]
    return [*lines, f"Undecided rules: {', '.join(rule.name for rule in undecided_rules)}."]


def _is_from_a_guarded_read(rulebook: Rulebook, fact: MissingFact) -> bool:
    return any(source.tool in rulebook.reads for source in rulebook.facts[fact.name].sources)


def _missing(rulebook: Rulebook, fact: MissingFact, redactor: Redactor | None) -> str:
    subject = fact.subject if redactor is None else redactor.subject(fact)
    about = ", ".join(f"{name}={quoted(value)[:_MAX_SUBJECT]}" for name, value in subject.items())
    fields = f", field {', '.join(fact.fields)}" if fact.fields else ""
    detail = f", {fact.detail.rstrip('.')}" if fact.detail else ""
    description = rulebook.facts[fact.name].spec.description
    line = f"Missing fact: {fact.name}({about}){fields}: {fact.reason}{detail}."
    return f"{line} {description}" if description else line


def quoted(value: Any) -> str:
    return json.dumps(for_display(value), ensure_ascii=False)
