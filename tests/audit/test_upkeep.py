"""`prune`, `erase`, `upgrade` and `accept-scope`, as an operator runs them."""

import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from episem_guard.cli.main import app
from tests.audit.week import payment, write
from tests.journal import payroll
from tests.journal.entries import listed, receipts

PRUNE, ERASE = ("prune", "--before", "2030-01-07T14:00"), ("erase", "--thread", "chat-1")


@pytest.fixture
def url(sqlite_url):
    return write(sqlite_url, [payment(0, outcome="in_doubt"), payment(1), payment(2)])


def dropped(url):
    return [receipt["dropped"] and receipt["dropped"]["how"] for receipt in listed(url)]


@pytest.mark.parametrize("command", [PRUNE, ERASE])
@pytest.mark.parametrize(
    ("typed", "acts"), [("y\n", True), ("n\n", False), ("\n", False), ("", False)]
)
def test_they_ask_first(url, command, typed, acts):
    result = CliRunner().invoke(app, ["receipts", *command, "--journal", url], input=typed)
    assert "This drops the contents of 1 receipt" in result.stdout
    assert (any(dropped(url)), result.exit_code) == (acts, 0 if acts else 1)
    assert ("--yes" in result.stderr) != acts


@pytest.mark.parametrize(("command", "how"), [(PRUNE, "pruned"), (ERASE, "erased")])
def test_every_report_says_what_was_dropped(url, command, how):
    assert receipts(url, *command, "--yes", "--by", "privacy-desk").exit_code == 0
    assert dropped(url) == [None, how, None]
    verified = receipts(url, "verify")
    assert (verified.exit_code, f"1 receipt were {how}." in verified.stdout) == (0, True)
    assert json.loads(receipts(url, "verify", "--json").stdout)[how] == 1
    assert f"(contents {how})" in receipts(url, "list").stdout
    assert "1 receipt were pruned or erased" in receipts(url, "summary").stdout
    for shown in (receipts(url, "report"), receipts(url, "show", listed(url)[1]["id"])):
        assert f"{how} by privacy-desk" in shown.stdout
        assert "INV-0001" not in shown.stdout
    assert "nothing" in receipts(url, *command).stdout


def test_prune_says_that_it_kept_a_commit_in_doubt(url):
    assert "Kept 1 commit in doubt" in receipts(url, *PRUNE, "--yes").stdout


def test_the_question_warns_of_an_upgrade_and_of_rules_that_will_be_unknown(sqlite_day):
    asked = receipts(sqlite_day, "erase", "--thread", "allowed").stdout
    assert "upgrades the journal" in asked
    assert "will be unknown" in asked


def test_upgrading(sqlite_day):
    assert receipts(sqlite_day, "upgrade").exit_code == 1
    assert receipts(sqlite_day, "upgrade", "--yes").exit_code == 0
    assert receipts(sqlite_day, "upgrade").exit_code == 0


def test_accepting_a_changed_scope(sqlite_url, tmp_path, monkeypatch):
    def pay(name):
        clerk = payroll.Payroll(sqlite_url)
        with closing(clerk.guard):
            return clerk.pay(name, name)

    file = tmp_path / "payroll.yaml"
    assert pay("E-1") == "paid"
    edited = payroll.POLICY.replace("context.company", "\"['org', context.company]\"")
    monkeypatch.setattr(payroll, "POLICY", edited)
    file.write_text(edited)
    assert "accept-scope" in pay("E-2")
    assert "accept-scope" in receipts(sqlite_url, "report").stdout.partition('id="totals"')[0]
    asked = receipts(sqlite_url, "accept-scope", file)
    assert "pay: the scope was context.company, and is now ['org', context.company]" in asked.stdout
    assert pay("E-3") != "paid"
    assert receipts(sqlite_url, "accept-scope", file, "--yes").exit_code == 0
    assert pay("E-4") == "paid"
    assert "No scope" in receipts(sqlite_url, "accept-scope", file).stdout
