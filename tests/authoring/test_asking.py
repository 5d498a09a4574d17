"""`check`, `test`, `explain` and `replay` on who is asked, the caller, and what the user typed."""

import json
import re
from pathlib import Path

import pytest

from tests.authoring.store import ROOT, codes, planted
from tests.authoring.test_shipped import schema_errors
from tests.replay.support import asks, call, lines_of, reply

POLICY = """\
version: 2
name: desk
caller: context.user_id
let:
  owns(id): order(id).user_id == customer()
replies:
  "list_*": {complete: "!has(result.next)", next: {cursor: result.next}}
facts:
  customer:
    schema: {type: string, pattern: '^u_[0-9]+$'}
    keep: first
    from: [{tool: find_user, match: subset, when: "true", value: result}]
  order:
    of: {order_id: string}
    schema: {type: object, properties: {user_id: {type: string}, paid: {type: number}}}
    from: [{tool: get_order, value: result}]
  blocked: {schema: {type: array}, from: [{tool: list_blocked, value: result.hosts}]}
reads:
  get_order: {rules: {own: result.user_id == customer()}}
  check_code: {rules: {right: result.ok}}
every_commit:
  confirm: {by: user, message_expression: "'Refund %.2f?'.format([args.amount])"}
commits:
  refund:
    rules: {own: owns(args.order_id), named: said(args.order_id)}
    confirm: [{when: args.amount > 500.0, message: This is a large refund., expires: 4h}]
  send_voucher:
    rules:
      verified: size(history.check_code) == 2
      ours: host(args.to) == 'acme.com'
      links: regex.extractAll(args.note, 'https?://[^ ]+').all(url, !(host(url) in blocked()))
"""
OPTIONS = ("--tools", f"{__name__}:TOOLS")
MANUAL = (ROOT / "docs/checking.md").read_text(encoding="utf-8")
CASES = re.search(r"### Consent, approval.*?```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]


def find_user(email: str) -> str:
    return "u_1"


def get_order(order_id: str) -> dict:
    return {"user_id": "u_1", "paid": 900}


def list_blocked(cursor: str = "") -> dict:
    return {"hosts": ["spam.example"]} if cursor else {"hosts": [], "next": "2"}


def check_code(code: str) -> dict:
    return {"ok": True}


def refund(order_id: str, amount: float) -> str:
    raise SystemExit("no test may run this")


def send_voucher(to: str, amount: float, note: str, tags: list[str]) -> str:
    raise SystemExit("no test may run this")


TOOLS = [find_user, get_order, list_blocked, check_code, refund, send_voucher]


def test_a_sound_policy_has_no_findings_and_fits_the_editor_schema(check):
    assert check(POLICY, *OPTIONS) == schema_errors(POLICY) == []


@pytest.mark.parametrize(
    ("old", "new", "severity", "code"),
    [
        ("host(args.to) == 'acme.com'", "said(args.tags)", "error", "type-mismatch"),
        ("host(args.to) == 'acme.com'", "host(args.to)", "error", "type-mismatch"),
        ("host(args.to)", "host(args.amount)", "error", "type-mismatch"),
        ("extractAll(args.note", "extractAll(args.tags", "error", "type-mismatch"),
        ("== 'acme.com'", "!= 'Rival.com'", "error", "impossible-value"),
        ("== 'acme.com'", "in ['acme.com', 'https://acme.org']", "error", "impossible-value"),
        (" == 'acme.com'", ".endsWith('acme.com')", "advice", "open-suffix"),
        ("caller: context.user_id", "caller: has(context.user_id)", "error", "type-mismatch"),
    ],
)
def test_a_planted_mistake_is_found(check, old, new, severity, code):
    assert codes(check(planted(old, new, POLICY), *OPTIONS)) == [(severity, code)]


@pytest.mark.parametrize("test", [".endsWith('.acme.com')", " in ['acme.com', '10.0.0.1']"])
def test_a_sound_test_of_a_host_has_no_finding(check, test):
    assert check(planted(" == 'acme.com'", test, POLICY), *OPTIONS) == []


def test_flattening_a_reply_that_may_be_partial_is_reported_as_the_guard_doubts_it(check):
    policy = planted("{tool: get_order, value: result}", "{tool: get_order, value: X}", POLICY)
    found = check(policy.replace("X", '"result.flatten()[0]"'))
    assert codes(found) == [("error", "partial-collection")]


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("confirm: user", "confirm: reviewer", "it is put to the user"),
        ("confirm: user", "confirm: [user, reviewer]", "it is put to the user"),
        ("[user, {by", "[{by", "it is put to the user and a reviewer"),
        ("expires: 4h", "expires: 1h", "the question to a reviewer expires after 4:00:00"),
        ("message: large", "message: 600.00?", "the question to a reviewer is 'This is a large"),
    ],
)
def test_a_wrong_expectation_of_who_is_asked_fails(results, old, new, problem):
    (failure,) = results(planted(old, new, CASES), POLICY)["failures"]
    assert failure["problem"].startswith(f"got allow, but {problem}")


