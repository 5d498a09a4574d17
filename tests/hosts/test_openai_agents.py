"""What is particular to `guard_agent`."""

import asyncio
import sys
from dataclasses import dataclass
from functools import partial

import pytest
from agents import (
    Agent,
    AgentHooks,
    HostedMCPTool,
    LocalShellTool,
    RunConfig,
    RunContextWrapper,
    RunInputQueue,
    Runner,
    SQLiteSession,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStdio

from episem_guard import Policy, PolicyError
from episem_guard.openai_agents import guard_agent
from tests.hosts.chats import PAUSED, OpenAIChat, Script
from tests.hosts.test_adapters import ASKING, DELEGATING, PAY, QUESTION, SMALL, TYPED
from tests.hosts.till import CONFIRMING, POLICY, Till

HAND_OVER = [("transfer_to_payer", {})]
SERVER = """
from fastmcp import FastMCP

def get_balance() -> dict:
    return {"balance": 100}

def audit(topic: str) -> dict:
    return {}

def pay(amount: float) -> str:
    if amount == 13:
        raise ValueError("The bank is away.")
    return "paid"

FastMCP("till", tools=[get_balance, audit, pay]).run(show_banner=False)
"""


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def start(request):
    return partial(OpenAIChat, streams=request.param)


def payer(till, *turns):
    tools = list(map(function_tool, till.tools()))
    return Agent("payer", model=Script(*turns).for_openai_agents(), tools=tools)


async def test_a_tool_gets_the_frameworks_context_and_rules_read_it():
    @dataclass
    class Caller:
        thread: str
        limit: int

    @function_tool
    def pay(ctx: RunContextWrapper[Caller], amount: int) -> str:
        return f"Paid {amount} of {ctx.context.limit}."

    script = Script([("pay", {"amount": 5})], [("pay", {"amount": 6})])
    agent = Agent("clerk", model=script.for_openai_agents(), tools=[pay])
    policy = Policy.parse(SMALL.replace("500", "context.limit"))
    guarded = guard_agent(agent, policy, thread=lambda caller: caller.thread)
    await Runner.run(guarded, "Pay.", context=Caller("t", 5))
    assert (script.told[0], "Broken rule" in script.told[1]) == ("Paid 5 of 5.", True)
    assert agent.tools == [pay]


async def test_a_crash_reaches_the_model_as_text_and_is_in_doubt(start):
    chat = start(POLICY, (till := Till()).tools())
    till.on_pay = lambda: 1 / 0
    assert await chat.say("Pay.", PAY) == "Done."
    assert ("error occurred" in chat.told[0], chat.outcomes()) == (True, ["in_doubt"])


async def test_a_commit_that_timed_out_is_not_to_be_tried_again():
    async def pay(amount: int) -> str:
        await asyncio.Event().wait()

    chat = OpenAIChat(SMALL, [function_tool(pay, timeout=1)])
    await chat.say("Pay.", PAY)
    assert ("Do not call it again" in chat.told[0], chat.outcomes()) == (True, ["in_doubt"])


async def test_always_approve_covers_no_later_call(start):
    chat = start(CONFIRMING, (till := Till()).tools())
    await chat.say("Pay.", [("pay", {"amount": 5})])
    await chat.resume(True, [("pay", {"amount": 6})], always_approve=True)
    assert (till.paid, [each.args for each in chat.guard.questions()]) == ([5], [{"amount": 6}])


async def test_a_state_that_was_never_saved_resumes_and_runs_once(start):
    chat = start(CONFIRMING, (till := Till()).tools())
    await chat.say("Pay.", [("pay", {"amount": 5})])
    for state in [chat.result.to_state() for _ in range(2)]:
        state.approve(state.get_interruptions()[0])
        assert await chat.run(state) == "Done."
    assert till.paid == [5]


@pytest.mark.parametrize("form", [lambda agent: agent, handoff], ids=["agent", "handoff"])
async def test_a_handoff_is_guarded(start, form):
    chat = start(POLICY, [], agent={"handoffs": [form(payer(till := Till(), PAY, PAY))]})
    await chat.say("Pay.", HAND_OVER)
    assert (till.paid, chat.outcomes()) == ([60], ["executed", "withheld"])


async def test_an_agent_that_was_handed_the_run_asks_both_people(start):
    other = payer(till := Till(), PAY, PAY)
    chat = start(POLICY + "    confirm: [{by: user}, {}]\n", [], agent={"handoffs": [other]})
    assert "Reply yes" in await chat.say("Pay.", HAND_OVER)
    chat.agent, first = chat.result.last_agent, chat.agent
    assert await chat.say("Yes") == PAUSED
    assert (await chat.resume(True), till.paid) == ("Done.", [60])
    assert chat.agent.guard is first.guard


async def test_a_summary_of_the_history_at_a_handoff_is_not_the_users_words(start):
    other = payer(till := Till(), [("pay", {"amount": 100})], [("pay", {"amount": 5})])
    chat = start(TYPED, Till().tools(), agent={"handoffs": [other]})
    config = RunConfig(nest_handoff_history=True)
    await chat.say("Pay 5.", [("get_balance", {})], HAND_OVER, run_config=config)
    assert till.paid == [5]


def as_tool(agent):
    return agent.as_tool("delegate", "Pays.")


def asking_for(text):
    return [("delegate", {"input": text})]


async def test_an_agent_as_a_tool_is_guarded_and_its_input_is_not_the_users(start):
    other = payer(till := Till(), [("pay", {"amount": 7})], [("pay", {"amount": 5})])
    chat = start(TYPED + DELEGATING, [as_tool(other)])
    await chat.say("Pay 5.", asking_for("Pay 7."))
    assert (till.paid, chat.outcomes()) == ([5], ["withheld", "executed"])


async def test_an_agent_as_a_tool_has_the_top_agent_ask_the_user(start):
    chat = start(ASKING + DELEGATING, [as_tool(payer(till := Till(), PAY, [], PAY))])
    assert (await chat.say("Pay.", asking_for("Pay."))).startswith(QUESTION)
    assert (await chat.say("Yes", asking_for("Pay.")), till.paid) == ("Done.", [60])


@pytest.mark.parametrize("answer", [True, False, {"type": "approve"}])
async def test_an_agent_as_a_tool_pauses_the_whole_run_for_a_reviewer(start, answer):
    chat = start(CONFIRMING + DELEGATING, [as_tool(payer(till := Till(), PAY))])
    assert await chat.say("Pay.", asking_for("Pay.")) == PAUSED
    if isinstance(answer, dict):
        chat.guard.answer(chat.guard.questions()[0].id, answer)
    assert await chat.resume(answer if isinstance(answer, bool) else None) == "Done."
    assert (till.paid, chat.guard.questions()) == ([60] if answer else [], [])


async def test_a_session_carries_the_conversation(start):
    chat, session = start(ASKING, (till := Till()).tools()), SQLiteSession("t")
    for text in ("Pay.", "Yes"):
        await chat.run(text, [PAY], context=chat.context, session=session)
    session.close()
    assert till.paid == [60]


async def test_a_message_that_is_queued_during_a_run_ends_a_yes(start):
    queue, requests = RunInputQueue(), []

    class Hooks(AgentHooks):
        async def on_tool_end(self, context, agent, tool, result):
            if tool.name == "audit":
                queue.add_input("Wait, no.")

        async def on_llm_start(self, context, agent, system_prompt, input_items):
            requests.append(input_items)

    chat = start(ASKING, (till := Till()).tools(), agent={"hooks": Hooks()})
    question = await chat.say("Pay.", PAY)
    turns = [("audit", {"topic": "x"})], PAY
    assert await chat.say("Yes", *turns, run_config=RunConfig(input_queue=queue)) == question
    assert (till.paid, len(requests)) == ([], 3)


async def test_a_clone_and_a_tool_that_is_added_later_are_guarded():
    def wire(amount: float) -> str:
        raise AssertionError

    chat = OpenAIChat(POLICY, (till := Till()).tools())
    chat.agent = chat.agent.clone(instructions="Be brief.")
    chat.agent.tools.append(function_tool(wire))
    await chat.say("Pay.", [("wire", {"amount": 1})], PAY, PAY)
    assert ("does not classify" in chat.told[0], till.paid) == (True, [60])


async def test_the_tools_of_an_mcp_server_are_guarded():
    async with MCPServerStdio(
        {"command": sys.executable, "args": ["-c", SERVER]}, client_session_timeout_seconds=120
    ) as server:
        chat = OpenAIChat(POLICY, [], agent={"mcp_servers": [server]})
        await chat.say("Pay.", *([("pay", {"amount": each})] for each in (60, 101, 13)))
        server.max_retry_attempts = 1
        with pytest.raises(PolicyError, match="might run twice"):
            await chat.say("Pay.")
    assert chat.outcomes() == ["executed", "withheld", "in_doubt"]


def test_a_commit_is_not_offered_to_the_models_provider():
    config = {"type": "mcp", "server_label": "bank", "server_url": "https://bank.invalid/mcp"}
    with pytest.raises(PolicyError, match="provider to run"):
        OpenAIChat(POLICY, [*Till().tools(), HostedMCPTool(config)])


async def test_a_mistake_in_setting_it_up_is_named():
    chat = OpenAIChat(POLICY, Till().tools())
    with pytest.raises(ValueError, match="has a guard"):
        guard_agent(chat.agent, Policy.parse(POLICY), thread=str)
    with pytest.raises(TypeError, match="thread must be"):
        guard_agent(payer(Till()), Policy.parse(POLICY), thread="t")
    chat.context["thread"] = None
    with pytest.raises(ValueError, match="conversation's id"):
        await chat.say("Pay.", PAY)


def test_a_local_tool_that_is_not_a_function_must_be_unguarded():
    tools = [*Till().tools(), LocalShellTool(executor=lambda request: "")]
    with pytest.raises(PolicyError, match="not a function tool"):
        OpenAIChat(POLICY, tools)
    assert OpenAIChat(POLICY + "unguarded: [local_shell]\n", tools).agent.tools[-1] is tools[-1]


async def test_one_pause_serves_the_tool_and_an_answer_in_the_inbox(start):
    *reads, pay = (till := Till()).tools()
    chat = start(CONFIRMING, [*reads, OpenAIChat.needing_approval(pay)])
    await chat.say("Pay.", PAY)
    chat.guard.answer(chat.guard.questions()[0].id, {"type": "approve"})
    assert (await chat.resume(), till.paid) == (PAUSED, [])
    assert (await chat.resume(True), till.paid) == ("Done.", [60])
