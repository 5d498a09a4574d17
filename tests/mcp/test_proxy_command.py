"""The options of `episem-guard proxy`, its standard streams, and what it says to bad input."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from episem_guard.cli.main import app
from tests.mcp.adapters import SDK, script
from tests.mcp.clients import (
    PROTOCOLS,
    PROXY,
    YES,
    Person,
    client_of,
    free_port,
    is_listening,
    said,
    until,
)
from tests.mcp.conftest import POLICY

pytestmark = pytest.mark.skipif(SDK == 1, reason="the client's SDK makes no difference here")

OPENING = {
    "protocolVersion": "2024-11-05",
    "capabilities": {},
    "clientInfo": {"name": "by hand", "version": "1"},
}
NOISY_SOURCES = """
import os
print("imported"); os.system("echo from a child")
def get_cap(org: str) -> int:
    print("asked")
    return {"acme": 10}[org]
SOURCES = [get_cap]
"""
CAPPED = """
version: 2
name: capped
facts:
  cap:
    of: {org: string}
    schema: {type: integer}
    from: [{tool: get_cap, value: result}]
commits:
  pay: {rules: {capped: args.amount <= cap(context.org)}}
"""


def entry(command, **keys):
    return {"command": command[0], "args": command[1:], **keys}


def config(folder, **servers):
    file = folder / "servers.json"
    file.write_text(json.dumps({"mcpServers": servers}))
    return file


async def test_stdout_is_the_protocols_alone_and_a_hang_up_leaves_a_receipt(bank, tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY_SOURCES)
    (tmp_path / "capped.yaml").write_text(CAPPED)
    options = "--sources", "noisy:SOURCES", "--context", '{"org": "acme"}'
    command = bank.command(*options, policy="capped.yaml")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as proxy:  # noqa: ASYNC220

        def send(method, **params):
            message = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
            print(json.dumps(message), file=proxy.stdin, flush=True)

        def ask(method, **params):
            send(method, **params)
            return json.loads(proxy.stdout.readline())["result"]

        assert ask("initialize", **OPENING)["instructions"] == "Pay with care."
        print("not JSON", file=proxy.stdin)
        assert "get_cap" not in [tool["name"] for tool in ask("tools/list")["tools"]]
        assert ask("tools/call", name="get_cap", arguments={"org": "acme"})["isError"]
        assert ask("tools/call", name="pay", arguments={"amount": 11})["isError"]
        send("tools/call", name="pay", arguments={"amount": 10, "then": "hang"})
        await until(lambda: bank.log == ["paid 10"])
        rest, log = proxy.communicate(timeout=60)
    assert all(json.loads(line)["jsonrpc"] for line in rest.splitlines())
    assert all(word in log for word in ("imported", "from a child", "asked"))
    assert (proxy.returncode, bank.outcomes) == (0, [("pay", "withheld"), ("pay", "in_doubt")])


@contextmanager
def remote_bank(log, transport):
    port = free_port()
    server = subprocess.Popen(script("bank_server.py", log, transport, port))
    try:
        yield server, port
    finally:
        server.kill()
        server.wait()


@pytest.mark.parametrize(
    ("transport", "path", "protocol"),
    [("sse", "sse", PROTOCOLS[0]), ("streamable-http", "mcp", PROTOCOLS[-1])],
)
async def test_a_file_of_local_and_remote_servers(bank, tmp_path, transport, path, protocol):
    with remote_bank(bank.file, transport) as (remote, port):
        file = config(
            tmp_path,
            remote={"url": f"http://127.0.0.1:{port}/{path}"},
            local=entry(script("bank_server.py", bank.file), prefix="local_"),
            off={"command": "absent", "disabled": True},
        )
        await until(lambda: is_listening(port))
        command = [*PROXY, POLICY, "--config", file]
        person = Person({"text": "rent"})
        async with client_of(command, protocol, elicitation_callback=person) as client:
            assert await said(client, "pay", amount=60) == "paid"
            assert "too low" in await said(client, "pay", amount=60)
            assert await said(client, "transfer", amount=7) == "transferred"
            assert (await said(client, "local_pay", amount=1)).startswith("ERROR")
            terms = await client.read_resource("bank://accounts/ada")
            assert terms.contents[0].text == "The account of ada."

            remote.kill()
            remote.wait()
            assert "'remote'" in await said(client, "get_balance")
            assert (await said(client, "pay", amount=1)).startswith("ERROR")
            assert "pay" in [tool.name for tool in (await client.list_tools()).tools]
            prompt = await client.get_prompt("local_complain", {"topic": "fees"})
            assert prompt.messages[0].content.text == "Complain about fees."
    assert bank.log == ["paid 60", "transferred 7 as rent"]


async def test_two_runs_with_no_journal_named_share_a_budget(odd, tmp_path, state_folder):
    rule = "sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 100"
    commits = {"pay": {"scope": "'bank'", "rules": {"budget": rule}}}
    (policy := tmp_path / "p.yaml").write_text(
        json.dumps({"version": 2, "name": "budget", "commits": commits})
    )
    for expected in ("paid", "Verdict: deny"):
        async with client_of([*PROXY, policy, "--", *odd.command]) as client:
            assert expected in await said(client, "pay", amount=60)
    assert odd.paid == [60] and any(state_folder.iterdir())


async def test_a_reply_that_breaks_its_output_schema_is_no_evidence(odd, tmp_path):
    output = {"type": "object", "required": ["cap", "currency"]}
    odd.set(
        "tools", [{"name": "get_cap", "inputSchema": {"type": "object"}, "outputSchema": output}]
    )
    (policy := tmp_path / "p.yaml").write_text(CAPPED.replace("value: result", "value: result.cap"))
    command = [*PROXY, policy, "--context", '{"org": "acme"}', "--", *odd.command]
    async with client_of(command) as client:
        odd.set("in replies", {"structuredContent": {"cap": 10}})
        assert "outputSchema" in await said(client, "pay", amount=5)
        odd.set("in replies", {"structuredContent": {"cap": 10, "currency": "EUR"}})
        assert await said(client, "pay", amount=6) == "paid"
    assert odd.paid == [6]


async def test_shadow_mode_runs_what_it_would_withhold(bank):
    async with client_of(bank.command("--shadow")) as client:
        assert await said(client, "pay", amount=500) == "paid"
    assert bank.log == ["paid 500"]


async def test_ask_puts_a_missing_fact_to_a_person(bank, tmp_path):
    (tmp_path / "p.yaml").write_text(CAPPED.replace("[{tool: get_cap, value: result}]", "[]"))
    command = bank.command("--ask", "--context", '{"org": "acme"}', policy=tmp_path / "p.yaml")
    async with client_of(command, elicitation_callback=(person := Person(YES))) as client:
        assert await said(client, "pay", amount=5) == "paid"
    assert "cap" in person.asked[0]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--", "no-such-program"], "full path"),
        (["--", sys.executable, "-c", "pass"], "Run its command by hand"),
        (["--timeout", "0.2", "--", sys.executable, "-c", "open(0).read()"], "within 0.2 s"),
        (["--", *script("forms_server.py")], "refund"),
    ],
)
def test_a_server_that_cannot_be_guarded_ends_the_proxy(words, cause):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*PROXY, POLICY, *words], text=True, **pipes) as proxy:
        assert (proxy.wait(), proxy.stdout.read()) == (2, "")
        log = proxy.stderr.read()
    assert cause in log and "Traceback" not in log


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([POLICY], "either the server's command"),
        ([POLICY, "--config", "servers.json", "--", "server"], "either the server's command"),
        ([POLICY, "--config", "absent.json"], "absent.json: cannot read"),
        (["absent.yaml", "--", "server"], "absent.yaml: cannot read"),
        ([POLICY, "--context", "[]", "--", "server"], "JSON object"),
        ([POLICY, "--journal", "receipts.db", "--", "server"], "sqlite:///"),
        ([POLICY, "--sources", "absent:SOURCES", "--", "server"], "absent"),
    ],
)
def test_options_that_cannot_be_used_get_a_message(words, cause):
    result = CliRunner().invoke(app, ["proxy", *map(str, words)], catch_exceptions=False)
    assert (result.exit_code, result.stdout) == (2, "") and cause in result.stderr
