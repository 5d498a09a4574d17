"""Guarded reads, the user's words and conditional confirmations in the reports."""

import json

import pytest

from episem_guard import Ledger, Policy
from episem_guard.journal.receipt import Failure, Inputs, PolicyStamp
from tests.audit.week import START, write
from tests.journal.entries import entry, id_of, receipts

TEXT = """\
version: 2
name: support
facts:
  agreed:
    schema: {type: boolean}
    from: [{user: last, when: "result.startsWith('yes')", value: "true"}]
  customer:
    schema: {type: integer}
    sensitive: true
    keep: first
    from: [{tool: find_user, value: result.id}]
reads:
  get_order:
    rules:
      own:
        require: args.owner == customer()
        message_expression: "'Order %d is not theirs.'.format([args.order])"
commits:
  refund:
    rules: {agreed: agreed()}
    confirm: {when: args.amount > 500}
"""
POLICY, CUSTOMER = Policy.parse(TEXT), "90210555"


def judged(thread, tool, args, **fields):
    ledger = Ledger()
    ledger.hear("yes, please", at=START)
    ledger.record("find_user", {}, {"id": int(CUSTOMER)}, at=START)
    decision = POLICY.decide(tool, args, ledger, now=START)
    fields |= {name: getattr(decision, name) for name in ("verdict", "rules", "facts", "missing")}
    fields |= {"policy": PolicyStamp(name=POLICY.name, digest=POLICY.digest)}
    inputs = Inputs(now=START, history={})
    return entry(thread_id=thread, tool=tool, args=args, inputs=inputs, **fields).receipt


@pytest.fixture
def url(sqlite_url):
    shadow = {"mode": "shadow", "outcome": "executed"}
    made = [
        judged("read", "get_order", {"order": 7, "owner": 1}, kind="read", outcome="withheld"),
        judged("small", "refund", {"amount": 5}, **shadow),
        judged("large", "refund", {"amount": 501}, **shadow),
    ]
    return write(sqlite_url, made, TEXT)


def test_a_withheld_read_shows_its_message_and_masks_its_facts(url):
    for result in (receipts(url, "show", id_of(url, "read")), receipts(url, "report")):
        assert result.exit_code == 0
        assert "Order 7 is not theirs." in result.stdout
        assert "kept since" in result.stdout
        assert CUSTOMER not in result.stdout


def test_an_error_that_quotes_a_sensitive_number_is_masked(sqlite_url):
    error = Failure(type="LookupError", message=f"order 7 of {CUSTOMER}.")
    fields = {"kind": "read", "outcome": "withheld", "error": error}
    url = write(sqlite_url, [judged("t", "get_order", {"order": 7, "owner": 1}, **fields)], TEXT)
    shown = receipts(url, "show", id_of(url, "t")).stdout
    assert "LookupError: order 7 of <sensitive>." in shown


def test_a_fact_from_the_user_says_so(url):
    assert "from the user's message, said" in receipts(url, "show", id_of(url, "small")).stdout


def test_shadow_mode_counts_the_calls_that_would_have_asked(url):
    totals = json.loads(receipts(url, "summary", "--json").stdout)
    assert totals["shadow"] == {"would_run": 1, "would_ask": 1, "would_stop": 0}
    assert "1 more would have waited for a person" in receipts(url, "summary").stdout
