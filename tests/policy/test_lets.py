"""A file's `let`, `replies` and `every_commit`."""

import pytest

from episem_guard import Guard, Ledger, Policy, PolicyError
from episem_guard.api import rulebook_of

ORDER = """\
facts:
  order: {of: {id: string}, schema: {type: object}, from: [{tool: get_order, value: result}]}
"""


def policy(body):
    return Policy.parse(f"version: 2\nname: shop\n{body}")


def verdict(body, args=None, *calls, tool="act", context=None):
    ledger = Ledger()
    for call in calls:
        ledger.record(*call)
    return policy(body).decide(tool, args or {}, ledger, context=context).verdict


def with_rule(lets, rule, commit=""):
    listed = "".join(f"  {let}\n" for let in lets)
    return f"let:\n{listed}{ORDER}commits:\n  act:\n    rules:\n      it: {rule}\n    {commit}\n"


def test_a_let_reads_facts_in_three_values():
    body = with_rule(["owns(id): order(id).user == context.user"], "owns(args.id)")
    reply = ("get_order", {"id": "A"}, {"user": "u"})
    assert verdict(body, {"id": "A"}, reply, context={"user": "u"}) == "allow"
    assert verdict(body, {"id": "A"}, reply, context={"user": "v"}) == "deny"
    assert verdict(body, {"id": "B"}, reply, context={"user": "u"}) == "unknown"


@pytest.mark.parametrize(
    ("lets", "rule"),
    [
        (["cap: 5", "small(n): n < cap"], "small(args.n)"),
        (["ok(): args.n == 2"], "ok()"),
        (["less(a, b): a < b", "more(b, a): less(a, b)"], "more(3, args.n)"),
        (["twice(n): n * 2"], "twice(twice(1 + 1)) == 8"),
        (["above(n): '[1].all(x, n > x)'"], "'[2].all(x, above(x))'"),
        (["above(n): '[1].all(x, n > x)'", "outer(x): '[x].all(x, above(x))'"], "outer(2)"),
        (["plus(n): 'cel.bind(x, 10, x + n)'"], "cel.bind(x, 1, plus(x)) == 11"),
        (["given: args.n"], "\"[{'n': 9}].all(args, given == 2 && args.n == 9)\""),
        (["field(args): args.n"], "\"field({'n': 9}) == 9\""),
        (["n: 1", "same(n): n"], "same(7) == 7 && [3].all(n, n == 3)"),
        (["sorted(xs): 'xs.sortBy(x, -x)'"], "sorted([1, 2])[0] == 2"),
        (["first(a, b): a"], "first(true, order('A').gone) && [1].first().hasValue()"),
        (["size(x): 7"], "size('a') == 7 && 'size(a)'.size() == 7 && r'size(\\n'.size() == 7"),
        (["sum(a, b): a - b", "host(x): 1", "said(x): true"], "sum(3, 2) == host(0) && said(0)"),
        (["order: order('A')"], "true || order.id == 1"),
    ],
)
def test_names_mean_what_they_meant_where_they_were_written(lets, rule):
    assert verdict(with_rule(lets, rule), {"n": 2}) == "allow"


def test_a_commits_let_hides_the_files_only_in_its_own_expressions():
    body = "every_commit: {rules: {all: cap == 5}}\n"
    body += with_rule(["cap: 5", "limit: cap"], "cap == 9 && limit == 5", "let: {cap: 9}")
    assert verdict(body) == "allow"


def test_a_fact_hides_a_function_of_cel():
    body = """\
facts:
  size: {of: {path: string}, schema: {type: integer}, from: [{tool: stat, value: result.n}]}
commits: {act: {rules: {it: "size('a') == 3 && 'a'.size() == 1"}}}
"""
    assert verdict(body, {}, ("stat", {"path": "a"}, {"n": 3})) == "allow"


DOUBLING = ["a0: 1", *(f"a{n + 1}: a{n} + a{n}" for n in range(60))]
SQUARING = ["f0(x): x + x", *(f"f{n + 1}(x): f{n}(f{n}(x))" for n in range(30))]


@pytest.mark.parametrize(
    ("lets", "rule", "line", "cause"),
    [
        (["a: b", "b: a"], "a", 4, "defined by itself: a -> b -> a"),
        (["f(x): f(x)"], "true", 4, "defined by itself"),
        (["a: 1", "b: ordr('A')"], "true", 5, "Did you mean 'order'"),
        (["a: 1", "b: \"'x'.matches('(')\""], "b", 5, "regular expression"),
        (["a: size(history.atc)"], "a > 0", 4, "Did you mean 'act'"),
        (["a(x): has(x.y)"], "a(order('A'))", 4, "`has`"),
        (["a: result.ok"], "a", 10, "'a' reads `result`"),
        (["a(x): x"], "a(1, 2)", 10, "takes"),
        (["a(x): x"], "a", 10, "call it"),
        (["a(x, x): x"], "true", 4, "two parameters"),
        (["a(x: x"], "true", 4, "as in owns(id)"),
        (["a(x): x", "a(y, z): y"], "true", 5, "already defined"),
        (["order(id): 1"], "true", 4, "already defined"),
        (["args: 1"], "true", 4, "taken"),
        (DOUBLING, "true", 16, "more than 5,000 parts"),
        (SQUARING, "true", 8, "more than 5,000 parts"),
        (["a0: 1", *(f"a{n + 1}: a{n} + 1" for n in range(900))], "true", 104, "100 levels"),
    ],
    ids=range(17),
)
def test_a_mistake_has_the_line_that_the_author_wrote(lets, rule, line, cause):
    with pytest.raises(PolicyError) as raised:
        policy(with_rule(lets, rule))
    assert (raised.value.line, cause in raised.value.cause) == (line, True), raised.value


