"""The policies that a journal's receipts were judged under."""

from episem_guard.journal.archive import Archive
from episem_guard.journal.receipt import Receipt
from episem_guard.policy.model import Rulebook


class StoredPolicies:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def of(self, receipt: Receipt) -> Rulebook | None:
        """None if its policy is gone, has been altered, or lacks what the receipt names."""
        rulebook = self._archive.rulebook(receipt.policy.digest)
        if rulebook is None:
            return None
        if receipt.tool not in (rulebook.commits if receipt.kind == "commit" else rulebook.reads):
            return None
        for record in receipt.facts:
            fact = rulebook.facts.get(record.name)
            if fact is None or set(fact.parameters) != record.subject.keys():
                return None
        return rulebook
