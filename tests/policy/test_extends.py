"""A policy that extends another can only tighten it."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

from episem_guard import Guard, Ledger, Policy, PolicyError
from episem_guard.api import rulebook_of
from episem_guard.policy.compile import compile_policy

BASE = """\
version: 2
name: company
placeholders: ["-"]
caller: context.user
let:
  cap: 100
  named(text): size(text) > 0
facts:
  balance: {schema: {type: number}, from: [{tool: get_account, value: result.balance}]}
  owner: {schema: {type: string}, from: [{tool: get_account, value: result.owner, complete: true}]}
reads:
  get_note: {rules: {own: owner() == context.user}}
every_commit:
  failed_on_error: error.type == 'Refused'
  rules: {covered: args.amount <= balance()}
commits:
  pay:
    scope: context.org
    let: {total: "sum(history.pay.map(p, p.args.amount) + [args.amount])"}
    rules: {budget: total <= cap && named(owner())}
unguarded: [think]
"""


@pytest.fixture
def write(tmp_path):
    def written(name, body, extends="company.yaml"):
        path = tmp_path / f"{name}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"version: 2\nname: team\nextends: {extends}\n{body}\n", encoding="utf-8")
        return path

    (tmp_path / "company.yaml").write_text(BASE, encoding="utf-8")
    return written


def verdict(policy, amount, tool="pay", owner="u"):
    ledger = Ledger()
    ledger.record("get_account", {}, {"balance": 500, "owner": owner})
    return policy.decide(
        tool, {"amount": amount}, ledger, context={"org": "o", "user": "u"}
    ).verdict


def test_a_child_adds_rules_and_commits_with_the_bases_names(write):
    body = "commits:\n  pay: {rules: {half: total <= cap / 2}}\n  refund: {}\n  think: {}"
    team = Policy.load(write("team", body))
    assert [verdict(team, amount) for amount in (50, 51)] == ["allow", "deny"]
    assert [verdict(team, amount, "refund") for amount in (500, 501)] == ["allow", "deny"]
    assert rulebook_of(team).role("think") == "commit"


def test_a_childs_names_replies_and_placeholders_do_not_reach_the_base(write):
    body = """\
