"""The ways in which a policy that loads can still take a gap for an answer."""

import pytest
from langchain_core.tools import StructuredTool

from tests.authoring.store import codes, planted

HERE = "tests.authoring.test_check_gaps"


def declared(name, required=(), optional=(), **metadata):
    properties = {argument: {"type": "string"} for argument in (*required, *optional)}
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return StructuredTool(name=name, description="A tool.", args_schema=schema, metadata=metadata)


FILES = """\
version: 1
name: files
facts:
  text:
    schema: {type: string}
    from:
      - {tool: read_file, when: "result.startsWith('#')", value: result}
commits:
  write_file:
    rules:
      editable: "RULE"
"""


@pytest.mark.parametrize(
    "rule",
    [
        "!text().contains('DO NOT EDIT')",
        "!text().lowerAscii().trim().matches('generated')",
        "text().contains('DO NOT EDIT') == false",
        "text().indexOf('DO NOT EDIT') < 0",
        "text().split('/').all(line, line != 'DO NOT EDIT')",
        "size(text()) < 1000",
    ],
)
def test_a_rule_that_needs_all_of_a_text_needs_complete(check, rule):
    policy = planted("RULE", rule, FILES)
    (found,) = check(policy)
    assert (found["severity"], found["code"], found["line"]) == ("error", "partial-text", 11)
    assert "`complete`" in found["fix"]
    assert check(planted("value: result", "value: result, complete: true", policy)) == []


@pytest.mark.parametrize("rule", ["text().contains('editable')", "!text().startsWith('#!')"])
def test_what_part_of_a_text_settles_needs_no_complete(check, rule):
    assert check(planted("RULE", rule, FILES)) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [("result", ["partial-text"]), ("result.content", ["partial-text"]), ("result.email", [])],
)
def test_a_text_folded_into_a_boolean_needs_complete(check, text, expected):
    policy = planted("RULE", "!text()", FILES).replace("string", "boolean")
    policy = planted("value: result", f"value: \"{text}.contains('x')\"", policy)
    assert [found["code"] for found in check(policy)] == expected


def test_text_that_an_error_could_pass_for_loads_in_version_1_only(check):
    policy = planted("RULE", "text() != 'frozen'", FILES)
    policy = planted("""when: "result.startsWith('#')", """, "", policy)
    (found,) = check(policy)
    assert (found["severity"], found["code"], found["line"]) == ("error", "any-text", 7)
    assert "`enum`" in found["fix"]
    assert codes(check(planted("version: 1", "version: 2", policy))) == [
        ("error", "invalid-policy")
    ]
    assert check(planted("type: string", "type: string, enum: [open, frozen]", policy)) == []


SIZES = """\
version: 2
name: sizes
facts:
  bytes_in_file:
    schema: {type: integer}
    from:
      - tool: get_file_info
        parse: {regex: 'size: (?P<size>\\d+)'}
        value: int(result.size)
        on_error: {when: "error.message.contains('ENOENT')", value: "0"}
commits:
  write_file:
    failed_on_error: error.type == 'ValueError'
    rules: {small: bytes_in_file() < 100000}
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("small", "small", []),
        ("int(result.size)", "result.size", [("error", "type-mismatch")]),
        ('value: "0"', "value: error.message", [("error", "type-mismatch")]),
        ("error.type == 'ValueError'", "error.type", [("error", "type-mismatch")]),
        ("'ENOENT'", "'Error'", [("error", "broad-error")]),
        ("error.type == 'ValueError'", "true", [("error", "broad-error")]),
        ("'ValueError'", "'tool_error'", [("error", "broad-error")]),
    ],
)
def test_parsed_replies_and_errors_are_checked(check, old, new, expected):
    assert codes(check(planted(old, new, SIZES))) == expected


BANKING = """\
version: 2
name: bank
facts:
  funds:
    of: {account: string}
    schema: {type: number}
    from: [{tool: balance, value: result.available}]
commits:
  get_cash:
    failed_when: result.startsWith('Error')
    rules: {covered: args.amount <= funds(args.account)}
