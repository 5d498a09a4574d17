import json
import re
import tracemalloc
from datetime import timedelta
from types import SimpleNamespace

import pytest

from episem_guard.audit.chart import MAX_BARS, VerdictChart
from episem_guard.audit.totals import Summary
from episem_guard.cli import progress
from tests.audit.week import START, TOOL, week
from tests.journal.entries import receipts


def summary(url, *options):
    return json.loads(receipts(url, "summary", "--json", *options).stdout)


def test_totals(week_url):
    totals = summary(week_url)
    outcomes = {"executed": 31, "withheld": 6, "failed": 0, "in_doubt": 2}
    assert (totals["receipts"], totals["outcomes"]) == (39, outcomes)
    assert totals["tools"] == [{"tool": TOOL, **outcomes}]
    assert totals["verdicts"] == {"allow": 31, "deny": 5, "unknown": 3}
    assert totals["approvals"] == [{"tool": TOOL, "approve": 1, "edit": 0, "reject": 1}]
    assert totals["missing"] == [
        {"fact": "authorization_limit", "reason": "omitted", "calls": 3},
        {"fact": "authorization_limit", "reason": "unread", "calls": 3},
    ]
    assert totals["skipped"] == totals["missing"][1:]


def test_a_rule_left_undecided_by_anothers_refusal_is_not_blamed(week_url):
    assert summary(week_url)["rules"] == [
        {"tool": TOOL, "rule": "within_authorization_limit", "deny": 1, "unknown": 3},
        {"tool": TOOL, "rule": "approved", "deny": 3, "unknown": 0},
    ]


def test_shadow_mode_has_its_own_answer(week_url):
    totals = summary(week_url)
    assert totals["shadow"] == {"would_run": 1, "would_ask": 0, "would_stop": 1}
    assert totals["shadow_rules"] == [{"tool": TOOL, "rule": "approved", "deny": 1, "unknown": 0}]


@pytest.mark.parametrize(
    "options",
    [
        ["--thread", "chat-50"],
        ["--tool", "other"],
        ["--verdict", "deny", "--limit", 2],
        ["--outcome", "in_doubt"],
        ["--since", "2030-01-09", "--until", "2030-01-10"],
    ],
)
def test_it_counts_what_list_lists(week_url, options):
    listed = receipts(week_url, "list", "--json", *options).stdout.splitlines()
    assert summary(week_url, *options)["receipts"] == len(listed) < 39


def test_in_a_terminal(week_url):
    text = receipts(week_url, "summary").stdout
    assert "39 receipts from 2030-01-07 09:00:00 to " in text
    assert "Of 2 calls in shadow mode, 1 would have been stopped." in text
    assert re.search(r"within_authorization_limit +1 +3", text)
    assert re.search(r"authorization_limit +unread +3", text)


def test_totals_do_not_grow_with_the_receipts():
    totals, samples = Summary(SimpleNamespace(rulebook=lambda digest: None)), week()
    tracemalloc.start()
    for number in range(5000):
        changes = {"at": START + timedelta(minutes=number), "thread_id": str(number)}
        totals.add(samples[number % len(samples)].model_copy(update=changes))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (totals.receipts, held < 100_000) == (5000, True)


@pytest.mark.parametrize("step", [0, 1, -7, 3600, 10**6])
def test_a_timeline_loses_nothing_as_its_bars_widen(step):
    timeline = VerdictChart()
    for number in range(500):
        timeline.add(START + timedelta(seconds=step * number), "allow" if number else "deny")
    bars = timeline.bars()
    assert sum(bar.verdicts.total() for bar in bars) == 500
    assert bars[0 if step >= 0 else -1].verdicts["deny"] == 1
    assert len(bars) <= MAX_BARS


@pytest.mark.parametrize("command", ["list", "summary", "verify", "report"])
def test_only_a_long_command_shows_progress(week_url, monkeypatch, command):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 10**6)
    assert receipts(week_url, command).stderr == ""
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    result = receipts(week_url, command)
    assert re.match(r"\w+: \d+ of \d+ \(\d+%\)\n", result.stderr)
    assert result.stderr not in result.stdout
