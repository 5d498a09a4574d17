"""The proxy in front of servers that die, forget, refuse, answer late, or describe things oddly."""

import asyncio
import json
import shutil
import signal
import subprocess
from contextlib import asynccontextmanager, nullcontext
from datetime import UTC, datetime

import pytest

pytest.importorskip("mcp.server.mcpserver", reason="the proxy itself needs SDK 2")

from mcp import MCPError, types

from episem_guard import Edit, Policy
from episem_guard.evidence.context import read_context
from episem_guard.guard.questions import open_questions, record_answer
from episem_guard.guard.settings import Options, set_up
from episem_guard.hosts.mcp.config import ServerConfig
from episem_guard.hosts.mcp.listings import sifted
from episem_guard.hosts.mcp.proxy import Setup
from episem_guard.hosts.mcp.requester import CALL_ID
from tests.mcp.clients import PROXY, Person, said, until
from tests.mcp.conftest import Odd
from tests.mcp.in_process import fronting

POLICY = """
version: 2
name: odd
facts:
  balance: {schema: {type: integer}, max_age: 0s, from: [{tool: get_balance, value: result}]}
commits:
  pay:
    scope: "'bank'"
    rules: {covered: args.amount <= balance(), budget: size(history.pay) < 9}
unguarded: [cut, "tool_*", "other_*"]
"""
OWN_ORDERS = """
version: 2
name: orders
reads: {get_order: {rules: {own: args.id.startsWith('al-')}}}
"""
TOOL = {"inputSchema": {"type": "object"}}
both_protocols = pytest.mark.parametrize("mode", ["legacy", "auto"])
both_transports = pytest.mark.parametrize("is_remote", [False, True])


@pytest.fixture
def front(odd, tmp_path):
    """Each use is another run of the proxy, on one journal."""

    @asynccontextmanager
    async def front(policy=POLICY, *, others={}, **options):  # noqa: B006
        journal = f"sqlite:///{tmp_path / 'journal.db'}"
        shared = set_up(Policy.parse(policy), Options(linger=60), journal, {})
        entries = {"odd": odd.entry, **others}
        configs = {name: ServerConfig.model_validate(entry) for name, entry in entries.items()}
        front.journal, front.threads = shared.journal, shared.threads
        try:
            async with fronting(Setup(shared, configs, 60, {"user": "al"}), **options) as client:
                yield client
            front.receipts = shared.journal.receipts()
            front.outcomes = [receipt.outcome for receipt in front.receipts]
        finally:
            shared.journal.close()

    return front


async def names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def test_a_retry_after_the_server_died_is_told_the_truth_in_any_run(front, odd):
    async def pay(client):
        result = await client.call_tool("pay", {"amount": 5, "then": "die"}, meta={CALL_ID: "c"})
        return result.content[0].text

    async with front() as client:
        assert "may have acted" in await pay(client)
        assert "in_doubt" in await pay(client)
    async with front() as client:
        assert "in_doubt" in await pay(client)
    assert odd.paid == [5]


async def test_a_local_server_is_restarted_but_not_for_ever(front, odd):
    async with front() as client:
        for _ in range(6):
            assert "stopped" in await said(client, "pay", amount=1, then="die")
        assert "not sent" in (refusal := await said(client, "get_balance"))
    assert "5 restarts" in refusal and odd.log.count("started") == len(odd.paid) == 6


@pytest.mark.parametrize("status", [404, 400])
async def test_a_remote_server_that_forgot_its_session_gets_a_new_one(front, odd, status):
    odd.set("status for a lost session", status)
    async with odd.remote(), front(POLICY.replace("args.amount <= balance()", "'true'")) as client:
        odd.set("session", "second")
        answers = await asyncio.gather(said(client, "pay", amount=1), said(client, "get_balance"))
        assert answers[0] == "paid" and answers[1] in ("99", "100")
        odd.process.kill()
        odd.process.wait()
        assert "not sent" in await said(client, "pay", amount=2)
    assert (odd.paid, odd.log.count("started")) == ([1], 2)
    assert front.outcomes == ["executed", "failed"]


@pytest.mark.parametrize(
    ("status", "outcome"), [(401, "failed"), (403, "failed"), (429, "failed"), (504, "in_doubt")]
)
async def test_a_commit_that_was_turned_away_has_failed(front, odd, status, outcome):
    odd.set("status", status)
    async with odd.remote(), front() as client:
        first = await client.call_tool("pay", {"amount": 1}, meta={CALL_ID: "c"})
        odd.set("status", None)
        await client.call_tool("pay", {"amount": 1}, meta={CALL_ID: "c"})
    assert f"HTTP {status}" in first.content[0].text
    assert front.outcomes[0] == outcome and f"HTTP {status}" in front.receipts[0].error.message
    assert odd.paid == [1] * (outcome == "failed")


async def test_a_commit_that_needs_a_visit_to_a_page_can_be_made_again(front, odd):
    async with front(POLICY.replace("< 9", "< 1"), mode="legacy") as client:
        with pytest.raises(MCPError) as raised:
            await said(client, "pay", amount=1, then="sign in")
        odd.set("signed in")
        assert await said(client, "pay", amount=1, then="sign in") == "paid"
    assert raised.value.data["elicitations"][0]["url"] == "https://bank.example"
    assert front.outcomes == ["failed", "executed"]


