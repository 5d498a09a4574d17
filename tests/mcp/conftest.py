import json
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from episem_guard.journal.opening import open_existing
from tests.mcp.adapters import script
from tests.mcp.clients import PROTOCOLS, PROXY, free_port, is_listening, until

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


class Odd:
    """`odd_server.py`, and the folder that steers it."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        (folder / "log").touch()
        self.command = script("odd_server.py", folder)
        self.entry = {"command": self.command[0], "args": self.command[1:]}

    def set(self, name, value=True):
        (self.folder / name).write_text(json.dumps(value))

    @property
    def log(self):
        return (self.folder / "log").read_text().splitlines()

    @property
    def paid(self):
        return [int(line[5:]) for line in self.log if line.startswith("paid ")]

    @asynccontextmanager
    async def remote(self):
        port = free_port()
        with subprocess.Popen([*self.command, str(port)]) as self.process:  # noqa: ASYNC220
            try:
                await until(lambda: is_listening(port))
                self.entry = {"url": f"http://127.0.0.1:{port}/mcp"}
                yield
            finally:
                self.process.kill()


@pytest.fixture
def odd(tmp_path):
    return Odd(tmp_path / "odd")


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param
