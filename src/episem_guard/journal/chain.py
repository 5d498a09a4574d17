"""Appending to the hash chain. Whoever appends has its end until their transaction is over."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from episem_guard.journal import stored
from episem_guard.journal.base import Entry, JournalError
from episem_guard.journal.database import Database
from episem_guard.journal.tables import FORMAT, head, policies, receipts, records

_ADVANCE = (
    head.update()
    .where(head.c.format == FORMAT)
    .values(position=head.c.position + 1)
    .returning(head.c.position, head.c.hash)
)
_SET_HEAD = head.update()
_ADD_RECORD = records.insert()
_HAS_POLICY = select(policies.c.digest).where(policies.c.digest == bindparam("digest"))
_SET_OUTCOME = receipts.update().where(receipts.c.receipt_id == bindparam("id"))


class Opening:
    """A receipt's first record, encoded before anything is locked."""

    def __init__(self, kind: str, entry: Entry, scopes: Sequence[str] = ()) -> None:
        self.entry = entry
        self.body = stored.opening(kind, entry, scopes)
        self.text = stored.encode(self.body)


class Chain:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._add_policy = database.insert_if_absent(policies)
        self._add_receipt = database.insert_if_absent(receipts).returning(receipts.c.position)

    def open(self, connection: Connection, opening: Opening) -> stored.Story:
        receipt = opening.entry.receipt
        policy = {"digest": receipt.policy.digest}
        if connection.scalar(_HAS_POLICY, policy) is None:
            text = stored.encode(opening.entry.policy_text)
            connection.execute(self._add_policy, policy | {"text": text})
        story = stored.Story(self._append(connection, receipt.id, opening.text), [opening.body])
        if connection.scalar(self._add_receipt, story.receipt_row(receipt)) is None:
            raise JournalError("this call is already in the journal")
        return story

    def amend(self, connection: Connection, body: stored.Body) -> int:
        """Add an outcome or a settlement, and return its position."""
        position = self._append(connection, body["id"], stored.encode(body))
        change = {"id": stored.escaped(body["id"]), "outcome": body["outcome"]}
        connection.execute(_SET_OUTCOME, change)
        return position

    def _append(self, connection: Connection, receipt_id: str, body: str) -> int:
        end = connection.execute(_ADVANCE).first()
        if end is None:
            self._database.check_format(connection)
            raise JournalError("the journal's format changed while it was being written")
        link = {"hash": stored.link(end.hash, body)}
        record = {"position": end.position, "receipt_id": stored.escaped(receipt_id), "body": body}
        connection.execute(_ADD_RECORD, record | link)
        connection.execute(_SET_HEAD, link)
        return int(end.position)
