"""The entries of a thread's log, and how replies and messages are written into them.

| Kind | One for | Serves |
| --- | --- | --- |
| `said` | each message of the user's | `user` sources, `said`, and a yes |
| `kept` | each different reply, and a message that set a fact | `keep: first` |
| `shown` | each call whose reply the model got | `read_by: agent` |
| `read:TOOL` | each guarded read whose reply the model got | `history` |
| `unkeyed:NAMES` | each set of secret arguments that keys leave out | a retry after a deploy |
| `committed` | each reply of a commit that is a source | `commit` sources |
| `spent` | each commit that ends a message, a reply or an answer | their order |
| `proposed`, `put`, `ended` | a call that needs the user's yes, and its question | `by: user` |
| `asked`, `answered` | a question that is bound to one call | reviewers |
| `untaken` | each refused answer that its host will bring again | a later policy |
| `stub:…` | each such question, and each key of its call | pruning, and a new `caller` |
| `advised` | a turn given to the model or the user to supply a fact | `on_unknown="ask"` |
| `restarted` | a new conversation under an id that another process used | all of these |
"""

import hashlib
import json
import os
from datetime import datetime, timedelta
from secrets import token_hex
from typing import Any, NamedTuple

from episem_guard.data.stored import to_stored
from episem_guard.evidence.replies import Moment, Reply, tick
from episem_guard.evidence.returned import NO_REPLY, Problem, Returned, capture

NOT_THE_USER = Returned(problem=Problem("omitted", "the message is not known to be the user's"))
"""Stands for such a message, or one with no text. It ends a `last`, and `any` passes it over."""

NewEvent = tuple[str, str, dict[str, Any]]
"""The kind, key and body of an event that is to be appended."""

_IMPORT = token_hex(8)


class Event(NamedTuple):
    """One entry in a thread's log, which every worker reads alike. It is not in the hash chain."""

    position: int
    kind: str
    key: str
    """The `digest` of the key that it was given."""
    body: dict[str, Any] | None
    """None once it has been pruned or erased. An event of kind `blanked` then follows it."""
    at: datetime


def key_of(*parts: Any) -> str:
    """Make a key of plain values. Journals hold these, so the way they are made must not change."""
    text = json.dumps(to_stored(list(parts)), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def this_process() -> str:
    return f"{_IMPORT}:{os.getpid()}"


def said(text: str | None, message_id: str, **marks: Any) -> NewEvent:
    """A message. None is one that is not known to be the user's, or with `missed` is not kept."""
    body = {"text": text, "id": message_id, "process": this_process(), **marks}
    return "said", key_of(message_id, text), body


def body_of(reply: Reply) -> dict[str, Any]:
    return {
        "tool": reply.tool,
        "args": reply.args,
        "asked": reply.asked,
        "returned": reply.returned.to_json(),
        "call_id": reply.call_id,
        "recovered": reply.recovered,
        "is_commit": reply.is_commit,
        "at": reply.began.at.isoformat(),
        "process": this_process(),
        "tick": reply.began.tick,
        "took": (tick() - reply.began.tick) / 1e9,
    }


def reply_in(event: Event, now: datetime) -> Reply | None:
    """Read the reply or the message that an event holds. `now` is by the journal's clock."""
    body = event.body
    if event.kind == "said":
        at = Moment(event.at, tick())
        if body is None or body.get("missed"):
            return Reply("user", {}, NO_REPLY, at)
        returned = NOT_THE_USER if body["text"] is None else capture(body["text"])
        return Reply("user", {}, returned, at, body["id"])
    if body is None or "returned" not in body:
        return None
    fields: dict[str, Any] = {k: body[k] for k in ("call_id", "recovered", "asked", "is_commit")}
    returned = Returned.from_json(body["returned"])
    return Reply(body["tool"], body["args"], returned, _began(event, body, now), **fields)


def is_anothers_reply(event: Event) -> bool:
    """Whether `reply_in` needs the journal's clock to tell its age."""
    body = event.body or {}
    return "returned" in body and body["process"] != this_process()


def _began(event: Event, body: dict[str, Any], now: datetime) -> Moment:
    """On this process's clocks. Another worker's read is as old as either clock makes it."""
    at, here = datetime.fromisoformat(body["at"]), Moment.now()
    if body["process"] == this_process():
        return Moment(at, body["tick"])
    age = max(here.at - at, now - event.at + timedelta(seconds=body["took"]), timedelta())
    # If the clock has stepped back, it keeps its time, as it does on the worker that made it.
    return Moment(at if at > here.at else here.at - age, here.tick - int(age.total_seconds() * 1e9))
