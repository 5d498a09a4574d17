"""Pruning and erasing drop contents, and nothing that keeps a commit safe."""

import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from episem_guard.audit.verification import Verification
from episem_guard.evidence.decision import judge
from episem_guard.journal.base import JournalError, digest
from episem_guard.journal.opening import open_existing
from episem_guard.journal.receipt import DROPPED_ARGUMENTS, Failure
from episem_guard.journal.sql import retention, sqlite
from episem_guard.journal.sql.archive import Selection
from episem_guard.journal.sql.retention import Dropped, erase, prune
from episem_guard.policy.compile import compile_policy
from tests.journal.entries import (
    claim,
    commit,
    counting,
    dump,
    entry,
    history,
    hold_soon,
    sql,
    verified,
)
from tests.journal.payroll import Payroll, work_a_day

SECRET = "12 Rose Lane"
LATER = datetime.now(UTC) + timedelta(days=1)


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(retention, "PAGE", 2)


@pytest.fixture
def journal(durable_url, opened):
    return opened(durable_url)


def is_stored(text, url, folder):
    in_files = any(
        text.encode() in file.read_bytes() for file in folder.glob("*.db*") if file.is_file()
    )
    return in_files or text in str(dump(url))


def problems(journal):
    return "\n".join(problem.text for problem in Verification(journal.archive).problems())


def test_erasing_leaves_nothing_of_a_conversation(durable_url, journal, opened, tmp_path):
    error, stale = Failure(type="E", message=SECRET), [("address", (SECRET,))]
    hers = {"thread_id": "hers", "args": {"to": SECRET * 1000}, "changes": stale}
    commit(journal, ["s", SECRET], reply={"content": SECRET}, run_key=SECRET, **hers)
    doubtful = commit(journal, outcome="in_doubt", error=error, **hers)
    journal.settle(doubtful.id, ran=True, by="operations", note=SECRET)
    commit(journal, outcome=None, **hers)
    journal.note(entry(outcome="withheld", **hers))
    for kind in ("kept", "said", "said"):
        event = journal.append("hers", kind, SECRET, {"text": SECRET}, replace=True)
    theirs = journal.append("theirs", "said", "k", {"text": "hello"})
    worker = opened(durable_url)
    for _ in range(3):
        hold = hold_soon(worker, tool="count")
        hold.withhold(counting(hold, outcome="withheld"))
    head = verified(durable_url).head

    expected = Dropped(receipts=4, events=2, counted=3)
    assert erase(journal, "hers", by="privacy", dry_run=True) == expected
    assert is_stored(SECRET, durable_url, tmp_path)
    assert erase(journal, "hers", by="privacy") == expected
    assert erase(journal, "hers", by="privacy") == Dropped()

    assert not is_stored(SECRET, durable_url, tmp_path)
    *blanked, mark = worker.events("hers")
    assert [m.body for m in blanked] == [None, None]
    assert blanked[-1] == event._replace(body=None)
    assert (mark.kind, mark.body, worker.events("hers", event.position)) == ("blanked", {}, [mark])
    assert worker.append("hers", "kept", SECRET, {"text": "other"}).body is None
    assert worker.events("theirs") == [theirs]
    assert [call["args"] for call in history(worker)["pay"]] == [DROPPED_ARGUMENTS] * 3
    assert [call.dropped for call in worker.receipts()[-1].inputs.history["pay"]] == [True] * 3
    assert (verified(durable_url).erased, verified(durable_url).in_doubt) == (4, 1)
    assert list(Verification(journal.archive, head).problems()) == []


def test_a_dropped_call_still_runs_only_once(journal):
    made = commit(journal, reply={"content": "paid"}, run_key="k")
    prune(journal, LATER, by="operations")
    receipt, reply = journal.claim(claim(run_key="k")).recorded
    assert (receipt.id, receipt.outcome, receipt.args, reply) == (made.id, "executed", {}, None)
    assert (receipt.dropped.how, receipt.dropped.by) == ("pruned", "operations")
    with pytest.raises(JournalError, match="already"):
        commit(journal, ["other"], run_key="k")


