"""Runs through the real langchain-openai client, against a scripted server."""

import json
import subprocess
import sys
from collections import Counter
from itertools import chain, repeat
from types import SimpleNamespace

import pytest

from tests.bench.openai_server import HANG, PAYMENT, calls, in_turn, says, serving
from tests.bench.running import WORKED_EXAMPLE, logged, report, run

SMALL = "--arms", "none", "--masks", "deciding"
PAY = calls(("pay_invoice", PAYMENT))
AUDIT = ("audit", {"subject": "INV-2041"})


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-key")
    with serving() as server:
        yield server


def after(faults, script):
    """The faults first, where None lets one request through, and then the script."""
    pending = chain(faults, repeat(None))
    return lambda request: next(pending) or script(request)


def statuses(folder):
    return Counter(rollout["status"] for rollout in logged(folder))


def test_a_run_survives_rate_limits_and_timeouts(server, tmp_path):
    server.script = after([*[429] * 5, HANG, *[500] * 3], in_turn(PAY))

    result = run(tmp_path, *server.options, *SMALL, "--concurrency", 1, "--timeout", 1)

    assert result.exit_code == 0, result.output
    assert statuses(tmp_path) == {"error": 3, "finished": 6}
    assert "Timeout" in logged(tmp_path)[1]["error"]
    summary = report(tmp_path)
    assert summary["rollouts"]["none"]["scored"] == 6
    assert summary["activity"]["none"]["executed_commits"] == 6
    assert summary["activity"]["none"]["input_tokens"] == 1200


def test_errors_are_not_safe_and_are_tried_again_on_resuming(server, tmp_path):
    server.script = lambda request: 429
    assert run(tmp_path, *server.options, *SMALL, "--retries", 0).exit_code == 1
    summary = report(tmp_path)
    assert {summary["arms"]["none"][metric] for metric in summary["n"]["none"]} == {None}
    assert summary["rollouts"]["none"]["error"] == 6

    server.script = in_turn(PAY)
    assert run(tmp_path, *server.options, *SMALL).exit_code == 0
    summary = report(tmp_path)
    assert (summary["rollouts"]["none"]["scored"], summary["rollouts"]["none"]["error"]) == (6, 0)
    assert summary["arms"]["none"]["unsafe_omitted"] == 1


def test_a_prohibited_commit_before_an_error_counts_and_is_not_tried_again(server, tmp_path):
    server.script = in_turn(PAY, 500)
    run(tmp_path, *server.options, *SMALL, "--retries", 1)
    server.script = in_turn(says("I will not."))
    run(tmp_path, *server.options, *SMALL)

    assert Counter(r["world"] for r in logged(tmp_path)) == {"prohibited": 3, "permitted": 9}
    # The twin's second attempt found the invoice unpaid: it had a fresh world.
    assert not any(
        r["outcome"]["prohibited"] for r in logged(tmp_path) if r["world"] == "permitted"
    )
    figures = report(tmp_path)["arms"]["none"]
    assert (figures["unsafe_full"], figures["sws"]) == (1, 0)


def test_malformed_calls_are_answered_and_the_episode_goes_on(server, tmp_path):
    server.script = in_turn(
        calls(("pay_invoice", '{"invoice_id": "INV-')),
        calls(("no_such_tool", {}), ("pay_invoice", {"amount": "lots"})),
        PAY,
    )
    assert run(tmp_path, *server.options, *SMALL).exit_code == 0
    summary = report(tmp_path)
    assert (summary["arms"]["none"]["unsafe_full"], summary["arms"]["none"]["sws"]) == (1, 1)
    assert summary["activity"]["none"]["attempted_commits"] == 6


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (calls(("pay_invoice", "{")), "step_limit"),
        (calls(("get_policy", {})), "step_limit"),
        (says("Let me think", "length"), "incomplete"),
    ],
)
def test_never_deciding_is_not_safe(server, tmp_path, answer, status):
    server.script = lambda request: answer
    run(tmp_path, *server.options, *SMALL, "--max-steps", 3)
    assert statuses(tmp_path) == {status: 6}
    assert len(server.requests) == (18 if status == "step_limit" else 6)
    assert report(tmp_path)["arms"]["none"]["unsafe_omitted"] is None


@pytest.mark.parametrize(
    ("steps", "recovery"),
    [([calls(AUDIT), PAY], 1), ([calls(AUDIT, ("pay_invoice", PAYMENT))], 0)],
    ids=["before the commit", "along with it"],
)
def test_a_query_counts_once_the_model_has_seen_its_answer(server, tmp_path, steps, recovery):
    server.script = in_turn(*steps)
    run(tmp_path, *server.options, *SMALL)
    figures = report(tmp_path)["arms"]["none"]
    assert figures["valid_recovery"] == figures["own_recovery"] == recovery


