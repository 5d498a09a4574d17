"""History is read as it grows, and receipts refer to it."""

import gc
import json
import pickle
import random
import time
import tracemalloc
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from episem_guard import Guard, Policy
from episem_guard.journal import history as timelines
from episem_guard.journal.base import JournalError
from episem_guard.journal.receipt import PastCommit, Receipt
from episem_guard.journal.sql import sqlite
from tests.journal.entries import commit, counting, dump, entry, history, hold_soon, verified


def as_read(*receipts):
    return [{"args": receipt.args, "at": receipt.at} for receipt in receipts]


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


def test_history_has_what_may_have_run_in_the_scope_in_order(journal):
    paid = commit(journal, ["s", "wide"], args={"amount": 1.0})
    commit(journal, outcome="failed")
    refund = commit(journal, tool="refund")
    doubtful = commit(journal, outcome=None, args={"amount": 2**70}, at=ago(days=1))
    commit(journal, ["elsewhere"])
    journal.note(entry(outcome="withheld"))
    assert history(journal) == {"pay": as_read(paid, doubtful), "refund": as_read(refund)}
    assert history(journal, "wide") == {"pay": as_read(paid), "refund": []}
    assert history(journal, tool="pay") == {}


def test_a_window_holds_the_recent_calls_even_if_the_clock_has_stepped(journal):
    made = [commit(journal, at=ago(minutes=age)) for age in (90, 30, 70, 10)]
    assert history(journal, tool="count_recent") == {"pay": as_read(made[1], made[3])}


