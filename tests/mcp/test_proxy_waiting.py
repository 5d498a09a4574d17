"""The proxy while it waits: for a slow server, for a person, or for a cancelled commit to end."""

import asyncio
from contextlib import asynccontextmanager
from functools import partial

import anyio
import pytest

pytest.importorskip("mcp.server.mcpserver", reason="the proxy itself needs SDK 2")

from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel

from episem_guard import Policy
from episem_guard.guard.settings import Options, set_up
from episem_guard.hosts.mcp.config import ServerError
from episem_guard.hosts.mcp.requester import PATIENCE
from tests.mcp.clients import YES, Person, said, until
from tests.mcp.in_process import proxied

POLICY = """
version: 2
name: till
facts:
  balance: {schema: {type: integer}, from: [{tool: get_balance, value: result}]}
commits:
  pay: {rules: {covered: args.amount <= balance()}, confirm: {when: args.amount == 99}}
"""


class Sure(BaseModel):
    pass


class Till:
    def __init__(self, before_paying=None):
        self.balance, self.begun = 100, 0
        self.server = MCPServer("till", log_level="CRITICAL")
        self.shared = set_up(Policy.parse(POLICY), Options(), None, {})

        @self.server.tool()
        async def get_balance() -> int:
            return self.balance

        @self.server.tool()
        async def pay(amount: int, ctx: Context) -> str:
            self.begun += 1
            if before_paying:
                await before_paying(ctx)
            self.balance -= amount
            return "paid"

    @asynccontextmanager
    async def client(self, **options):
        async with proxied({"till": self.server}, self.shared, **options) as client:
            yield client

    @property
    def outcomes(self):
        return [receipt.outcome for receipt in self.shared.journal.receipts()]


@pytest.fixture
def clock(monkeypatch):
    """Lets a test skip ahead, so that nothing depends on how fast the machine is."""
    loop_time, skipped = asyncio.BaseEventLoop.time, [0]
    monkeypatch.setattr(asyncio.BaseEventLoop, "time", lambda loop: loop_time(loop) + skipped[0])

    async def skip(seconds):
        await asyncio.sleep(0.05)
        skipped[0] += seconds
        await asyncio.sleep(0.05)

    return skip


