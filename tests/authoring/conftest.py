import json
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from episem_guard.cli.main import app
from tests.authoring.store import BANK


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def servers(cli):
    entry = {"command": BANK[0], "args": BANK[1:]}
    Path("bank.json").write_text(json.dumps({"mcpServers": {"bank": entry}}))
    return "bank.json"


@pytest.fixture
def check(cli):
    def run(text, *options):
        Path("p.yaml").write_bytes(text.encode())
        result = cli("check", "p.yaml", "--json", *options)
        findings = json.loads(result.stdout)["findings"]
        assert result.exit_code == any(found["severity"] == "error" for found in findings)
        return findings

    return run


@pytest.fixture
def run_cases(cli):
    def run(cases, policy, *options):
        Path("p.yaml").write_bytes(policy.encode())
        Path("p.cases.yaml").write_bytes(cases.encode())
        return cli("test", "p.yaml", *options)

    return run


@pytest.fixture
def results(run_cases):
    def run(cases, policy):
        result = run_cases(cases, policy, "--json")
        assert result.exit_code < 2, result.stderr
        (found,) = json.loads(result.stdout)["policies"]
        assert result.exit_code == bool(found["failures"])
        return found

    return run
