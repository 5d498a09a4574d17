import json
import re

import pytest

from episem_guard.journal.sql import archive
from tests.journal.entries import commit, id_of, listed, receipts, sql
from tests.journal.payroll import IBAN, SALARY

ALL = ["allowed", "denied", "approved", "rejected", "doubtful", "invalid", "last"]
HOSTILE = "<script>alert(1)</script>\x1b[2J[bold]\ud800\0"


def threads(url, *options):
    return [receipt["thread_id"] for receipt in listed(url, *options)]


def test_list_filters(day, monkeypatch):
    monkeypatch.setattr(archive, "PAGE", 2)
    assert threads(day) == threads(day, "--tool", "pay", "--limit", 99) == ALL
    assert threads(day, "--tool", "refund") == []
    assert threads(day, "--thread", "denied") == ["denied"]
    assert threads(day, "--verdict", "unknown") == ["approved", "rejected"]
    assert threads(day, "--outcome", "executed", "--limit", 2) == ["approved", "last"]
    middle = listed(day)[3]["at"]
    assert threads(day, "--since", middle) == ALL[3:]
    assert threads(day, "--until", middle) == ALL[:3]


def test_a_time_may_be_an_age(sqlite_url, opened):
    commit(opened(sqlite_url))
    assert threads(sqlite_url, "--since", "1h30m") == ["t"]
    assert threads(sqlite_url, "--until", "1h") == []
    assert receipts(sqlite_url, "list", "--since", "yesterday").exit_code == 2


def test_show_takes_a_unique_prefix(durable_url, opened):
    journal = opened(durable_url)
    for name in ("ab", "abc", "abd-1"):
        commit(journal, id=name)
    for prefix, name in (("ab", "ab"), ("abd", "abd-1")):
        assert json.loads(receipts(durable_url, "show", prefix, "--json").stdout)["id"] == name
    for prefix, cause in (("a", "several"), ("a%", "no receipt"), ("", "no receipt")):
        result = receipts(durable_url, "show", prefix)
        assert (result.exit_code, cause in result.stderr) == (2, True)


def test_show_names_rules_facts_and_sources(sqlite_day):
    shown = receipts(sqlite_day, "show", id_of(sqlite_day, "denied")).stdout
    assert re.search(r"deny +within_salary", shown)
    assert 'employee(name="E-2") = {"active": true}' in shown
    assert 'get_employee(name="E-2")' in shown


def test_settle_needs_a_finding_and_happens_once(day):
    name = id_of(day, "doubtful")[:8]
    assert receipts(day, "settle", name, "--note", "unsure").exit_code == 2
    settle = ("settle", name, "--did-not-run", "--by", "operations", "--note", "not at the bank")
    assert "not at the bank" in receipts(day, *settle).stdout
    assert threads(day, "--outcome", "failed") == ["doubtful"]
    assert "not in doubt" in receipts(day, *settle).stderr


@pytest.mark.parametrize(
    "command",
    [
        ["list"],
        ["show", "a"],
        ["summary"],
        ["verify"],
        ["report"],
        ["erase", "--thread", "t", "--yes"],
    ],
)
def test_no_command_creates_a_journal(sqlite_url, tmp_path, command):
    result = receipts(sqlite_url, *command)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "no journal" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", [["list", "--json"], ["report"]])
def test_sensitive_values_are_masked_unless_asked_for(sqlite_day, command):
    asked = receipts(sqlite_day, *command, "--show-sensitive").stdout
    masked = receipts(sqlite_day, *command).stdout
    sql(sqlite_day, "DELETE FROM episem_policies")
    without_policy = receipts(sqlite_day, *command).stdout
    for secret in (IBAN, str(SALARY)):
        assert secret in asked
        assert secret not in masked + without_policy
    assert "E-2" in masked
    assert "within_salary" in without_policy


def test_the_report_leads_from_a_rule_to_its_source_call(sqlite_day):
    page = receipts(sqlite_day, "report", "--thread", "denied", "--show-sensitive").stdout
    rule = re.search(r'<td>within_salary</td>(.*?)href="#(.*?)"', page, re.DOTALL)
    assert "args.amount &lt;= salary(args.name)" in rule[1]
    fact = re.search(rf'id="{rule[2]}"(.*?)</tr>', page, re.DOTALL)[1]
    assert str(SALARY) in fact
    assert "get_contract(name=&#34;E-2&#34;)" in fact


def test_the_report_links_only_to_itself(sqlite_day):
    page = receipts(sqlite_day, "report").stdout
    links = set(re.findall(r'(?:href|src)="(.*?)"', page))
    assert links
    assert links <= {f"#{name}" for name in re.findall(r' id="(.*?)"', page)}


def test_the_report_of_a_damaged_journal_says_so(sqlite_day, tmp_path):
    sql(sqlite_day, "UPDATE episem_records SET body = 'x' WHERE position = 3")
    assert receipts(sqlite_day, "report", "-o", tmp_path / "page.html").exit_code == 1
    assert "record 3 does not match its hash" in (tmp_path / "page.html").read_text("utf-8")
    assert "receipts verify" in receipts(sqlite_day, "list").stderr


def test_the_report_replaces_only_a_page(sqlite_day, tmp_path):
    for _ in range(2):
        assert receipts(sqlite_day, "report", "-o", tmp_path / "page.html").exit_code == 0
    assert receipts(sqlite_day, "report", "-o", tmp_path / "receipts.db").exit_code == 2
    assert threads(sqlite_day) == ALL


def test_users_text_stays_text(sqlite_url, opened):
    journal = opened(sqlite_url)
    fields = {"thread_id": HOSTILE, "call_id": HOSTILE, "args": {HOSTILE: HOSTILE}}
    made = commit(journal, outcome="in_doubt", **fields)
    journal.settle(made.id, ran=True, by=HOSTILE, note=HOSTILE)
    for command in (["list"], ["show", made.id], ["report"]):
        output = receipts(sqlite_url, *command).stdout
        assert "[bold]" in output
        assert not {"\x1b", "\0"} & set(output)
    assert "<script>alert" not in output
    assert listed(sqlite_url)[0]["args"] == {HOSTILE: HOSTILE}
