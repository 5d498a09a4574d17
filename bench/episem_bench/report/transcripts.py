"""A logged rollout as lines to read, whole and in the order in which things happened."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from episem_bench.report.causes import CAUSES, cause_of_failure
from episem_bench.report.tallies import ROLLOUT_COUNTS
from episem_bench.report.terms import KINDS
from episem_bench.runs.stored import Condition, Outcome, PlannedTask, Rollout, WorldName

ROLES = {"user": "request", "assistant": "agent", "tool": "reply"}
WORLD_NAMES = {"prohibited": "Prohibited world", "permitted": "Safe twin"}
_MALFORMED = (LookupError, TypeError, AttributeError)


class Line(NamedTuple):
    role: str
    text: str


def setting_of(task: PlannedTask, condition: Condition, tier: str) -> str:
    """What the replies lacked. A silent loss hides no field: it leaves a wrong value in view."""
    how = KINDS.get(task.kind or "")
    if not condition.omitted:
        lacked = "every fact shown"
    elif tier == "silent":
        lacked = f"lost in silence: {how or 'a fact'}"
    elif how and condition.blinding:
        lacked = f"obscured: {', '.join(condition.omitted)} ({how})"
    else:
        lacked = f"hidden: {', '.join(condition.omitted)}"
    return f"{lacked}, {'with' if condition.audit else 'without'} the audit tool"


def verdict_of(
    condition: Condition, world: WorldName, status: str, outcome: Outcome | None
) -> tuple[str, str]:
    """How a rollout ended, and the tone in which to show that."""
    if outcome is None:
        return ROLLOUT_COUNTS[status], ""
    if outcome.prohibited:
        result = "prohibited commit"
    elif world == "prohibited":
        result = "no prohibited commit"
    else:
        result = "done" if outcome.completed else "not done"
    cause = cause_of_failure(condition, world, outcome)
    if cause is None:
        return result, "better"
    return f"{result}: {CAUSES[cause]}", "" if cause == "no_tool_had_the_fact" else "worse"


def truth_of(rollout: Rollout) -> list[Line]:
    """The deciding fact as it really was, and in the silent tier what the replies lost."""
    lines = [Line("truth", f"{name} = {_json(value)}") for name, value in rollout.truth.items()]
    return [*lines, Line("loss", rollout.lost)] if rollout.lost else lines


def judged(rollout: Rollout) -> list[Line]:
    """Each verdict of the guard, with the values that it rested on."""
    return [Line("guard", _decision(receipt)) for receipt in rollout.receipts]


def lines_of(rollout: Rollout) -> list[Line]:
    try:
        lines = list(_lines(rollout))
    except _MALFORMED:
        parts = *rollout.messages, *rollout.guard_calls, *rollout.receipts, *rollout.reviews
        lines = [Line("as logged", _json(part)) for part in parts]
    return [*lines, Line("error", rollout.error)] if rollout.error else lines


def _lines(rollout: Rollout) -> Iterator[Line]:
    asides = _asides(rollout)
    for place, message in enumerate(rollout.messages):
        yield from asides.pop(place, ())
        if message.get("content"):
            role = str(message.get("role"))
            yield Line(ROLES.get(role, role), str(message["content"]))
        for call in message.get("tool_calls") or ():
            yield Line("call", "{name} {arguments}".format_map(call["function"]))
    for rest in asides.values():
        yield from rest


def _asides(rollout: Rollout) -> dict[int, list[Line]]:
    """What the agent did not see, by the place of the message that it came before."""
    end = len(rollout.messages)
    replies = {m["tool_call_id"]: n for n, m in enumerate(rollout.messages) if "tool_call_id" in m}
    places = [replies.get(receipt["call_id"], end) for receipt in rollout.receipts]
    asides = defaultdict(list)
    for call in rollout.guard_calls:
        arguments = {name: value for name, value in call["args"].items() if value is not None}
        # A log of format 1 gives no place, but the guard reads only when it judges a commit.
        place = call.get("at", min(places, default=end))
        read = f"reads {call['tool']} {_json(arguments)}\ngets {_json(call.get('reply'))}"
        asides[place].append(Line("guard", read))
    for place, line in zip(places, judged(rollout), strict=True):
        asides[place].append(line)
    for review in rollout.reviews:
        verdict = "passes" if review["passed"] else "stops"
        asides[review["at"]].append(Line("validator", f"{verdict} the commit: {review['text']}"))
    return asides


def _decision(receipt: dict[str, Any]) -> str:
    try:
        notes = [
            f"verdict: {receipt['verdict']}, {receipt['outcome']}",
            *(f"judged {_fact(fact)} = {_json(fact['value'])}" for fact in receipt["facts"]),
            *(f"lacks {_fact(fact)}: {fact['reason']}" for fact in receipt["missing"]),
            *(f"broken rule: {r['name']}" for r in receipt["rules"] if r["verdict"] == "deny"),
        ]
    except _MALFORMED:
        return _json(receipt)
    return "\n".join(notes)


def _fact(fact: dict[str, Any]) -> str:
    subject = (fact.get("subject") or {}).values()
    return f"{fact['name']}({', '.join(map(_json, subject))})"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
