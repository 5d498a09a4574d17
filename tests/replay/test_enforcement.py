"""What a replay says a live guard would do, and how it explains what would be withheld."""

import json

import pytest

from tests.replay.support import asks, call, lines_of, replay, reply

POLICY = """\
version: 2
name: orders
facts:
  customer:
    schema: {type: string, pattern: '^u_[0-9]+$'}
    keep: first
    from: [{tool: log_in, match: subset, when: "true", value: result.user_id}]
  order:
    of: {order_id: string}
    schema: {type: object}
    from: [{tool: get_order, value: result}]
  stock:
    of: {sku: string}
    schema: {type: integer}
    from: [{tool: search, match: subset, when: result.sku == sku, value: result.count}]
  seen:
    of: {order_id: string}
    schema: {type: object}
    read_by: agent
    from: [{tool: get_order, value: result}]
  reason:
    schema: {type: string}
    from: [{user: last, when: "result.contains('because')", value: result}]
reads:
  get_order:
    rules: {own: order(args.order_id).user_id == customer()}
  get_card:
    rules: {own: result.user_id == customer(), twice: size(history.get_card) < 2}
commits:
  send:
    rules: {typed: said(args.to)}
  cancel:
    rules:
      own: order(args.order_id).user_id == customer()
      once: "!history.cancel.exists(c, c.args.order_id == args.order_id)"
  refund:
    rules: {paid: order(args.order_id).paid, explained: reason() != ''}
  edit:
    rules: {looked: seen(args.order_id).paid}
  reserve:
    rules: {in_stock: stock(args.sku) > 0}
"""


@pytest.fixture
def folder(folder):
    folder.write("policy.yaml", POLICY)
    return folder


def did(tool, result="done", **args):
    return [asks(call(tool, **args)), reply(result)]


def read(owner, order_id="A", **fields):
    return did("get_order", {"user_id": owner, **fields}, order_id=order_id)


def enforced(folder, messages):
    return [line["enforcement"] for line in lines_of(folder.judge(folder.lines(messages)))]


LOGIN = did("log_in", {"user_id": "u_1"}, email="ada@example.com")
CANCEL, REFUND = did("cancel", order_id="A"), did("refund", order_id="A")


def test_a_guarded_read_is_judged_on_its_own_reply(folder):
    messages = [*LOGIN, *read("u_1"), *read("u_2", "B"), *read("u_2"), *read(None, "C")]
    assert folder.verdicts(messages) == ["allow", "deny", "deny", "unknown"]
    assert enforced(folder, messages) == ["run", "withhold", "withhold", "withhold"]


def test_a_rule_reads_the_reply_as_result_and_counts_the_reads_that_were_shown(folder):
    mine, theirs = (did("get_card", {"user_id": owner}) for owner in ("u_1", "u_2"))
    messages = [*LOGIN, *mine, *theirs, *mine, *mine]
    assert folder.verdicts(messages) == ["allow", "deny", "allow", "deny"]
    assert 'result = {"user_id": "u_2"}' in replay(folder.policy, folder.lines(messages)).stdout
    assert enforced(folder, [*LOGIN, asks(call("get_card"))]) == ["read_first"]


def test_what_the_user_typed_is_shown_and_is_unknown_after_missing_turns(folder):
    messages = [["user", "Send it to A-12"], *did("send", to="A-1")]
    text = replay(folder.policy, folder.lines(messages)).stdout
    assert "typed is false" in text and 'user said: "Send it to A-12"' in text
    assert folder.verdicts({"input": messages, "previous_response_id": "r"}) == ["unknown"]


def test_a_reads_own_reply_is_no_evidence_for_the_call_beside_it(folder):
    both = asks(call("get_order", order_id="A"), call("cancel", id="2", order_id="A"))
    messages = [*LOGIN, both, reply({"user_id": "u_1"}), reply("done", id="2")]
    assert enforced(folder, messages) == ["run", "read_first"]


