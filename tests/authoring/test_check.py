import subprocess
import sys
from pathlib import Path

import pytest

from tests.authoring.store import POLICY, REFERENCE, planted

RULE = "args.amount > 0"


def test_a_sound_policy_has_no_findings(check):
    assert check(POLICY) == check(POLICY, "--tools", REFERENCE) == []


ERRORS = [
    ("    let:", "    lets:", 26, "invalid-policy", "Did you mean 'let'?"),
    (RULE, "ordr(args.order_id).paid > 0", 29, "invalid-policy", "Did you mean 'order'?"),
    (RULE, "! bought.closed", 29, "invalid-policy", "in quotes"),
    (RULE, "has(bought.paid)", 29, "invalid-policy", "Read the field directly"),
    (RULE, "args.amount >", 29, "invalid-policy", "one whole CEL expression"),
    ("[card]", "card", 25, "invalid-policy", "a valid list"),
    ("positive:", "within_paid:", 30, "invalid-policy", "Keep one"),
    ("tool: get_order", "tool: refund", 14, "invalid-policy", "`commit: refund`"),
    (RULE, "bought.paid * 2 > 0", 29, "mixed-arithmetic", "write 2.0"),
    (
        RULE,
        "args.amount / bought.items < 9",
        29,
        "mixed-arithmetic",
        "double(order(order_id).items",
    ),
    (RULE, "size(blocked()) * 0.5 < 1 + bought.items", 29, "invalid-policy", "double(n)"),
    (RULE, "sum(history.refund.map(r, r.args.amount)) + 1 < 9", 29, "mixed-arithmetic", "1.0"),
    ("result}", "result, complete: '!has(result.more)'}", 14, "undeclared-field", "It has"),
    (RULE, "bought.status > 0", 29, "type-mismatch", "one type"),
    (RULE, "blocked().all(i, id, i != id)", 29, "type-mismatch", "one type"),
    (RULE, "bought.paid", 29, "type-mismatch", "Compare it"),
    (RULE, "order(args.count).paid > 0", 29, "type-mismatch", "string()"),
    (RULE, "history.refund.all(r, r.amount > 0)", 29, "type-mismatch", "args, at"),
    ("value: result}", "value: result.paid}", 14, "type-mismatch", "Correct the schema"),
    (RULE, "bought.status != 'clsoed'", 29, "impossible-value", "'closed'"),
    (RULE, "bought.status in ['open', 'clsoed']", 29, "impossible-value", "'closed'"),
    (RULE, "args.amonut > 0", 29, "unknown-argument", "'amount'"),
    (RULE, "args['amonut'] > 0", 29, "unknown-argument", "'amount'"),
    (RULE, "history.refund.all(r, r.args.amonut > 0)", 29, "unknown-argument", "'amount'"),
    ("{region:", "{regoin:", 19, "unknown-argument", "'region'"),
    ("{cursor:", "{page:", 22, "unknown-argument", "It takes: region, cursor"),
    ("{order_id: string}", "{id: string}", 14, "unknown-argument", "`args: {order_id: id}`"),
    ("""{region: "'eu'"}""", "{}", 18, "missing-argument", "Give 'region'"),
    ("tool: get_order", "tool: get_ordr", 14, "unknown-tool", "'get_order'"),
    ("  refund:", "  refnud:", 24, "unknown-tool", "'refund'"),
    ('["help_*"]', "[]", 3, "unclassified-tool", "`unguarded`"),
    ("[card]", "[crad]", 25, "unknown-sensitive", "'card'"),
    (RULE, "\"!('fraud' in bought.flags)\"", 29, "partial-collection", "array fact"),
    (RULE, "bought.flags.all(f, f != 'fraud')", 29, "partial-collection", "x-complete"),
    (RULE, "\"!bought.flags.exists(f, f == 'x')\"", 29, "partial-collection", "array fact"),
    (RULE, "size(bought.flags.filter(f, f == 'x')) == 0", 29, "partial-collection", "array fact"),
    ('"!has(result.more)"', "true", 21, "partial-collection", "last page"),
    (RULE, "bought.flags.all(i, f, i < 9 && f != 'x')", 29, "partial-collection", "array fact"),
    (RULE, "\"bought == {'paid': 1.0}\"", 29, "partial-collection", "x-complete"),
]
ADVICE = [
    (RULE, "bought.status == null", 29, "null-comparison", "has("),
    ('"!has(result.more)"', "result.more == null", 21, "null-comparison", "has("),
    (RULE, "bought.piad > 0", 29, "undeclared-field", "'paid'"),
    ("value: result}", "value: result, when: result.id > 0}", 14, "undeclared-field", "paid"),
    ('"!(args.order_id in blocked())"', "true", 15, "unused-fact", "Use it"),
    ("    let:", "    let:\n      spare: blocked()", 27, "unused-let", "Use it"),
    (RULE, "false", 29, "always-false", "Replace it"),
    ('"help_*"', '"*"', 32, "broad-glob", "Name the tools"),
    ("commits:", "commits:\n  close: {optional: true}", 24, "no-rules", "Add `rules`"),
]


@pytest.mark.parametrize(
    ("severity", "old", "new", "line", "code", "fix"),
    [("error", *row) for row in ERRORS] + [("advice", *row) for row in ADVICE],
)
def test_a_planted_mistake_gets_its_line_and_fix(check, severity, old, new, line, code, fix):
    text = planted(old, new)
    findings = check(text, "--tools", REFERENCE)
    (found,) = [finding for finding in findings if finding["code"] == code]
    assert (found["severity"], found["line"]) == (severity, line)
    assert found["source"] == text.splitlines()[line - 1]
    assert fix in found["fix"]
    assert {finding["severity"] for finding in findings} == {severity}


