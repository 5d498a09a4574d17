import json
from pathlib import Path

import pytest
from langchain.tools import ToolRuntime
from langchain_core.tools import tool

from episem_guard import Decision
from tests.authoring.support_desk import OPTIONS, POLICY
from tests.authoring.test_check_gaps import BANKING

HERE = "tests.authoring.test_explain"
LOGIN = ("--after", 'find_user {"email": "ada@example.com"}')
READY = (*LOGIN, "--after", 'get_order {"order_id": "A"}', "--user", "Yes.")


@pytest.fixture
def explain(cli):
    def run(policy, name, args, *options):
        Path("p.yaml").write_text(policy)
        return cli("explain", "p.yaml", name, json.dumps(args), *options)

    return run


def refund(amount):
    return "refund", {"order_id": "A", "amount": amount}


def test_it_shows_each_reply_fact_and_rule(explain):
    result = explain(POLICY, *refund(901), *OPTIONS, *READY)
    assert result.exit_code == 1
    for line in [
        'refund(order_id="A", amount=901.0)',
        '  find_user(email="ada@example.com"), by the model\n    u_1',
        """  order('A') = {"user_id": "u_1", "paid": 900.0}, from get_order""",
        "  true    agreed",
        "  false   within_paid: At most 900.00 can be refunded.",
        "Verdict: deny",
    ]:
        assert f"\n{line}\n" in f"\n{result.stdout}"


def test_an_allowed_commit_does_not_run_and_its_question_is_shown(explain):
    result = explain(POLICY, *refund(600), *OPTIONS, *READY)
    assert result.exit_code == 0
    assert result.stdout.endswith("Verdict: allow\nA person must approve it: Refund 600.00?\n")


def test_an_unknown_call_names_the_options_and_promises_no_question(explain):
    result = explain(POLICY, *refund(600), *OPTIONS)
    assert "add --after, --user or --context" in result.stdout
    assert "must approve" not in result.stdout


CALLS = [
    (refund(50), READY, "allow", []),
    (refund(600), READY, "allow", []),
    (refund(901), READY, "deny", []),
    (refund(50), (), "unknown", ["agreed", "seen"]),
    (("get_order", {"order_id": "A"}), LOGIN, "allow", []),
    (("get_order", {"order_id": "B"}), LOGIN, "deny", []),
    (("get_order", {"order_id": "C"}), LOGIN, "unknown", ["order"]),
    (("run_sql", {"query": "DELETE FROM t"}), (), "allow", []),
    (("run_sql", {"query": "SELECT 1"}), (), "allow", []),
]


@pytest.mark.parametrize(("call", "options", "verdict", "missing"), CALLS)
def test_json_is_the_decision_and_the_case_passes(explain, cli, call, options, verdict, missing):
    result = explain(POLICY, *call, *OPTIONS, *options, "--json")
    decision = Decision.model_validate_json(result.stdout)
    assert (decision.verdict, [gap.name for gap in decision.missing]) == (verdict, missing)
    assert result.exit_code == (verdict != "allow")
    case = explain(POLICY, *call, *OPTIONS, *options, "--case")
    assert f"expect: {verdict}" in case.stdout and "warning" not in case.stderr
    Path("p.cases.yaml").write_bytes(case.stdout_bytes)
    tested = cli("test", "p.yaml")
    assert tested.exit_code == 0, tested.output


LIMITS = """\
version: 2
name: limits
placeholders: []
facts:
  limit: {schema: {type: number}, from: [{tool: get_limit, value: result.limit}]}
commits:
  pay: {scope: context.org, rules: {within: args.amount <= limit()}}
"""


def pay(amount: float):
    pytest.fail("the commit ran")


def replying(reply, **options):
    @tool(**options)
    async def get_limit(runtime: ToolRuntime[dict]):
        """The limit."""
        print("reading for", runtime.context["org"])
        return reply

    return [get_limit, pay]


PAIR = {"response_format": "content_and_artifact"}
LITERAL = replying("{'limit': 100}")
DISPUTED = replying(('{"limit": 100}', {"limit": 200}), **PAIR)
EXACT = replying('{"limit": 49.99999999999999999999}')
AWKWARD = replying({"limit": 60, "a: b\n": ["\x1b[2J", "null", "é #", "1e3"], "": None})


