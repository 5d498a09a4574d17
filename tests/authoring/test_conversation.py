"""`check` and `test` on logins, guarded reads, consent and approval."""

import pytest

from tests.authoring.store import codes, planted
from tests.authoring.support_desk import OPTIONS, POLICY
from tests.authoring.test_shipped import schema_errors


def test_a_sound_policy_has_no_findings_and_fits_the_editor_schema(check):
    assert check(POLICY) == check(POLICY, *OPTIONS) == schema_errors(POLICY) == []


@pytest.mark.parametrize(
    ("old", "new", "severity", "code", "place"),
    [
        ("own: order(args.order_id)", "own: order(args.id)", "error", "unknown-argument", "reads"),
        ("user_id == customer()", "paid == customer()", "error", "type-mismatch", "reads"),
        ("reads:", "reads:\n  get_ordr: {rules: {a: true}}", "error", "unknown-tool", "reads"),
        ("reads:", "reads:\n  find_user: {}", "advice", "no-rules", "reads"),
        ("args.amount > 500.0", "args.amonut > 500.0", "error", "unknown-argument", "confirm"),
        ("args.amount > 500.0", "args.amount", "error", "type-mismatch", "confirm"),
        ("'Refund %.2f?'.format([args.amount])", "paid", "error", "type-mismatch", "confirm"),
        ("format([paid])", "format([paid, args.x])", "error", "unknown-argument", "message_expr"),
        ("when: args.query", "when: args.sql", "error", "unknown-argument", "read_when"),
        ("'SELECT count", "'select count", "error", "writing-source", "holds"),
        ("result.matches('(?i)^yes')", "result == true", "error", "type-mismatch", "agreed"),
        ("    let:", "    changes: [order]\n    let:", "error", "unspent-consent", "changes"),
        ("    let:", "    changes: [agreed, customer]\n    let:", "advice", "kept-fact", "changes"),
        (
            "get_order, value: result.paid",
            "fraud_check, value: result.paid",
            "error",
            "guard-only-tool",
            "seen",
        ),
    ],
)
def test_a_planted_mistake_is_found(check, old, new, severity, code, place):
    (found,) = check(planted(old, new, POLICY), *OPTIONS)
    assert codes([found]) == [(severity, code)] and place in found["cause"]


def test_a_broken_read_is_reported_beside_a_broken_commit(check):
    broken = POLICY.replace("== customer()", "== custmer()").replace("holds() ==", "hold() ==")
    assert [found["cause"].split(".")[0] for found in check(broken)] == ["reads", "commits"]


CASES = """\
version: 1
user: [Please refund order A., "Yes, go ahead."]
replies:
  find_user: {args: {email: a@example.com}, result: u_1, age: 2h}
  get_order: {args: {order_id: A}, result: {user_id: u_1, paid: 900}}
  fraud_check: {args: {order_id: A}, result: {risky: false}, by: guard}
  run_sql: {args: {query: SELECT count(*) FROM holds}, result: "[(1,)]"}
call: refund
args: {order_id: A, amount: 50.0}
cases:
  fine: {expect: allow, confirm: false}
  large: {args: {amount: 600.0}, expect: allow, confirm: true, message: Refund 600.00?}
  risky: {set: {fraud_check.risky: true}, expect: allow, confirm: true}
  too much: {args: {amount: 901.0}, expect: deny, message: At most 900.00}
  refused: {user: [Yes., No.], expect: unknown, missing: agreed}
  silent: {user: [], expect: unknown, missing: agreed}
  spent: {user: {text: Yes., age: 1m}, history: [{age: 30s}], expect: unknown, missing: agreed}
  said again: {history: [{}], expect: allow}
  only the guard looked: {replies: {get_order: {by: guard}}, expect: unknown, missing: seen}
  own order: {call: get_order, args: {order_id: A}, expect: allow}
  another login changes nothing:
    replies: {again: {tool: find_user, args: {email: b@example.com}, result: u_2}}
    set: {get_order.user_id: u_2}
    call: get_order
    args: {order_id: A}
    expect: deny
    rule: own
  a query: {call: run_sql, args: {query: SELECT 1}, expect: allow}
  a deletion: {call: run_sql, args: {query: DELETE FROM t}, expect: deny, message: legal hold}
"""


def test_cases_can_say_all_of_it(results):
    found = results(CASES, POLICY)
    assert (found["cases"], found["failures"], found["advice"]) == (13, [], [])
    assert found["never_false"] == ["refund.agreed", "refund.looked"]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("confirm: false", "confirm: true", "got allow, but nobody is asked"),
        ("confirm: true}", "confirm: false}", "got allow, but a person is asked"),
        ("Refund 600.00?", "Sure?", "got allow, but the message is 'Refund 600.00?'"),
    ],
)
def test_a_wrong_expectation_of_a_question_fails(results, old, new, problem):
    (failure,) = results(planted(old, new, CASES), POLICY)["failures"]
    assert failure["problem"] == problem


def test_an_omission_that_spares_the_question_fails(results):
    lax = """{tool: fraud_check, when: "!has(result.risky)", value: false}, """
    lax += "{tool: fraud_check, when: has(result.risky), value: result.risky}"
    policy = planted("{tool: fraud_check, value: result.risky}", lax, POLICY)
    problems = [failure["problem"] for failure in results(CASES, policy)["failures"]]
    assert "without fraud_check.risky, nobody is asked" in problems


def test_a_failure_names_an_earlier_read_that_did_not_count(results):
    policy = """
version: 2
name: p
reads: {look: {rules: {named: said(args.id)}}}
commits: {act: {rules: {looked: size(history.look) > 0}}}
"""
    cases = """
version: 1
user: Do A-1.
replies: {look: {args: {id: A-1}, result: found, age: 1m}}
call: act
cases: {too early: {expect: allow}}
"""
    (failure,) = results(cases, policy)["failures"]
    assert "rule look.named was false when that earlier read" in failure["details"][-1]
