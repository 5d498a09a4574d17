"""Servers as they are really run, and what a commit costs one."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial

import psycopg
import pytest

from episem_guard.journal.base import JournalError
from episem_guard.journal.opening import open_journal
from episem_guard.journal.sql.pipeline import Pipeline
from tests.journal.entries import claim, commit, counting, entry, hold_soon, sql, verified
from tests.postgres import fresh_database, pooler

LOCKS = """
SELECT count(*) FROM pg_locks JOIN pg_database ON oid = database
WHERE locktype = 'advisory' AND datname = current_database()"""


def soon_none(url, query):
    """The server learns of a closed connection a moment later."""
    deadline = time.monotonic() + 30
    while sql(url, query) != [(0,)] and time.monotonic() < deadline:
        time.sleep(0.01)
    return sql(url, query) == [(0,)]


def count_and_commit(journal):
    hold = hold_soon(journal, tool="count")
    hold.begin(counting(hold, "count"))
    hold.finish("executed", None)
    hold = hold_soon(journal, tool="count")
    hold.begin(entry())
    hold.finish("executed", None)
    return len(hold.history["pay"])


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_a_pooler_works_and_its_other_clients_inherit_nothing(mode):
    with fresh_database() as direct, pooler(direct, mode) as url, ExitStack() as stack:
        workers = [open_journal(f"{url}&application_name=worker-{n}") for n in range(2)]
        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(count_and_commit, workers * 8)) == list(range(16))
        held = workers[0].claim(claim())
        assert workers[1].claim(claim()) is None
        for _ in range(8):
            other = stack.enter_context(psycopg.connect(url))
            own = (
                f"SELECT current_setting('statement_timeout'), ({LOCKS} AND pid = pg_backend_pid())"
            )
            assert other.execute(own).fetchall() == [("0", 0)]
        held.release()
        for worker in workers:
            worker.close()
        assert soon_none(direct, LOCKS)
        assert verified(url).receipts == 32


def test_a_pooler_that_allows_no_transactions_is_refused():
    with fresh_database() as direct, pooler(direct, "statement") as url:
        with pytest.raises(JournalError, match="statement pooling"):
            commit(open_journal(url))
        assert soon_none(direct, LOCKS)


def test_a_database_without_an_encoding_holds_any_text():
    with fresh_database("SQL_ASCII") as url:
        journal = open_journal(url)
        made = commit(journal, thread_id="ส้ม", args={"name": "Zoë"})
        assert journal.receipts("ส้ม")[0].args == made.args
        journal.close()
        assert verified(url).receipts == 1


def test_guards_that_are_built_for_each_run_share_connections_and_leave_none(postgres_url):
    name = postgres_url[-20:]
    sessions = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = '{name}'"
    journals = [open_journal(f"{postgres_url}&application_name={name}") for _ in range(20)]
    assert [commit(journal).tool for journal in journals] == ["pay"] * 20
    journals.pop().close()
    commit(journals[0])
    assert sql(postgres_url, sessions)[0][0] <= 3
    journals.clear()
    gc.collect()
    assert soon_none(postgres_url, sessions)


def test_writers_wait_for_the_disk_together_and_none_goes_on_before_it(own_server, opened):
    """A standby that never answers stands in for a disk that is as slow as the test needs."""

    def wait_for(standby):
        admin.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{standby}'")
        admin.execute("SELECT pg_reload_conf()")

    def waiting():
        query = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        return admin.execute(query).fetchall()[0][0]

    journal = opened(own_server.url)
    holds = [journal.claim(claim([f"scope {number}"])) for number in range(6)]
    for hold in holds[:2]:
        hold.begin(entry())
    writes = [partial(hold.finish, "executed", None) for hold in holds[:2]]
    writes += [partial(hold.begin, entry()) for hold in holds[2:5]]
    writes += [partial(holds[5].withhold, entry(outcome="withheld"))]
    writes += [partial(journal.note, entry(outcome="withheld"))]
    with psycopg.connect(own_server.url, autocommit=True) as admin, ThreadPoolExecutor(8) as pool:
        wait_for("absent")
        # The setting takes effect a moment later.
        while not waiting():
            wait([pool.submit(journal.append, "t", "k", "", {}, replace=True)], 0.2)
        before, pending = waiting(), [pool.submit(write) for write in writes]
        while waiting() < before + len(writes) and not any(write.done() for write in pending):
            time.sleep(0.01)
        assert not any(write.done() for write in pending)
        assert journal.catch_up(None, 0, {"scope 0": 0}, 60)[1]["scope 0"][0].ended is None
        wait_for("")
        assert [write.result() for write in pending] == [None] * len(writes)
    assert verified(own_server.url).records == 9


def test_a_commit_takes_three_round_trips(postgres_url, opened, monkeypatch):
    journal, trips, trip = opened(postgres_url), [], Pipeline.wait
    count_and_commit(journal)
    monkeypatch.setattr(Pipeline, "wait", lambda *args: trips.append(1) or trip(*args))
    hold = hold_soon(journal, ["s", "thread"], "count", run_key="k", watched={"s": 0, "other": 3})
    hold.begin(counting(hold))
    hold.finish("executed", {"content": "paid"})
    hold.release()
    assert len(trips) == 3
