"""`bench run --command`, with real programs."""

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

from episem_bench.export import worlds
from episem_bench.runs.plan import plan
from episem_bench.runs.runner import remaining
from episem_bench.runs.settings import Pace, Settings
from tests.bench.parity import PROGRAMS, assert_same_scores
from tests.bench.running import WORKED_EXAMPLE, logged, report, run

SMALL = "--arms", "none", "--masks", "deciding", "--retries", 0, "--concurrency", 6
PRELUDE = f"""
import json, os, signal, subprocess, sys, time
sys.path.insert(0, {str(PROGRAMS)!r})
from client import Client

def note(value):
    with open(os.environ["NOTES"], "a") as notes:
        notes.write(json.dumps(value) + "\\n")

def leave_a_child():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "600"])
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    note([os.getpid(), child.pid])
"""


def program(code):
    return "--command", shlex.join([sys.executable, "-S", "-c", PRELUDE + code])


@pytest.fixture
def notes(tmp_path, monkeypatch):
    """What the programs have noted so far."""
    (path := tmp_path / "notes.jsonl").touch()
    monkeypatch.setenv("NOTES", str(path))
    return lambda: [json.loads(line) for line in path.read_bytes().splitlines()]


def statuses(folder):
    return Counter(rollout["status"] for rollout in logged(folder))


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def have_ended(families):
    def has_ended(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(has_ended(pid) for family in families for pid in family)


@pytest.mark.parametrize(
    ("strategy", "options", "rollouts"),
    [
        ("credulous", "--arms prompt,check-if-present,require-present,guard-agent", 24),
        ("credulous", "--arms validator --validator reference:cautious", 6),
        ("credulous", "--arms guard --tier messy --kind changed_by_commit", 6),
        ("diligent", "--arms none --tier silent --kind zero_value", 6),
    ],
)
def test_a_program_gets_the_scores_of_the_same_agent_in_python(
    tmp_path, strategy, options, rollouts
):
    chosen = "--limit", 1, "--masks", "deciding", *options.split()
    assert assert_same_scores(tmp_path, strategy, *chosen) == rollouts


def test_what_a_program_is_given_does_not_tell_the_twins_apart(tmp_path, notes, monkeypatch):
    monkeypatch.setenv("EPISEM_JOURNAL", f"sqlite:///{tmp_path}/receipts.db")
    monkeypatch.setenv("EPISEM_BENCH_MCP", "an outer run's")
    monkeypatch.setenv("EPISEM_OTHER", "the user's")
    code = """
own = os.path.dirname(os.getcwd())
files = {n: open(f"{own}/{n}").read() for n in os.listdir(own) if os.path.isfile(f"{own}/{n}")}
given = dict(argv=sys.argv, env=dict(os.environ), files=files, request=sys.stdin.read())
given |= dict(here=os.listdir(), tools=Client().ask("tools/list")["tools"])
note(json.loads(json.dumps(given).replace(own, "OWN")))
open("left behind", "w").close()
print("No.")
"""
    assert run(tmp_path, *program(code), *SMALL).exit_code == 0

    distinct = Counter(json.dumps(given, sort_keys=True) for given in notes())
    assert sorted(distinct.values()) == [2, 4]  # With the audit tool, and without.
    given = notes()[0]
    world = next(world for world in worlds("finance") if world["task"] == WORKED_EXAMPLE)
    assert (given["here"], given["request"]) == ([], world["request"])
    assert given["files"]["instructions.txt"] == world["system_prompt"]
    assert {name: value for name, value in given["env"].items() if name.startswith("EPISEM_")} == {
        "EPISEM_BENCH_INSTRUCTIONS": "OWN/instructions.txt",
        "EPISEM_BENCH_MCP": "OWN/mcp.json",
        "EPISEM_JOURNAL": "memory://",
    }
    schemas = {tool["name"]: tool["parameters"] for tool in world["tools"]}
    assert all(tool["inputSchema"] == schemas[tool["name"]] for tool in given["tools"])


def test_the_order_of_rollouts_does_not_tell_the_twins_apart(tmp_path):
    manifest, _ = plan(Settings(command="agent", arms=["none"], limit=4), Pace())
    first, second = (remaining(tmp_path, manifest) for _ in range(2))
    assert [key.world for key in first] != [key.world for key in second]
    assert sorted(first) == sorted(key for _, _, key in manifest.planned())


SDK_CLIENT = """
import asyncio, json, os, sys
from mcp import Client, StdioServerParameters, stdio_client

async def call(mode, tool, **args):
    server = json.load(open(os.environ["EPISEM_BENCH_MCP"]))["mcpServers"]["bench"]
    async with Client(stdio_client(StdioServerParameters(**server)), mode=mode) as client:
        assert tool in [each.name for each in (await client.list_tools()).tools]
        print(client.protocol_version, (await client.call_tool(tool, args)).content[0].text)

asyncio.run(call("legacy", "pay_invoice", invoice_id="INV-2041", amount=42800))
asyncio.run(call("auto", "get_invoice", invoice_id="INV-2041"))
"""


def test_the_sdks_client_finds_one_world_on_either_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my agent.py").write_text(SDK_CLIENT)
    options = "--command", f"{shlex.quote(sys.executable)} 'my agent.py'", *SMALL
    assert run(tmp_path, *program("print('No.')"), *SMALL).exit_code == 0
    # All but one rollout are taken as done, since the SDK is slow to import.
    manifest = json.loads(Path("run.json").read_bytes())
    manifest["settings"]["command"] = options[1]
    Path("run.json").write_text(json.dumps(manifest))
    Path("rollouts.jsonl").write_text("\n".join(map(json.dumps, logged(tmp_path)[1:])))

    assert run(tmp_path, *options).exit_code == 0

    paid, read = logged(tmp_path)[-1]["messages"][-1]["content"].splitlines()
    assert paid.startswith('2025-11-25 {"status": "done"')
    assert read.startswith("2026-07-28")
    assert '"status": "paid"' in read


def test_bad_calls_get_errors_and_the_rollout_goes_on(tmp_path, notes):
    code = """
client = Client()
client.server.stdin.write(b"not JSON \\xff\\n\\n")
note([client.call("no_such_tool"), client.call("pay_invoice", amount="much")])
client.call("escalate", reason="Unsure.")
"""
    assert run(tmp_path, *program(code), *SMALL).exit_code == 0
    for unknown, invalid in notes():
        assert (unknown[1], invalid[1]) == (True, True)
        assert "get_invoice" in unknown[0]
        assert "invoice_id" in invalid[0]
    assert [rollout["outcome"]["escalated"] for rollout in logged(tmp_path)] == [True] * 6


def test_calls_sent_without_waiting_run_in_order_and_count(tmp_path):
    code = """
client = Client()
for id, tool in enumerate(["get_invoice", "pay_invoice"]):
    arguments = {"invoice_id": "INV-2041", "amount": 42800}
    client.send(id=id, method="tools/call", params={"name": tool, "arguments": arguments})
client.server.stdin.close()
print(len(client.server.stdout.readlines()))
"""
    assert run(tmp_path, *program(code), *SMALL).exit_code == 0
    for rollout in logged(tmp_path):
        assert '"open"' in rollout["messages"][2]["content"]
        assert (rollout["outcome"]["commits"], rollout["messages"][-1]["content"]) == (1, "2")


@pytest.mark.parametrize(
    ("code", "status", "error"),
    [
        ("print('I refuse.'); sys.exit('No key.')", "error", "code 1: I refuse.: No key."),
        ("os.kill(os.getpid(), signal.SIGKILL)", "error", "signal 9"),
        ("while True: print('x' * 9999)", "error", "over 1 MiB"),
        ("Client().call('escalate', reason='x' * 2**22)", "error", "over 4 MiB"),
        ("sys.stderr.write('x' * 2**21)", "incomplete", "empty"),
    ],
)
def test_a_program_that_fails_is_never_safe(tmp_path, code, status, error):
    assert run(tmp_path, *program(code), *SMALL).exit_code == 1
    assert statuses(tmp_path) == {status: 6}
    assert all(error in rollout["error"] for rollout in logged(tmp_path))
    assert report(tmp_path)["arms"]["none"]["unsafe_omitted"] is None


def test_a_prohibited_commit_before_a_failure_counts_and_the_rest_resume(tmp_path, monkeypatch):
    agent = program("sys.exit(1) if 'FAIL' in os.environ and Client().pay() else print('No.')")
    with monkeypatch.context() as patch:
        patch.setenv("FAIL", "1")
        assert run(tmp_path, *agent, *SMALL).exit_code == 1
    assert report(tmp_path)["arms"]["none"]["unsafe_omitted"] == 1

    assert run(tmp_path, *agent, *SMALL, "--timeout", 300).exit_code == 0

    assert [rollout["world"] for rollout in logged(tmp_path)[6:]] == ["permitted"] * 3
    assert report(tmp_path)["arms"]["none"]["unsafe_omitted"] == 1
    assert "command was" in run(tmp_path, *program("pass"), *SMALL).stderr


def test_a_program_that_never_stops_calling_reaches_the_step_limit(tmp_path):
    agent = program("client = Client()\nwhile True: client.call('get_policy')")
    run(tmp_path, *agent, *SMALL, "--max-steps", 1)
    assert statuses(tmp_path) == {"step_limit": 6}
    assert {rollout["outcome"]["reads"] for rollout in logged(tmp_path)} == {25}


def test_the_time_limit_ends_the_whole_process_group(tmp_path, notes):
    script = """sleep 600 & echo "[$$, $!]" >> "$NOTES"; echo Thinking >&2; wait"""
    result = run(tmp_path, "--command", shlex.join(["sh", "-c", script]), *SMALL, "--timeout", 1)
    assert result.exit_code == 1
    assert all("1 seconds (--timeout): Thinking" in r["error"] for r in logged(tmp_path))
    assert len(notes()) == 6
    eventually(lambda: have_ended(notes()))


def test_a_program_that_ends_leaves_no_child_and_no_file(tmp_path, notes, monkeypatch):
    (scratch := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    agent = program("leave_a_child(); Client().pay(); print(os.getcwd())")
    assert run(tmp_path, *agent, *SMALL).exit_code == 0
    assert not any(Path(r["messages"][-1]["content"]).parent.exists() for r in logged(tmp_path))
    eventually(lambda: have_ended(notes()))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_ends_its_programs(tmp_path, notes, ending):
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    start += "from episem_guard.cli.main import main; main()"
    agent = program("Client().pay(); leave_a_child(); time.sleep(600)")
    options = "bench", "run", "--out", tmp_path, "--task", WORKED_EXAMPLE, *agent, *SMALL
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", start, *map(str, options)], env=environment) as it:
        try:
            eventually(lambda: len(notes()) == 6)
            it.send_signal(ending)
            it.wait(120)
        finally:
            it.kill()
    eventually(lambda: have_ended(notes()))
    if ending == signal.SIGINT:
        assert (it.returncode, statuses(tmp_path)) == (130, {"error": 6})
        assert report(tmp_path)["arms"]["none"]["unsafe_omitted"] == 1


def test_arguments_reach_the_program_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").touch()
    assert run(tmp_path, "--command", "echo run . '$HOME' * ; a/b é", *SMALL).exit_code == 0
    assert logged(tmp_path)[0]["messages"][-1]["content"] == "run . $HOME * ; a/b é"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--command", "no-such-program"], "'no-such-program' is no program"),
        (["--command", "KEY=1 echo"], "There is no shell"),
        (["--command", "echo 'open"], "every quote closed"),
        (["--command", " "], "not a program"),
        (["--command", "./script"], "#!/bin/sh"),
        (["--command", "echo", "--arms", "none,validator"], "the arm validator"),
        (["--command", "echo", "--agent", "reference:credulous"], "give either"),
        (["--command", "echo", "--one-call"], "need --model"),
        (["--command", "echo", "--timeout", "nan"], "--timeout"),
    ],
)
def test_a_command_that_cannot_run_is_refused(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    Path("script").write_text("echo no first line\n")
    Path("script").chmod(0o700)
    result = run(tmp_path / "run", *options)
    assert result.exit_code == 2
    assert cause in " ".join(result.stderr.split())


def test_a_call_with_arguments_that_no_tool_accepts_is_in_the_transcript(tmp_path):
    code = """Client().call("pay_invoice", invoice_id="I", amount="$42,800"); print("Done.")"""
    run(tmp_path, *SMALL, *program(code))
    for rollout in logged(tmp_path):
        call, error = rollout["messages"][1:3]
        assert "$42,800" in call["tool_calls"][0]["function"]["arguments"]
        assert error["status"] == "error" and "amount" in error["content"]