unguarded: [freeze, owner]
"""


def test_a_policy_is_held_against_the_tools_of_a_real_server(check, servers):
    findings = check(planted("result.available", "result.availible", BANKING), "--mcp", servers)
    assert codes(findings) == [
        ("advice", "undeclared-field"),
        ("advice", "unseen-error"),
        ("error", "unguarded-writer"),
    ]
    assert "`failed_on_error`" in findings[1]["fix"]


DATES = """\
version: 1
name: dates
facts:
  licence:
    schema:
      type: object
      properties:
        day: {type: string, format: date}
        local: {type: string, pattern: '^[0-9-]{10}T[0-9:]{8}$'}
        moment: {type: string, format: date-time}
    from: [{tool: get_licence, value: result}]
commits:
  rent:
    rules:
      valid: RULE
"""


@pytest.mark.parametrize(
    ("rule", "severity"),
    [
        ("licence().day >= now", "error"),
        ("now - duration('1h') < timestamp(licence().local)", "error"),
        ("args.waived || licence().day >= now", "error"),
    ],
)
def test_a_time_without_a_zone_is_an_error(check, rule, severity):
    assert codes(check(planted("RULE", rule, DATES))) == [(severity, "no-time-zone")]


@pytest.mark.parametrize(
    "rule",
    [
        "licence().moment >= now",
        "licence().day >= '2030-01-01'",
        "timestamp(licence().day + 'T00:00:00Z') >= now",
    ],
)
def test_times_that_compare_get_no_finding(check, rule):
    assert check(planted("RULE", rule, DATES)) == []


SCOPES = """\
version: 1
name: scopes
commits:
  credit: {scope: args.customer_id, rules: {any: true}}
  refund:
    scope: args.order_id
    rules: {not_credited: size(history.credit) == 0}
"""
REFUND = declared("refund", ["order_id"])
WITHOUT = [REFUND, declared("credit", ["customer_id"])]
OPTIONAL = [REFUND, declared("credit", ["customer_id"], ["order_id"])]
REQUIRED = [REFUND, declared("credit", ["customer_id", "order_id"])]


@pytest.mark.parametrize(
    ("tools", "expected"),
    [(None, ["error"]), ("WITHOUT", ["error"]), ("OPTIONAL", ["error"]), ("REQUIRED", [])],
)
def test_a_commit_that_cannot_be_counted_in_the_scope_that_reads_it(check, tools, expected):
    findings = check(SCOPES, *(["--tools", f"{HERE}:{tools}"] if tools else []))
    assert codes(findings) == [(severity, "scope-mismatch") for severity in expected]
    assert all(found["line"] == 6 and "one `scope`" in found["fix"] for found in findings)


@pytest.mark.parametrize("scope", ["args.customer_id", "context.customer_id"])
def test_a_scope_that_both_commits_have_is_sound(check, scope):
    assert check(planted("args.order_id", scope, SCOPES)) == []


GIT = """\
version: 1
name: git
facts:
  branch: {schema: {type: string}, from: [{tool: git_status, value: result.branch}]}
commits:
  git_commit: {rules: {not_main: branch() != 'main'}}
