import json
import re
from pathlib import Path

import pytest

from tests.authoring import test_asking
from tests.authoring.store import POLICY, ROOT

SHARED = """\
version: 1
replies:
  get_order: {args: {order_id: A}, result: {paid: 80, flags: [new]}}
  list_blocked: {args: {region: eu}, result: {ids: [B]}}
call: refund
args: {order_id: A, amount: 50}
cases:
"""


@pytest.fixture
def run(run_cases):
    return lambda cases, policy=POLICY: run_cases(cases, policy)


@pytest.fixture
def outcome(results):
    return lambda cases, policy=POLICY: results(cases, policy)


def test_overrides_stay_within_their_case_and_untested_rules_are_listed(outcome):
    found = outcome(
        SHARED
        + """\
  blocked: {set: {list_blocked.ids.0: A}, expect: deny, rule: not_blocked}
  too much: {args: {amount: 81}, expect: deny, rule: [within_paid]}
  unread: {omit: get_order, expect: unknown, missing: order}
  down: {replies: {get_order: {error: timeout}}, expect: unknown}
  old: {replies: {get_order: {age: 6m}}, expect: unknown}
  stale: {replies: {get_order: {age: 9s}}, history: [{args: {}}], expect: unknown}
  read again: {history: [{args: {}}], expect: allow}
  first page only: {set: {list_blocked: {ids: [], more: two}}, expect: unknown}
  fine: {expect: allow}
""",
    )
    assert (found["cases"], found["failures"]) == (9, [])
    assert found["never_false"] == ["refund.positive"]


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("{expect: deny}", "expected deny, got allow\n    every rule is true"),
        ("{omit: get_order.paid, expect: allow}", "fact order('A') is missing: omitted (paid)"),
        ("{args: {amount: 99}, expect: deny, rule: positive}", "not from the rule positive"),
        ("{omit: get_order, expect: unknown, missing: blocked}", "blocked is not missing"),
    ],
)
def test_a_wrong_expectation_fails_with_the_reasons(run, case, expected):
    result = run(f"{SHARED}  mine: {case}\n")
    assert result.exit_code == 1
    assert result.stdout.startswith("p.cases.yaml:8: FAILED mine: ") and expected in result.stdout


SILENT_POLICY = """\
version: 1
name: holds
facts:
  held:
    schema: {type: boolean}
    from:
      - {tool: status, when: has(result.hold), value: result.hold}
      - {tool: status, when: "!has(result.hold)", value: false}
  account:
    schema: {type: object, properties: {debts: {type: object, x-complete: true}}}
    from: [{tool: profile, value: result}]
commits:
  pay: {rules: {free: "!held()"}}
  close: {rules: {clean: size(account().debts) == 0}}
"""


def test_a_refusal_that_an_omission_turns_into_allow_fails(outcome):
    cases = """\
version: 1
replies: {status: {result: {hold: true}}, profile: {result: {debts: {loan: 5}}}}
cases:
  held: {call: pay, expect: deny}
  indebted: {call: close, expect: deny}
"""
    problems = [failure["problem"] for failure in outcome(cases, SILENT_POLICY)["failures"]]
    assert problems == [
        "without the fact held, deny becomes allow",
        "without status.hold, deny becomes allow",
        'with {"error": "503 Service Unavailable"} in place of status, deny becomes allow',
    ]


def test_omitted_entries_of_a_list_are_numbered_as_written(outcome):
    case = "{set: {list_blocked.ids: [A, A, B]}, omit: [list_blocked.ids.0, list_blocked.ids.1]"
    assert outcome(f"{SHARED}  mine: {case}, expect: allow}}\n")["failures"] == []


def test_dates_no_on_and_accents_are_text_however_the_file_is_saved(outcome):
    policy = """\
version: 1
name: p
commits:
  ship:
    rules:
      place: args.country == 'no' && args.city == 'Tromsø' && context.mode == 'on'
      time: args.day == '2030-05-01' && now == timestamp('2030-05-01T07:00:00Z')
"""
    cases = """\
version: 1
now: 2030-05-01 09:00:00+02:00
context: {mode: on}
call: ship
args: {country: no, city: Tromsø, day: 2030-05-01}
groups:
  no: {cases: {on: {expect: allow}, été: {set: {context.mode: off}, expect: deny}}}
"""
    clean = outcome(cases, policy)
    assert (clean["cases"], clean["failures"]) == (2, [])
    saved = ["\ufeff" + text.replace("\n", "\r\n\r\n") for text in (cases, policy)]
    assert outcome(*saved) == clean


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("{expect: alow}", "Did you mean 'allow'?"),
        ("{expects: allow}", "Did you mean 'expect'?"),
        ("{expect: deny, rule: postive}", "Did you mean 'positive'?"),
        ("{expect: allow, rule: positive}", "remove it"),
        ("{expect: allow, call: refnud}", "Did you mean 'refund'?"),
        ("{expect: allow, set: {get_order.piad: 1}}", "Did you mean 'paid'?"),
        ("{expect: allow, set: {args: 1}}", "should be a mapping"),
        ("{expect: allow, omit: get_order.paid.cents}", "there is no 'cents'"),
        ("{expect: allow, replies: {get_ordr: {result: 1}}}", "Did you mean 'get_order'?"),
        ("{expect: allow, replies: {refund: {result: 1}}}", "move it to `history`"),
        ("{expect: allow, replies: {get_order: {age: 5}}}", "with a unit"),
        ("{expect: allow, now: 2030-01-01}", "time zone"),
        pytest.param(
            json.dumps({"expect": "deny", "set": {"get_order": [{"id": 1}] * 2001}}),
            "limit of 2,000 fields",
            id="too large",
        ),
    ],
)
def test_a_mistake_in_a_case_is_named_by_line(run, case, cause):
    result = run(f"{SHARED}  mine: {case}\n")
    assert result.exit_code == 2 and "p.cases.yaml:8: " in result.stderr and cause in result.stderr


def test_a_newer_empty_or_absent_file_is_refused(run, cli):
    assert "upgrade" in run("version: 2\nnovelty: 1\n").stderr
    assert "there are no cases" in run("version: 1\n").stderr
    Path("p.cases.yaml").unlink()
    result = cli("test", "p.yaml")
    assert result.exit_code == 2 and "write them in p.cases.yaml" in result.stderr


def test_a_number_keeps_the_digits_that_a_double_would_lose(outcome):
    case = "{args: {amount: 80.0000000000000000004}, expect: deny, rule: within_paid}"
    assert outcome(f"{SHARED}  mine: {case}\n")["failures"] == []


def test_the_documented_examples_pass(outcome):
    blocks = re.findall(r"```yaml\n(version.*?)```", (ROOT / "docs/checking.md").read_text(), re.S)
    policies = [(ROOT / "policies/payments.yaml").read_text(), test_asking.POLICY]
    found = [outcome(*pair) for pair in zip(blocks, policies, strict=True)]
    assert [(each["cases"], each["failures"]) for each in found] == [(9, []), (5, [])]
