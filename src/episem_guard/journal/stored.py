"""Receipts as chained records, and the table rows that follow from those records.

A receipt is one opening record (`intent` or `withheld`), then any `outcome` and `settlement`.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from episem_guard.journal.base import Entry
from episem_guard.journal.receipt import Receipt

GENESIS = "0" * 64
Body = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

encode = json.JSONEncoder(separators=(",", ":"), default=datetime.isoformat).encode


def key(text: str) -> str:
    """Stands for text of any length in an index."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def escaped(text: str) -> str:
    """ASCII that starts as `text` does, so that it can be searched by prefix."""
    return encode(text)[1:-1]


def link(previous: str, body: str) -> str:
    return key(previous + body)


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def moment(count: int) -> datetime:
    return _EPOCH + count * _MICROSECOND


def opening(kind: str, entry: Entry, scopes: Sequence[str]) -> Body:
    return {
        "kind": kind,
        "id": entry.receipt.id,
        "run_key": entry.run_key,
        "scopes": list(scopes),
        "changes": entry.changes,
        "receipt": entry.receipt.model_dump(),
    }


@dataclass(frozen=True, slots=True)
class Story:
    """All the records of one receipt."""

    position: int
    bodies: Sequence[Body]

    @property
    def outcome(self) -> str:
        latest = self.bodies[-1]
        return str(latest.get("receipt", latest)["outcome"])

    @property
    def reply(self) -> dict[str, Any] | None:
        return self.bodies[-1].get("reply")

    def receipt(self) -> Receipt:
        latest = {"outcome": self.outcome, "settlement": self.bodies[-1].get("settlement")}
        return Receipt.model_validate(self.bodies[0]["receipt"] | latest)

    def receipt_row(self, receipt: Receipt) -> dict[str, Any]:
        run_key = self.bodies[0]["run_key"]
        return {
            "position": self.position,
            "receipt_id": escaped(receipt.id),
            "run_key": None if run_key is None else key(run_key),
            "thread": None if receipt.thread_id is None else key(receipt.thread_id),
            "tool": key(receipt.tool),
            "verdict": receipt.verdict,
            "outcome": receipt.outcome,
            "at": microseconds(receipt.at),
        }

    def commit_rows(self, receipt: Receipt) -> list[dict[str, Any]]:
        shared = {
            "receipt_id": escaped(receipt.id),
            "position": self.position,
            "tool": key(receipt.tool),
            "call_id": encode(receipt.call_id),
            "args": encode(receipt.args),
            "at": microseconds(receipt.at),
            "policy": receipt.policy.digest,
            "changes": encode(self.bodies[0]["changes"]),
            "may_have_run": receipt.outcome != "failed",
        }
        return [shared | {"scope": key(scope)} for scope in self.bodies[0]["scopes"]]