@pytest.mark.parametrize(
    "rule",
    [
        "\"'vip' in bought.flags\"",
        "bought.flags.exists(f, f == 'vip')",
        "bought.paid * 2.0 > double(bought.items) && bought.items * 2 > args.amount",
        "sum([args.amount, args.count]) > 0 && bought.paid + 0 > 0",
        "decimal(bought.paid) * 2 - 0.5 >= decimal(args.amount) + bought.items",
        "json(args.card).kind == 'debit'",
        "blocked().transformMap(i, id, id != '', size(id)).all(i, n, n > i)",
        "blocked().transformMapEntry(i, id, {id:i})[args.card] > 0",
        "cel.bind(n, bought.items, n % 2 == 0)",
        "history.refund.all(r, r.at < now - duration('1h'))",
        "blocked().exists_one(args, args == 'x')",
        "blocked().sortBy(b, size(b))[0] == args.?card.orValue('')",
    ],
)
def test_sound_rules_get_no_finding(check, rule):
    assert check(planted(RULE, rule), "--tools", REFERENCE) == []


def test_negation_is_followed_through_let_and_can_be_vouched_for(check):
    text = planted("    let:", "    let:\n      risky: \"'fraud' in bought.flags\"")
    assert check(planted(RULE, "risky", text)) == []
    negated = planted(RULE, '"!risky"', text)
    assert [(found["line"], found["code"]) for found in check(negated)] == [
        (27, "partial-collection")
    ]
    assert check(planted("flags: {", "flags: {x-complete: true, ", negated)) == []


def test_a_list_folded_into_a_boolean_needs_complete(check):
    fact = """  barred:
    schema: {type: boolean}
    from: [{tool: t, value: "'me' in result.ids"}]
commits:"""
    (found,) = check(planted(RULE, '"!barred()"', planted("commits:", fact)))
    assert found["code"] == "partial-collection" and "`complete`" in found["fix"]


def test_a_fact_made_by_decimal_mixes_with_integers(check):
    text = planted("value: result}", "value: \"{'paid': decimal(result.paid)}\"}")
    assert check(planted(RULE, "bought.paid * 2 > 0", text)) == []


def test_a_field_whose_schema_names_null_may_be_compared_with_it(check):
    text = planted("items: {type: integer}", 'items: {type: [integer, "null"]}')
    assert check(planted(RULE, "bought.items == null", text)) == []


def test_a_sourceless_fact_is_advice(check):
    text = planted("from:\n      - {tool: get_order, value: result}", "from: []")
    assert [(found["code"], found["line"]) for found in check(text)] == [("sourceless-fact", 13)]


def test_a_spare_source_may_be_absent(check):
    text = planted("    from:", "    from:\n      - {tool: archive, value: result}")
    (found,) = check(text, "--tools", REFERENCE)
    assert (found["severity"], found["code"]) == ("advice", "unknown-tool")


def test_a_glob_that_swallows_a_commit_and_a_commit_used_as_a_source(check):
    more = ("--tools", "tests.authoring.store:MORE_TOOLS")
    (found,) = check(POLICY, *more)
    assert found["code"] == "broad-glob" and "help_delete_page" in found["cause"]
    source = "    from:\n      - {tool: help_delete_page, args: {page: order_id}, value: result}"
    (found,) = check(planted("    from:", source), *more)
    assert found["code"] == "risky-source"


def test_mistakes_that_stop_loading_are_reported_together(check):
    expressions = POLICY.replace("result.ids", "reslt.ids").replace("args.amount", "arg.amount")
    assert [found["line"] for found in check(expressions)] == [20, 29, 30]
    keys = POLICY.replace("of:", "off:").replace("let:", "lets:").replace("unguarded", "ungarded")
    assert [found["line"] for found in check(keys)] == [5, 26, 32]


def test_a_later_version_is_named_as_the_cause(check):
    findings = check(planted("version: 1", "version: 3\nnovelty: 1"))
    assert any("upgrade" in found["fix"] for found in findings)


def test_a_folded_expression_is_shown_whole(check):
    (found,) = check(planted(RULE, ">-\n        bought.paid\n        * 2 > 0"))
    assert found["source"] == "      positive: >-\n        bought.paid\n        * 2 > 0"


def test_a_file_as_windows_saves_it_gives_the_same_findings(check):
    text = planted(RULE, "bought.paid * 2 > 0  # déjà vu, 支払")
    assert check("\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n") == check(text) != []


def test_control_characters_do_not_reach_the_terminal(cli):
    Path("p.yaml").write_text(planted("positive: " + RULE, '"\\e[2J": false'))
    assert "rules.\\x1b[2J" in cli("check", "p.yaml").stdout


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "cannot read"), (POLICY.encode("utf-16"), "save it as UTF-8")]
)
def test_an_unreadable_file_is_unusable_input(cli, content, cause):
    if content:
        Path("p.yaml").write_bytes(content)
    result = cli("check", "p.yaml", "--json")
    assert (result.exit_code, result.stdout) == (2, "") and cause in result.stderr


def test_a_plain_check_does_not_import_langchain(tmp_path):
    (tmp_path / "p.yaml").write_text(POLICY)
    program = (
        "import sys; from episem_guard.cli.main import app;"
        "app(['check', 'p.yaml'], standalone_mode=False);"
        "print([name for name in sys.modules if name.startswith(('langchain', 'langgraph'))])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed == "p.yaml: 0 errors\n[]\n"