def test_many_uses_of_a_large_let_are_refused():
    with pytest.raises(PolicyError, match="more than 100,000 parts"):
        policy(with_rule(DOUBLING[:12], f"size([{', '.join(['a11'] * 900)}]) > 0"))


def test_a_scope_cannot_read_a_fact_through_a_let_and_shows_what_it_uses():
    with pytest.raises(PolicyError, match="'who' reads the fact 'order'"):
        policy(with_rule(["who: order('A').user"], "true", "scope: who"))
    scoped = rulebook_of(policy(with_rule(["who: context.org"], "true", "scope: who")))
    assert "context.org" in scoped.commits["act"].scope.text


LISTS = """\
let:
  last(page): "!has(page.next)"
replies:
  "*": {retries: 3, complete: false}
  "list_*": {complete: last(result), next: {cursor: result.next}, retries: 1}
  list_old: {retries: 2}
facts:
  holds:
    schema: {type: array}
    from:
      - {tools: [list_holds, list_old], value: result.ids}
      - {tool: list_all, value: result.ids, complete: true, next: null}
      - {commit: act, when: "true", value: result.ids}
commits: {act: {rules: {none: size(holds()) == 0}}}
"""


def test_replies_fill_in_what_a_source_leaves_out():
    sources = rulebook_of(policy(LISTS)).facts["holds"].sources
    assert [(s.tool, s.spec.retries, s.spec.complete, bool(s.next)) for s in sources] == [
        ("list_holds", 1, "last(result)", True),
        ("list_old", 2, "last(result)", True),
        ("list_all", 1, "true", False),
        ("act", 0, "false", False),
    ]
    first = ("list_holds", {}, {"ids": [], "next": "2"})
    assert verdict(LISTS, {}, first) == "unknown"
    assert verdict(LISTS, {}, first, ("list_holds", {"cursor": "2"}, {"ids": []})) == "allow"


def test_a_mistake_under_replies_has_its_own_line():
    with pytest.raises(PolicyError, match=r":7: replies.list_\*.next.cursor: unknown name 'reslt'"):
        policy(LISTS.replace("cursor: result", "cursor: reslt"))


def test_replies_say_how_a_guarded_read_is_parsed():
    def get_note():
        return "owner: u_1"

    body = "replies: {get_note: {parse: yaml}}\n"
    body += "reads: {get_note: {rules: {own: result.owner == context.user}}}"
    guard = Guard(policy(body), [get_note], journal="memory://")
    chats = [guard.conversation(user, context={"user": user}) for user in ("u_1", "u_2")]
    assert [chat.call("get_note").status for chat in chats] == ["ran", "withheld"]


EVERY = """\
every_commit:
  let: {amount: args.amount}
  failed_when: result == 'no'
  sensitive: [card]
  confirm: {when: amount > 50}
  rules: {positive: amount > 0}
commits:
  pay:
    failed_when: result == 'declined'
    confirm: {by: user}
    rules: {small: amount < 100}
  tip:
    let: {amount: args.cents / 100}
"""


def test_rules_and_confirm_add_up_and_other_keys_win():
    pay, tip = rulebook_of(policy(EVERY)).commits.values()
    assert [rule.name for rule in pay.rules] == ["positive", "small"]
    assert [confirm.by for confirm in pay.confirms] == ["reviewer", "user"]
    assert (pay.failed_when.text, tip.failed_when.text) == (
        "result == 'declined'",
        "result == 'no'",
    )
    assert [verdict(EVERY, {"cents": cents}, tool="tip") for cents in (0, 500)] == ["deny", "allow"]


def test_what_every_commit_marks_must_be_an_argument_of_one():
    def pay(amount: int, card: str): ...
    def tip(cents: int): ...

    guard = Guard(policy(EVERY), [pay, tip], journal="memory://")
    assert guard.conversation("t").call("tip", {"cents": 500}).status == "ran"
    with pytest.raises(PolicyError, match=r":6: .*no commit takes 'crad'.*'card'"):
        Guard(policy(EVERY.replace("[card]", "[crad]")), [pay, tip], journal="memory://")


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        (EVERY.replace("small:", "positive:"), 13, "cannot be replaced"),
        (EVERY.replace("amount > 0", "amont > 0"), 8, "every_commit.rules.positive: unknown name"),
        ("every_commit:\n  rules: {a: nobody()}", 4, "unknown name 'nobody'"),
        ("commits:\n  a:\n    let: {f(x): x}", 5, "top of the file"),
    ],
    ids=range(4),
)
def test_a_mistake_around_every_commit(body, line, cause):
    with pytest.raises(PolicyError) as raised:
        policy(body)
    assert (raised.value.line, cause in raised.value.cause) == (line, True), raised.value


def test_every_commit_times_many_commits_is_refused():
    rules, commits = (", ".join(f"n{n}: {v}" for n in range(300)) for v in ("true", "{}"))
    with pytest.raises(PolicyError, match="limit of 20,000"):
        policy(f"every_commit: {{rules: {{{rules}}}}}\ncommits: {{{commits}}}")
