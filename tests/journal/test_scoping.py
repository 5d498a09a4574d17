"""An edit of `scope` never starts a second budget in silence."""

from datetime import UTC, datetime, timedelta

import pytest

from episem_guard.journal.base import Claim, Entry
from episem_guard.journal.edits import ScopeChange
from episem_guard.journal.receipt import PolicyStamp
from episem_guard.journal.sql.scoping import accept_scopes, changed_scopes
from episem_guard.policy.compile import compile_policy
from tests.journal.entries import entry, verified
from tests.journal.payroll import POLICY


def policy(scope, more="", name="budget"):
    scope = f"scope: |\n      {scope}" if scope else ""
    text = f"""
version: 1
name: {name}
commits:
  pay:
    {scope}
    rules: {{few: size(history.pay) < 9}}
    {more}
"""
    return compile_policy(text, "<test>")


def hold_for(journal, rulebook, tool="pay"):
    return journal.claim(Claim(["s"], rulebook, rulebook.commits[tool], "s"))


def pay(journal, rulebook, **fields):
    stamp = PolicyStamp(name=rulebook.name, digest=rulebook.digest)
    made = entry(policy=stamp, mode="shadow", verdict="unknown", **fields).receipt
    inputs = made.inputs.model_copy(update={"evaluated": False})
    hold = hold_for(journal, rulebook)
    hold.begin(Entry(made.model_copy(update={"inputs": inputs}), rulebook.text))
    hold.finish("executed", None)


def is_known(journal, rulebook, tool="pay"):
    hold = hold_for(journal, rulebook, tool)
    hold.release()
    assert hold.history is not None or "accept-scope" in hold.history_problem
    return hold.history is not None


@pytest.mark.parametrize(
    ("before", "after", "known"),
    [
        (policy("context.org"), policy("['org', context.org]"), False),
        (policy(None), policy("context.org"), False),
        (policy("['a b', context.org]"), policy("['ab', context.org]"), False),
        (policy("['org',context.org]"), policy('[ "org", context.org ] // each'), True),
        (policy("context.org"), policy("context.org", "history_window: 1h"), True),
        (policy("context.org"), policy(None), True),
        (policy("context.org"), policy("context.team", name="another"), True),
    ],
)
def test_history_is_unknown_if_an_edit_hides_commits(sqlite_url, opened, before, after, known):
    journal = opened(sqlite_url)
    pay(journal, before)
    assert is_known(journal, after) == known == (not changed_scopes(journal.archive, after))
    assert is_known(journal, before)


def test_a_new_reader_in_another_scope_leaves_the_old_one_alone(sqlite_url, opened):
    journal = opened(sqlite_url)
    pay(journal, policy("context.org"))
    reader = "\n  refund: {scope: context.team, rules: {paid: size(history.pay) > 0}}"
    assert is_known(journal, policy("context.org", reader))
    assert not is_known(journal, policy("context.org", reader), "refund")


def test_an_edit_stops_mattering_once_the_window_has_passed(durable_url, opened):
    journal = opened(durable_url)
    pay(journal, policy("context.org"), at=datetime.now(UTC) - timedelta(hours=2))
    assert is_known(journal, policy("context.team", "history_window: 1h"))
    assert not is_known(journal, policy("context.team", "history_window: 3h"))


def test_an_operator_accepts_an_edit_on_the_record(durable_url, opened):
    journal, old, new = opened(durable_url), policy("context.org"), policy("['org',context.org]")
    pay(journal, old)
    change = ScopeChange("pay", ["context.org"], ["['org', context.org]"])
    assert (
        changed_scopes(journal.archive, new)
        == [change]
        == accept_scopes(journal.archive, new, by="operations")
    )
    assert is_known(journal, new)
    assert accept_scopes(journal.archive, new, by="operations") == []
    assert not is_known(journal, policy("context.team"))
    assert (verified(durable_url).records, verified(durable_url).receipts) == (3, 1)
    pay(journal, old)
    assert not is_known(journal, new)


def test_an_edit_made_along_with_the_upgrade_is_noticed(day, opened):
    same = compile_policy(POLICY, "<test>")
    edited = compile_policy(POLICY.replace("context.company", "context.branch"), "<test>")
    changes = changed_scopes(opened(day).archive, edited)
    assert [change.was for change in changes] == [["context.company"]]
    assert is_known(opened(day), same)
    assert not is_known(opened(day), edited)
