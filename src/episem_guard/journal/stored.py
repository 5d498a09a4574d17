"""Receipts as chained records, and the table rows that follow from those records.

A receipt is one opening record (`intent` or `withheld`), then any `outcome`, `settlement`, `drop`
and `scrub`. A record's header is chained. It has the digest of the record's contents, which are
stored apart, so that they can be dropped and the chain still be checked. All text is ASCII, so any
database stores whatever users' text holds.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from secrets import token_hex
from typing import Any, NamedTuple

from episem_guard.data.stored import from_stored, to_stored
from episem_guard.journal.base import Bookmark, Entry, digest
from episem_guard.journal.history import microseconds
from episem_guard.journal.receipt import Receipt

FORMAT = 2
GENESIS = "0" * 64
RUNNING = 2**62
"""The `ended` of a commit that has not. Unlike null, it falls in the range "ended after"."""

Fields = dict[str, Any]

_KEPT = (
    *("id", "format", "kind", "thread_id", "call_id", "at"),
    *("tool", "policy", "verdict", "outcome", "mode"),
)
"""What remains of a receipt whose contents are dropped."""

as_json = json.JSONEncoder(separators=(",", ":"), default=datetime.isoformat).encode


def encode(value: Any) -> str:
    return as_json(to_stored(value))


def decode(text: str) -> Any:
    return from_stored(json.loads(text))


def escaped(text: str) -> str:
    """ASCII that starts as `text` does, so that it can be searched by prefix."""
    return as_json(text)[1:-1]


def link(previous: str, body: str) -> str:
    return digest(previous + body)


def seal(previous: str, own: str, body: str) -> str:
    """Ties a record of format 1 that had to be rewritten to its place in the chain."""
    return digest(previous + own + body)


def texts(header: Fields, contents: Fields | None) -> tuple[str, str | None]:
    # Without the salt, dropped contents could be guessed from their digest.
    text = None if contents is None else encode(contents | {"salt": token_hex(12)})
    return as_json(header | {"contents": text and digest(text)}), text


def opening(
    kind: str, entry: Entry, scopes: Sequence[str], bookmark: Bookmark | None
) -> tuple[Fields, Fields]:
    """The header and contents of a receipt's first record."""
    receipt = entry.receipt.model_dump(exclude={"inputs": {"history"}} if bookmark else None)
    header, contents = _divided(kind, receipt, entry.run_key, scopes)
    return header, contents | {"changes": entry.changes, "bookmark": bookmark}


def _divided(
    kind: str, receipt: Fields, run_key: str | None, scopes: Sequence[str]
) -> tuple[Fields, Fields]:
    header = {
        "kind": kind,
        "id": receipt["id"],
        "run_key": None if run_key is None else digest(run_key),
        "scopes": [digest(scope) for scope in scopes],
        "receipt": {name: value for name, value in receipt.items() if name in _KEPT},
    }
    return header, {"receipt": {n: value for n, value in receipt.items() if n not in _KEPT}}


class Row(NamedTuple):
    """A record as it is stored."""

    position: int
    hash: str
    body: str
    contents: str | None


def is_linked(previous: str, row: Row, trail: Sequence[Row]) -> bool:
    """Whether a record follows from the hash before it, or a later one vouches for it."""
    if link(previous, row.body) == row.hash:
        return True
    wanted = f'"{row.position}":"{seal(previous, row.hash, row.body)}"'
    return any(later.position > row.position and wanted in later.body for later in trail)


class Record(NamedTuple):
    position: int
    header: Fields
    contents: Fields | None

    @property
    def is_format_1(self) -> bool:
        """If so, its contents are in its body."""
        return "contents" not in self.header


def record_of(row: Row) -> Record:
    body = json.loads(row.body)
    if "contents" in body:
        return Record(row.position, body, decode(row.contents) if row.contents else None)
    if "receipt" in body:
        header, contents = _divided(body["kind"], body["receipt"], body["run_key"], body["scopes"])
        return Record(row.position, header, contents | {"changes": body["changes"]})
    body |= body.pop("settlement", {})
    contents = {name: body.pop(name) for name in ("reply", "note") if name in body}
    return Record(row.position, body, contents)


@dataclass(frozen=True, slots=True)
class Trail:
    """All the records of one receipt, in order."""

    records: Sequence[Record]

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Trail":
        return cls([record_of(row) for row in rows])

    def latest(self, *kinds: str) -> Record | None:
        return next((r for r in reversed(self.records) if r.header["kind"] in kinds), None)

    @property
    def reply(self) -> dict[str, Any] | None:
        end = self.latest("outcome", "settlement")
        return end and (end.contents or {}).get("reply")

    @property
    def bookmark(self) -> Bookmark | None:
        return (self.records[0].contents or {}).get("bookmark")

    def receipt(self) -> Receipt:
        """If the trail has a bookmark, its history is still to be filled in."""
        _, header, contents = self.records[0]
        fields = dict(header["receipt"])
        if contents is None and (drop := self.latest("drop")):
            inputs = {"now": fields["at"], "history": None}
            fields |= {"args": {}, "rules": [], "facts": [], "missing": [], "inputs": inputs}
            fields["dropped"] = drop.header
        elif contents is not None:
            fields |= contents["receipt"]
            fields["inputs"] = {"history": {}} | fields["inputs"]
        if outcome := self.latest("outcome"):
            fields["error"] = (outcome.contents or {}).get("error")
        if end := self.latest("outcome", "settlement"):
            fields["outcome"] = end.header["outcome"]
            if end.header["kind"] == "settlement":
                fields["settlement"] = end.header | {"note": (end.contents or {}).get("note", "")}
        return Receipt.model_validate(fields)


def receipt_row(header: Fields, receipt: Receipt) -> Fields:
    """What `episem_receipts` repeats of a receipt, so that it can be looked up."""
    return {
        "receipt_id": escaped(receipt.id),
        "run_key": header["run_key"],
        "thread": None if receipt.thread_id is None else digest(receipt.thread_id),
        "tool": digest(receipt.tool),
        "verdict": receipt.verdict,
        "outcome": receipt.outcome,
        "at": microseconds(receipt.at),
    }


def commit_row(contents: Fields | None, receipt: Receipt) -> Fields:
    """What `episem_commits` repeats of it in each scope: all that judging the next one needs."""
    return {
        "receipt_id": escaped(receipt.id),
        "tool": digest(receipt.tool),
        "call_id": as_json(receipt.call_id),
        "args": encode(None if contents is None else receipt.args),
        "at": microseconds(receipt.at),
        "policy": receipt.policy.digest,
        "changes": encode(None if contents is None else contents["changes"]),
        "may_have_run": receipt.outcome != "failed",
    }
