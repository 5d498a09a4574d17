"""The parts of a receipt as lines of text, the same in a terminal and on a page."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from episem_guard.data.stored import for_display
from episem_guard.data.text import counted, printable

if TYPE_CHECKING:
    from episem_guard.audit.verification import Verification
    from episem_guard.evidence.records import FactRecord, RuleResult
    from episem_guard.journal.edits import ScopeChange
    from episem_guard.journal.receipt import Approval, Failure, Receipt

ANSWERS = {"approve": "approved", "edit": "edited", "reject": "rejected"}


def shown(value: Any) -> str:
    return printable(json.dumps(for_display(value), ensure_ascii=False))


def call(name: str, args: Mapping[str, Any]) -> str:
    given = ", ".join(f"{key}={shown(value)}" for key, value in args.items())
    return printable(f"{name}({given})")


def when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def age(earlier: datetime, now: datetime) -> str:
    seconds = max(0.0, (now - earlier).total_seconds())
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 7200:
        return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h" if seconds < 172_800 else f"{seconds / 86400:,.0f} days"


def source(fact: "FactRecord") -> str:
    return "the user's message" if fact.origin == "user" else call(fact.tool, fact.args)


def provenance(fact: "FactRecord", now: datetime) -> str:
    earlier = f"{age(fact.observed_at, now)} earlier"
    if fact.origin == "user":
        return f"said {earlier}"
    note = {"kept": ", and kept since", "shown": ", and shown to the model"}.get(fact.origin, "")
    return f"read by the {'guard' if fact.recovered else 'agent'} {earlier}{note}"


def deciding_rules(receipt: "Receipt") -> list["RuleResult"]:
    """The rules that refused a call. Once one is broken, the others' facts are not fetched."""
    return [rule for rule in receipt.rules if rule.verdict == receipt.verdict != "allow"]


def cause(receipt: "Receipt") -> str:
    """Why a call was refused. A rule's name alone, such as `approved`, would read as praise."""
    names = ", ".join(rule.name for rule in deciding_rules(receipt))
    verb = "breaks" if receipt.verdict == "deny" else "cannot decide"
    return printable(f"{verb} {names}") if names else ""


def attempt(receipt: "Receipt") -> str:
    if receipt.dropped:
        return printable(f"{receipt.tool} (contents {receipt.dropped.how})")
    return call(receipt.tool, receipt.args)


def answer(approval: "Approval", *, with_time: bool = True) -> str:
    who = approval.reviewer or "a person" if approval.by == "reviewer" else "the user"
    at = f", {when(approval.at)} UTC" if with_time and approval.at else ""
    return printable(f"{ANSWERS[approval.decision]} by {who}{at}")


def error(failure: "Failure") -> str:
    return printable(f"{failure.type}: {failure.message}" if failure.message else failure.type)


def doubt(receipt: "Receipt") -> str:
    """Why a commit is in doubt."""
    if receipt.error:
        return f"The tool failed with {error(receipt.error)}"
    if receipt.dropped:
        return f"Its error, if it had one, was {receipt.dropped.how}."
    return "No error is on record. It may still be running, or its worker may have stopped."


def rescoped(change: "ScopeChange") -> str:
    was, now = (" and ".join(scopes) or "the thread" for scopes in (change.was, change.now))
    if change.former is not None:
        return printable(f"{change.tool}: it is new, and may be {change.former} under another name")
    return printable(f"{change.tool}: the scope was {was}, and is now {now}")


def caveats(checked: "Verification") -> list[str]:
    """What a verification could not derive again."""
    sentences = [
        f"The contents of {counted(number, 'receipt')} were {how}."
        for how, number in (("pruned", checked.pruned), ("erased", checked.erased))
        if number
    ]
    if checked.underived:
        sentences.append(
            f"{counted(checked.underived, 'verdict')} could be derived only in part: history was"
            " dropped since, or an earlier release judged otherwise."
        )
    return sentences


def older_questions(count: int) -> str:
    return (
        f"{counted(count, 'call')} that release 0.2 paused may still wait for a reviewer. Such a"
        " question is listed once its call is made again, or its agent is resumed."
    )
