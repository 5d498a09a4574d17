"""A mistake in a policy is refused at load, with its file, line, cause and fix."""

import pytest

from episem_guard import Policy, PolicyError
from tests.evidence.support import fact, policy_of, source

POLICY = """\
version: 1
name: sample
facts:
  account:
    of: {account_id: string}
    schema: {type: object}
    max_age: 2m
    from:
      - tool: get_account
        value: result
commits:
  pay:
    let:
      payee: account(args.to)
    rules:
      open: payee.open
    changes: [account]
unguarded: [escalate]
"""


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("version: 1", "version: 3", 1, "upgrade episem-guard"),
        ("version: 1", "version: true", 1, "version: 2"),
        ("version: 1", "", 2, "'version' is missing"),
        ("commits:", "comits:", 11, "Did you mean 'commits'?"),
        ("max_age", "maxage", 7, "Did you mean 'max_age'?"),
        ("value:", "valeu:", 10, "Did you mean 'value'?"),
        ("rules:", "rule:", 15, "Did you mean 'rules'?"),
        ("payee.open", "{requires: payee.open}", 16, "Did you mean 'require'?"),
        (
            "payee.open",
            "payee.open\n      open: true",
            17,
            "duplicate key 'open', first on line 16",
        ),
        ("payee.open", "! payee.frozen", 16, "in quotes"),
        ("payee.open", "!payee.frozen", 16, "in quotes"),
        ("payee.open", "!!str payee.open", 16, "tags are not allowed"),
        ("payee.open", "", 16, "CEL expression"),
        ("payee.open", "[payee.open]", 16, "CEL expression"),
        ("payee.open", "payee.a ? true : false", 16, "quotes"),
        ("payee.open", "*absent", 16, "no anchor"),
        ("payee.open", '"\\UFFFFFFFF"', 16, "not valid YAML"),
        ("payee.open", "payee.open &&", 16, "Syntax error"),
        ("payee.open", "paye.open", 16, "Did you mean 'payee'?"),
        ("payee.open", "result.open", 16, "unknown name 'result'"),
        ("payee.open", "account.open", 16, "call it"),
        ("changes: [account]", "scope: account('a')", 17, "`scope` cannot read the fact"),
        ("changes: [account]", "failed_when: account('a').shut", 17, "Use only: args, result"),
        ("payee.open", "account(1).open", 16, "takes (string)"),
        ("payee.open", "size(history.pya) == 0", 16, "Did you mean 'pay'?"),
        ("payee.open", "2 * 1.5 > 1.0", 16, "doubles"),
        ("payee.open", "payee.since < now - duration('7d')", 16, "24h"),
        ("payee.open", "now < timestamp('2030-01-31')", 16, "2030-01-31T09:00:00Z"),
        ("account(args.to)", "acount(args.to)", 14, "Did you mean 'account'?"),
        ("account(args.to)", "payee", 14, "defined by itself"),
        ("payee: ", "args: ", 14, "is taken"),
        ("[account]", "[acount]", 17, "Did you mean 'account'?"),
        ("[account]", "[args.to]", 17, "name a fact"),
        ("[escalate]", "[pay]", 18, "also a commit"),
        ("2m", "120", 7, "with its unit"),
        ("changes: [account]", "history_window: 0s", 17, "hide all history"),
        ("payee.open", "payee.id.matches('(?!a)')", 16, "RE2"),
        ("payee.open", "len(payee.id) > 0", 16, "Did you mean 'size'?"),
        ("payee.open", "2.5 < 3 && 1 + 'a' == 2", 16, "+ cannot be applied"),
        ("version: 1", "version: '1'", 1, "unquoted"),
        ("type: object", "$defs: {A: {}}, $ref: '#/$defs/a'", 6, "Did you mean '#/$defs/A'?"),
        ("type: object", "$defs: {A: {not: {$ref: '#/$defs/A'}}}, $ref: '#/$defs/A'", 6, "itself"),
        (
            "type: object",
            "$defs: {A: {tpye: object}}, $ref: '#/$defs/A'",
            6,
            "Did you mean 'type'?",
        ),
        ("2m", "999999999d999999999d", 7, "at most"),
        ("account_id: string", "account_id: strng", 5, "Did you mean 'string'?"),
        ("account_id: string", "now: string", 5, "is taken"),
        ("  account:", "  my-account:", 4, "letters, digits"),
        ("type: object", "type: objet", 6, "Did you mean 'object'?"),
        ("type: object", "type: object, requierd: [id]", 6, "Did you mean 'required'?"),
        ("type: object", "type: [object, null]", 6, '"null" in quotes'),
        ("type: object", "minimum: low", 6, "not a valid JSON Schema"),
        ("type: object", "pattern: '('", 6, "not a valid JSON Schema"),
        ("type: object", "$ref: '#/x'", 6, "own `$defs`"),
        ("type: object", "$dynamicRef: '#x'", 6, "own `$defs`"),
        ("type: object", "propertyNames: {$ref: '#/x'}", 6, "own `$defs`"),
        ("type: object", "dependentSchemas: {a: {$ref: '#'}}", 6, "own `$defs`"),
        ("type: object", "type: array", 9, "needs `complete`"),
        ("type: object", "items: {type: string}", 9, "needs `complete`"),
        ("tool: get_account", "tool: pay", 9, "write `commit: pay`"),
        ("tool: get_account", "commit: pya", 9, "Did you mean 'pay'?"),
        ("tool: get_account", "commit: pay", 9, "needs `when`"),
        ("tool: get_account", "match: exact", 9, "exactly one of"),
        ("value: result", "value: result\n        match: subset", 9, "needs `when`"),
        ("value: result", "value: result\n        next: {page: 2}", 9, "needs `complete`"),
        ("value: result", "value: result\n        args: {id: result.id}", 11, "name 'result'"),
        ("value: result", "value: args.to", 10, "unknown name 'args'"),
        ("value: result", "value: account('a')", 10, "unknown name 'account'"),
        ("    rules:", "\trules:", 15, "plain spaces to indent"),
        ("[escalate]\n", "[escalate]\n---\nname: other\n", 1, "several documents"),
        (POLICY, "# nothing yet\n", 1, "empty"),
        (POLICY, "- version: 1\n", 1, "mapping"),
    ],
)
def test_a_mistake_is_placed_and_explained(tmp_path, old, new, line, cause):
    path = tmp_path / "policy.yaml"
    path.write_text(POLICY.replace(old, new))
    with pytest.raises(PolicyError) as raised:
        Policy.load(path)
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert cause in raised.value.cause


