"""The policies that a journal's receipts were judged under."""

from functools import lru_cache

from episem_guard.journal.archive import Archive
from episem_guard.journal.receipt import Receipt
from episem_guard.policy.compile import compile_policy
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.model import Rulebook


class StoredPolicies:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._by_digest = lru_cache(maxsize=64)(self._compile)

    def of(self, receipt: Receipt) -> Rulebook | None:
        """None if its policy is gone, has been altered, or lacks what the receipt names."""
        rulebook = self._by_digest(receipt.policy.digest)
        if rulebook is None or receipt.tool not in rulebook.commits:
            return None
        for record in receipt.facts:
            fact = rulebook.facts.get(record.name)
            if fact is None or set(fact.parameters) != record.subject.keys():
                return None
        return rulebook

    def _compile(self, digest: str) -> Rulebook | None:
        try:
            rulebook = compile_policy(self._archive.policy_text(digest) or "", "<stored policy>")
        except PolicyError:
            return None
        return rulebook if rulebook.digest == digest else None
