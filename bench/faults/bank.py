"""The outside world of a fault run: a file of credits and payments that knows no journal.

It refuses nothing, so an overspend or a repeat stays on record.
"""

import json
import os
from itertools import accumulate
from pathlib import Path


class Bank:
    def __init__(self, file: Path) -> None:
        self._file = file

    def post(self, reference: str, amount: int) -> None:
        """A credit is positive. One appending write, which a kill cannot cut in half."""
        descriptor = os.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, f"{json.dumps([reference, amount])},\n".encode())
        finally:
            os.close(descriptor)

    def postings(self) -> list[tuple[str, int]]:
        complete = self._file.read_text().rpartition(",\n")[0]
        return json.loads(f"[{complete}]")

    def credits(self) -> dict[str, int]:
        return {reference: amount for reference, amount in self.postings() if amount > 0}

    def payments(self) -> list[str]:
        return [reference for reference, amount in self.postings() if amount < 0]

    def balances(self) -> list[int]:
        return list(accumulate(amount for _, amount in self.postings()))
