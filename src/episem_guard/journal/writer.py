"""Writing a receipt's first record, and saying why it was refused."""

from episem_guard.journal import chain, events
from episem_guard.journal.backend import RefusedError, Step
from episem_guard.journal.base import ConflictError, Entry, JournalError, digest, thread_of
from episem_guard.journal.database import Database

BY_RUN_KEY = "SELECT receipt_id FROM episem_receipts WHERE run_key = :run_key"


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._stored_policies: set[str] = set()

    def write(self, entry: Entry, steps: list[Step]) -> None:
        policy = entry.receipt.policy.digest
        if policy not in self._stored_policies:
            steps = [*steps, chain.add_policy(entry)]
        if conflicts := events.conflicts(entry):
            thread_id = thread_of(entry.receipt)
            steps = [
                events.take_turns(digest(thread_id)),
                *(chain.require(f"NOT EXISTS ({query})", values) for query, values in conflicts),
                *events.adding(thread_id, entry.events, replace=False),
                *steps,
            ]
        try:
            self._database.run("durable", *steps)
        except RefusedError:
            self._database.check_format()
            key = entry.run_key
            if key is not None and self._database.rows(BY_RUN_KEY, run_key=digest(key)):
                raise JournalError("this call is already in the journal") from None
            if conflicts and any(self._database.run("read", *conflicts)):
                raise ConflictError from None
            raise JournalError("the lock was lost while the call was being judged") from None
        self._stored_policies.add(policy)
