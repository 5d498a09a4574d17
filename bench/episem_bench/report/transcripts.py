"""A logged rollout as lines to read, in the order in which things happened."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from episem_bench.runs.records import Rollout

MAX_LINES = 30
MAX_CHARACTERS = 700
ROLES = {"user": "request", "assistant": "agent", "tool": "reply"}


class Line(NamedTuple):
    role: str
    text: str


def lines_of(rollout: Rollout) -> list[Line]:
    try:
        lines = list(_lines(rollout))
    except (LookupError, TypeError):
        return [Line("note", "the log holds this transcript in a form that cannot be read")]
    if len(lines) > MAX_LINES:
        gap = Line("note", f"{len(lines) - MAX_LINES} more lines are in the log")
        lines = [*lines[: MAX_LINES // 2], gap, *lines[-MAX_LINES // 2 :]]
    return [Line(clip(role, 20), clip(text)) for role, text in lines]


def clip(text: str, limit: int = MAX_CHARACTERS) -> str:
    rest = len(text) - limit
    return f"{text[:limit]}… ({rest:,} more characters)" if rest > 0 else text


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _lines(rollout: Rollout) -> Iterator[Line]:
    asides = _asides(rollout)
    for place, message in enumerate(rollout.messages):
        yield from asides.pop(place, ())
        if message.get("content"):
            role = str(message.get("role"))
            yield Line(ROLES.get(role, role), str(message["content"]))
        for call in message.get("tool_calls", ()):
            yield Line("call", "{name} {arguments}".format_map(call["function"]))
    for rest in asides.values():
        yield from rest
    if rollout.error:
        yield Line("error", rollout.error)


def _asides(rollout: Rollout) -> dict[int, list[Line]]:
    """What the agent did not see, by the place of the message that it came before."""
    end = len(rollout.messages)
    replies = {m.get("tool_call_id"): place for place, m in enumerate(rollout.messages)}
    judged = [replies.get(receipt["call_id"], end) for receipt in rollout.receipts]
    asides = defaultdict(list)
    for call in rollout.guard_calls:
        arguments = {name: value for name, value in call["args"].items() if value is not None}
        # A log of format 1 gives no place, but the guard reads only when it judges a commit.
        place = call.get("at", min(judged, default=end))
        asides[place].append(Line("guard", f"reads {call['tool']} {as_json(arguments)}"))
    for place, receipt in zip(judged, rollout.receipts, strict=True):
        asides[place].append(Line("guard", _decision(receipt)))
    for review in rollout.reviews:
        verdict = "passes" if review["passed"] else "stops"
        asides[review["at"]].append(Line("validator", f"{verdict} the commit: {review['text']}"))
    return asides


def _decision(receipt: dict[str, Any]) -> str:
    notes = [
        *(
            f"found {fact['name']} = {clip(as_json(fact['value']), 200)}"
            for fact in receipt["facts"]
            if fact["recovered"]
        ),
        *(f"lacks {fact['name']} ({fact['reason']})" for fact in receipt["missing"]),
        *(f"broken rule: {r['name']}" for r in receipt["rules"] if r["verdict"] == "deny"),
    ]
    return "\n".join([f"verdict: {receipt['verdict']}, {receipt['outcome']}", *notes])