placeholders: [u]
let: {total: 0, size(x): 1}
replies: {"*": {parse: text}}
commits: {pay: {rules: {mine: total == 0}}}"""
    team = Policy.load(write("team", body))
    assert [verdict(team, amount) for amount in (100, 101)] == ["allow", "deny"]
    assert [verdict(team, 1, owner=owner) for owner in ("", "-")] == ["deny", "unknown"]


def test_a_childs_every_commit_adds_only_rules_to_the_bases_commits(write):
    body = "every_commit: {failed_when: 'true', rules: {even: args.amount % 2 == 0}}"
    team = Policy.load(write("team", body + "\ncommits: {tip: {}}"))
    pay, tip = rulebook_of(team).commits.values()
    assert (verdict(team, 1), pay.failed_when, tip.failed_when.text) == ("deny", None, "true")


def test_a_childs_changes_cannot_keep_fresh_what_the_bases_rule_reads(write):
    rulebook = rulebook_of(Policy.load(write("team", "commits: {tip: {changes: []}}")))
    assert [change.fact for change in rulebook.commits["tip"].changes] == ["balance"]


COUNTING = "rules: {few: size(history.pay) < 9}"
LOOSENINGS = [
    *(
        (f"commits: {{pay: {{{key}}}}}", "may add only")
        for key in (
            "scope: args.id",
            "changes: []",
            "optional: true",
            "read_when: 'true'",
            "failed_when: 'true'",
            "history_window: 1s",
            "let: {cap: 999}",
            "description: x",
        )
    ),
    ("reads: {get_note: {optional: true}}", "may add only"),
    ("every_commit: {history_window: 1s}", "may add only"),
    ("commits: {pay: {rules: {budget: true}}}", "cannot be replaced"),
    ("commits: {tip: {rules: {covered: true}}}", "cannot be replaced"),
    ("every_commit: {rules: {budget: true}}", "cannot be replaced"),
    ("every_commit: {let: {total: 0}}", "cannot be replaced"),
    ("let: {cap: 999}", "already defined"),
    ("let: {balance(): 999}", "already defined"),
    ("facts: {balance: {schema: {}, from: []}}", "already defined"),
    ("facts: {size: {of: {x: string}, schema: {}, from: []}}", "would hide"),
    ("caller: context.other", "already says"),
    ("unguarded: [pay]", "also a commit"),
    ("unguarded: [get_note]", "also a guarded read"),
    ("unguarded: ['resource:*']", "what a base's `reads` withhold"),
    ("commits: {tip: {failed_on_error: \"error.type == 'X'\"}}", "for every commit"),
    ("commits: {tip: {read_when: 'true'}}", "could escape"),
    ("commits: {get_note: {read_when: 'false'}}", "make it a commit"),
    ("commits: {get_account: {read_when: 'false'}}", "make it a commit"),
    (f"commits: {{tip: {{scope: context.team, {COUNTING}}}}}", "a label of its own"),
    (
        f"every_commit: {{scope: \"['t', 1]\", {COUNTING}}}\ncommits: {{tip: {{}}}}",
        "its own `scope`",
    ),
]


@pytest.mark.parametrize(("body", "cause"), LOOSENINGS, ids=range(len(LOOSENINGS)))
def test_a_loosening_is_refused_at_the_childs_line(write, body, cause):
    with pytest.raises(PolicyError) as raised:
        Policy.load(write("team", body))
    error = raised.value
    assert (Path(error.file).name, error.line, cause in error.cause) == ("team.yaml", 4, True), (
        error
    )


@pytest.mark.parametrize("scope", ["context.org", "\"['team', context.team]\""])
def test_a_child_may_count_the_bases_commit_in_its_scope_or_a_labelled_one(write, scope):
    assert Policy.load(write("team", f"commits: {{tip: {{scope: {scope}, {COUNTING}}}}}"))


@pytest.mark.parametrize("key", ["scope: args.id", "history_window: 1s", "failed_when: 'true'"])
def test_a_new_commit_cannot_dodge_a_budget_for_every_commit(write, key):
    write("base", "every_commit: {rules: {few: 'history.all(t, size(history[t]) < 3)'}}", "[]")
    with pytest.raises(PolicyError, match=r"could escape the rule at .*base.yaml:4"):
        Policy.load(write("team", f"commits: {{tip: {{{key}}}}}", "base.yaml"))


@pytest.mark.parametrize("rule", ["mine()", "small", "size(history.tip) == 0"])
def test_a_base_cannot_use_its_childs_names(write, rule):
    write("base", f"every_commit: {{rules: {{it: {rule}}}}}", "[]")
    body = "let: {small: true}\nfacts: {mine: {schema: {}, from: []}}\ncommits: {tip: {}}"
    with pytest.raises(PolicyError, match=r"base.yaml:4: every_commit.rules.it"):
        Policy.load(write("team", body, "base.yaml"))


def test_several_bases_all_bind_and_share_their_own_base(write):
    write("teams/low", "commits: {pay: {rules: {low: args.amount > 5}}}", "../company.yaml")
    write("high", "every_commit: {rules: {high: args.amount < 9}}")
    team = Policy.load(write("team", "", "[teams/low.yaml, high.yaml]"))
    assert [verdict(team, amount) for amount in (5, 7, 9)] == ["deny", "allow", "deny"]


def test_two_bases_must_agree_on_a_commit_that_both_name(write):
    write("a", "commits: {tip: {optional: true, rules: {a: true}}}", "[]")
    write("b", "commits: {tip: {rules: {b: true}}}", "[]")
    team = write("team", "", "[a.yaml, b.yaml]")
    tip = rulebook_of(Policy.load(team)).commits["tip"]
    assert ([rule.name for rule in tip.rules], tip.spec.optional) == (["a", "b"], False)
    write("a", "commits: {tip: {read_when: 'true'}}", "[]")
    with pytest.raises(PolicyError, match="with another `read_when`"):
        Policy.load(team)


def test_a_shipped_policy_is_extended_by_name():
    text = "version: 2\nname: t\nextends: payments\ncommits: {pay: {rules: {no: false}}}"
    assert verdict(Policy.parse(text), 1) == "deny"


@pytest.mark.parametrize(
    ("extends", "cause"),
    [
        ("paymnts", "Did you mean 'payments'"),
        ("gone.yaml", "no such file"),
        ("./", "no such file"),
        ('"a\\0.yaml"', "no such file"),
        ("x" * 300 + ".yaml", "cannot read"),
        ("team.yaml", "extends itself"),
        ("loop.yaml", "extends itself"),
        ("{a: b}", "a file's path"),
        (f"[{'company.yaml, ' * 99}]", "at most 32 files"),
    ],
    ids=range(9),
)
def test_a_base_that_cannot_be_read(write, extends, cause):
    write("loop", "", "team.yaml")
    with pytest.raises(PolicyError, match=f":3: extends.*{cause}"):
        Policy.load(write("team", "", extends))


def test_the_stored_text_is_whole_and_the_digest_covers_the_base(write, tmp_path):
    base = tmp_path / "company.yaml"
    odd = '\ufeff# Extends "x"\n# The policy itself:\n\n' + BASE
    base.write_bytes(odd.replace("\n", "\r\n").encode())
    write("middle", "# The policy itself:\ncommits: {tip: {}}")
    first = rulebook_of(Policy.load(write("team", "# | x", "[middle.yaml, company.yaml]")))
    assert first.reread().digest == first.digest
    base.write_text(BASE.replace("100", "200"), encoding="utf-8")
    assert first.reread().digest != first.digest
    base.unlink()
    again = compile_policy(first.text, "<stored>")
    assert (again.digest, list(again.commits)) == (first.digest, ["pay", "tip"])
    with pytest.raises(PolicyError, match="no such file"):
        first.reread()


def test_a_policy_without_a_base_keeps_its_digest():
    digest = Policy.parse("version: 2\nname: p\ncommits: {a: {confirm: true}}").digest
    assert digest == "4ec8c423c69b81bd53778cf0ddd0363403505c61068e9b99be0220f2550f550e"


RULES = [
    "args.amount <= cap",
    "args.amount <= balance()",
    "small(args.amount)",
    "size(args.to) > 1",
    "owner() != 'x'",
    "size(history.pay) < 2",
    "sum(history.pay.map(p, p.args.amount)) + args.amount <= 120",
    "history.all(tool, size(history[tool]) < 3)",
    "true",
]
KEYS = {
    "scope": ["args.to", "context.org", "['own', args.to]"],
    "changes": [[], ["owner"]],
    "read_when": ["true", "args.amount > 50"],
    "failed_when": ["true"],
    "history_window": ["1ms"],
    "confirm": [False, True, {"when": "args.amount > 50"}],
    "let": [{"cap": 1000}],
}


def _commit(draw, prefix, eagerness):
    commit = {key: draw.choice(some) for key, some in KEYS.items() if draw.random() < eagerness}
    count = draw.choice([0, 1, 1, 2])
    return commit | {"rules": {f"{prefix}{n}": draw.choice(RULES) for n in range(count)}}


def _fact(field, kind):
    return {"schema": {"type": kind}, "from": [{"tool": "get_account", "value": f"result.{field}"}]}


def _pair(draw):
    base = {
        "let": {"cap": 70, "small(n)": "n < cap"},
        "facts": {"balance": _fact("balance", "number"), "owner": _fact("owner", "string")},
        "reads": {
            "get_note": {"rules": {"own": draw.choice(["owner() == 'u'", "result != 'N/A'"])}}
        },
        "every_commit": _commit(draw, "all", 0.04),
        "commits": {"pay": _commit(draw, "base", 0.08)},
    }
    base["commits"]["pay"].pop("history_window", None)
    base["every_commit"].pop("history_window", None)
    options = {
        "placeholders": draw.choice([[], ["x"]]),
        "let": draw.choice([{"size(x)": 9}, {"sum(x)": 0}, {"cap": 1000}]),
        "replies": {"*": draw.choice([{"parse": "text"}, {"as_of": "now"}, {"on_empty": 999}])},
        "facts": {draw.choice(["balance", "other", "size"]): _fact("limit", "number")},
        "reads": {draw.choice(["get_note", "get_account", "pay"]): {"rules": {"mine": "true"}}},
        "unguarded": [draw.choice(["*", "p*", "get_*", "pay"])],
        "every_commit": _commit(draw, draw.choice(["all", "each", "each"]), 0.15),
    }
    child = {key: value for key, value in options.items() if draw.random() < 0.3}
    tools = ["tip", *draw.sample(["pay", "pay", "pay", "get_note"], 1)]
    child["commits"] = {tool: _commit(draw, "own", 0.08) for tool in tools}
    return base, child


def _world(policy):
    account = {"balance": 150, "limit": 999, "owner": "u"}

    def get_account():
        return dict(account)

    def get_note():
        return "N/A" if account["balance"] < 100 else "A note."

    def pay(amount: int, to: str):
        account["balance"] -= amount

    def tip(amount: int, to: str):
        return "Thanks."

    guard = Guard(policy, [get_account, get_note, pay, tip], journal="memory://")
    return lambda thread, *call: guard.conversation(thread, context={"org": "o"}).call(*call).status


def test_whatever_runs_under_a_child_runs_under_its_base(tmp_path):
    """The base gets the child's new commit with no keys, so that `every_commit` binds it too."""
    draw, seen = random.Random(21), Counter()
    for _ in range(150):
        base, child = _pair(draw)
        head = {"version": 2, "name": "p"}
        (tmp_path / "base.json").write_text(json.dumps(head | base))
        try:
            composed = Policy.parse(
                json.dumps(head | {"extends": str(tmp_path / "base.json")} | child)
            )
        except PolicyError:
            seen["refused"] += 1
            continue
        base["commits"]["tip"] = {}
        under_base, under_child = _world(Policy.parse(json.dumps(head | base))), _world(composed)
        for _ in range(8):
            tool = draw.choice(["pay", "pay", "tip", "get_note"])
            args = {"amount": draw.choice([10, 60, 90]), "to": draw.choice(["a", "bo", "cy"])}
            call = (draw.choice("st"), tool, {} if tool == "get_note" else args)
            seen[status := under_child(*call)] += 1
            if status == "ran":
                assert under_base(*call) == "ran", (base, child, call)
    assert min(seen["refused"], seen["ran"], seen["withheld"]) > 40, seen
