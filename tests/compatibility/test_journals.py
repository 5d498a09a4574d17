"""A journal of each format opens whole. The samples are never regenerated."""

import multiprocessing
import os
import signal
from contextlib import closing
from decimal import Decimal

import pytest
from sqlalchemy import Index

from episem_guard.audit.verification import Verification
from episem_guard.journal.base import digest
from episem_guard.journal.opening import open_existing, open_journal
from episem_guard.journal.sql.tables import FORMAT, metadata
from tests.journal.entries import dump, layout, listed, receipts, restored, sql, verified
from tests.journal.payroll import Payroll

FORMATS = [1, 2]
THREADS = ["allowed", "denied", "approved", "rejected", "doubtful", "invalid", "last"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_guard_goes_on_with_a_sample(durable_url, format):
    url = restored(durable_url, format)
    before, checked = listed(url, "--show-sensitive"), verified(url)
    assert [receipt["thread_id"] for receipt in before][:7] == THREADS
    assert before[6]["inputs"]["history"]["pay"][0]["args"]["name"] == "E-1"
    payroll = Payroll(url)
    assert "paid_once" in payroll.pay("again", "E-4")
    assert payroll.pay("next", "E-5") == "paid"
    payroll.guard.close()
    assert listed(url, "--show-sensitive")[: len(before)] == before
    assert verified(url).underived == checked.underived == 0
    assert (checked.pruned, checked.erased) == (0, format > 1)
    assert receipts(url, "verify", "--expect-head", checked.head).exit_code == 0


def test_the_events_of_format_2_are_read(durable_url):
    with closing(open_existing(restored(durable_url, 2))) as journal:
        assert journal.event("last", "kept", "limit").body == {"value": Decimal("0.1")}


def test_receipts_that_the_evaluator_now_judges_otherwise_verify_and_are_counted(sqlite_url):
    checked = verified(restored(sqlite_url, name="corrected"))
    assert checked.receipts == checked.underived == 5


@pytest.mark.parametrize("format", [1, 2])
def test_commands_that_only_read_migrate_nothing(durable_url, tmp_path, format):
    before = dump(restored(durable_url, format))
    name = listed(durable_url)[0]["id"]
    for command in (["show", name], ["verify"], ["report", "-o", tmp_path / "page.html"]):
        assert receipts(durable_url, *command).exit_code == 0
    assert dump(durable_url) == before


def test_a_reader_follows_a_journal_that_is_migrated_under_it(durable_url):
    with closing(open_existing(restored(durable_url))) as reader:
        payroll = Payroll(durable_url)
        payroll.pay("next", "E-5")
        payroll.guard.close()
        assert reader.receipts()[-1].args["name"] == "E-5"
        assert list(Verification(reader.archive).problems()) == []


@pytest.mark.parametrize("format", [1, 2])
def test_the_migration_gives_a_new_journals_tables_and_rewrites_no_record(durable_url, format):
    before = dump(restored(durable_url, format))
    open_journal(durable_url).close()
    after = dump(durable_url)
    assert after["episem_records"] == before["episem_records"]
    assert layout(durable_url) == {
        table.name: ({*table.c.keys()}, {index.name for index in table.indexes})
        for table in metadata.tables.values()
    }
    # An older release appends only while this is its own format, and otherwise says to upgrade.
    assert sql(durable_url, "SELECT format FROM episem_head") == [(FORMAT,)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize("format", [1, 2])
def test_a_migration_that_is_killed_changes_nothing(durable_url, format):
    before, count = dump(restored(durable_url, format)), verified(durable_url).receipts

    def migrate():
        Index.create = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
        open_journal(durable_url)

    child = multiprocessing.get_context("fork").Process(target=migrate)
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert dump(durable_url) == before
    open_journal(durable_url).close()
    assert verified(durable_url).receipts == count


def test_messages_that_format_2_blanked_go_back_to_their_place(durable_url):
    add = "INSERT INTO episem_memos VALUES (:thread, 'said', '{}', {}, {}, {})"
    # The clock stepped back before the last. The first two were pruned, which moved them.
    memos = [("c", 3, "'{}'", 30), ("d", 4, "'{}'", 25), ("b", 5, "NULL", 20), ("a", 6, "NULL", 10)]
    sql(restored(durable_url, 2), *(add.format(*memo) for memo in memos), thread=digest("t"))
    with closing(open_journal(durable_url)) as journal:
        assert [event.key for event in journal.events("t")] == ["a", "b", "c", "d"]
