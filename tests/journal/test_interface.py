"""What every journal does, in memory or not."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from episem_guard.data.values import Unusable
from episem_guard.evidence.records import RuleResult
from episem_guard.evidence.replies import tick
from episem_guard.journal.base import JournalError, digest
from episem_guard.journal.receipt import Failure, Inputs
from tests.journal.entries import RULEBOOK, changes, claim, commit, entry, history, hold_soon


def test_a_commit_is_in_doubt_until_it_finishes(journal):
    made = entry(run_key="k")
    hold = journal.claim(claim(run_key="k"))
    assert hold.recorded is journal.recall("k") is None
    hold.begin(made)
    assert journal.recall("k") == (made.receipt, None)
    hold.finish("executed", {"content": "paid"})
    executed = made.receipt.model_copy(update={"outcome": "executed"})
    assert journal.claim(claim(run_key="k")).recorded == (executed, {"content": "paid"})
    assert journal.receipts() == [executed]


def test_a_withheld_call_is_recorded_and_frees_its_scopes(journal):
    made, hold = entry(outcome="withheld"), journal.claim(claim())
    hold.withhold(made)
    following = journal.claim(claim())
    hold.release()
    assert following is not None
    assert journal.claim(claim()) is None
    assert journal.receipts() == [made.receipt]


def test_a_run_key_is_taken_once(journal):
    first = commit(journal, run_key="k")
    with pytest.raises(JournalError, match="already"):
        commit(journal, ["other"], run_key="k")
    with pytest.raises(JournalError, match="already"):
        journal.note(entry(run_key="k", outcome="withheld"))
    assert [receipt.id for receipt in journal.receipts()] == [first.id]
    assert history(journal, "other")["pay"] == []


def test_an_intent_is_never_replaced_by_a_refusal(journal):
    hold = journal.claim(claim())
    hold.begin(entry(id="one"))
    with pytest.raises(JournalError):
        hold.withhold(entry(id="one", outcome="withheld"))
    assert [receipt.outcome for receipt in journal.receipts()] == ["in_doubt"]


def test_no_outcome_is_recorded_without_an_intent(journal):
    commit(journal, run_key="k")
    hold = journal.claim(claim())
    with pytest.raises(JournalError, match="already"):
        hold.begin(entry(run_key="k"))
    with pytest.raises(JournalError, match="no commit is running"):
        hold.finish("failed", None)
    assert journal.claim(claim()) is not None


def test_call_ids_include_calls_that_failed(journal):
    commit(journal)
    commit(journal, outcome="failed", call_id="failed")
    commit(journal, tool="refund", call_id=None)
    hold = journal.claim(claim(call_ids_of=[("s", "pay"), ("s", "refund"), ("other", "pay")]))
    assert list(hold.call_ids.values()) == [["c", "failed"], [None], []]


def test_a_holds_clock_runs(journal):
    hold = journal.claim(claim())
    first = hold.now()
    time.sleep(0.002)
    assert first < hold.now() < datetime.now(UTC) + timedelta(seconds=5)
    assert first > datetime.now(UTC) - timedelta(seconds=30)


def test_changes_follow_a_position_and_never_end_early(journal):
    stale = [("limit", None), ("invoice", ("INV-7", 3, True))]
    first = commit(journal, changes=stale)
    commit(journal, outcome="failed")
    running = journal.claim(claim())
    running.begin(entry())
    done, under_way = changes(journal)
    assert (done.receipt_id, done.policy_digest) == (first.id, RULEBOOK.digest)
    assert (done.changes, under_way.changes) == (stale, None)
    assert 0 < done.position < under_way.position
    assert under_way.ended is None
    before = tick()
    running.finish("executed", None)
    after = tick()
    (ended,) = changes(journal, after=done.position)
    assert before <= ended.ended <= after
    assert changes(journal, after=ended.position) == []


def test_changes_count_back_from_when_the_claim_was_made(journal):
    commit(journal)
    time.sleep(0.5)
    waiting = claim(["onlooker"], watched={"s": 0}, within=0)
    later = commit(journal)
    time.sleep(0.05)
    assert [change.receipt_id for change in journal.claim(waiting).changes["s"]][-1:] == [later.id]
    assert len(changes(journal, within=0.3)) <= 1


def test_a_commit_that_was_never_finished_ends_with_its_hold(journal):
    hold = journal.claim(claim())
    hold.begin(entry())
    before = tick()
    hold.release()
    (change,) = changes(journal)
    assert before <= change.ended <= tick()


def test_a_commit_lingers_until_it_is_ended_or_settled(journal):
    for name in ("answered late", "settled"):
        hold = journal.claim(claim())
        hold.begin(entry(id=name))
        hold.finish("in_doubt", None, linger=3600)
    commit(journal)
    time.sleep(0.01)
    for found in (changes(journal, within=0), journal.catch_up(None, 0, {"s": 0}, 0)[1]["s"]):
        assert [(change.lingers, change.ended) for change in found][:2] == [(True, None)] * 2
    assert (journal.count_in_doubt("open"), journal.count_in_doubt("another")) == (2, 0)
    before = tick()
    journal.end("answered late")
    journal.settle("settled", ran=True, by="operations", note="")
    ended = {change.receipt_id: change.ended for change in changes(journal)}
    assert before <= ended["answered late"] <= ended["settled"] <= tick()
    assert journal.count_in_doubt("open") == 1


@pytest.mark.parametrize(("outcome", "lingers"), [(None, True), ("executed", False)])
def test_a_commit_that_is_left_without_an_outcome_lingers(journal, outcome, lingers):
    hold = journal.claim(claim(linger=3600))
    hold.begin(entry())
    assert journal.count_in_doubt("open") == 0
    if outcome:
        hold.finish(outcome, None)
    del hold
    gc.collect()
    hold_soon(journal).release()
    assert [change.lingers for change in changes(journal)] == [lingers]


@pytest.mark.parametrize("ran", [True, False])
def test_history_is_unknown_until_a_bypassed_commit_is_settled(journal, ran):
    inputs = Inputs(now=datetime.now(UTC), history=None, evaluated=False)
    rules = [RuleResult(name="bypassed", verdict="unknown")]
    long_ago = datetime.now(UTC) - timedelta(hours=2)
    made = commit(journal, outcome="in_doubt", inputs=inputs, rules=rules, at=long_ago)
    hold = hold_soon(journal, tool="count")
    hold.release()
    assert (hold.history, f"settle {made.id}" in hold.history_problem) == (None, True)
    assert history(journal, "other")["pay"] == history(journal, tool="count_recent")["pay"] == []
    journal.settle(made.id, ran=ran, by="operations", note="")
    assert len(history(journal)["pay"]) == ran


def test_a_claim_finds_a_run_under_an_alias_and_takes_its_own_time(journal):
    commit(journal, run_key="third")
    made = commit(journal, run_key="second")
    later = datetime.now(UTC) + timedelta(hours=2)
    for now, count in ((later, 0), (None, 2), (later, 0)):
        keys = {"run_key": "first", "aliases": ["second", "third"]}
        hold = hold_soon(journal, tool="count_recent", now=now, **keys)
        hold.release()
        assert (hold.recorded.receipt.id, len(hold.history["pay"])) == (made.id, count)


def test_a_hold_is_all_of_its_scopes_or_none(journal):
    hold = journal.claim(claim(["a", "b"]))
    assert journal.claim(claim(["c", "b"])) is None
    other = journal.claim(claim(["c"]))
    assert other is not None
    hold.release()
    assert journal.claim(claim(["b", "a"])) is not None


def test_a_hold_that_is_dropped_frees_its_scopes(journal):
    journal.claim(claim()).begin(entry())
    gc.collect()
    hold_soon(journal).release()
    assert changes(journal)[0].ended is not None


def test_closing_frees_every_scope_and_lets_a_running_commit_finish(journal_url, journal, opened):
    other = journal if journal_url is None else opened(journal_url)
    idle, running = journal.claim(claim(["idle"])), journal.claim(claim(["running"]))
    running.begin(entry())
    journal.close()
    commit(other, ["idle"])
    with pytest.raises(JournalError, match="lock was lost"):
        idle.begin(entry())
    assert other.claim(claim(["running"])) is None
    running.finish("executed", None)
    commit(other, ["running"])
    assert [receipt.outcome for receipt in other.receipts()] == ["executed"] * 3


def test_threads_in_one_scope_see_every_earlier_commit(journal):
    def count_and_commit(_):
        hold = hold_soon(journal, tool="count")
        hold.begin(entry())
        hold.finish("executed", None)
        return len(hold.history["pay"])

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(count_and_commit, range(24))) == list(range(24))


@pytest.mark.parametrize(("ran", "outcome"), [(True, "executed"), (False, "failed")])
def test_settling_decides_whether_a_commit_counts(journal, ran, outcome):
    error = Failure(type="TimeoutError", message="no answer")
    doubtful = commit(journal, outcome="in_doubt", error=error, run_key="k")
    assert len(history(journal)["pay"]) == 1
    settled = journal.settle(doubtful.id, ran=ran, by="operations", note="asked the bank")
    assert (settled.outcome, settled.settlement.note) == (outcome, "asked the bank")
    assert settled.error == error
    assert journal.receipts() == [settled] == [journal.recall("k").receipt]
    assert len(history(journal)["pay"]) == len(changes(journal)) == ran
    with pytest.raises(JournalError, match="not in doubt"):
        journal.settle(doubtful.id, ran=not ran, by="operations", note="")


def test_settling_refuses_a_running_commit_and_an_unknown_one(journal):
    made, hold = entry(), journal.claim(claim())
    hold.begin(made)
    with pytest.raises(JournalError, match="still running"):
        journal.settle(made.receipt.id, ran=False, by="operations", note="")
    with pytest.raises(JournalError, match="no receipt"):
        journal.settle("nothing\0", ran=False, by="operations", note="")


@pytest.mark.parametrize(
    "text",
    ["a\0b", "\ud800", "'\"\\%;:name $1", "", "".join(map(chr, range(0x100, 0xD000)))],
    ids=["nul", "surrogate", "quotes", "empty", "long"],
)
def test_any_text_is_stored_as_it_is(journal, text):
    commit(journal, [text + "x"], thread_id=text + "x")
    fields = {"thread_id": text, "call_id": text, "args": {text: [text]}}
    made = commit(journal, [text], "in_doubt", {text: text}, run_key=text, **fields)
    assert journal.recall(text) == (made, {text: text})
    assert journal.receipts(text) == [made]
    assert history(journal, text)["pay"] == [{"args": made.args, "at": made.at}]
    assert journal.claim(claim(call_ids_of=[(text, "pay")])).call_ids == {(text, "pay"): [text]}
    assert journal.settle(made.id, ran=True, by=text, note=text).settlement.by == text
    assert journal.append(text, "said", text, {text: text}).body == {text: text}


def test_values_keep_their_exact_form(journal):
    args = {"exact": Decimal("5000.0000000000000004"), "whole": 1.0, "odd": Unusable("nan")}
    commit(journal, reply=args, run_key="k", args=args)
    receipt, reply = journal.recall("k")
    event = journal.append("t", "kept", "k", args)
    for kept in (receipt.args, reply, history(journal)["pay"][0]["args"], event.body):
        assert kept == args
        assert list(map(type, kept.values())) == [Decimal, float, Unusable]


def test_the_first_event_stands_unless_it_is_replaced(journal):
    first = journal.append("t", "kept", "customer", {"value": 1})
    other = journal.append("t", "said", "customer", {"value": 2})
    assert journal.append("t", "kept", "customer", {"value": 3}) == first
    assert (first.kind, first.key, first.body) == ("kept", digest("customer"), {"value": 1})
    assert journal.events("t") == [first, other]
    replaced = journal.append("t", "kept", "customer", {"value": 4}, replace=True)
    assert journal.events("t") == [other, replaced]
    assert (
        journal.events("t", other.position)
        == [replaced]
        == [journal.event("t", "kept", "customer")]
    )
    assert (journal.events("u"), journal.event("u", "kept", "customer")) == ([], None)


def test_a_reader_of_events_misses_none_while_others_write(journal):
    seen, position = [], 0
    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(journal.append, "t", "said", str(n), {"n": n}) for n in range(60)]
        is_last = False
        while not is_last:
            is_last = all(write.done() for write in writes)
            for event in journal.events("t", position):
                seen.append(event.body["n"])
                position = event.position
    assert sorted(seen) == list(range(60))