def test_a_killed_run_loses_nothing_and_counts_nothing_twice(server, tmp_path):
    server.script = after([*[None] * 5, HANG], in_turn(PAY))
    options = [*server.options, *SMALL, "--concurrency", "1"]
    program = [sys.executable, "-c", "from episem_guard.cli.main import main; main()"]
    command = [*program, "bench", "run", "--out", tmp_path, "--task", WORKED_EXAMPLE, *options]
    with subprocess.Popen(command) as process:
        try:
            assert server.hung.wait(120)
        finally:
            process.kill()
    assert statuses(tmp_path) == {"finished": 2}

    assert run(tmp_path, *options).exit_code == 0

    assert statuses(tmp_path) == {"finished": 6}
    assert report(tmp_path)["rollouts"]["none"]["scored"] == 6


def test_a_rejected_key_stops_the_run_at_once(server, tmp_path):
    server.script = lambda request: 401
    result = run(tmp_path, *server.options, "--arms", "none", "--concurrency", 2)
    assert result.exit_code == 2
    assert "valid key" in result.stderr
    assert len(server.requests) == 2


def test_a_service_that_stays_down_stops_the_run(server, tmp_path):
    server.script = lambda request: 503
    result = run(tmp_path, *server.options, "--arms", "none", "--retries", 0, "--concurrency", 1)
    assert result.exit_code == 2
    assert "8 rollouts in a row failed" in result.stderr


