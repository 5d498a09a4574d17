"""`test` lists the rules that never decide, and the tools that no case allows."""

POLICY = """\
version: 2
name: shop
facts:
  customer:
    schema: {type: integer}
    from: [{tool: whoami, value: result.id}]
reads:
  act:
    rules: {short: size(args.name) < 9}
commits:
  act:
    read_when: args.name == 'look'
    rules:
      logged_in: customer() > 0
      misspelt: args.name != 'refnud' || args.amount <= 100
      small: args.amount <= 500
      shadowed: args.amount <= 1000
  exchange:
    rules: {never: "false"}
  close: {}
"""
CASES = """\
version: 1
replies: {whoami: {result: {id: 7}}}
call: act
args: {name: refund, amount: 50}
cases:
  a look: {args: {name: look}, expect: allow}
  large: {args: {amount: 600}, expect: deny}
  huge: {args: {amount: 2000}, expect: deny, rule: shadowed}
  a stranger: {omit: whoami, expect: unknown}
  an exchange: {call: exchange, expect: deny}
"""


def test_a_rule_decides_only_where_the_verdict_rests_on_it_alone(results):
    found = results(CASES, POLICY)
    assert found["never_deciding"] == ["act.short", "act.misspelt", "act.shadowed"]
    assert found["never_false"] == ["act.short", "act.logged_in", "act.misspelt"]


def test_a_call_that_only_reads_does_not_show_that_the_commit_can_run(results):
    assert results(CASES, POLICY)["never_allowed"] == ["act", "exchange", "close"]
    assert results(CASES + "  a refund: {expect: allow}", POLICY)["never_allowed"] == [
        "exchange",
        "close",
    ]


def test_it_is_a_report_and_fails_nothing(run_cases):
    result = run_cases(CASES, POLICY)
    assert result.exit_code == 0
    assert "    no case allows this tool: exchange\n" in result.stdout
    assert "    no case shows this rule to be the deciding one: act.misspelt\n" in result.stdout
    assert "    no case makes this rule false: act.logged_in\n" in result.stdout
    assert result.stdout.count("act.misspelt") == 1


def test_rules_on_a_reads_own_reply_its_history_and_the_users_words_can_be_shown(results):
    rules = "{own: result.user == 1, twice: size(history.card) < 2, typed: said(args.id)}"
    found = results(
        """\
version: 1
user: Show me C-1.
replies: {card: {args: {id: C-1}, result: {user: 1}, by: guard}}
call: card
args: {id: C-1}
cases:
  their own: {history: [{args: {id: C-1}, result: {user: 1}}], expect: allow}
  another's: {set: {card.user: 2}, expect: deny, rule: own}
  not typed: {user: Show me C-12., expect: deny, rule: typed}
  a third time:
    history: [&read {args: {id: C-1}, result: {user: 1}}, *read]
    expect: deny
    rule: twice
""",
        f"version: 2\nname: cards\nreads:\n  card:\n    rules: {rules}",
    )
    assert found["failures"] == found["never_deciding"] == found["never_allowed"] == []
