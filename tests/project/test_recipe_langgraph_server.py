"""The recipe for LangGraph Server, on the real development server."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.mcp.clients import free_port, is_listening, until
from tests.project.pages import DOCS, blocks_of, follow

PROGRAM = Path(sys.executable).with_name("langgraph")
QUIET = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
BLOCKS = blocks_of(DOCS / "recipes" / "langgraph-server.md")


@pytest.fixture
async def port(tmp_path, monkeypatch):
    if not PROGRAM.exists():
        pytest.skip("langgraph-cli[inmem] is not installed; .ci/run has it in a second environment")
    monkeypatch.chdir(tmp_path)
    follow(block for block in BLOCKS if block.file)
    (command,) = (block.text for block in BLOCKS if block.text.startswith("langgraph dev"))
    port = free_port()
    process = subprocess.Popen(  # noqa: ASYNC220 (it returns at once)
        [PROGRAM, *shlex.split(command)[1:], "--no-reload", "--port", str(port)],
        env={k: v for k, v in os.environ.items() if not k.startswith("LANG")} | QUIET,
    )
    try:
        await until(lambda: is_listening(port))
        yield port
    finally:
        process.kill()
        process.wait()


def test_the_page_does_what_it_shows(port):
    rest = (block for block in BLOCKS if not block.file)
    assert follow(b._replace(text=b.text.replace(":2024", f":{port}")) for b in rest) == 1