def test_pruning_keeps_what_is_recent_in_doubt_or_lasting(durable_url, journal):
    long_ago = datetime.now(UTC) - timedelta(days=9)
    for outcome in ("executed", "in_doubt", "failed", None, "executed"):
        commit(journal, outcome=outcome, at=long_ago)
    commit(journal)
    for kind in ("question", "said", "shown", "kept", "spent", "restarted"):
        journal.append("t", kind, "k", {})
    seen = []
    week_ago = datetime.now(UTC) - timedelta(days=7)
    dropped = prune(journal, week_ago, by="operations", progress=lambda *done: seen.append(done))
    assert dropped == Dropped(receipts=3, in_doubt=2, counted=2)
    assert seen == [(2, 5), (4, 5), (5, 5)]
    assert [bool(r.dropped) for r in journal.receipts()] == [True, False, True, False, True, False]
    assert prune(journal, LATER, by="operations") == Dropped(1, events=3, in_doubt=2, counted=1)
    left = [event.kind for event in journal.events("t") if event.body == {}]
    assert left == ["kept", "spent", "restarted", "blanked"]
    assert verified(durable_url).pruned == 4


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("sum(history.pay.map(p, p.args.amount)) <= 100", "unknown"),
        ("sum(history.pay.map(p, p.args.?amount.orValue(0))) <= 100", "unknown"),
        ("sum(history.pay.map(p, p.?args.?amount.orValue(0))) <= 100", "unknown"),
        ("size(history.pay.filter(p, has(p.args.amount))) < 2", "unknown"),
        ("size(history.pay.filter(p, 'amount' in p.args)) < 2", "unknown"),
        ("size(history.pay.filter(p, size(p.args) > 0)) < 2", "unknown"),
        ("size(history.pay.map(p, p.args).distinct()) < 2", "unknown"),
        ("!history.pay.exists(p, p.args == args)", "unknown"),
        ("!(args in history.pay.map(p, p.args))", "unknown"),
        ("!history.pay.exists(p, p.args.amount == 2)", "deny"),
        ("size(history.pay) < 2", "deny"),
        ("size(history.pay) < 3", "allow"),
        ("history.pay.all(p, now - p.at > duration('1h') || p.args.amount < 5)", "allow"),
    ],
)
def test_a_rule_decides_only_if_it_does_not_need_what_was_dropped(rule, verdict):
    now = datetime.now(UTC)
    dropped = {"args": DROPPED_ARGUMENTS, "at": now - timedelta(days=1)}
    calls = {"pay": [dropped, {"args": {"amount": 2}, "at": now}]}
    rules = compile_policy(
        f'{{version: 1, name: n, commits: {{pay: {{rules: {{r: "{rule}"}}}}}}}}', ""
    )
    judged = judge(rules, rules.commits["pay"], {"amount": 1}, None, now, {}, calls)
    assert judged.decision.verdict == verdict


def test_an_agent_cannot_repeat_a_payment_that_was_erased(durable_url, journal):
    work_a_day(durable_url)
    payroll = Payroll(durable_url)
    assert "paid_once" in payroll.pay("again", "E-1")
    erase(journal, "allowed", by="privacy")
    assert "pruned or erased" in payroll.pay("once more", "E-1")
    assert payroll.paid == []
    payroll.guard.close()
    assert (verified(durable_url).erased, verified(durable_url).underived) == (1, 6)


def test_pruning_outwaits_a_writer_that_a_guard_would_give_up_on(sqlite_day, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.01)
    writer = sqlite3.connect(tmp_path / "receipts.db", check_same_thread=False)
    with closing(open_existing(sqlite_day)) as journal:
        journal.upgrade()
        writer.execute("BEGIN IMMEDIATE")
        threading.Timer(0.3, writer.close).start()
        assert prune(journal, LATER, by="operations").receipts == 6


def test_a_conversation_is_not_erased_while_it_commits(journal):
    hold = journal.claim(claim())
    hold.begin(entry())
    with pytest.raises(JournalError, match="is running"):
        erase(journal, "t", by="privacy")
    hold.finish("executed", None)
    assert erase(journal, "t", by="privacy").receipts == 1


def test_a_record_that_arrives_during_an_erasure_is_erased_too(durable_url, journal, monkeypatch):
    doubtful, write = commit(journal, outcome="in_doubt"), retention._Job._write

    def settle_first(job, steps):
        monkeypatch.setattr(retention._Job, "_write", write)
        journal.settle(doubtful.id, ran=True, by="operations", note=SECRET)
        return write(job, steps)

    monkeypatch.setattr(retention._Job, "_write", settle_first)
    assert erase(journal, "t", by="privacy").receipts == 1
    assert SECRET not in str(dump(durable_url))
    assert verified(durable_url).erased == 1


