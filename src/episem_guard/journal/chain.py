"""The statements that append to the hash chain, and keep the other tables in step with it.

Whoever appends has the end of the chain until their transaction is over. The database computes
each link, so a transaction never waits for its worker while it has the end.
"""

from collections.abc import Sequence
from typing import Any

from episem_guard.journal import stored
from episem_guard.journal.backend import Step
from episem_guard.journal.base import Bookmark, Entry
from episem_guard.journal.stored import FORMAT, RUNNING, Fields

_END = "(SELECT position FROM episem_head)"
# A null breaks a constraint, and so undoes the whole batch.
_ADVANCE = f"""
UPDATE episem_head
SET position = CASE WHEN format = {FORMAT} THEN position + 1 END, hash = LINK(hash, :body)"""
_ADD_RECORD = f"""
INSERT INTO episem_records (position, receipt_id, hash, body)
VALUES ({_END}, :receipt_id, (SELECT hash FROM episem_head), :body)"""
_ADD_CONTENTS = f"INSERT INTO episem_contents (position, text) VALUES ({_END}, :text)"
_ADD_POLICY = """
INSERT INTO episem_policies (digest, text) VALUES (:digest, :text) ON CONFLICT DO NOTHING"""
_ADD_RECEIPT = f"""
INSERT INTO episem_receipts (position, receipt_id, run_key, thread, tool, verdict, outcome, at)
VALUES ({_END}, :receipt_id, :run_key, :thread, :tool, :verdict, :outcome, :at)"""
_ADD_COMMITS = f"""
INSERT INTO episem_commits (
    receipt_id, scope, position, tool, call_id, args, at, policy, changes, may_have_run,
    worker, change_position, ended)
SELECT
    :receipt_id, scope, position, :tool, :call_id, :args, :at, :policy, :changes, :may_have_run,
    worker, position, {RUNNING}
FROM episem_holds, episem_head WHERE scope IN (:scopes)"""
_SET_OUTCOME = "UPDATE episem_receipts SET outcome = :outcome WHERE receipt_id = :receipt_id"


def require(condition: str, parameters: Fields) -> Step:
    """Unless this holds, the batch is refused. After an append, no other can change the answer."""
    return f"UPDATE episem_head SET position = NULL WHERE NOT ({condition})", parameters


def append(header: Fields, contents: Fields | None = None) -> list[Step]:
    body, text = stored.texts(header, contents)
    record = {"receipt_id": stored.escaped(header["id"]), "body": body, "text": text}
    return [(_ADVANCE, record), (_ADD_RECORD, record), *[(_ADD_CONTENTS, record)] * bool(text)]


def add_policy(entry: Entry) -> Step:
    policy = {"digest": entry.receipt.policy.digest, "text": stored.as_json(entry.policy_text)}
    return _ADD_POLICY, policy


def open_receipt(
    entry: Entry, bookmark: Bookmark | None, scopes: Sequence[str] = (), fence: Step | None = None
) -> list[Step]:
    """With a `fence`, which proves that the scopes are held, it is an intent to commit in them."""
    header, contents = stored.opening("intent" if fence else "withheld", entry, scopes, bookmark)
    steps = [*append(header, contents), (_ADD_RECEIPT, stored.receipt_row(header, entry.receipt))]
    if fence is not None:
        row = stored.commit_row(contents, entry.receipt) | {"scopes": header["scopes"]}
        steps += [fence, (_ADD_COMMITS, row)]
    return steps


def set_outcome(receipt_id: str, outcome: str) -> Step:
    return _SET_OUTCOME, {"receipt_id": stored.escaped(receipt_id), "outcome": outcome}


def revise(receipt_id: str, assignments: str, **values: Any) -> Step:
    """Change a commit's rows. Their new position makes workers read them again."""
    return (
        f"UPDATE episem_commits SET change_position = {_END}, {assignments}"
        " WHERE receipt_id = :receipt_id",
        values | {"receipt_id": stored.escaped(receipt_id)},
    )
