from pathlib import Path

import pytest

from episem_guard.journal.opening import open_existing
from tests.mcp.adapters import script
from tests.mcp.clients import PROTOCOLS, PROXY

POLICY = Path(__file__).with_name("bank.yaml")


class Bank:
    """`bank_server.py` behind a proxy, and what both left on disk."""

    def __init__(self, folder):
        self.file = folder / "log"
        self.file.touch()
        self.journal = f"sqlite:///{folder / 'receipts.db'}"

    def command(self, *options, policy=POLICY):
        server = script("bank_server.py", self.file)
        return [*PROXY, str(policy), "--journal", self.journal, *options, "--", *server]

    @property
    def log(self):
        return self.file.read_text().splitlines()

    @property
    def outcomes(self):
        journal = open_existing(self.journal)
        try:
            return [(receipt.tool, receipt.outcome) for receipt in journal.receipts()]
        finally:
            journal.close()


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param
