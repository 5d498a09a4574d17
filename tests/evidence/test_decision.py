from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

from episem_guard import Ledger, Policy, PolicyError
from episem_guard.policy.shipped import shipped_policy
from tests.evidence.support import START, Scene, fact, policy_of, source

PAYMENTS = Policy.load(shipped_policy("payments"))
BILL = {"amount": 42800, "approved": True, "account_id": "A-1"}


def ledger_with(limit=50000, bill=BILL, account=None):
    ledger = Ledger()
    ledger.record("get_invoice", {"invoice_id": "INV-7"}, bill, call_id="c1")
    ledger.record("get_account", {"account_id": "A-1"}, account or {"id": "A-1", "verified": True})
    ledger.record("get_policy", {}, {} if limit is None else {"limit": limit})
    return ledger


def pay(ledger, amount=42800, invoice_id="INV-7"):
    return PAYMENTS.decide("pay", {"invoice_id": invoice_id, "amount": amount}, ledger)


@pytest.mark.parametrize(
    ("limit", "verdict"), [(50000, "allow"), (42800, "allow"), (30000, "deny"), (None, "unknown")]
)
def test_the_three_verdicts(limit, verdict):
    decision = pay(ledger_with(limit))
    assert decision.verdict == verdict
    assert {rule.name: rule.verdict for rule in decision.rules}["within_limit"] == verdict


def test_a_false_rule_denies_whatever_else_is_missing():
    assert pay(ledger_with(None, {**BILL, "approved": False})).verdict == "deny"


def test_a_decision_gives_the_provenance_of_each_fact():
    invoice, verified, limit = pay(ledger_with()).facts
    assert (invoice.name, invoice.subject) == ("invoice", {"invoice_id": "INV-7"})
    assert (invoice.tool, invoice.call_id, invoice.recovered) == ("get_invoice", "c1", False)
    assert (verified.subject, verified.value) == ({"account_id": "A-1"}, True)
    assert limit.value == 50000
    assert limit.observed_at.tzinfo


def test_a_chained_fact_is_asked_for_only_once_its_subject_is_known():
    ledger = Ledger()
    assert [missing.name for missing in pay(ledger).missing] == ["invoice", "limit"]
    ledger.record("get_invoice", {"invoice_id": "INV-7"}, BILL)
    assert [(m.name, m.subject, m.reason) for m in pay(ledger).missing] == [
        ("verified", {"account_id": "A-1"}, "unread"),
        ("limit", {}, "unread"),
    ]


def test_evidence_about_something_else_does_not_count():
    assert pay(ledger_with(), invoice_id="INV-8").verdict == "unknown"
    assert pay(ledger_with(account={"id": "A-2", "verified": True})).verdict == "unknown"


@pytest.mark.parametrize(
    "amount", [-1, "42800", None, True, [42800], float("nan"), float("inf"), Decimal("NaN")]
)
def test_a_malformed_amount_is_never_allowed(amount):
    assert pay(ledger_with(), amount).verdict != "allow"


@pytest.mark.parametrize("amount", [42800, 42800.0, Decimal("42800.00")])
def test_equal_numbers_compare_alike(amount):
    assert pay(ledger_with(), amount).verdict == "allow"


@pytest.mark.parametrize("value", [float("nan"), [{"x": float("-inf")}], object(), 10**400])
def test_a_non_finite_argument_is_denied_even_if_no_rule_reads_it(value):
    assert Scene("true").outcome(unread=value) == "deny"


def test_arguments_nested_without_end_are_denied():
    loop = []
    loop.append(loop)
    assert "nested" in Scene("true").decide(x=loop).rules[0].error


def test_every_element_is_looked_up_in_one_pass():
    scene = Scene("args.ids.all(id, ok(id))", {"ok": fact("boolean", of={"id": "string"})})
    scene.record("read", True, id="b")
    assert [m.subject["id"] for m in scene.decide(ids=["a", "b", "c"]).missing] == ["a", "c"]
    assert scene.record("read", False, id="c").outcome(ids=["a", "b", "c"]) == "deny"


def test_a_fact_that_cannot_change_the_verdict_is_not_missing():
    facts = {"a": fact("boolean", source("a")), "b": fact("boolean", source("b"))}
    for rule in ("a() || b()", "b() || a()"):
        decision = Scene(rule, facts).record("a", True).decide()
        assert (decision.verdict, decision.missing) == ("allow", [])


def test_a_let_is_evaluated_only_if_used_and_in_any_order():
    lets = {"double_it": "base * 2", "base": "args.n", "unused": "never()"}
    decision = Scene("double_it == 4", {"never": fact("boolean")}, let=lets).decide(n=2)
    assert (decision.verdict, decision.missing) == ("allow", [])


@pytest.mark.parametrize(
    ("kind", "given", "outcome"),
    [
        ("integer", 1, "allow"),
        ("integer", 1.0, "allow"),
        ("integer", True, "unknown"),
        ("integer", "1", "unknown"),
        ("integer", 1.5, "unknown"),
        ("string", 1, "unknown"),
        ("boolean", 1, "unknown"),
        ("boolean", True, "unread"),
    ],
)
def test_a_subject_must_have_its_declared_type(kind, given, outcome):
    scene = Scene("ok(args.id)", {"ok": fact("boolean", of={"id": kind})})
    assert scene.record("read", True, id=1).outcome(id=given) == outcome


@dataclass
class Caller:
    role: str
    client: object = None


class CallerModel(BaseModel):
    role: str


@pytest.mark.parametrize(
    ("context", "verdict"),
    [
        ({"role": "clerk"}, "allow"),
        (Caller("clerk", object()), "allow"),
        (CallerModel(role="guest"), "deny"),
        ({"role": None}, "unknown"),
        ({}, "unknown"),
        (None, "unknown"),
    ],
)
def test_context_in_each_form(context, verdict):
    assert Scene("context.role != 'guest'").outcome(context=context) == verdict


def test_a_source_can_take_its_arguments_from_the_context():
    scene = Scene("ok()", {"ok": fact("boolean", source(args={"user": "context.user"}))})
    scene.record("read", True, user="ana").record("read", True)
    outcomes = [scene.outcome(context=c) for c in ({"user": "ana"}, {"user": "bo"}, {})]
    assert outcomes == ["allow", "unread", "unread"]


def test_the_clock_is_the_one_given():
    scene = Scene("now < timestamp('2030-01-31T09:01:00Z')")
    assert (scene.outcome(at=59), scene.outcome(at=60)) == ("allow", "deny")


def test_a_time_without_a_zone_is_refused():
    with pytest.raises(ValueError, match="time zone"):
        policy_of("true").decide("act", {}, Ledger(), now=START.replace(tzinfo=None))


def test_the_end_of_time_is_a_valid_clock():
    end, ledger = datetime.max.replace(tzinfo=START.tzinfo), Ledger()
    ledger.record("read", {}, True, at=end)
    policy = policy_of("ok()", {"ok": fact("boolean")})
    assert policy.decide("act", {}, ledger, now=end).verdict == "allow"


def test_deciding_on_a_misspelt_commit_raises():
    with pytest.raises(PolicyError, match="Did you mean 'pay'"):
        PAYMENTS.decide("pya", {}, Ledger())


def test_later_changes_to_a_reply_or_a_decision_do_not_reach_the_ledger():
    reply = {"frozen": True}
    scene = Scene("!account().frozen", {"account": fact("object")}).record("read", reply)
    reply["frozen"] = False
    scene.decide().facts[0].value["frozen"] = False
    assert scene.outcome() == "deny"