def test_a_misspelt_person_is_refused(run_cases):
    result = run_cases(planted("confirm: user", "confirm: usr", CASES), POLICY)
    assert result.exit_code == 2 and "true, false, user, reviewer" in result.stderr


def test_a_question_that_no_case_raises_is_listed(run_cases):
    assert "raises this question" not in run_cases(CASES, POLICY).stdout
    result = run_cases(CASES, planted("> 500.0", "> 5000.0", POLICY))
    assert "no case raises this question: refund: args.amount > 5000.0" in result.stdout


ALWAYS_ASKS = """\
version: 2
name: asks
facts:
  risky:
    schema: {type: boolean}
    from:
      - {tool: screen, when: has(result.risky), value: result.risky}
      - {tool: screen, when: "!has(result.risky)", value: false}
  note: {schema: {type: string}, from: [{tool: get_note, when: "size(result) > 1", value: result}]}
commits:
  pay:
    rules: {noted: note() != 'stop'}
    confirm: [{by: user}, {when: risky()}]
"""


def test_the_users_question_hides_no_damage(results):
    cases = """\
version: 1
replies: {screen: {result: {risky: true, id: 1}}, get_note: {result: fine}}
cases: {risky: {call: pay, expect: allow, confirm: [user, reviewer]}}
"""
    problems = [failure["problem"] for failure in results(cases, ALWAYS_ASKS)["failures"]]
    assert "without screen.risky, a reviewer is not asked about risky()" in problems
    assert any("get_note" in each and "the call is still allowed" in each for each in problems)


def test_a_case_from_explain_holds_pages_counted_reads_and_who_is_asked(cli, results):
    Path("desk.yaml").write_text(POLICY)
    args = {"to": "Bo <bo@acme.com>", "amount": 5, "note": "See https://acme.com", "tags": []}
    command = ("explain", "desk.yaml", "send_voucher", json.dumps(args), *OPTIONS, "--case")
    checked = ("--after", 'check_code {"code": "1"}') * 2
    as_ada = cli(*command, *checked, "--context", '{"user_id": "ada"}')
    assert "{expect: allow, confirm: [user]}" in as_ada.stdout and as_ada.stderr == ""
    assert results(as_ada.stdout, POLICY)["failures"] == []
    as_nobody = cli(*command)
    assert "{expect: unknown, rule: [caller]}" in as_nobody.stdout and as_nobody.stderr == ""


def test_explain_says_how_to_give_the_users_words(cli):
    Path("desk.yaml").write_text(POLICY)
    args, context = '{"order_id": "A", "amount": 5}', '{"user_id": "ada"}'
    result = cli("explain", "desk.yaml", "refund", args, *OPTIONS, "--context", context)
    assert result.stdout.endswith("Give what the user typed with --user.\n")


@pytest.fixture
def replayed(cli):
    messages = [
        {"role": "user", "content": "Refund order A."},
        *(asks(call("find_user", email="ada@example.com")), reply("u_1")),
    ]
    for amount in (5.0, 600.0):
        messages += (asks(call("get_order", order_id="A")), reply(get_order("A")))
        messages += ({"role": "user", "content": "Yes"},)
        messages += (asks(call("refund", order_id="A", amount=amount)), reply("done"))
    Path("desk.yaml").write_text(POLICY)
    Path("log.json").write_text(json.dumps(messages))
    return lambda *options: cli("replay", "desk.yaml", "log.json", *options)


def test_replay_says_who_would_be_asked_and_counts_no_recorded_yes(replayed):
    as_ada = ("--context", '{"user_id": "ada"}')
    commits = [line for line in lines_of(replayed(*as_ada, "--json")) if line["kind"] == "commit"]
    assert [line["enforcement"] for line in commits] == ["ask", "ask"]
    asked = [(entry["by"], entry["expires"]) for entry in commits[1]["confirmations"]]
    assert asked == [("user", 900), ("reviewer", 14_400)]
    text = replayed(*as_ada).stdout
    assert "The user would be asked about 2." in text
    assert "A reviewer would be asked about 1." in text


def test_replay_withholds_a_call_without_a_caller_as_the_guard_does(replayed):
    assert {line["enforcement"] for line in lines_of(replayed("--json"))} == {"withhold"}
    result = replayed()
    assert result.exit_code == 1 and "has no value. Give it with --context." in result.stdout