async def test_a_commit_that_hangs_is_in_doubt_and_the_server_is_told_to_stop(clock):
    stopped = asyncio.Event()

    async def hang(ctx):
        try:
            await clock(61)
            await anyio.sleep_forever()
        finally:
            stopped.set()

    async with (till := Till(hang)).client() as client:
        assert "no answer and no progress for 60 s" in await said(client, "pay", amount=1)
        await stopped.wait()
        assert await said(client, "get_balance") == "100"
    assert till.outcomes == ["in_doubt"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_server_that_reports_progress_or_waits_for_a_person_is_not_hanging(clock, mode):
    async def dawdle(ctx):
        for step in range(3):
            await clock(40)
            await ctx.report_progress(step)
        await ctx.elicit("Sure?", Sure)

    async def slow_person(context, params):
        await clock(300)
        return types.ElicitResult(action="accept", content={})

    async with (till := Till(dawdle)).client(mode=mode, elicitation_callback=slow_person) as client:
        assert await said(client, "pay", amount=1) == "paid"
    assert (till.begun, till.outcomes) == (1, ["executed"])


async def test_a_servers_question_that_is_never_answered_frees_the_scope(clock):
    till = Till(lambda ctx: ctx.elicit("Sure?", Sure))
    async with till.client(elicitation_callback=Person({})) as client:
        asked = await client.session.call_tool("pay", {"amount": 1}, allow_input_required=True)
        await clock(PATIENCE), await clock(10)
        await until(lambda: not till.shared.queues._waiting)
        yes = dict.fromkeys(asked.input_requests, types.ElicitResult(action="accept", content={}))
        late = await client.call_tool(
            "pay", {"amount": 1}, input_responses=yes, request_state=asked.request_state
        )
        assert late.is_error and "in_doubt" in late.content[0].text
        assert await said(client, "pay", amount=2) == "paid"
    assert (till.balance, till.outcomes) == (98, ["in_doubt", "executed"])


async def test_an_approval_is_for_one_call_and_one_run():
    async with (till := Till()).client(elicitation_callback=Person()) as client:
        send = partial(client.session.call_tool, "pay", allow_input_required=True)
        asked = await send({"amount": 99})
        state, answer = asked.request_state, types.ElicitResult(action="accept", content=YES)
        yes = {"input_responses": dict.fromkeys(asked.input_requests, answer)}
        for unasked in ({}, {"request_state": "made up"}):
            assert (await send({"amount": 99}, **yes, **unasked)).input_requests
        for _ in range(2):
            assert (await send({"amount": 99}, **yes, request_state=state)).content[
                0
            ].text == "paid"
    assert (till.begun, till.outcomes) == (1, ["executed"])


async def test_a_client_that_fails_to_ask_has_not_approved():
    async def broken(context, params):
        return types.ErrorData(code=types.INTERNAL_ERROR, message="no screen")

    async with (till := Till()).client(mode="legacy", elicitation_callback=broken) as client:
        assert "cannot ask" in await said(client, "pay", amount=99)
    assert (till.begun, till.outcomes) == (0, ["withheld"])


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize(
    "content", [None, {}, {"approve": False}, {"approve": "true"}, {"approve": 1}]
)
async def test_a_form_that_is_accepted_without_a_yes_approves_nothing(mode, content):
    async def accept(context, params):
        assert params.requested_schema["required"] == ["approve"]
        return types.ElicitResult(action="accept", content=content)

    async with (till := Till()).client(mode=mode, elicitation_callback=accept) as client:
        assert (await said(client, "pay", amount=99)).startswith("ERROR")
    assert (till.begun, till.outcomes) == (0, ["withheld"])


@pytest.mark.parametrize("asker", ["guard", "server"])
async def test_two_equal_calls_that_await_an_answer_are_two_calls(asker):
    till = Till(None if asker == "guard" else lambda ctx: ctx.elicit("Sure?", Sure))
    till.balance, arguments = 1000, {"amount": 99 if asker == "guard" else 1}
    async with till.client(elicitation_callback=Person(YES)) as client:
        send = partial(client.session.call_tool, "pay", arguments, allow_input_required=True)
        for asked in [await send(), await send()]:
            yes = types.ElicitResult(action="accept", content=YES)
            answers = dict.fromkeys(asked.input_requests, yes)
            result = await client.call_tool(
                "pay", arguments, input_responses=answers, request_state=asked.request_state
            )
            assert result.content[0].text == "paid"
    assert till.outcomes == ["executed"] * 2


async def test_a_withheld_read_tells_the_client_nothing_through_its_progress():
    server, heard = MCPServer("files"), []

    @server.tool()
    async def get_owner(ctx: Context) -> int:
        await ctx.report_progress(1, message="It is 7.")
        await anyio.sleep(0.01)
        return 7

    async def hear(*progress):
        heard.append(progress)

    policy = Policy.parse("""
        version: 2
        name: files
        facts: {owner: {schema: {type: integer}, from: [{tool: get_owner, value: result}]}}
        reads: {get_owner: {rules: {own: owner() == 1}}}
    """)
    shared = set_up(policy, Options(), None, {})
    async with proxied({"files": server}, shared) as client:
        result = await client.call_tool("get_owner", progress_callback=hear)
    assert (result.is_error, "7" in result.content[0].text, heard) == (True, False, [])


async def test_two_servers_with_one_tool_name_are_refused():
    with pytest.raises(ServerError, match=r"'a' and 'b' both have a tool .*prefix"):
        async with proxied({"a": Till().server, "b": Till().server}, Till().shared):
            pass
