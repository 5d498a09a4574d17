"""Durable journals shared between processes, some of which die."""

import multiprocessing
import os
import signal
import time
from pathlib import Path

import pytest

from episem_guard.evidence.replies import tick
from episem_guard.journal.base import JournalError
from episem_guard.journal.opening import open_journal
from tests.journal.entries import HOUR, changes, claim, commit, entry, history, hold_soon, sql

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning"),
]


@pytest.fixture
def processes():
    return multiprocessing.get_context("fork")


@pytest.fixture
def spawn(processes):
    children = []

    def start(work):
        children.append(processes.Process(target=work))
        children[-1].start()
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.join()


@pytest.fixture
def mid_commit(durable_url, processes, spawn):
    """Another process, which is inside the tool of a commit in the scopes `s` and `wide`."""
    begun = processes.Event()

    def work():
        journal = open_journal(durable_url)
        hold = journal.claim(claim(["s", "wide"]))
        hold.begin(entry(id="theirs", run_key="k"))
        begun.set()
        time.sleep(HOUR)

    child = spawn(work)
    assert begun.wait(30)
    return child


def exit_codes(children):
    for child in children:
        child.join(60)
    return {child.exitcode for child in children}


def test_workers_create_the_schema_at_once(durable_url, opened, processes, spawn):
    together = processes.Barrier(6)

    def work():
        together.wait()
        commit(open_journal(durable_url))

    assert exit_codes([spawn(work) for _ in range(6)]) == {0}
    assert len(opened(durable_url).receipts()) == 6


def test_a_live_worker_keeps_its_scopes_and_no_others(durable_url, opened, mid_commit):
    journal = opened(durable_url)
    os.kill(mid_commit.pid, signal.SIGSTOP)
    assert journal.claim(claim(["s"])) is None
    commit(journal, ["unrelated"])
    assert changes(journal)[0].ended is None
    with pytest.raises(JournalError, match="still running"):
        journal.settle("theirs", ran=False, by="operations", note="")


def test_a_killed_worker_leaves_an_intent_and_no_lock(durable_url, opened, mid_commit):
    journal = opened(durable_url)
    killed = tick()
    mid_commit.kill()
    assert len(history(journal)["pay"]) == 1
    assert journal.recall("k").receipt.outcome == "in_doubt"
    for scope in ("s", "wide"):
        (change,) = changes(journal, scope)
        assert killed <= change.ended <= tick()
    assert journal.settle("theirs", ran=True, by="operations", note="").outcome == "executed"


def test_a_journal_opened_before_a_fork_serves_parent_and_children(durable_url, opened, spawn):
    journal = opened(durable_url)
    kept = journal.claim(claim(["parent"]))

    def work():
        kept.release()
        assert journal.claim(claim(["parent"])) is None
        for _ in range(5):
            hold = hold_soon(journal, tool="count")
            hold.begin(entry(args={"seen": len(hold.history["pay"])}))
            hold.finish("executed", None)
        journal.close()

    assert exit_codes([spawn(work) for _ in range(3)]) == {0}
    assert [receipt.args["seen"] for receipt in journal.receipts()] == list(range(15))
    kept.begin(entry())


def test_a_surviving_child_does_not_keep_its_parents_lock(durable_url, opened, processes, spawn):
    orphans = processes.SimpleQueue()

    def work():
        journal = open_journal(durable_url)
        hold = journal.claim(claim(["s"]))
        if os.fork() == 0:
            orphans.put(os.getpid())
        time.sleep(HOUR)
        hold.release()

    parent = spawn(work)
    orphan = orphans.get()
    try:
        journal = opened(durable_url)
        assert journal.claim(claim(["s"])) is None
        parent.kill()
        hold_soon(journal)
    finally:
        os.kill(orphan, signal.SIGKILL)


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_a_thousand_holds_need_no_more_descriptors_than_one(durable_url, opened):
    journal, other = opened(durable_url), opened(durable_url)
    commit(other, ["free"])
    holds = [journal.claim(claim(["first"]))]
    descriptors = len(list(Path("/proc/self/fd").iterdir()))
    holds += [journal.claim(claim([f"scope {number}"])) for number in range(1000)]
    assert all(holds)
    assert len(list(Path("/proc/self/fd").iterdir())) <= descriptors
    assert other.claim(claim(["scope 999"])) is None
    commit(other, ["free"])


def lose_lock(url, journal):
    """End a worker's presence from outside, and return the hold that `journal` then gets."""
    ((worker,),) = sql(url, "SELECT DISTINCT worker FROM episem_holds")
    if url.startswith("sqlite"):
        Path(f"{url.removeprefix('sqlite:///')}-workers", str(worker)).unlink()
    else:
        sql(
            url,
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_locks WHERE locktype = 'advisory'"
            " AND (classid::bigint << 32 | objid::bigint) = :worker",
            worker=worker,
        )
    return None if journal is None else hold_soon(journal)


@pytest.mark.parametrize("taken_over", [False, True])
def test_nothing_begins_under_a_lost_lock(durable_url, opened, taken_over):
    journal, other = opened(durable_url), opened(durable_url)
    lost = journal.claim(claim(["s"]))
    theirs = lose_lock(durable_url, other if taken_over else None)
    with pytest.raises(JournalError, match="lock was lost"):
        lost.begin(entry())
    lost.release()
    assert journal.receipts() == []
    if taken_over:
        assert journal.claim(claim(["s"])) is None
        theirs.release()
    commit(journal)


def test_the_fence_holds_even_if_a_live_worker_is_taken_for_dead(durable_url, opened):
    journal, other = opened(durable_url), opened(durable_url)
    hold = journal.claim(claim(["s"]))
    sql(durable_url, "DELETE FROM episem_holds")
    commit(other)
    with pytest.raises(JournalError, match="lock was lost"):
        hold.begin(entry())


def test_a_commit_that_outlives_its_lock_is_seen_to_end_again(durable_url, opened):
    journal, other = opened(durable_url), opened(durable_url)
    slow = journal.claim(claim(["s"]))
    slow.begin(entry(id="slow"))
    theirs = lose_lock(durable_url, other)
    (presumed,) = changes(other)
    other.settle("slow", ran=False, by="operations", note="too soon")
    before = tick()
    slow.finish("executed", None)
    (real,) = changes(other, after=presumed.position)
    assert presumed.ended < before <= real.ended
    assert [(r.outcome, r.settlement) for r in other.receipts()] == [("executed", None)]
    with pytest.raises(JournalError, match="lock was lost"):
        theirs.begin(entry())


def test_another_workers_commit_is_dated_by_its_age_on_the_database(durable_url, opened):
    journal = opened(durable_url)
    commit(journal)
    sql(durable_url, "UPDATE episem_commits SET ended = ended - 600000000, worker = 1")
    # As from another machine, or from before a reboot.
    sql(durable_url, "UPDATE episem_commits SET ended_tick = ended_tick * 2")
    (change,) = changes(journal)
    assert 599 < (tick() - change.ended) / 1e9 < 700
    assert changes(journal, within=500) == []