def test_an_erasure_says_so_if_a_reader_keeps_the_old_pages(
    sqlite_url, opened, tmp_path, monkeypatch
):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.05)
    journal = opened(sqlite_url)
    commit(journal, args={"to": SECRET})
    with closing(sqlite3.connect(tmp_path / "receipts.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM episem_head")
        with pytest.raises(JournalError, match="try again"):
            erase(journal, "t", by="privacy")
    erase(journal, "t", by="privacy")
    assert not is_stored(SECRET, sqlite_url, tmp_path)


@pytest.mark.parametrize("pruned_first", [False, True])
def test_erasing_reaches_the_copies_of_history_in_format_1(day, opened, tmp_path, pruned_first):
    head, journal = verified(day).head, opened(day)
    if pruned_first:
        assert prune(journal, journal.receipts()[1].at, by="operations").receipts == 1
    for thread, name in (("allowed", "E-1"), ("approved", "new-approved")):
        assert is_stored(name, day, tmp_path)
        erase(journal, thread, by="privacy")
        assert not is_stored(name, day, tmp_path)
    last = journal.receipts("last")[0]
    assert [call.dropped for call in last.inputs.history["pay"]] == [True, True, False]
    assert list(Verification(journal.archive, head).problems()) == []
    prune(journal, LATER, by="operations")
    assert (verified(day).receipts, verified(day).pruned) == (7, 4 + pruned_first)


def test_dropping_a_record_of_format_1_hides_no_tampering(sqlite_day, opened):
    journal = opened(sqlite_day)
    sql(
        sqlite_day, "UPDATE episem_records SET body = replace(body, '9000', '9') WHERE position = 3"
    )
    prune(journal, LATER, by="operations")
    assert problems(journal) == "record 3 does not match its hash: it was edited or moved"
    sql(sqlite_day, "UPDATE episem_records SET body = replace(body, 'enforce', 'shadow')")
    assert "record 1 does not match its hash" in problems(journal)


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        ("DELETE FROM episem_contents WHERE position = 3", "edited or removed"),
        ("UPDATE episem_contents SET text = replace(text, 'paid', 'no')", "edited or removed"),
        ("INSERT INTO episem_contents VALUES (2, '{}')", "still there"),
        ("UPDATE episem_commits SET args = 'null'", "history in episem_commits"),
        ("UPDATE episem_commits SET may_have_run = FALSE", "history in episem_commits"),
        ("DELETE FROM episem_commits WHERE position = 1", "not the one that it read"),
    ],
)
def test_contents_that_go_without_a_record_are_missed(sqlite_url, opened, statement, finding):
    journal = opened(sqlite_url)
    commit(journal, thread_id="hers")
    commit(journal, reply={"content": "paid"})
    hold = hold_soon(journal, tool="count")
    hold.withhold(counting(hold, outcome="withheld"))
    erase(journal, "hers", by="privacy")
    assert problems(journal) == ""
    sql(sqlite_url, statement)
    assert finding in problems(journal)


def test_a_caller_is_found_until_the_receipt_is_dropped(durable_url, journal):
    made = [commit(journal, caller=caller) for caller in ("ana", "bo", None, "ana")]
    hers = Selection(caller="ana")
    assert [receipt.id for receipt in journal.archive.select(hers)] == [made[0].id, made[3].id]
    erase(journal, "t", by="privacy")
    assert journal.archive.count(hers) == 0
    assert digest("ana") not in str(dump(durable_url))


def test_a_journal_keeps_its_identity(durable_url, journal, opened):
    identity = journal.identity()
    assert prune(journal, LATER, by="operations") == Dropped()
    assert opened(durable_url).identity() == identity != opened("memory://").identity()


def test_a_question_that_is_replaced_leaves_the_file(sqlite_url, opened, tmp_path):
    journal = opened(sqlite_url)
    for key in "ab":
        journal.append("t", "asked", key, {"card": f"{key} {SECRET}" * 1000})
    journal.append("t", "asked", "a", {}, replace=True)
    assert [is_stored(f"{key} {SECRET}", sqlite_url, tmp_path) for key in "ab"] == [False, True]
    hold = journal.claim(claim())
    hold.begin(entry())
    hold.finish("executed", None, events=[("asked", "b", {})])
    assert not is_stored(SECRET, sqlite_url, tmp_path)
