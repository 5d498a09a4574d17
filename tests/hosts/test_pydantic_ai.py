"""What is particular to `GuardCapability`."""

import asyncio

import pytest
from fastmcp import FastMCP
from pydantic_ai import (
    Agent,
    DeferredToolResults,
    ModelRetry,
    PartStartEvent,
    RunContext,
    Tool,
    ToolApproved,
    ToolDefinition,
    UserError,
)
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.native_tools import MCPServerTool
from pydantic_ai.toolsets import ExternalToolset, FunctionToolset

from episem_guard import Policy, PolicyError
from episem_guard.pydantic_ai import GuardCapability
from tests.hosts.chats import PAUSED, PydanticChat, Script
from tests.hosts.test_adapters import ASKING, PAY, QUESTION, SMALL, TYPED
from tests.hosts.till import CONFIRMING, POLICY, Till


async def test_a_decorated_tool_is_guarded_and_gets_the_frameworks_context():
    chat = PydanticChat(SMALL, [])

    @chat.agent.tool
    def pay(ctx: RunContext[dict], amount: int) -> str:
        return f"{ctx.deps['org']} paid {amount}."

    await chat.say("Pay.", [("pay", {"amount": 5})], [("pay", {"amount": 501})])
    assert (chat.told[0], chat.outcomes()) == ("acme paid 5.", ["executed", "withheld"])


async def test_a_toolset_of_one_run_is_guarded():
    chat = PydanticChat(POLICY, [])
    await chat.say("Pay.", PAY, PAY, toolsets=[FunctionToolset((till := Till()).tools())])
    assert till.paid == [60]


@pytest.mark.parametrize(("policy", "pauses"), [(POLICY, 1), (CONFIRMING, 2)])
async def test_a_toolset_that_requires_approval_still_asks(policy, pauses):
    *reads, pay = (till := Till()).tools()
    toolsets = [FunctionToolset([pay]).approval_required()]
    chat = PydanticChat(policy, reads, agent={"toolsets": toolsets})
    ending = await chat.say("Pay.", PAY)
    for _ in range(pauses):
        assert (ending, till.paid) == (PAUSED, [])
        ending = await chat.resume(True)
    assert (ending, till.paid) == ("Done.", [60])


@pytest.mark.parametrize(("amount", "paid"), [(5, [5]), (500, [])])
async def test_an_approval_can_name_its_reviewer_and_change_the_arguments(amount, paid):
    chat = PydanticChat(CONFIRMING + "caller: context.user_id\n", (till := Till()).tools())
    await chat.say("Pay.", [("pay", {"amount": 60}, "c")])
    assert chat.output.metadata["c"]["question"] == chat.guard.questions()[0].text
    results = DeferredToolResults(
        approvals={"c": ToolApproved(override_args={"amount": amount})},
        metadata={"c": {"reviewer": "manager"}},
    )
    await chat.say(None, deferred_tool_results=results)
    assert (till.paid, chat.guard.receipts()[0].approval.reviewer) == (paid, "manager")


async def test_a_tools_retry_reaches_the_model():
    def pay(amount: int) -> str:
        if amount == 1:
            raise ModelRetry("Too little.")
        return "Paid."

    chat = PydanticChat(SMALL, [pay])
    await chat.say("Pay.", [("pay", {"amount": 1})], [("pay", {"amount": 2})])
    assert (chat.told, chat.outcomes()) == (["Too little.", "Paid."], ["in_doubt", "executed"])


async def test_a_commit_that_timed_out_is_not_to_be_tried_again():
    async def pay(amount: int) -> str:
        await asyncio.Event().wait()

    chat = PydanticChat(SMALL, [Tool(pay, timeout=0.01)])
    await chat.say("Pay.", PAY)
    assert ("Do not call it again" in chat.told[0], chat.outcomes()) == (True, ["in_doubt"])


async def test_the_users_question_is_in_the_stream_of_events():
    chat = PydanticChat(ASKING, Till().tools())
    chat.script.turns = [PAY]
    async with chat.agent.run_stream_events("Pay.", deps=chat.context) as stream:
        events = [event async for event in stream]
    parts = [event.part for event in events if isinstance(event, PartStartEvent)]
    assert parts[-1].content == events[-1].result.output
    assert parts[-1].content.startswith(QUESTION)


async def test_the_history_carries_the_conversations_id():
    chat = PydanticChat(ASKING, (till := Till()).tools())
    chat.script.turns = [PAY]
    first = await chat.agent.run("Pay.", deps=chat.context)
    await chat.agent.run("Yes", deps=chat.context)
    assert till.paid == []
    await chat.agent.run("Yes", message_history=first.all_messages(), deps=chat.context)
    assert till.paid == [60]


async def test_a_message_that_is_queued_during_a_run_is_not_passed_over():
    chat = PydanticChat(TYPED, (till := Till()).tools())
    chat.script.turns = [[("get_balance", {})], [("pay", {"amount": 7})]]
    async with chat.agent.iter("Pay 5.", deps=chat.context) as run:
        async for node in run:
            if Agent.is_call_tools_node(node) and len(chat.script.turns) == 1:
                run.enqueue("No, 7.")
    assert (till.paid, chat.guard.receipts()[0].verdict) == ([], "unknown")


async def test_the_tools_of_an_mcp_server_are_guarded():
    chat = PydanticChat(POLICY, [])
    server = FastMCP("till", tools=(till := Till()).tools())
    await chat.say("Pay.", PAY, PAY, toolsets=[MCPToolset(server)])
    assert (till.paid, chat.outcomes()) == ([60], ["executed", "withheld"])


async def test_a_commit_cannot_be_an_output_function():
    tools = (till := Till()).tools()
    chat = PydanticChat(POLICY, tools, agent={"output_type": tools[-1]})
    with pytest.raises(PolicyError, match="output function"):
        await chat.say("Pay.", [("final_result", {"amount": 500})])
    assert till.paid == []


async def test_a_commit_is_not_offered_to_the_models_provider():
    served = MCPServerTool(id="bank", url="https://bank.invalid/mcp", allowed_tools=["pay"])
    capabilities = [GuardCapability(Policy.parse(POLICY)), NativeTool(served)]
    agent = Agent(Script().for_pydantic_ai(), tools=Till().tools(), capabilities=capabilities)
    with pytest.raises(PolicyError, match="provider to run"):
        await agent.run("Pay.")


async def test_an_agent_that_cannot_pause_is_told_what_it_lacks():
    chat = PydanticChat(CONFIRMING, (till := Till()).tools(), agent={"output_type": str})
    with pytest.raises(UserError, match="DeferredToolRequests"):
        await chat.say("Pay.", PAY)
    assert till.paid == []


async def test_an_external_tool_must_be_unguarded():
    toolsets = [ExternalToolset([ToolDefinition(name="pay")])]
    with pytest.raises(PolicyError, match="external tool"):
        await PydanticChat(SMALL, []).say("Pay.", toolsets=toolsets)