unguarded: [git_checkout]
"""
GIT_TOOLS = [
    declared("git_status", readOnlyHint=True),
    declared("git_commit", readOnlyHint=False),
    declared("git_checkout", readOnlyHint=False),
]


def test_a_glob_leaves_a_tool_that_says_it_writes_unclassified(check):
    (found,) = check(planted("[git_checkout]", "[git_c*]", GIT), "--tools", f"{HERE}:GIT_TOOLS")
    assert codes([found]) == [("error", "unclassified-tool")]
    assert "no glob covers it" in found["cause"]


def test_an_unguarded_tool_that_says_it_writes_gets_a_fix_that_works(check):
    tools = ("--tools", f"{HERE}:GIT_TOOLS")
    (found,) = check(GIT, *tools)
    assert codes([found]) == [("error", "unguarded-writer")]
    fix = found["fix"].split("`")[3]
    assert check(planted("unguarded: [git_checkout]", f"  {fix}", GIT), *tools) == []


SOURCES = [GIT_TOOLS[0], declared("spare")]
AGENT = [GIT_TOOLS[1], declared("git_checkout")]


def test_the_sources_count_as_tools_that_the_model_cannot_call(check, cli):
    findings = check(GIT, "--tools", f"{HERE}:AGENT", "--sources", f"{HERE}:SOURCES")
    assert codes(findings) == [("advice", "unused-source")]
    findings = check(GIT, "--tools", f"{HERE}:SOURCES", "--sources", f"{HERE}:AGENT")
    assert ("error", "guard-only-tool") in codes(findings)
    assert "also give --tools" in cli("check", "p.yaml", "--sources", f"{HERE}:SOURCES").stderr


DELEGATING = [declared("delegate", ["subagent_type"])]


def test_an_unguarded_tool_that_starts_sub_agents_is_advised_against(check):
    policy = "version: 1\nname: p\nunguarded: [NAME]\n"
    by_name = check(planted("NAME", "task", policy))
    by_signature = check(planted("NAME", "delegate", policy), "--tools", f"{HERE}:DELEGATING")
    assert codes(by_name) == codes(by_signature) == [("advice", "unguarded-sub-agent")]


OBSERVED = """\
version: 2
name: phones
facts:
  overdue:
    of: {customer_id: string}
    schema: {type: boolean}
    from: [{tool: by_phone, match: subset, when: result.id == customer_id, value: result.overdue}]
commits:
  resume: {rules: {paid: "!overdue(args.customer_id)"}}
"""
PHONES = [declared("by_phone", ["phone_number"]), declared("resume", ["customer_id"])]
BY_ID = [declared("by_phone", ["id", "region"]), PHONES[1]]


def test_a_source_that_only_observes_is_sound_and_no_fix_invents_an_argument(check):
    assert check(OBSERVED, "--tools", f"{HERE}:PHONES") == []
    exact = planted("match: subset, ", "", OBSERVED)
    (found,) = check(exact, "--tools", f"{HERE}:PHONES")
    assert "phone_number" not in found["fix"] and "`match: subset`" in found["fix"]
    regional = planted("{customer_id: string}", "{customer_id: string, region: string}", exact)
    regional = planted("(args.customer_id)", "(args.customer_id, 'eu')", regional)
    (found,) = check(regional, "--tools", f"{HERE}:BY_ID")
    mended = planted("by_phone,", f"by_phone, {found['fix'].split('`')[1]},", regional)
    assert check(mended, "--tools", f"{HERE}:BY_ID") == []


SECRETS = """\
version: 2
name: secrets
facts:
  saw: {schema: {}, read_by: agent, from: [{tool: read_secret, when: true, value: true}]}
commits:
  send: {rules: {clean: "RULE"}}
"""


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("!saw()", ["never-true"]), ("!saw() || args.inside", ["never-true"]), ("saw()", [])],
)
def test_a_rule_cannot_ask_that_a_fact_be_missing(check, rule, expected):
    assert [found["code"] for found in check(planted("RULE", rule, SECRETS))] == expected
    mended = (
        "reads: {read_secret: {}}\ncommits: {send: {rules: {a: size(history.read_secret) == 0}}}"
    )
    assert check(f"version: 2\nname: secrets\n{mended}") == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"when: result.matches(r'(?i)^sí\b')", ["ascii-pattern"]),
        (r"when: result.matches('^да' + r'\b')", ["ascii-pattern"]),
        (r"when: true, parse: {regex: '(?P<a>né\w+)'}", ["ascii-pattern"]),
        (r"when: result.matches(r'(?i)^sí($|\PL)')", []),
        (r"when: result.matches(r'(?i)^yes\b')", []),
    ],
)
def test_a_word_boundary_beside_another_script_is_advised_against(check, source, expected):
    fact = f"{{schema: {{}}, from: [{{user: any, value: true, {source}}}]}}"
    policy = f"version: 2\nname: p\nfacts: {{a: {fact}}}\ncommits: {{b: {{rules: {{c: a()}}}}}}"
    assert [found["code"] for found in check(policy)] == expected


def test_a_gap_in_a_let_is_reported_where_it_was_written(check):
    policy = planted("facts:", "let:\n  marked(t): t.contains('X')\nfacts:", FILES)
    (found,) = check(planted("RULE", "!marked(text())", policy))
    assert (found["code"], found["line"]) == ("partial-text", 4)