@pytest.mark.parametrize(
    ("tools", "shown"),
    [
        ("LITERAL", "parse: python"),
        ("DISPUTED", "conflict"),
        ("EXACT", "Verdict: deny"),
        ("AWKWARD", "Verdict: allow"),
    ],
)
def test_awkward_replies_are_shown_and_survive_as_a_case(explain, cli, tools, shown):
    call = (LIMITS, "pay", {"amount": 50}, "--tools", f"{HERE}:{tools}", "--context", '{"org": 1}')
    result = explain(*call)
    assert shown in result.stdout and "\x1b" not in result.stdout
    assert "reading for 1" in result.stderr and "reading for" not in result.stdout
    Path("p.cases.yaml").write_bytes(explain(*call, "--case").stdout_bytes)
    tested = cli("test", "p.yaml")
    assert tested.exit_code == 0, tested.output


@pytest.mark.parametrize(
    ("args", "context", "rule"),
    [({"amount": 5}, "{}", "scope"), ({"amount": "lots"}, '{"org": 1}', "valid_arguments")],
)
def test_what_the_live_guard_refuses_before_its_rules_is_refused(explain, args, context, rule):
    call = (LIMITS, "pay", args, "--tools", f"{HERE}:AWKWARD", "--context", context)
    result = explain(*call, "--json")
    assert result.exit_code == 1 and json.loads(result.stdout)["rules"][0]["name"] == rule
    assert "`test` will not pass this" in explain(*call, "--case").stderr


def test_it_reads_from_a_real_mcp_server(explain, cli, servers):
    case = explain(BANKING, "get_cash", {"account": "a", "amount": 4}, "--mcp", servers, "--case")
    assert case.exit_code == 0 and "result: {available: 5.0}" in case.stdout
    Path("p.cases.yaml").write_bytes(case.stdout_bytes)
    assert cli("test", "p.yaml").exit_code == 0
    closed = explain(BANKING, "get_cash", {"account": "closed", "amount": 4}, "--mcp", servers)
    assert closed.exit_code == 1 and "    tool_error: " in closed.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["refnud", *OPTIONS], "Did you mean 'refund'?"),
        (["find_user", *OPTIONS], "not a commit or a guarded read"),
        (["refund"], "name your tools"),
        (["refund", "{order_id: A}", *OPTIONS], "ARGS_JSON is not JSON"),
        (["refund", "[1]", *OPTIONS], "must be a JSON object"),
        (["refund", "--context", "acme", *OPTIONS], "--context is not JSON"),
        (["refund", "--json", "--case", *OPTIONS], "not both"),
        (["refund", "--tools", f"{HERE}:AWKWARD"], "'refund' is not among the agent's tools"),
        (["refund", "--after", 'refund {"order_id": "A", "amount": 1}', *OPTIONS], "not a read"),
        (["refund", "--after", 'run_sql {"query": "DROP TABLE t"}', *OPTIONS], "not a read"),
        (["refund", "--after", 'get_order {"order_id": "B"}', *LOGIN, *OPTIONS], "was withheld"),
    ],
)
def test_input_that_cannot_be_used_gets_a_message(cli, words, cause):
    Path("p.yaml").write_text(POLICY)
    result = cli("explain", "p.yaml", *words)
    assert (result.exit_code, result.stdout) == (2, "") and cause in result.stderr


def test_each_question_is_shown_and_a_missing_caller_is_noticed(cli, tmp_path):
    policy = tmp_path / "asking.yaml"
    policy.write_text(
        "version: 2\nname: asking\ncaller: context.user\n"
        "every_commit: {confirm: {message: Approve it?, expires: 2h}}\n"
        "commits: {tip: {confirm: {by: user}}}\n"
    )
    command = ("explain", policy, "tip", '{"amount": 5}', "--tools", f"{__name__}:PAYING")
    as_ada = (*command, "--context", '{"user": "ada"}')
    assert cli(*as_ada).stdout.splitlines()[-2:] == [
        "The user must agree to it within 0:15:00.",
        "A person must approve it within 2:00:00: Approve it?",
    ]
    confirmations = json.loads(cli(*as_ada, "--json").stdout)["confirmations"]
    assert sorted(entry["expires"] for entry in confirmations) == [900, 7200]
    assert "Verdict: unknown" in cli(*command).stdout


def tip(amount: int) -> str:
    raise AssertionError("explain never runs a commit")


PAYING = [tip]


@pytest.mark.parametrize(
    ("now", "status"), [("2040-01-01T00:00:00Z", 0), ("2020-01-01T00:00:00Z", 1)]
)
def test_now_sets_the_clock_of_the_rules_and_of_the_case(explain, now, status):
    rules = "commits: {refund: {rules: {late: now.getFullYear() >= 2040}}}"
    call = f"version: 2\nname: p\n{rules}", *refund(1), *OPTIONS, "--now", now
    assert explain(*call).exit_code == status
    case = explain(*call, "--case")
    assert now[:19] in case.stdout and "warning" not in case.stderr
