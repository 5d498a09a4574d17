import sys

import pytest
from typer.testing import CliRunner

from episem_guard.cli.main import app


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in an empty folder. A traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)
