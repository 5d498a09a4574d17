import subprocess
import sys

import pytest

from tests.replay.support import POLICY, asks, call, conversation, lines_of, paying, replay, reply


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_the_summary_counts_by_tool_rule_and_missing_fact(folder):
    file = folder.lines(conversation(1), conversation(500), paying(1), paying(2))
    result = replay(folder.policy, file)
    assert result.exit_code == 1
    assert f"{file}:2: transcript 1, message 3: deny pay: within_limit" in result.stdout
    assert "transcript 0" not in result.stdout
    for row in (
        ["pay", "1", "1", "2"],
        ["pay", "within_limit", "1", "2"],
        ["limit", "unread", "2"],
    ):
        assert row in rows(result)
    assert "4 commits in 4 conversations: 1 allow, 1 deny, 2 unknown." in result.stdout


def test_unclassified_tools_and_stray_replies_are_pointed_out_as_plain_text(folder):
    calls = asks(call("wire"), call("wire"), call("think"), call("\x1b[2J[red]\ud800"))
    file = folder.lines([calls, reply("?", id="none")])
    text, machine = replay(folder.policy, file), folder.judge(file)
    assert (text.exit_code, machine.stdout) == (0, "")
    for shown in (text.stdout, machine.stderr):
        assert r"withhold: wire (2 calls), \x1b[2J[red]\ud800 (1 call)." in shown
        assert "1 tool message answered no call" in shown


@pytest.mark.parametrize(
    ("now", "role", "status"),
    [
        ("2020-01-01T00:00:00Z", "clerk", 0),
        ("2020-01-01T00:00:00-05:00", "clerk", 1),
        ("2020-01-01T00:00:00Z", "guest", 1),
        ("9999-12-31T23:59:59-14:00", "clerk", 1),
    ],
)
def test_the_clock_and_context_reach_the_rules(folder, now, role, status):
    rule = "      on_duty: context.role == 'clerk' && now < timestamp('2020-01-01T01:00:00Z')\n"
    policy = folder.write("duty.yaml", POLICY.replace("  reset:", f"{rule}  reset:"))
    options = ["--now", now, "--context", f'{{"role": "{role}"}}', "--json"]
    assert replay(policy, folder.lines(conversation(1)), *options).exit_code == status


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--now", "2020-01-01T00:00:00"], "its zone"),
        (["--now", "noon"], "such as"),
        (["--context", "{role: 1}"], "JSON"),
        (["--context", "[]"], "JSON object"),
        (["--against", "absent.yaml"], "absent.yaml: cannot read"),
    ],
)
def test_an_unusable_option_is_refused(folder, options, cause):
    result = replay(folder.policy, folder.lines(conversation(1)), *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_against_shows_only_the_verdicts_that_flip(folder):
    old = folder.write("old.yaml", POLICY.replace("<= limit()", "<= 10"))
    file = folder.lines(conversation(1), conversation(50), conversation(500), paying(1))
    lines = lines_of(replay(folder.policy, file, "--against", old, "--json"))
    assert [(line["transcript"], line["was"], line["verdict"]) for line in lines] == [
        (1, "deny", "allow"),
        (3, "allow", "unknown"),
    ]
    result = replay(folder.policy, file, "--against", old)
    assert result.exit_code == 1
    assert "transcript 1, message 3: deny -> allow pay\n" in result.stdout
    assert ["pay", "allow", "unknown", "1"] in rows(result)
    assert replay(old, file, "--against", old).exit_code == 0


@pytest.mark.parametrize(("listed", "now"), [("pay", "unguarded"), ("think", "unclassified")])
def test_against_shows_a_commit_that_is_no_longer_judged(folder, listed, now):
    new = folder.write("new.yaml", f"version: 1\nname: new\nunguarded: [{listed}]")
    result = replay(new, folder.lines(conversation(500)), "--against", folder.policy, "--json")
    assert [(line["was"], line["verdict"]) for line in lines_of(result)] == [("deny", now)]


def test_a_reader_that_stops_early_causes_no_traceback(folder):
    file = folder.lines(*[conversation(1)] * 1000)
    command = [sys.executable, "-c", "from episem_guard.cli.main import main; main()", "replay"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, folder.policy, file, "--json"], **pipes) as process:
        assert process.stdout.readline().startswith(b'{"transcript": 0')
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode != 0
