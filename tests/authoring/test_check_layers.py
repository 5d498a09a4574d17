"""`check` on a policy that says things once, and on one that extends another."""

from episem_guard.authoring.check.all_checks import check_policy
from episem_guard.authoring.introspection import signature_of

BASE = """\
version: 2
name: company
let:
  spare: 1
  small(n): n <= limit()
facts:
  limit: {schema: {type: number}, from: [{tool: get_limit, value: result.limit}]}
every_commit:
  rules: {small: small(args.amount)}
"""
TEAM = """\
version: 2
name: team
extends: company.yaml
let:
  positive: args.amount > 0.0
reads:
  get_limit: {rules: {few: size(history.get_limit) < 9}}
commits:
  pay: {rules: {positive: positive}}
unguarded: ["help_*"]
"""


def get_limit() -> dict: ...
def pay(amount: float) -> str: ...
def help_me() -> str: ...


def found(tmp_path, base=BASE, team=TEAM):
    (tmp_path / "company.yaml").write_text(base, encoding="utf-8")
    tools = {tool.__name__: signature_of(tool) for tool in (get_limit, pay, help_me)}
    return check_policy(team, str(tmp_path / "team.yaml"), tools)


def places(findings):
    others = (f for f in findings if f.severity != "note")
    return [(f.file.rsplit("/", 1)[1], f.line, f.code) for f in others]


def test_the_tools_that_a_child_classifies_are_listed(tmp_path):
    assert [(f.severity, f.cause) for f in found(tmp_path)] == [
        ("note", "commits.pay: no base names 'pay', and this policy makes it a commit"),
        (
            "note",
            "unguarded.0: no base names 'help_*' (help_me), and this policy lets it run unguarded",
        ),
    ]


def test_a_finding_is_placed_where_its_author_wrote(tmp_path):
    findings = found(
        tmp_path,
        BASE.replace("args.amount", "args.amont").replace("<= limit()", "<= limit().cap"),
        TEAM.replace("args.amount", "args.amnt") + "replies: {get_limt: {retries: 1}}",
    )
    assert places(findings) == [
        ("company.yaml", 5, "type-mismatch"),
        ("company.yaml", 9, "unknown-argument"),
        ("team.yaml", 5, "unknown-argument"),
        ("team.yaml", 11, "unused-replies"),
    ]
    assert findings[0].source == "  small(n): n <= limit().cap"


def test_the_mistakes_of_both_files_are_reported_together(tmp_path):
    findings = found(
        tmp_path, BASE.replace("small(args", "smal(args"), TEAM.replace(": positive", ": x")
    )
    assert places(findings) == [
        ("company.yaml", 9, "invalid-policy"),
        ("team.yaml", 9, "invalid-policy"),
    ]
    assert "smal(args" in findings[0].source


def test_only_the_childs_own_names_are_called_unused(tmp_path):
    findings = found(tmp_path, team=TEAM.replace(": positive", ": true"))
    assert places(findings) == [("team.yaml", 5, "unused-let")]
    assert check_policy(BASE, "company.yaml", None) == []
