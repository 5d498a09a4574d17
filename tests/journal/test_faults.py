"""Whole agents, while workers are killed and the database goes away."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from episem_guard.journal.base import JournalError
from episem_guard.journal.sql.pipeline import Pipeline
from tests.journal.entries import claim, commit, receipts, sql
from tests.journal.payroll import Payroll

KILLS = Path(__file__).parents[2] / "bench" / "faults" / "kills.py"


def fault_run(*options):
    command = [sys.executable, KILLS, "--commits", "48", "--kill-every", "6", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(done.stdout)
    assert not any(found["violations"].values())
    assert min(found["kills"], found["paid"], found["receipts_withheld"]) > 0
    return found


def test_four_workers_on_postgresql_keep_one_budget_while_being_killed(postgres_url):
    fault_run("--processes", "4", "--postgres", postgres_url)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_two_workers_on_sqlite_keep_one_balance_while_being_killed_and_pruned():
    assert fault_run("--processes", "2", "--rule", "balance", "--prune", "0")["receipts_pruned"]


def test_commits_are_withheld_while_the_database_is_stopped(own_server):
    payroll = Payroll(own_server.url)
    assert payroll.pay("1", "E-1") == "paid"

    payroll.during_payment = own_server.stop
    assert payroll.pay("2", "E-2") == "paid"
    payroll.during_payment = lambda: None
    built_while_down = Payroll(own_server.url)
    for worker in (payroll, built_while_down):
        assert "journal is unavailable" in worker.pay("3", "E-3")

    own_server.start()
    assert built_while_down.pay("4", "E-3") == "paid"
    assert "paid_once" in payroll.pay("5", "E-2")

    # A restart that no commit noticed costs none.
    own_server.stop()
    own_server.start()
    assert payroll.pay("6", "E-4") == "paid"

    assert (payroll.paid, built_while_down.paid) == (["E-1", "E-2", "E-4"], ["E-3"])
    outcomes = [receipt.outcome for receipt in payroll.guard.receipts()]
    assert outcomes == ["executed", "in_doubt", "executed", "withheld", "executed"]
    assert receipts(own_server.url, "verify").exit_code == 0
    for worker in (payroll, built_while_down):
        worker.guard.close()


def test_a_frozen_server_is_given_up_on(own_server, opened, monkeypatch):
    journal = opened(f"{own_server.url}?connect_timeout=2")
    commit(journal)
    sessions = sql(
        own_server.url, "SELECT pid FROM pg_stat_activity WHERE application_name = 'episem-guard'"
    )
    postmaster = (own_server.folder / "data" / "postmaster.pid").read_text().split()[0]
    server = [int(postmaster), *(pid for (pid,) in sessions)]
    try:
        for pid in server:
            os.kill(pid, signal.SIGSTOP)
        for cause in ("does not answer", "timeout"):
            with monkeypatch.context() as patch, pytest.raises(JournalError, match=cause):
                patch.setattr(Pipeline, "patience", property(lambda _: 0.1), raising=False)
                journal.claim(claim())
    finally:
        for pid in server:
            os.kill(pid, signal.SIGCONT)
    commit(journal)
    assert len(journal.receipts()) == 2
