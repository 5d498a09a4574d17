"""A kept fact comes from a call that the model made and was allowed, and then stands."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from episem_guard import JournalError
from tests.guard.shop import FACTS

OWN = "commits: {cancel: {rules: {own: 'order(args.order_id).user_id == customer()'}}}"
ONLY_SELF = "reads: {profile: {rules: {self: 'result.id == customer()'}}}\n" + OWN
ACTIVE = """
  active:
    of: {id: string}
    schema: {type: boolean}
    from: [{tool: profile, value: result.active}]
"""
NAMED = """
  customer:
    schema: {type: string}
    keep: first
    from: [{user: any, parse: {regex: 'I am (?P<id>u_\\d+)'}, when: "true", value: result.id}]
  order: {of: {order_id: string}, schema: {type: object}, from: [{tool: get_order, value: result}]}
"""


def cancels(chat, order_id):
    return chat.call("cancel", {"order_id": order_id}).status == "ran"


def test_the_guards_own_query_logs_nobody_in(shop):
    rules = "{active: 'active(args.order_id)', own: 'args.order_id == customer()'}"
    chat = shop.chat(f"commits: {{cancel: {{rules: {rules}}}}}", facts=FACTS + ACTIVE)
    outcome = chat.call("cancel", {"order_id": "u_2"})
    assert (outcome.status, shop.read) == ("withheld", ["u_2"])
    assert "Call profile yourself, giving it id" in outcome.message
    chat.call("profile", {"id": "u_1"})
    assert [cancels(chat, "u_2"), cancels(chat, "u_1")] == [False, True]


@pytest.mark.parametrize("rule", ["result.id != 'u_2'", "args.id != 'u_2'", "customer() != 'u_2'"])
def test_a_login_that_is_withheld_is_not_kept(shop, rule):
    chat = shop.chat(f'reads: {{profile: {{rules: {{open: "{rule}"}}}}}}\n{OWN}')
    assert chat.call("profile", {"id": "u_2"}).status == "withheld"
    assert not cancels(chat, "B-1")
    assert chat.call("profile", {"id": "u_1"}).status == "ran"
    assert cancels(chat, "A-1")
    shop.verify()


def test_a_read_that_waits_to_have_been_seen_logs_nobody_in(shop):
    seen = ACTIVE.replace("    from:", "    read_by: agent\n    from:")
    rule = "args.id == 'u_1' || !active(args.id)"
    chat = shop.chat(
        f'reads: {{profile: {{rules: {{open: "{rule}"}}}}}}\n{OWN}', facts=FACTS + seen
    )
    assert chat.call("profile", {"id": "u_2"}).status == "withheld"
    assert not cancels(chat, "B-1")
    assert chat.call("profile", {"id": "u_1"}).status == "ran"
    assert cancels(chat, "A-1")


def test_a_read_is_judged_as_if_its_reply_were_kept(shop):
    first, second = shop.chat(ONLY_SELF), shop.chat(ONLY_SELF)
    assert first.call("profile", {"id": "u_1"}).status == "ran"
    refused = second.call("profile", {"id": "u_2"})
    assert refused.status == "withheld" and "u_2" not in refused.message
    assert second.call("profile", {"id": "u_1"}).status == "ran"
    shop.verify()


def test_of_several_first_logins_at_once_only_one_is_shown(shop):
    chats = [shop.chat(ONLY_SELF) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        outcomes = pool.map(lambda n: chats[n].call("profile", {"id": f"u_{n}"}), range(4))
    assert sorted(outcome.status for outcome in outcomes) == ["ran"] + 3 * ["withheld"]


def test_a_rule_that_does_not_need_the_reply_is_judged_before_the_tool_runs(shop):
    rules = "{known: 'context.ok', own: 'result.user_id == \"u_1\"'}"
    body = f"reads: {{get_order: {{rules: {rules}}}}}"
    for context in ({"ok": False}, {}):
        outcome = shop.chat(body, context=context).call("get_order", {"order_id": "A-1"})
        assert (outcome.status, shop.read) == ("withheld", [])
    assert shop.chat(body, context={"ok": True}).call("get_order", {"order_id": "A-1"}).result
    assert shop.read == ["A-1"]


@pytest.mark.parametrize("reply", [{}, {"secret": None}, {"secret": "N/A"}, "Error: down", None])
def test_a_reply_that_lacks_what_the_rule_reads_is_withheld(shop, reply):
    def get_order(order_id: str):
        return reply

    body = "reads: {get_order: {rules: {open: 'result.secret != \"yes\"'}}}"
    outcome = shop.chat(body, facts="", tools=[get_order]).call("get_order", {"order_id": "A-1"})
    assert (outcome.status, outcome.receipt.verdict) == ("withheld", "unknown")


def test_a_login_that_cannot_be_kept_is_not_given_to_the_model(shop, monkeypatch):
    guard = shop.worker(OWN)
    chat = guard.conversation("t")

    def locked(*args, **kwargs):
        raise JournalError("locked")

    with monkeypatch.context() as patch:
        patch.setattr(guard._shared.journal, "append", locked)
        outcome = chat.call("profile", {"id": "u_2"})
    assert outcome.status == "withheld" and "u_2" not in outcome.message


def test_the_first_name_that_the_user_gave_outlasts_pruning(shop):
    chat = shop.chat(OWN, facts=NAMED)
    for text in ("Hello", "I am u_1"):
        chat.hear(text)
    shop.prune()
    chat.hear("I am u_2")
    for each in (chat, shop.chat(OWN, facts=NAMED)):
        assert [cancels(each, "B-1"), cancels(each, "A-1")] == [False, True]


def test_a_login_is_not_made_anew_after_its_tool_is_renamed(shop):
    shop.chat(OWN).call("profile", {"id": "u_1"})
    profile, *others = shop.tools()
    profile.__name__ = "sign_in"
    chat = shop.chat(OWN, facts=FACTS.replace("profile", "sign_in"), tools=[profile, *others])
    chat.call("sign_in", {"id": "u_2"})
    assert not cancels(chat, "B-1")


def test_a_scope_may_read_the_login(shop):
    rule = "sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 100"
    guard = shop.worker(f"commits: {{pay: {{scope: customer(), rules: {{budget: '{rule}'}}}}}}")
    one, two, other = (guard.conversation(name) for name in "abc")
    assert "Call profile yourself" in one.call("pay", {"amount": 60}).message
    for chat, name in ((one, "u_1"), (two, "u_1"), (other, "u_2")):
        chat.call("profile", {"id": name})
    statuses = [chat.call("pay", {"amount": 60}).status for chat in (one, two, other)]
    assert statuses == ["ran", "withheld", "ran"]
    shop.verify()


@pytest.mark.parametrize(("user", "is_shown"), [("u_2", True), ("u_1", False), (None, False)])
def test_a_denial_shows_only_what_the_guarded_read_would(shop, user, is_shown):
    chat = shop.chat("""
