"""A question from an MCP server, or from the proxy, in the middle of a LangChain agent's commit."""

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from episem_guard import EvidenceGuard
from episem_guard.scripted import ScriptedModel, call
from tests.mcp.adapters import SDK, langchain_tools, script
from tests.mcp.clients import YES, Person
from tests.mcp.conftest import POLICY

GO, THREAD = {"messages": [("user", "Go.")]}, {"configurable": {"thread_id": "t"}}
needs_interrupts = pytest.mark.skipif(SDK == 1, reason="only langchain.mcp asks by interrupt")


def agent_of(tools, calls, *middleware):
    model = ScriptedModel(calls)
    return create_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())


def accepting(state, content):
    (request,) = state["__interrupt__"][0].value["requests"]
    return Command(resume={"responses": {request["key"]: {"action": "accept", "content": content}}})


@needs_interrupts
async def test_a_commit_that_asks_by_interrupt_finishes_once(bank):
    guard = EvidenceGuard(POLICY)
    async with langchain_tools(script("bank_server.py", bank.file)) as tools:
        agent = agent_of(tools, [call("transfer", amount=7)], guard)
        asked = await agent.ainvoke(GO, THREAD)
        await agent.ainvoke(accepting(asked, {"text": "rent"}), THREAD)
    assert bank.log == ["transferred 7 as rent"]
    assert [receipt.outcome for receipt in guard.receipts()] == ["failed", "executed"]


@pytest.mark.skipif(SDK != 1, reason="only langchain-mcp-adapters asks by callback")
async def test_a_commit_that_asks_by_callback_finishes_once(bank):
    from langchain_mcp_adapters.callbacks import Callbacks

    guard, person = EvidenceGuard(POLICY), Person({"text": "rent"})
    callbacks = Callbacks(on_elicitation=lambda context, params, _: person(context, params))
    async with langchain_tools(script("bank_server.py", bank.file), callbacks=callbacks) as tools:
        await agent_of(tools, [call("transfer", amount=7)], guard).ainvoke(GO, THREAD)
    assert bank.log == ["transferred 7 as rent"]
    assert [receipt.outcome for receipt in guard.receipts()] == ["executed"]


@needs_interrupts
async def test_an_agent_answers_the_proxy_and_the_server_behind_it(bank):
    async with langchain_tools(bank.command()) as tools:
        agent = agent_of(tools, [call("refund", amount=1), call("transfer", amount=7)])
        state = await agent.ainvoke(GO, THREAD)
        for content in (YES, {"text": "rent"}):
            state = await agent.ainvoke(accepting(state, content), THREAD)
    assert bank.log == ["refunded 1", "transferred 7 as rent"]
    assert bank.outcomes == [("refund", "executed"), ("transfer", "executed")]


async def test_an_agent_is_guarded_by_the_proxy_alone(bank):
    async with langchain_tools(bank.command()) as tools:
        state = await agent_of(tools, [call("pay", amount=60)] * 2).ainvoke(GO, THREAD)
    assert bank.log == ["paid 60"]
    assert "The balance is too low." in state["messages"][-2].text