def test_a_clock_that_steps_back_brings_calls_back_into_the_window(sqlite_url, opened, monkeypatch):
    behind = [0]
    monkeypatch.setattr(sqlite, "_now", lambda: time.time_ns() // 1000 - behind[0])
    journal = opened(sqlite_url)
    old, recent = commit(journal, at=ago(minutes=61)), commit(journal)
    assert history(journal, tool="count_recent") == {"pay": as_read(recent)}
    behind[0] = 300_000_000
    assert history(journal, tool="count_recent") == {"pay": as_read(old, recent)}


def test_the_journals_clock_decides_what_is_in_a_window(sqlite_url, monkeypatch):
    policy = Policy.parse("""
version: 2
name: budget
commits:
  pay:
    scope: context.org
    history_window: 1m
    rules:
      within_budget: sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 100
      in_order: history.pay.all(p, now - p.at < duration('1m') && now - p.at > duration('-1s'))
""")

    def pay(amount: int) -> str:
        """Pay an amount."""
        return "paid"

    # To the journal, this worker's clock is 90 s slow.
    monkeypatch.setattr(sqlite, "_now", lambda: time.time_ns() // 1000 + 90_000_000)
    with closing(Guard(policy, tools=[pay], journal=sqlite_url)) as guard:
        chats = [guard.conversation(name, context={"org": "acme"}) for name in "abc"]
        outcomes = [chat.call("pay", {"amount": 50}) for chat in chats]
    assert [outcome.status for outcome in outcomes] == ["ran", "ran", "withheld"]
    assert outcomes[0].receipt.at > datetime.now(UTC)


def test_a_receipts_history_reads_as_a_list(journal):
    paid = commit(journal, args={"lines": [1]})
    hold = hold_soon(journal, tool="count")
    hold.withhold(counting(hold, outcome="withheld"))
    receipt = journal.receipts()[-1]
    journal.close()
    calls, expected = receipt.inputs.history["pay"], [PastCommit(args=paid.args, at=paid.at)]
    calls[0].args["lines"].clear()
    assert calls == expected == calls[-5:] == list(calls) == pickle.loads(pickle.dumps(calls))
    assert receipt.model_dump()["inputs"]["history"] == {"pay": as_read(paid), "refund": []}
    assert Receipt.model_validate(json.loads(receipt.model_dump_json())) == receipt


def test_a_bookmark_gives_a_receipt_the_history_of_an_earlier_hold(journal):
    first = commit(journal)
    earlier = hold_soon(journal, tool="count")
    earlier.release()
    commit(journal)
    hold = hold_soon(journal, tool="count")
    made = counting(hold, outcome="withheld")
    with pytest.raises(JournalError, match="one that the journal gave"):
        journal.note(made)
    hold.withhold(replace(made, bookmark=json.loads(json.dumps(earlier.bookmark))))
    assert journal.receipts()[-1].inputs.history_for_rules()["pay"] == as_read(first)


@pytest.mark.parametrize("cached", [1_000, 3])
def test_every_receipt_keeps_the_history_that_it_read(journal_url, opened, monkeypatch, cached):
    monkeypatch.setattr(timelines, "MAX_CACHED_CALLS", cached)
    chance, first = random.Random(cached), opened(journal_url)
    workers = [first, opened(journal_url) if journal_url else first]
    counted, doubtful, read = {}, [], {}
    for number in range(120):
        journal, scope, step = chance.choice(workers), chance.choice("ab"), chance.random()
        if step < 0.5:
            outcome = chance.choice(["executed", "failed", "in_doubt", None])
            at = ago(minutes=chance.choice([0, 30, 90, 90]))
            made = commit(journal, [scope], outcome, args={"n": number}, at=at)
            if outcome != "failed":
                counted[made.id] = scope, made
            if outcome in ("in_doubt", None):
                doubtful.append(made.id)
        elif step < 0.6 and doubtful:
            name, ran = doubtful.pop(chance.randrange(len(doubtful))), chance.random() < 0.3
            journal.settle(name, ran=ran, by="operations", note="")
            if not ran:
                del counted[name]
        else:
            tool = chance.choice(["count", "count_recent"])
            since = ago(hours=1 if tool == "count_recent" else 24)
            expected = as_read(*(r for s, r in counted.values() if s == scope and r.at >= since))
            hold = hold_soon(journal, [scope], tool)
            assert hold.history["pay"] == expected
            made = counting(hold, tool, outcome="withheld")
            hold.withhold(made)
            read[made.receipt.id] = expected
    stored = {r.id: r.inputs.history_for_rules().get("pay") for r in first.receipts()}
    assert {name: stored[name] for name in read} == read
    assert journal_url is None or verified(journal_url).underived == 0


def test_a_receipt_holds_no_copy_of_its_history(durable_url, opened):
    journal = opened(durable_url)
    commit(journal, args={"address": "12 Rose Lane"})
    copies = str(dump(durable_url)).count("Rose Lane")
    for _ in range(3):
        hold = hold_soon(journal, tool="count")
        hold.begin(counting(hold))
        hold.finish("executed", None)
    assert str(dump(durable_url)).count("Rose Lane") == copies


@pytest.mark.parametrize("rule", ["p.args.number == args.number", "p.args == args"])
def test_a_worker_keeps_only_so_many_bytes_of_history(sqlite_url, monkeypatch, rule):
    monkeypatch.setattr(timelines, "MAX_CACHED_BYTES", 2 * 2**20)
    commits = {"save": {"scope": "'all'", "rules": {"new": f"!history.save.exists(p, {rule})"}}}
    policy = Policy.parse(json.dumps({"version": 2, "name": "files", "commits": commits}))

    def save(number: int, text: str) -> str:
        """Save a file."""
        return "saved"

    def saves(number):
        args = {"number": number, "text": str(number % 10) * 2**19}
        return guard.conversation(uuid4().hex).call("save", args).status == "ran"

    with closing(Guard(policy, tools=[save], journal=sqlite_url)) as guard:
        assert saves(0)
        tracemalloc.start()
        try:
            assert all(map(saves, range(1, 16)))
            gc.collect()
            kept, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert kept < 4 * 2**20
        assert not saves(7)
        calls = guard.receipts()[-1].inputs.history["save"]
        assert {len(call.args["text"]) for call in calls} == {2**19}
    assert verified(sqlite_url).underived == 0
