"""Receipts as chained records, the table rows that follow from them, and how both are appended.

A receipt is one opening record (`intent` or `withheld`), then any `outcome`, `settlement`, `drop`
and `scrub`. A record's header is chained. It has the digest of the record's contents, which are
stored apart, so that they can be dropped and the chain still be checked. All text is ASCII, so any
database stores whatever users' text holds.

Whoever appends has the end of the chain until their transaction is over. The database computes
each link, so a transaction never waits for its worker while it has the end.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from secrets import token_hex
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Update, case, insert, null, select, update

from episem_guard.data.stored import from_stored, to_stored
from episem_guard.journal.base import Bookmark, Entry, digest
from episem_guard.journal.edits import Usage
from episem_guard.journal.history import is_bypassed, microseconds
from episem_guard.journal.receipt import Receipt
from episem_guard.journal.sql import tables
from episem_guard.journal.sql.tables import (
    FORMAT,
    DatabaseFunction,
    SqlStep,
    as_given,
    commits,
    given,
    head,
    matching,
    receipts,
    records,
)
from episem_guard.policy.compile import compile_policy
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.model import Rulebook

GENESIS = "0" * 64
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What reading a record raises once it has been tampered with."""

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
    header, contents = divided(kind, receipt, entry.run_key, scopes)
    return header, contents | {"changes": entry.changes, "bookmark": bookmark}


def divided(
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


def receipt_row(header: Fields, receipt: Receipt) -> Fields:
    """What `episem_receipts` repeats of a receipt, so that it can be looked up."""
    return {
        "receipt_id": escaped(receipt.id),
        "run_key": header["run_key"],
        "thread": None if receipt.thread_id is None else digest(receipt.thread_id),
        "tool": digest(receipt.tool),
        "caller": None if receipt.caller is None else digest(receipt.caller),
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
        "bypassed": is_bypassed(receipt) or None,
    }


def usage_row(rulebook: Rulebook, usage: Usage) -> Fields:
    return scoping_row(rulebook, usage[:2], usage.latest)


def scoping_row(rulebook: Rulebook, about: Any, latest: int) -> Fields:
    policy, scoping = digest(rulebook.name), as_json(about)
    return {"key": digest(policy + scoping), "policy": policy, "scoping": scoping, "latest": latest}


def rulebook_from(text: str | None, policy_digest: str) -> Rulebook | None:
    """None if the stored text is gone or has been altered."""
    try:
        rulebook = compile_policy(json.loads(text or ""), "<stored policy>")
    except (PolicyError, *UNREADABLE):
        return None
    return rulebook if rulebook.digest == policy_digest else None


END = select(head.c.position).scalar_subquery()
# A null breaks a constraint, and so undoes the whole batch.
_ADVANCE = update(head).values(
    position=case((head.c.format == FORMAT, head.c.position + 1)),
    hash=DatabaseFunction("link", head.c.hash, given("body")),
)
_ADD_RECORD = insert(records).from_select(
    records.c.keys(), select(head.c.position, given("receipt_id"), head.c.hash, given("body"))
)
_ADD_CONTENTS = insert(tables.contents).inline().values(position=END, text=given("text"))
_ADD_RECEIPT = insert(receipts).inline().values(as_given(*receipts.c.keys()) | {"position": END})
SET_OUTCOME = update(receipts).where(matching(receipts, "receipt_id")).values(as_given("outcome"))


def require(condition: ColumnElement[bool]) -> Update:
    """Unless this holds, the batch is refused. After an append, no other can change the answer."""
    return update(head).where(~condition).values(position=null())


def append(header: Fields, contents: Fields | None = None) -> list[SqlStep]:
    body, text = texts(header, contents)
    record = {"receipt_id": escaped(header["id"]), "body": body, "text": text}
    return [(_ADVANCE, record), (_ADD_RECORD, record), *[(_ADD_CONTENTS, record)] * bool(text)]


def open_receipt(header: Fields, contents: Fields, receipt: Receipt) -> list[SqlStep]:
    return [*append(header, contents), (_ADD_RECEIPT, receipt_row(header, receipt))]


def withholding(entry: Entry, bookmark: Bookmark | None) -> list[SqlStep]:
    return open_receipt(*opening("withheld", entry, (), bookmark), entry.receipt)


def revising(**values: Any) -> Update:
    """Changes a commit's rows. Their new position makes workers read them again."""
    its_rows = update(commits).where(matching(commits, "receipt_id"))
    return its_rows.values(change_position=END, **values)


def concluding(**timing: Any) -> Update:
    """Gives a commit's rows its outcome."""
    outcome = given("outcome")
    bypassed = case((outcome == "in_doubt", commits.c.bypassed))
    return revising(may_have_run=outcome != "failed", bypassed=bypassed, **timing)
