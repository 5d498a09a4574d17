"""Writing a receipt's first record, and saying why it was refused."""

from episem_guard.journal import chain
from episem_guard.journal.backend import RefusedError, Step
from episem_guard.journal.base import Entry, JournalError, digest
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
        try:
            self._database.run("durable", *steps)
        except RefusedError:
            self._database.check_format()
            key = entry.run_key
            if key is not None and self._database.rows(BY_RUN_KEY, run_key=digest(key)):
                raise JournalError("this call is already in the journal") from None
            raise JournalError("the lock was lost while the call was being judged") from None
        self._stored_policies.add(policy)
