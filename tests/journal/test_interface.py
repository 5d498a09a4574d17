"""What every journal does, in memory or not."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from episem_guard.evidence.replies import tick
from episem_guard.journal.base import JournalError, Ran
from tests.journal.entries import RULEBOOK, commit, entry, hold_soon

HOUR = 3600


@pytest.fixture
def journal(journal_url, opened):
    return opened(journal_url)


def test_a_commit_is_in_doubt_until_it_finishes(journal):
    made = entry(run_key="k")
    hold = journal.try_hold(["s"])
    assert journal.recall("k") is None
    hold.begin(made)
    assert journal.recall("k") == (made.receipt, None)
    hold.finish("executed", {"content": "paid"})
    hold.release()
    executed = made.receipt.model_copy(update={"outcome": "executed"})
    assert journal.recall("k") == (executed, {"content": "paid"})
    assert journal.receipts() == [executed]


def test_a_run_key_is_taken_once(journal):
    first = commit(journal, run_key="k")
    with pytest.raises(JournalError, match="already"):
        commit(journal, ["other"], run_key="k")
    with pytest.raises(JournalError, match="already"):
        journal.note(entry(run_key="k", outcome="withheld"))
    assert [receipt.id for receipt in journal.receipts()] == [first.id]
    assert journal.try_hold(["other"]).history("other", ["pay"]) == []


def test_history_has_what_may_have_run_in_the_scope_in_order(journal):
    paid = commit(journal, ["s", "wide"], args={"amount": 1.0})
    commit(journal, outcome="failed", call_id="failed")
    refund = commit(journal, tool="refund", call_id=None)
    doubtful = commit(journal, outcome=None, args={"amount": 2**70})
    commit(journal, ["elsewhere"])
    journal.note(entry(outcome="withheld"))
    hold = journal.try_hold(["s", "wide"])
    ran = [Ran(r.tool, r.args, r.at) for r in (paid, refund, doubtful)]
    assert hold.history("s", {"pay", "refund"}) == ran
    assert hold.history("s", ["refund"]) == ran[1:2]
    assert hold.history("s", []) == []
    assert hold.history("wide", ["pay"]) == ran[:1]
    assert type(hold.history("wide", ["pay"])[0].args["amount"]) is float
    assert hold.call_ids("s", "pay") == ["c", "failed", "c"]
    assert hold.call_ids("s", "refund") == [None]


def test_history_can_start_at_a_time(journal):
    old = commit(journal)
    recent = commit(journal, at=old.at + timedelta(hours=1))
    hold = journal.try_hold(["s"])
    assert [ran.at for ran in hold.history("s", ["pay"], recent.at)] == [recent.at]
    assert len(hold.history("s", ["pay"], old.at)) == 2


def test_changes_follow_a_position_and_never_end_early(journal):
    changes = [("limit", None), ("invoice", ("INV-7", 3, True))]
    first = commit(journal, changes=changes)
    commit(journal, outcome="failed")
    running = journal.try_hold(["s"])
    running.begin(entry())
    reader = journal.try_hold(["other"])
    done, under_way = reader.changes("s", 0, HOUR)
    assert (done.receipt_id, done.policy_digest) == (first.id, RULEBOOK.digest)
    assert (done.changes, under_way.changes) == (changes, None)
    assert 0 < done.position < under_way.position
    assert under_way.ended is None
    before = tick()
    running.finish("executed", None)
    after = tick()
    (ended,) = reader.changes("s", done.position, HOUR)
    assert before <= ended.ended <= after
    assert reader.changes("s", ended.position, HOUR) == []


def test_a_commit_that_was_never_finished_ends_with_its_hold(journal):
    hold = journal.try_hold(["s"])
    hold.begin(entry())
    before = tick()
    hold.release()
    (change,) = journal.try_hold(["other"]).changes("s", 0, HOUR)
    assert before <= change.ended <= tick()


def test_a_hold_is_all_of_its_scopes_or_none(journal):
    hold = journal.try_hold(["a", "b"])
    assert journal.try_hold(["c", "b"]) is None
    assert journal.try_hold(["c"]) is not None
    hold.release()
    assert journal.try_hold(["b", "a"]) is not None


def test_threads_in_one_scope_see_every_earlier_commit(journal):
    def count_and_commit(_):
        hold = hold_soon(journal)
        seen = len(hold.history("s", ["pay"]))
        hold.begin(entry())
        hold.finish("executed", None)
        hold.release()
        return seen

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(count_and_commit, range(24))) == list(range(24))


@pytest.mark.parametrize(("ran", "outcome"), [(True, "executed"), (False, "failed")])
def test_settling_decides_whether_a_commit_counts(journal, ran, outcome):
    doubtful = commit(journal, outcome="in_doubt", run_key="k")
    settled = journal.settle(doubtful.id, ran=ran, by="operations", note="asked the bank")
    assert (settled.outcome, settled.settlement.note) == (outcome, "asked the bank")
    assert journal.receipts() == [settled] == [journal.recall("k").receipt]
    hold = journal.try_hold(["s"])
    assert len(hold.history("s", ["pay"])) == len(hold.changes("s", 0, HOUR)) == ran
    with pytest.raises(JournalError, match="not in doubt"):
        journal.settle(doubtful.id, ran=not ran, by="operations", note="")


def test_settling_refuses_a_running_commit_and_an_unknown_one(journal):
    made = entry()
    journal.try_hold(["s"]).begin(made)
    with pytest.raises(JournalError, match="still running"):
        journal.settle(made.receipt.id, ran=False, by="operations", note="")
    with pytest.raises(JournalError, match="no receipt"):
        journal.settle("nothing\0", ran=False, by="operations", note="")


@pytest.mark.parametrize(
    "text",
    ["a\0b", "\ud800", "'\"\\%;", "", "".join(map(chr, range(0x100, 0xD000)))],
    ids=["nul", "surrogate", "quotes", "empty", "long"],
)
def test_any_text_is_stored_as_it_is(journal, text):
    commit(journal, [text + "x"], thread_id=text + "x")
    fields = {"thread_id": text, "call_id": text, "tool": text, "args": {text: [text]}}
    made = commit(journal, [text], "in_doubt", {text: text}, run_key=text, **fields)
    assert journal.recall(text) == (made, {text: text})
    assert journal.receipts(text) == [made]
    hold = journal.try_hold([text])
    assert hold.history(text, [text]) == [Ran(text, made.args, made.at)]
    assert hold.call_ids(text, text) == [text]
    assert journal.settle(made.id, ran=True, by=text, note=text).settlement.by == text