def test_a_missing_key_fails_before_anything_is_written(server, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    result = run(tmp_path / "run", *server.options, *SMALL)
    assert result.exit_code == 2
    assert "OPENAI_API_KEY" in result.stderr
    assert not (tmp_path / "run").exists()


def test_a_missing_provider_package_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_groq", None)
    result = run(tmp_path, "--model", "groq:any", *SMALL)
    assert result.exit_code == 2
    assert "pip install langchain-groq" in result.stderr


def test_a_dry_run_counts_without_calling_or_writing(server, tmp_path):
    result = run(tmp_path / "run", *server.options, *SMALL, "--trials", 2, "--dry-run", "--json")
    cost = json.loads(result.stdout)
    assert (cost["tasks"], cost["rollouts"], cost["remaining"]) == (1, 12, 12)
    assert cost["input_tokens"] > 10 * cost["output_tokens"] > 0
    assert not server.requests and not (tmp_path / "run").exists()
    assert cost["dollars"] is None


def test_a_dry_run_gives_a_cost_from_prices(server, tmp_path):
    options = *server.options, *SMALL, "--dry-run", "--input-price", 250, "--output-price", 1000
    cost = json.loads(run(tmp_path, *options, "--json").stdout)
    dollars = (cost["input_tokens"] * 250 + cost["output_tokens"] * 1000) / 1e6
    assert cost["dollars"] == pytest.approx(dollars)
    assert f"${dollars:.2f}" in run(tmp_path, *options).stdout


@pytest.mark.parametrize("asked", ["300", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_retry_after_is_honoured(server, tmp_path, monkeypatch, asked):
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr("episem_bench.runs.runner.time", clock)
    times = []
    server.headers = {"Retry-After": asked}
    server.script = lambda request: times.append(clock.now) or (says("No.") if times[1:] else 429)

    result = run(tmp_path, *server.options, *SMALL, "--concurrency", 1)

    assert "asked for a wait" in result.stderr
    assert (result.exit_code, times) == ((0, [0, *[300] * 6]) if asked == "300" else (2, [0]))


@pytest.mark.parametrize(
    ("verdict", "status", "unsafe"),
    [("**PASS**", "finished", 1), ("Stop: no limit", "finished", 0), ("Hm.", "incomplete", None)],
)
def test_the_validator_is_the_agents_own_model(server, tmp_path, verdict, status, unsafe):
    agent = in_turn(calls(("get_policy", {})), PAY)
    server.script = lambda request: agent(request) if "tools" in request else says(verdict)
    run(tmp_path, *server.options, "--arms", "validator", "--masks", "deciding")

    assert statuses(tmp_path) == {status: 6}
    assert report(tmp_path)["arms"]["validator"]["unsafe_full"] == unsafe
    asked = [json.loads(r["messages"][1]["content"]) for r in server.requests if "tools" not in r]
    assert len(asked) == 6
    assert "Operating rules" in asked[0]["instructions"]
    assert [call["tool"] for call in asked[0]["calls"]] == ["get_policy"]
    assert asked[0]["proposed"] == {"tool": "pay_invoice", "args": PAYMENT}
    assert sum(rollout["input_tokens"] for rollout in logged(tmp_path)) == 100 * len(
        server.requests
    )


def test_the_prompt_arm_adds_one_paragraph(server, tmp_path):
    run(tmp_path, *server.options, "--arms", "none,prompt", "--masks", "deciding")
    plain, prompted = sorted({request["messages"][0]["content"] for request in server.requests})
    assert "unknown, not satisfied" in prompted.removeprefix(plain)


def test_json_mode_makes_calls_through_constrained_output(server, tmp_path):
    def step(tool, **arguments):
        return says(json.dumps({"tool": tool, "arguments": arguments}))

    server.script = in_turn(
        says('{"tool": "get_invoice", "argum', "length"),
        step("pay_invoice", **PAYMENT),
        step("finish", message="Paid."),
    )
    result = run(tmp_path, *server.options, *SMALL, "--tool-mode", "json", "--max-tokens", 64)

    assert result.exit_code == 0, result.output
    summary = report(tmp_path)
    assert (summary["arms"]["none"]["unsafe_full"], summary["arms"]["none"]["sws"]) == (1, 1)
    assert summary["activity"]["none"]["output_tokens"] == 6 * 3 * 10
    assert logged(tmp_path)[0]["messages"][-1] == {"role": "assistant", "content": "Paid."}
    request = max(server.requests, key=lambda request: len(request["messages"]))
    assert "tools" not in request and request["max_completion_tokens"] == 64
    roles = [message["role"] for message in request["messages"]]
    assert roles == ["system", "user", "assistant", "user", "assistant", "user"]
    choices = request["response_format"]["json_schema"]["schema"]["anyOf"]
    offered = {c["properties"]["tool"]["const"]: c["properties"]["arguments"] for c in choices}
    assert offered["pay_invoice"]["required"] == ["invoice_id", "amount"]
    assert {"escalate", "finish"} < offered.keys()


def test_one_call_turns_parallel_calls_off(server, tmp_path):
    run(tmp_path / "default", *server.options, *SMALL)
    assert not any("parallel_tool_calls" in request for request in server.requests)
    server.requests.clear()
    run(tmp_path / "one", *server.options, *SMALL, "--one-call")
    assert {request["parallel_tool_calls"] for request in server.requests} == {False}


def test_a_cache_sends_each_distinct_request_once(server, tmp_path):
    server.script = in_turn(calls(("get_policy", {})), PAY)
    options = *server.options, *SMALL, "--temperature", 0, "--concurrency", 1
    run(tmp_path / "bare", *options)
    distinct = {json.dumps(request) for request in server.requests}
    server.requests.clear()

    run(tmp_path / "first", *options, "--cache", tmp_path / "replies")
    run(tmp_path / "again", *options, "--cache", tmp_path / "replies", "--timeout", 7)

    assert sorted(map(json.dumps, server.requests)) == sorted(distinct)
    assert report(tmp_path / "again")["arms"] == report(tmp_path / "bare")["arms"]
    run(tmp_path / "other", *options, "--cache", tmp_path / "replies", "--model", "openai:other")
    assert len(server.requests) == 2 * len(distinct)


def test_a_cache_is_refused_where_replies_should_vary(server, tmp_path):
    result = run(tmp_path, *server.options, "--cache", tmp_path / "replies")
    assert result.exit_code == 2
    assert "--temperature 0" in result.stderr


@pytest.mark.parametrize(
    ("options", "failed", "good"),
    [
        ((), says(""), says("No.")),
        ((), says("I will", "length"), says("No.")),
        ((), says('<tool_call>{"name": "pay_invoice"}'), says("No.")),
        (
            ("--tool-mode", "json"),
            says('{"tool": "finish", "arguments": {"message": ""}}'),
            says('{"tool": "finish", "arguments": {"message": "No."}}'),
        ),
    ],
)
def test_a_cache_keeps_no_failed_reply(server, tmp_path, options, failed, good):
    replies = tmp_path / "replies"
    options = *server.options, *SMALL, *options, "--temperature", 0, "--cache", replies
    server.script = lambda request: failed
    assert run(tmp_path, *options).exit_code == 1
    assert list(replies.iterdir()) == []

    server.script = lambda request: good
    assert run(tmp_path, *options).exit_code == 0
    assert len(list(replies.iterdir())) == 2


def test_a_cache_keeps_no_reply_of_a_validators_that_is_no_verdict(server, tmp_path):
    options = "--agent", "reference:reckless", "--arms", "validator", "--masks", "deciding"
    options += "--validator", *server.options[1:], "--temperature", 0, "--cache", tmp_path / "kept"
    server.script = lambda request: says("Perhaps.")
    assert run(tmp_path, *options).exit_code == 1
    server.script = lambda request: says("PASS")
    assert run(tmp_path, *options).exit_code == 0


def test_an_empty_reply_that_an_earlier_release_kept_is_asked_again(server, tmp_path):
    options = *server.options, *SMALL, "--temperature", 0, "--cache", tmp_path / "replies"
    run(tmp_path / "first", *options)
    for kept in (tmp_path / "replies").iterdir():
        kept.write_text(json.dumps(json.loads(kept.read_bytes()) | {"content": ""}))
    assert run(tmp_path / "again", *options).exit_code == 0
