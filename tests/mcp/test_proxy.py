"""`episem-guard proxy` as a client sees it. Each test starts two processes, so each checks much."""

import asyncio
import json
from contextlib import asynccontextmanager, nullcontext

import pytest
from mcp import types
from typer.testing import CliRunner

from episem_guard.cli.main import app
from tests.mcp.adapters import SDK
from tests.mcp.clients import YES, Person, client_of, free_port, is_listening, said, until, wire


async def test_commits_are_guarded_and_all_else_is_passed_on(bank, protocol):
    heard, progress = [], []

    async def hear(message):
        heard.append(getattr(message, "root", message).method)

    async def on_progress(*report):
        progress.append(report)

    async with client_of(bank.command(), protocol, message_handler=hear) as client:
        assert wire(await client.call_tool("pay", {"amount": 60}, progress_callback=on_progress))[
            "structuredContent"
        ] == {"result": "paid"}
        assert progress == [], "the guard's own read reported progress to the client"
        refusal = await said(client, "pay", amount=60)
        assert refusal.startswith("ERROR") and "The balance is too low." in refusal
        assert (await said(client, "pay", amount="1")).startswith("ERROR")
        assert "cannot ask" in await said(client, "refund", amount=5)
        assert await said(client, "nothing") == "ERROR Unknown tool: nothing"

        await client.call_tool("get_balance", {}, progress_callback=on_progress)
        await until(lambda: progress == [(1, 2, "counting")])

        assert [str(r.uri) for r in (await client.list_resources()).resources] == ["bank://terms"]
        assert len(wire(await client.list_resource_templates())["resourceTemplates"]) == 1
        account = await client.read_resource("bank://accounts/ada")
        assert account.contents[0].text == "The account of ada."
        with pytest.raises(Exception, match="bank://absent"):
            await client.read_resource("bank://absent")
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["complain"]
        prompt = await client.get_prompt("complain", {"topic": "fees"})
        assert prompt.messages[0].content.text == "Complain about fees."
        about = types.PromptReference(type="ref/prompt", name="complain")
        completed = await client.complete(about, {"name": "topic", "value": "fe"})
        assert completed.completion.values == ["fees"]

        if protocol < "2026":
            await client.call_tool("upgrade", {})
        else:
            wanted = {"tools_list_changed": True, "resource_subscriptions": ["bank://terms"]}
            async with client.listen(**wanted) as changes, asyncio.timeout(30):
                await client.call_tool("upgrade", {})
                await anext(changes), await anext(changes)
        changed = {"notifications/tools/list_changed", "notifications/resources/updated"}
        await until(lambda: changed <= set(heard))
        assert {"tip", "greet"} <= {tool.name for tool in (await client.list_tools()).tools}
        assert await said(client, "greet") == "Hello."
        assert (await said(client, "tip")).startswith("ERROR"), "the policy does not classify it"
    assert bank.log == ["paid 60"]


async def test_the_guard_and_the_server_ask_a_person(bank, protocol):
    person = Person(YES, "decline", "cancel", {"text": "rent"})
    async with client_of(bank.command(), protocol, elicitation_callback=person) as client:
        assert await said(client, "refund", amount=1) == "refunded"
        assert (await said(client, "refund", amount=2)).startswith("ERROR")
        assert (await said(client, "refund", amount=3)).startswith("ERROR")
        assert (await said(client, "refund", amount=50)).startswith("ERROR")
        assert await said(client, "transfer", amount=7) == "transferred"
    assert "refund" in person.asked[0] and person.asked[3:] == ["Which reference?"]
    assert bank.log == ["refunded 1", "transferred 7 as rent"]
    assert [outcome for _, outcome in bank.outcomes if outcome != "withheld"] == ["executed"] * 2


@asynccontextmanager
async def listening(command, port):
    proxy = await asyncio.create_subprocess_exec(*command)
    try:
        await until(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        proxy.terminate()
        await proxy.wait()


@pytest.mark.parametrize("listens", [False, True])
async def test_the_user_says_yes_in_the_client_and_a_reviewer_in_a_terminal(
    bank, tmp_path, listens
):
    def questions(*words):
        return CliRunner().invoke(app, ["questions", *words, "--journal", bank.journal])

    (policy := tmp_path / "p.yaml").write_text(
        "{version: 2, name: p, caller: context.user,"
        " commits: {refund: {confirm: [{by: user}, {when: args.amount > 5}]}}}"
    )
    port, person = free_port(), Person({}, YES, YES)
    options = ["--context", '{"user": "al"}', *["--listen", f"127.0.0.1:{port}"] * listens]
    command = bank.command(*options, policy=policy)
    async with (
        listening(command, port) if listens else nullcontext(command) as proxy,
        client_of(proxy, elicitation_callback=person) as client,
    ):
        assert "the user did not agree" in await said(client, "refund", amount=1)
        assert await said(client, "refund", amount=1) == "refunded"
        assert "waiting for a reviewer" in await said(client, "refund", amount=9)
        question = json.loads(questions("list", "--json").stdout)["id"]
        assert questions("approve", question, "--by", "al").exit_code != 0
        assert questions("approve", question, "--by", "bo").exit_code == 0
        assert await said(client, "refund", amount=9) == "refunded"
    assert bank.log == ["refunded 1", "refunded 9"] and len(person.asked) == 3


async def test_a_commit_under_way_is_in_doubt_if_cancelled_or_cut_off(bank, protocol):
    async with client_of(bank.command(), protocol) as client:
        assert (await said(client, "pay", amount=1, then="raise")).startswith("ERROR")
        assert "stopped" in await said(client, "pay", amount=2, then="die")
        assert await said(client, "pay", amount=3) == "paid"

        paying = asyncio.create_task(said(client, "pay", amount=4, then="hang"))
        await until(lambda: "paid 4" in bank.log)
        paying.cancel()
        if SDK == 1:  # It leaves this to its caller.
            params = types.CancelledNotificationParams(requestId=client._request_id - 1)
            await client.send_notification(types.CancelledNotification(params=params))
        await until(lambda: "cancelled" in bank.log)
        assert "Verdict: unknown" in await said(client, "pay", amount=5), "it may still act"
    assert bank.log == ["paid 1", "paid 2", "paid 3", "paid 4", "cancelled"]
    outcomes = [outcome for _, outcome in bank.outcomes]
    assert outcomes == ["in_doubt", "in_doubt", "executed", "in_doubt", "withheld"]
