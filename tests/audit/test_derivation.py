"""`verify` derives again the verdicts that rested on a reply, on earlier reads, or on `said`."""

from contextlib import closing

import pytest

from episem_guard import Guard, Policy
from episem_guard.audit.verdicts import objections
from episem_guard.policy.compile import compile_policy
from tests.journal.entries import receipts, verified

TEXT = """\
version: 2
name: mail
reads:
  get_file:
    sensitive: [name]
    rules:
      own: result.owner == 'me'
      few: size(history.get_file) < 2
commits:
  send:
    rules:
      typed: said(args.to)
      clean: "!history.get_file.exists(r, r.args.name.startsWith('secret'))"
"""
SECRET = "secret-merger-plan"


def get_file(name: str) -> dict:
    return {"owner": "them" if name == "theirs" else "me"}


def send(to: str) -> str:
    return "Sent."


@pytest.fixture
def made(durable_url):
    with closing(Guard(Policy.parse(TEXT), [get_file, send], journal=durable_url)) as guard:
        chat = guard.conversation("t")
        chat.hear("Write to bo@example.com, please.")
        for name in ("theirs", "notes"):
            chat.call("get_file", {"name": name})
        for to in ("bo@example.com", "eve@example.com"):
            chat.call("send", {"to": to})
        for name in (SECRET, "more"):
            chat.call("get_file", {"name": name})
        chat.call("send", {"to": "bo@example.com"})
        return guard.receipts()


def test_each_is_derived_and_a_changed_input_is_found(durable_url, made):
    broken = [[rule.name for rule in each.rules if rule.verdict == "deny"] for each in made]
    assert broken == [["own"], [], ["typed"], ["few"], ["clean"]]
    checked = verified(durable_url)
    assert (checked.receipts, checked.underived) == (5, 0)

    own, _, typed, few, clean = made
    for receipt, change in (
        (own, {"result": {"owner": "me"}}),
        (typed, {"said": dict.fromkeys(typed.inputs.said, True)}),
        (few, {"reads": {"get_file": []}}),
        (clean, {"reads": {"get_file": []}}),
    ):
        forged = receipt.model_copy(update={"inputs": receipt.inputs.model_copy(update=change)})
        (objection,) = objections(compile_policy(TEXT, ""), forged)
        assert objection.startswith("its verdict is deny, but its facts give")


def test_a_sensitive_argument_is_masked_in_the_history_of_reads(durable_url, made):
    assert SECRET in receipts(durable_url, "list", "--json", "--show-sensitive").stdout
    for command in (["list", "--json"], ["show", made[-1].id], ["report"]):
        assert SECRET not in receipts(durable_url, *command).stdout