@pytest.mark.parametrize(
    ("messages", "enforcement"),
    [
        pytest.param([*LOGIN, *CANCEL], "read_first", id="unread"),
        pytest.param([*LOGIN, *read("u_1"), *did("reserve"), *CANCEL], "read_first", id="stale"),
        pytest.param([*LOGIN, asks(call("get_order", order_id="A"))], "read_first", id="no reply"),
        pytest.param([["user", "because"], *REFUND], "read_first", id="the user has spoken"),
        pytest.param(did("reserve", sku="S"), "read_first", id="a search by its subject"),
        pytest.param(CANCEL, "withhold", id="only the model can log in"),
        pytest.param([*LOGIN, *read(None), *CANCEL], "withhold", id="the reply left it out"),
        pytest.param(REFUND, "withhold", id="another rule needs the user"),
        pytest.param(did("edit", order_id="A"), "withhold", id="only the model's read counts"),
        pytest.param([*LOGIN, *CANCEL, *CANCEL], "withhold", id="another rule is false"),
        pytest.param(
            [*did("search", {"sku": "T"}, words="tea"), *did("reserve", sku="S")],
            "withhold",
            id="a search that needs the model's words",
        ),
    ],
)
def test_reading_first_is_told_from_withholding(folder, messages, enforcement):
    assert enforced(folder, messages)[-1] == enforcement


def test_the_two_are_counted_apart(folder):
    file = folder.lines([*LOGIN, *CANCEL], [*LOGIN, *CANCEL], CANCEL)
    first, _, last = lines_of(folder.judge(file))
    assert first["would_read"] == [{"tool": "get_order", "args": {"order_id": "A"}}]
    assert (first["verdict"], last["verdict"], last["would_read"]) == ("unknown", "unknown", [])
    text = replay(folder.policy, file).stdout
    assert "unknown cancel: own; the guard would first read get_order\n" in text
    assert "A live guard would withhold 1 commit, and would read first for 2." in text
    assert "1 call of cancel: own is unknown; customer is missing (unread)\n" in text


def test_each_cause_has_an_example_with_its_values_and_the_users_words(folder):
    asked = [["user", "Hello"], ["user", "Refund A, it's\nbroken"], *LOGIN, *read("u_1", paid=True)]
    twice = [*LOGIN, *read("u_1"), *CANCEL, *CANCEL]
    file = folder.lines(twice, [*asked, *REFUND], [*asked, *REFUND], [*LOGIN, *read("u_2")])
    _, explained, once, own, *_ = replay(folder.policy, file).stdout.split("\n\n")[1:]
    assert explained.splitlines() == [
        "2 calls of refund: explained is unknown; reason is missing (omitted)",
        f"  example:   {file}:2: transcript 1, message 6",
        '  call:      refund(order_id="A")',
        "  rule:      reason() != ''",
        "  missing:   reason(): the user's latest message does not say so; ask them",
        '  user said: "Hello"',
        '  user said: "Refund A, it\'s\\nbroken"',
    ]
    assert once.startswith("1 call of cancel: once is false")
    assert '  earlier:   cancel(order_id="A")' in once and "judged" not in once
    assert """order('A') = {"user_id": "u_2"}""" in own and 'customer() = "u_1"' in own
    assert lines_of(folder.judge(file))[4]["user_said"] == ["Hello", "Refund A, it's\nbroken"]


def refunds(folder, scope, *calls):
    """Replay two conversations of these refunds, each given as its order and its reply."""
    rule = "rules: {once: size(history.refund) == 0}"
    (folder / "p.yaml").write_text(f"version: 2\nname: p\ncommits: {{refund: {{{scope}{rule}}}}}")
    turns = [m for order, text in calls for m in (asks(call("refund", order=order)), reply(text))]
    (folder / "c.jsonl").write_text(f"{json.dumps(turns)}\n" * 2)
    result = replay(folder / "p.yaml", folder / "c.jsonl", "--json")
    return [line["verdict"] for line in lines_of(result)][: len(calls)], result.stderr


@pytest.mark.parametrize("text", ["refund was withheld and did not run.", "refund has not run: it"])
def test_a_call_that_a_live_guard_stopped_did_not_run(tmp_path, text):
    assert refunds(tmp_path, "", ("A", text), ("A", "ok"), ("A", "ok")) == (
        ["allow", "allow", "deny"],
        "",
    )


def test_a_commit_counts_only_its_own_scope_and_other_conversations_are_warned_of(tmp_path):
    calls = ("A", "ok"), ("B", "ok"), ("A", "ok")
    verdicts, warnings = refunds(tmp_path, "scope: args.order, ", *calls)
    assert verdicts == ["allow", "allow", "deny"] and "judged alone" in warnings
