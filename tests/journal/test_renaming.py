"""A commit's new name never starts a second budget in silence."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from episem_guard import Guard
from episem_guard.api import rulebook_of
from episem_guard.journal.base import Claim
from episem_guard.journal.in_memory import MemoryJournal
from tests.journal.entries import entry, receipts, verified

BUDGET = """
  {0}:
    scope: {1}
    history_window: 1h
    rules: {{within: "sum(history.{0}.map(p, p.args.amount) + [args.amount]) <= 100"}}"""


def tool(name):
    def run(amount: int) -> str:
        """Move an amount."""
        return "done"

    run.__name__ = name
    return run


class Deploys:
    """Each call is made by a new worker, under the policy that was last written."""

    def __init__(self, url, file):
        self.url, self.file = url, file

    def write(self, *budgeted, scope="context.org", free=()):
        commits = [BUDGET.format(name, scope) for name in budgeted]
        commits += [f"\n  {name}: {{scope: context.org}}" for name in free]
        self.file.write_text(f"version: 2\nname: bank\ncommits:{''.join(commits)}\n")
        self.tools = list(map(tool, (*budgeted, *free)))

    def verdict(self, name, amount, org="acme", **options):
        with closing(Guard(self.file, tools=self.tools, journal=self.url, **options)) as guard:
            return verdict(guard, name, amount, org)

    def accept(self, *options):
        return receipts(self.url, "accept-scope", self.file, "--yes", *options)


def verdict(guard, name, amount, org="acme"):
    chat = guard.conversation(uuid4().hex, context={"org": org})
    return chat.call(name, {"amount": amount}).receipt.verdict


@pytest.fixture
def deploys(sqlite_url, tmp_path):
    return Deploys(sqlite_url, tmp_path / "policy.yaml")


def test_a_budget_follows_a_commit_through_its_new_names(durable_url, deploys):
    deploys.url = durable_url
    deploys.write("pay")
    assert deploys.verdict("pay", 90) == "allow"
    for old, new in (("pay", "send"), ("send", "wire"), ("wire", "pay")):
        deploys.write(new)
        assert deploys.verdict(new, 90) == "unknown"
        assert deploys.verdict(new, 90, org=f"new under {new}") == "allow"
        assert "will count" in deploys.accept("--renamed", f"{old}={new}").stdout
        assert [deploys.verdict(new, amount) for amount in (11, 1)] == ["deny", "allow"]
    assert [deploys.verdict("pay", amount) for amount in (8, 7)] == ["deny", "allow"]
    assert verified(durable_url).underived == 0


def test_a_name_that_was_never_used_still_carries_its_budget_on(deploys):
    deploys.write("pay")
    deploys.verdict("pay", 90)
    deploys.write("send")
    deploys.accept("--renamed", "pay=send")
    deploys.write("wire")
    assert deploys.verdict("wire", 90) == "unknown"
    deploys.accept("--renamed", "send=wire")
    assert deploys.verdict("wire", 90) == "deny"


def test_an_operator_may_say_that_the_tool_is_another(deploys):
    deploys.write("pay")
    deploys.verdict("pay", 90)
    deploys.write("donate")
    for wrong in ("pay", "pay=", "pya=donate", "donate=pay"):
        assert deploys.accept("--renamed", wrong).exit_code == 2
    assert deploys.verdict("donate", 90) == "unknown"
    assert "--renamed pay=donate" in deploys.accept().stdout
    assert deploys.verdict("donate", 90) == "allow"


def test_a_new_name_with_a_new_scope_is_unknown_everywhere_until_the_window_has_passed(deploys):
    deploys.write("pay")
    deploys.verdict("pay", 90)
    deploys.write("send", scope="\"['org', context.org]\"")
    assert deploys.verdict("send", 90) == "unknown"
    later = datetime.now(UTC) + timedelta(hours=2)
    assert deploys.verdict("send", 90, clock=lambda: later) == "allow"


@pytest.mark.parametrize(
    ("before", "after"),
    [(["pay"], ["pay", "send"]), (["pay", "send"], ["send"])],
    ids=["added", "removed"],
)
def test_a_tool_that_is_merely_new_or_gone_needs_nothing(deploys, before, after):
    deploys.write(*before)
    deploys.verdict("pay", 90)
    deploys.write(*after)
    assert deploys.verdict("send", 90) == "allow"


def test_a_budget_that_comes_after_the_new_name_counts_the_calls_under_the_old(deploys):
    deploys.write(free=["pay"])
    deploys.verdict("pay", 90)
    deploys.write(free=["send"])
    assert deploys.verdict("send", 5) == "allow"
    deploys.write("send")
    assert deploys.verdict("send", 90) == "unknown"
    assert deploys.verdict("send", 90, org="never paid") == "allow"
    deploys.accept("--renamed", "pay=send")
    assert [deploys.verdict("send", amount) for amount in (6, 5)] == ["deny", "allow"]


@pytest.mark.parametrize("old", [{"free": ["pay"]}, {}], ids=["uncounted", "counted"])
def test_a_tool_is_not_taken_for_one_that_it_stood_beside(deploys, old):
    counted = [] if old else ["pay"]
    deploys.write(*counted, **old)
    deploys.verdict("pay", 90)
    deploys.write("send", *counted, **old)
    assert deploys.verdict("send", 60) == "allow"
    deploys.write("send")
    assert deploys.verdict("send", 60, org="another") == "allow"
    assert [deploys.verdict("send", amount) for amount in (41, 40)] == ["deny", "allow"]


def test_removing_a_tool_does_not_free_a_budget_over_all_of_history(deploys):
    def write(*names):
        deploys.write(*names)
        spent = "history.map(t, sum(history[t].map(p, p.args.amount)))"
        text = re.sub(r"history\.\w+\.map\(p, p.args.amount\)", spent, deploys.file.read_text())
        deploys.file.write_text(text)

    write("pay", "wire")
    assert [deploys.verdict(name, 80) for name in ("pay", "wire")] == ["allow", "deny"]
    write("wire")
    assert deploys.verdict("wire", 80) == "unknown"
    deploys.accept("--renamed", "pay=wire")
    assert [deploys.verdict("wire", amount) for amount in (21, 20)] == ["deny", "allow"]


def test_a_new_tool_is_not_taken_for_an_uncounted_one_of_another_scope(deploys):
    deploys.write(free=["mail"])
    deploys.verdict("mail", 90)
    deploys.write("send", scope="\"['org', context.org]\"")
    assert deploys.verdict("send", 90) == "allow"


@pytest.mark.parametrize(("name", "scope"), [("send", "context.org"), ("pay", "context.org + '!'")])
def test_the_memory_journal_notices_a_reload(deploys, name, scope):
    deploys.write("pay")
    journal, rulebook = MemoryJournal(), rulebook_of(deploys.file)
    hold = journal.claim(Claim(["s"], rulebook, rulebook.commits["pay"], "s"))
    hold.begin(entry())
    hold.finish("executed", None)
    deploys.write(name, scope=scope)
    rulebook = rulebook_of(deploys.file)
    assert journal.claim(Claim(["s"], rulebook, rulebook.commits[name], "s")).history is None