@pytest.mark.parametrize("how", ["timeout", "cancel"])
@pytest.mark.parametrize("end", ["reply", "settle", "exit"])
async def test_what_an_abandoned_commit_changes_is_unknown_until_it_ends(front, odd, how, end):
    then = "wait" if end == "reply" else "wait and hush"
    async with front() as client:
        paying = asyncio.create_task(said(client, "pay", amount=60, then=then))
        await until(lambda: "waiting" in odd.log)
        if how == "cancel":
            paying.cancel()
        else:
            skip(61)
            assert "no answer" in await paying
        assert "Verdict: unknown" in await said(client, "pay", amount=60)
        odd.set("go")
        await until(lambda: odd.paid)
        if end == "settle":
            front.journal.settle(front.journal.receipts()[0].id, ran=True, by="Al", note="Seen.")
        while end != "exit" and "Verdict: deny" not in await said(client, "pay", amount=60):
            assert len(front.journal.receipts()) < 50
    async with front() as client:
        assert await said(client, "pay", amount=40) == "paid"
    assert odd.paid == [60, 40]


def skip(seconds):
    """Moves the loop's clock on, for good."""
    loop = asyncio.get_running_loop()
    time = loop.time
    loop.time = lambda: time() + seconds


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
async def test_a_signal_in_the_middle_of_a_commit_lets_nothing_overdraw(
    front, odd, tmp_path, number
):
    (tmp_path / "p.yaml").write_text(POLICY)
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}}
    opening["clientInfo"] = {"name": "by hand", "version": "1"}
    call = {"name": "pay", "arguments": {"amount": 60, "then": "wait"}}
    async with odd.remote():
        (tmp_path / "s.json").write_text(json.dumps({"mcpServers": {"odd": odd.entry}}))
        command = [*PROXY, "p.yaml", "--config", "s.json", "--journal", "sqlite:///journal.db"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        proxy = await asyncio.create_subprocess_exec(*command, cwd=tmp_path, **pipes)
        for method, params in (("initialize", opening), ("tools/call", call)):
            request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            proxy.stdin.write(json.dumps(request).encode() + b"\n")
        await until(lambda: "waiting" in odd.log)
        proxy.send_signal(number)
        if number == signal.SIGTERM:
            odd.set("go")
        printed, status = await proxy.stdout.read(), await proxy.wait()
        async with front() as client:
            refusal = await said(client, "pay", amount=60)
    if number == signal.SIGTERM:
        assert (status, b"paid" in printed, "Verdict: deny" in refusal) == (0, True, True)
    else:
        assert "Verdict: unknown" in refusal


async def test_what_the_model_read_counts_after_other_users_took_its_place_in_memory(front, odd):
    async with front(POLICY.replace("max_age: 0s", "max_age: 1h, read_by: agent")) as client:
        assert "Verdict: unknown" in await said(client, "pay", amount=1)
        await client.call_tool("get_balance")
        front.threads.limit = 1
        other = front.threads.of("another user", read_context({}))
        assert list(front.threads._threads.values()) == [other]
        assert await said(client, "pay", amount=1) == "paid"


@both_protocols
async def test_with_a_caller_the_clients_user_is_no_reviewer(front, odd, mode):
    policy = POLICY.replace("    scope:", "    confirm: true\n    scope:") + "caller: context.user"
    async with front(policy, mode=mode, elicitation_callback=Person()) as client:
        assert "again later" in await said(client, "pay", amount=50)
        (question,) = open_questions(front.journal, now := datetime.now(UTC))
        record_answer(front.journal, question.id, Edit({"amount": 5}, reviewer="bo"), now)
        assert "reviewer" in await said(client, "pay", amount=50)
    assert odd.paid == [5]


@both_protocols
async def test_an_odd_tool_costs_no_other(front, odd, caplog, mode):
    odd.set(
        "tools",
        [
            {"name": "tool_untyped", "inputSchema": {"properties": {"n": {"type": "integer"}}}},
            {"name": "tool_bare"},
            {"name": "tool_list", **TOOL, "outputSchema": {"type": "array"}},
            {"name": "tool_cut", **TOOL, "description": "Smiles \ud83d"},
            {"name": "tool_broken", "inputSchema": {"type": "string"}},
            {"name": "tool_off", **TOOL},
            "no tool at all",
        ],
    )
    odd.entry["disabledTools"] = ["tool_off"]
    policy = POLICY.replace("commits:", "commits:\n  tool_broken: {confirm: true}")
    async with front(policy, mode=mode) as client:
        usable = ["tool_untyped", "tool_bare", "tool_list", "tool_cut"]
        assert [name for name in await names(client) if name.startswith("tool_")] == usable
        assert [await said(client, name) for name in usable] == ["done"] * 4
        assert "does not accept" in await said(client, "tool_untyped", n="one")
        assert "describes it wrongly (inputSchema.type" in await said(client, "tool_broken")
        assert "disabled" in await said(client, "tool_off")
    assert "'tool_broken' of the MCP server 'odd' is left out" in caplog.text


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
@pytest.mark.parametrize("execution", [5, {"taskSupport": "never"}])
def test_a_tool_with_an_odd_field_of_any_protocol_is_left_out(version, execution):
    good, left_out = {"name": "good", **TOOL}, {}
    page = {"tools": [good, {"name": "odd", **TOOL, "execution": execution}]}
    page |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    assert sifted("tools/list", version, page, left_out.__setitem__)["tools"] == [good]
    assert left_out["odd"].startswith("execution")


async def test_a_page_that_is_null_is_empty(front, odd):
    tools = [{"name": name, **TOOL} for name in ("get_balance", "pay")]
    odd.set("pages", {"first": {"tools": tools, "nextCursor": "next"}, "next": {"tools": None}})
    async with front() as client:
        assert await names(client) == ["get_balance", "pay"]


async def test_a_reply_whose_id_is_text_ends_its_request(front, odd):
    odd.set("ids as text", True)
    async with front() as client:
        assert [await said(client, "pay", amount=10) for _ in range(2)] == ["paid", "paid"]
    assert front.outcomes == ["executed", "executed"]


async def test_an_odd_tool_is_left_out_of_a_reply_whose_id_is_text(front, odd):
    odd.set("ids as text", True)
    odd.set("tools", [{"name": "tool_broken", "inputSchema": {"type": "string"}}])
    async with front() as client:
        assert {"pay", "tool_broken"} & set(await names(client)) == {"pay"}


@pytest.mark.parametrize(("second", "third"), [("", None), ("next", "next"), ("next", "")])
async def test_every_page_is_read_once(front, odd, second, third):
    first = {"tools": [{"name": "get_balance", **TOOL}], "nextCursor": second}
    last = {"tools": [{"name": "pay", **TOOL}], "nextCursor": third}
    odd.set("pages", {"first": first, "": first, second: last})
    async with front() as client:
        assert await names(client) == ["get_balance", "pay"]
        with pytest.raises(MCPError, match="Invalid cursor") as raised:
            await client.list_tools(cursor="next")
    assert raised.value.code == types.INVALID_PARAMS


@both_transports
async def test_a_reply_that_is_cut_inside_an_emoji_arrives(front, odd, is_remote):
    async with odd.remote() if is_remote else nullcontext(), front() as client:
        assert await said(client, "cut") == "Thanks \ufffd, \U0001f600 and \\ud83d"


async def test_a_resource_that_no_server_lists_is_found(front, odd, tmp_path):
    other = Odd(tmp_path / "other")
    odd.set("has", ["ui://"])
    other.set("has", ["ui://", "link://"])
    other.set("tools", [{"name": "show", **TOOL, "_meta": {"ui": {"resourceUri": "ui://chart"}}}])
    async with front(others={"other": other.entry | {"prefix": "other_"}}) as client:
        for uri in ("ui://chart", "link://7"):
            assert (await client.read_resource(uri)).contents[0].text == "other"
        with pytest.raises(MCPError) as raised:
            await client.read_resource("absent://")
    assert raised.value.code == types.INVALID_PARAMS


async def test_with_rules_for_reads_only_listed_resources_and_prompts_pass(front):
    async with front(OWN_ORDERS + "unguarded: ['resource:docs://*']", mode="legacy") as client:
        assert [each.uri for each in (await client.list_resources()).resources] == ["docs://a"]
        assert (await client.read_resource("docs://a")).contents
        for uri in ("orders://bo-1", "docs://a/../../bo-1", "docs://a/%2E%2e/bo-1"):
            with pytest.raises(MCPError, match="withheld"):
                await client.read_resource(uri)
        assert (await client.list_prompts()).prompts == []
        with pytest.raises(MCPError, match="'prompt:summary' under `unguarded`"):
            await client.get_prompt("summary")
    async with front(OWN_ORDERS + "unguarded: ['*', 'prompt:*']") as client:
        assert (await client.list_resources()).resources == []
        assert (await client.get_prompt("summary")).messages == []


@both_protocols
@pytest.mark.filterwarnings("ignore:The roots capability is deprecated")
async def test_the_clients_roots_confine_the_filesystem_server(front, odd, tmp_path, mode):
    if not (program := shutil.which("mcp-server-filesystem")):
        pytest.skip("mcp-server-filesystem is not on the PATH; .ci/servers installs it")
    odd.entry = {"command": program, "args": [str(tmp_path)]}
    inside, outside = (tmp_path / name for name in ("inside", "outside"))
    for folder in (inside, outside):
        folder.mkdir()
        (folder / "a").write_text("text")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=inside.as_uri())])

    policy = "{version: 2, name: files, unguarded: [read_text_file]}"
    async with front(policy, mode=mode, list_roots_callback=roots) as client:
        for _ in range(2):
            assert "denied" in await said(client, "read_text_file", path=str(outside / "a"))
            assert await said(client, "read_text_file", path=str(inside / "a")) == "text"
            inside, outside = outside, inside
            if mode == "legacy":
                await client.send_roots_list_changed()
