import asyncio
import sqlite3
import sys
import traceback
from contextlib import closing

import pytest

from episem_guard.journal.base import JournalError
from episem_guard.journal.opening import open_existing, open_journal
from episem_guard.journal.sql import sqlite
from tests.journal.entries import changes, claim, commit, entry, hold_soon, sql

PASSWORD = "hunter2"


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("receipts.db", "sqlite:///receipts.db"),
        (f"host=/nowhere password={PASSWORD}", "not given as a URL"),
        (f"mysql://me:{PASSWORD}@/receipts", "cannot be kept in mysql"),
        (f"postgresql://me:{PASSWORD}/receipts", "not given as a URL"),
        (f"postgresql://me:a@{PASSWORD}@/receipts", "%40"),
        (f"postgres://me@/receipts?host=/nowhere&password={PASSWORD}&colour=red", "colour"),
        ("sqlite://", "is a file"),
        ("sqlite://receipts.db", "is a file"),
        ("sqlite:///:memory:", "is a file"),
        ("sqlite:////no/such/folder/receipts.db", "does not exist"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url, advice):
    with pytest.raises(JournalError, match=advice) as caught:
        open_journal(url)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


def test_a_missing_driver_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "episem_guard.journal.sql.postgresql", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(JournalError, match="`postgres` extra"):
        open_journal(f"postgresql:///receipts?host={tmp_path}")


def test_a_server_that_is_down_fails_each_call_and_not_the_opening(opened, tmp_path, caplog):
    journal = opened(f"postgres://me:{PASSWORD}@/receipts?host={tmp_path}")
    with pytest.raises(JournalError, match="cannot be used") as caught:
        journal.claim(claim())
    assert "withheld" in caplog.text
    assert PASSWORD not in caplog.text + "".join(traceback.format_exception(caught.value))


def test_a_newer_format_is_refused_on_opening_and_on_writing(durable_url, opened):
    running = opened(durable_url)
    sql(durable_url, "UPDATE episem_head SET format = 4")
    with pytest.raises(JournalError, match=r"format 4.*upgrade"):
        open_journal(durable_url)
    with pytest.raises(JournalError, match=r"format 4.*upgrade"):
        commit(running)


def test_reading_creates_nothing(durable_url, tmp_path):
    for _ in range(2):
        with pytest.raises(JournalError, match="no journal"):
            open_existing(durable_url)
    assert list(tmp_path.iterdir()) == []


def test_a_file_of_another_kind_is_left_alone(sqlite_url, tmp_path):
    file = tmp_path / "receipts.db"
    file.write_text("a shopping list\n" * 100)
    for attempt in (open_journal, open_existing):
        with pytest.raises(JournalError, match="not a database"):
            attempt(sqlite_url)
    assert file.read_text() == "a shopping list\n" * 100


def test_a_closed_journal_refuses_work_and_keeps_its_receipts(durable_url, opened):
    journal = opened(durable_url)
    made = commit(journal)
    journal.close()
    with pytest.raises(JournalError, match="closed"):
        journal.claim(claim())
    assert [receipt.id for receipt in opened(durable_url).receipts()] == [made.id]


def test_a_failed_finish_stays_in_doubt_and_a_failed_release_still_frees(
    sqlite_url, opened, tmp_path, monkeypatch
):
    monkeypatch.setattr(sqlite, "_BUSY_SECONDS", 0.05)
    journal, other = opened(sqlite_url), opened(sqlite_url)
    hold = journal.claim(claim())
    hold.begin(entry())
    with closing(sqlite3.connect(tmp_path / "receipts.db")) as intruder:
        intruder.execute("BEGIN IMMEDIATE")
        with pytest.raises(JournalError, match="locked"):
            hold.finish("executed", None)
        hold.release()
    hold_soon(other).release()
    assert changes(other)[0].ended is not None
    assert [receipt.outcome for receipt in other.receipts()] == ["in_doubt"]


async def test_opening_on_an_event_loop_waits_for_nothing(durable_url, opened, tmp_path):
    journal = opened(durable_url)
    with pytest.raises(JournalError, match="no journal"):
        open_existing(durable_url)
    with pytest.raises(JournalError, match="is a file"):
        open_journal("sqlite://")
    await asyncio.to_thread(commit, journal)
    assert len(await asyncio.to_thread(journal.receipts)) == 1


def test_a_journal_that_is_dropped_leaves_no_lock(sqlite_url, tmp_path):
    commit(open_journal(sqlite_url))
    assert {file.name for file in tmp_path.rglob("*")} == {"receipts.db", "receipts.db-workers"}
