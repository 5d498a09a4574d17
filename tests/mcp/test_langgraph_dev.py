"""LangGraph's development server builds the graph for every run, and refuses blocking I/O."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from langgraph_sdk import get_client

from tests.mcp.clients import free_port, is_listening, until

PROGRAM = Path(sys.executable).with_name("langgraph")
QUIET = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
POLICY = """
version: 2
name: payments
facts:
  limit: {schema: {type: integer}, from: [{tool: get_limit, value: result.limit}]}
commits:
  pay:
    rules:
      within_limit: sum(history.pay.map(p, p.args.amount) + [args.amount]) <= limit()
  refund: {confirm: true}
"""
GRAPH = '''
from langchain.agents import create_agent

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call

def get_limit() -> dict:
    """The limit."""
    return {"limit": 100}

def pay(amount: int) -> str:
    """Pay."""
    return "paid"

async def refund(amount: int) -> str:
    """Refund."""
    return "refunded"

def do_as_told(messages):
    return call(messages[-1].text, amount=60) if messages[-1].type == "human" else "Done."

async def graph():
    guard = EvidenceGuard("policy.yaml", journal="sqlite:///receipts.db")
    return create_agent(ScriptedModel(do_as_told), [get_limit, pay, refund], middleware=[guard])

async def parsed():
    guard = EvidenceGuard(Policy.parse("{version: 2, name: parsed, commits: {pay: {}}}"))
    return create_agent(ScriptedModel(do_as_told), [pay], middleware=[guard])

async def asking():
    policy = Policy.parse("{version: 2, name: asking, commits: {pay: {confirm: {by: user}}}}")
    guard = EvidenceGuard(policy, journal="sqlite:///asking.db")
    return create_agent(ScriptedModel(do_as_told), [pay], middleware=[guard])
'''


@pytest.fixture
def server(tmp_path):
    if not PROGRAM.exists():
        pytest.skip("langgraph-cli[inmem] is not installed; .ci/run has it in a second environment")
    graphs = {
        "agent": "./agent.py:graph",
        "parsed": "./agent.py:parsed",
        "asking": "./agent.py:asking",
    }
    settings = {"dependencies": ["."], "graphs": graphs}
    (tmp_path / "langgraph.json").write_text(json.dumps(settings))
    (tmp_path / "policy.yaml").write_text(POLICY)
    (tmp_path / "agent.py").write_text(GRAPH)
    port = free_port()
    command = [PROGRAM, "dev", "--no-browser", "--no-reload", "--port", str(port)]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LANG")} | QUIET
    process = subprocess.Popen(command, cwd=tmp_path, env=environment)
    yield port
    process.kill()
    process.wait()


async def test_an_async_factory_builds_the_guard_from_a_file_and_a_journal(server):
    await until(lambda: is_listening(server))
    async with get_client(url=f"http://127.0.0.1:{server}", api_key=None) as client:
        thread = (await client.threads.create())["thread_id"]

        async def run(text=None, **options):
            given = text and {"messages": [{"role": "user", "content": text}]}
            return await client.runs.wait(thread, "agent", input=given, **options)

        assert (await run("pay"))["messages"][-2]["content"] == "paid"
        assert "within_limit" in (await run("pay"))["messages"][-2]["content"]
        assert "__interrupt__" in await run("refund")
        approved = await run(command={"resume": {"decisions": [{"type": "approve"}]}})
        assert approved["messages"][-2]["content"] == "refunded"


async def test_an_async_factory_parses_a_policy(server):
    await until(lambda: is_listening(server))
    async with get_client(url=f"http://127.0.0.1:{server}", api_key=None) as client:
        given = {"messages": [{"role": "user", "content": "pay"}]}
        state = await client.runs.wait(None, "parsed", input=given)
    assert state["messages"][-2]["content"] == "paid"


async def test_a_users_yes_runs_the_call_once(server):
    await until(lambda: is_listening(server))
    async with get_client(url=f"http://127.0.0.1:{server}", api_key=None) as client:
        thread = (await client.threads.create())["thread_id"]

        async def say(text):
            given = {"messages": [{"role": "user", "content": text}]}
            state = await client.runs.wait(thread, "asking", input=given)
            return [message["content"] for message in state["messages"]]

        asked = await say("pay")
        assert "amount: 60" in asked[-1] and "paid" not in asked
        assert [(await say("Yes")).count("paid") for _ in range(2)] == [1, 1]