reads: {get_order: {rules: {own: order(args.order_id).user_id == customer()}}}
commits:
  cancel:
    rules:
      small:
        require: order(args.order_id).total < 100
        message_expression: "'It is %.0f.'.format([order(args.order_id).total])"
      known: customer() != ''
""")
    if user:
        chat.call("profile", {"id": user})
    outcome = chat.call("cancel", {"order_id": "B-1"})
    assert (outcome.receipt.verdict, "777" in outcome.message) == ("deny", is_shown)
    shop.verify()


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("!('restricted' in result.labels)", "unknown"),
        ("!('restricted' in labels)", "unknown"),
        ("!('draft' in result.labels)", "deny"),
        ("'public' in result.labels", "deny"),
        ("'draft' in result.labels", None),
        ("result.rows.all(row, row.owner == 'u_1') && size(result.rows) < 5", None),
    ],
)
def test_a_list_in_a_reads_own_reply_may_be_cut_short(shop, rule, verdict):
    def get_file() -> dict:
        return {"labels": ["draft"], "rows": [{"owner": "u_1"}]}

    let = "let: {labels: result.labels}, " * ("in labels" in rule)
    body = f'reads: {{get_file: {{{let}rules: {{r: "{rule}"}}}}}}'
    receipt = shop.chat(body, facts="  {}\n", tools=[get_file]).call("get_file", {}).receipt
    assert (receipt and receipt.verdict) == verdict