ACCOUNT = {"account": fact("object")}


@pytest.mark.parametrize(
    "rule",
    [
        "!has(account().frozen)",
        "!has(account().flags.frozen)",
        "!account().?frozen.orValue(false)",
        "!account()[?'frozen'].hasValue()",
        "!optional.of(account()).frozen.hasValue()",
        "!optional.ofNonZeroValue(account()).hasValue()",
        "!account().holds.first().hasValue()",
        "!has(alias.frozen)",
        "!has(second.frozen)",
        "account().holds.all(hold, !has(hold.legal))",
        "account().holds.map(h, h).filter(h, true).all(h, h.parts.all(p, !has(p.legal)))",
        "[1].map(n, account()).all(args, !has(args.frozen))",
        "cel.bind(held, account(), !has(held.frozen))",
        "!has({'a': account()}.a.frozen)",
        "!has((args.mine ? args : account()).frozen)",
        "!args.?x.optMap(x, account()).frozen.hasValue()",
        "!args.?x.or(args.?y).optFlatMap(x, account().?frozen).hasValue()",
    ],
)
def test_presence_tests_on_a_fact_are_refused(rule):
    with pytest.raises(PolicyError, match="silence as permission"):
        policy_of(rule, ACCOUNT, let={"second": "[alias][0]", "alias": "account()"})


@pytest.mark.parametrize("value", ["has(result.frozen)", "result.?frozen.orValue(false)"])
def test_presence_tests_in_a_value_are_refused(value):
    with pytest.raises(PolicyError, match="in a `value`"):
        policy_of("!frozen()", {"frozen": fact("boolean", source(value=value))})


def test_presence_tests_are_fine_on_arguments_and_around_a_value():
    around = source(when="has(result.id)", complete="!has(result.next)", next={"n": "result.next"})
    rule = "!has(args.note) && args.rows.all(alias, has(alias.id)) && alias.open"
    policy = policy_of(
        rule,
        {"account": fact("object", around)},
        let={"alias": "account()"},
        failed_when="has(result.error)",
    )
    assert policy.name == "test"
