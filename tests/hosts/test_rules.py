"""Who the user is, what they agreed to and what may be read, in every host."""

import pytest

POLICY = """
version: 2
name: shop
facts:
  customer:
    description: Ask who the user is, and look them up.
    schema: {type: string, pattern: '^u_\\w+$'}
    keep: first
    from: [{tool: find_user, match: subset, when: "true", value: result}]
  order:
    of: {order_id: string}
    schema: {type: object}
    from: [{tool: get_order, value: result}]
  agreed:
    schema: {type: boolean}
    from: [{user: last, when: "result.matches('(?i)^yes')", value: "true"}]
  blocked:
    of: {user: string}
    schema: {type: boolean}
    from: [{tool: is_blocked, value: result}]
  seen:
    of: {name: string}
    schema: {type: integer}
    read_by: agent
    from: [{tool: get_note, value: result.revision}]
  current:
    of: {name: string}
    schema: {type: integer}
    max_age: 0s
    from: [{tool: get_note, value: result.revision}]
  holds:
    schema: {type: integer}
    from: [{tool: sql, args: {query: "'SELECT holds'"}, value: result.count}]
reads:
  get_order:
    rules: {own: order(args.order_id).user_id == customer()}
commits:
  refund:
    failed_when: result == 'declined'
    rules:
      agreed: agreed()
      within_paid:
        require: args.amount <= order(args.order_id).paid
        message_expression: "'At most %.2f.'.format([order(args.order_id).paid])"
  credit:
    rules: {in_good_standing: "!blocked(customer())"}
  put_note:
    rules: {unchanged: seen(args.name) == current(args.name)}
  sql:
    read_when: args.query.startsWith('SELECT')
    rules: {no_holds: holds() == 0, once: size(history.sql) == 0}
"""


class Shop:
    def __init__(self):
        self.calls, self.revision, self.holds, self.answer = [], 1, 0, "refunded"

    def start(self, host, **options):
        def find_user(name: str) -> str:
            self.calls.append("find_user")
            return f"u_{name}"

        def get_order(order_id: str) -> dict:
            self.calls.append("get_order")
            if order_id == "none":
                raise LookupError("there is no such order")
            return {"user_id": f"u_{order_id}", "paid": 80.0, "card": f"card-of-{order_id}"}

        def is_blocked(user: str) -> bool:
            self.calls.append("is_blocked")
            return user == "u_b"

        def refund(order_id: str, amount: float) -> str:
            return self.answer

        def credit() -> str:
            return "credited"

        def get_note(name: str) -> dict:
            return {"revision": self.revision}

        def put_note(name: str) -> str:
            self.revision += 1
            return "saved"

        def sql(query: str) -> dict:
            self.calls.append(query)
            return {"count": self.holds}

        tools = [find_user, get_order, refund, credit, get_note, put_note, sql]
        return host(POLICY, tools, sources=[is_blocked], **options)


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def hearing(host):
    if not host.kind.hears:
        pytest.skip("this host cannot tell what the user said")
    return host


def order(owner):
    return "get_order", {"order_id": owner}


def refund(amount=10):
    return "refund", {"order_id": "a", "amount": amount}


async def test_a_read_needs_a_login_and_the_model_is_told_which_call_to_make(host, shop):
    driver = shop.start(host)
    texts = {(await driver.call(*order(o))).text.replace(f'"{o}"', "") for o in ("a", "none")}
    (text,) = texts
    assert "Call find_user yourself, giving it name" in text
    assert "card-of" not in text and "escalate" not in text
    assert "find_user" not in shop.calls
    assert {(r.kind, r.outcome) for r in driver.receipts()} == {("read", "withheld")}


async def test_only_the_users_own_order_is_shown_and_each_read_calls_its_tool_once(host, shop):
    driver = shop.start(host)
    await driver.call("find_user", {"name": "a"})
    texts = [(await driver.call(*order(owner))).text for owner in "aab"]
    assert ["card-of" in text for text in texts] == [True, True, False]
    assert "u_b" not in texts[2]
    assert shop.calls.count("get_order") == 3
    assert [receipt.verdict for receipt in driver.receipts()] == ["deny"]


async def test_shadow_mode_shows_a_read_and_records_that_it_would_not_have(host, shop):
    driver = shop.start(host, enforce=False)
    assert "card-of-b" in (await driver.call(*order("b"))).text
    assert [(r.verdict, r.outcome) for r in driver.receipts()] == [("unknown", "executed")]


@pytest.mark.parametrize("workers", [1, 2])
async def test_the_first_login_stands_on_every_worker(host, shop, durable_url, workers):
    driver = shop.start(host, journal=durable_url)
    for name in "ab":
        await driver.call("find_user", {"name": name})
        if workers > 1:
            await driver.restart()
    assert (await driver.call("credit", {})).status == "ran"
    assert [(await driver.call(*order(owner))).status for owner in "ab"] == ["ran", "withheld"]
    assert (await driver.call(*order("a"), thread="other")).status == "withheld"
    assert driver.receipts()[0].facts[0].origin == "kept"


@pytest.mark.parametrize("recovery", ["auto", "agent"])
async def test_a_guard_only_source_is_read_by_the_guard_and_never_by_the_model(
    host, shop, recovery
):
    driver = shop.start(host, recovery=recovery)
    await driver.call("find_user", {"name": "b"})
    assert (await driver.call("is_blocked", {"user": "u_b"})).status == "withheld"
    assert "is_blocked" not in shop.calls
    assert "Broken rule: in_good_standing" in (await driver.call("credit", {})).text


async def test_a_yes_is_spent_by_one_commit_on_every_worker(hearing, shop, durable_url):
    driver = shop.start(hearing, journal=durable_url)

    async def on_a_new_worker():
        await driver.restart()
        return await driver.call(*refund())

    await driver.hear("NO. Do not refund anything")
    assert "Ask them" in (await on_a_new_worker()).text
    await driver.hear("Yes, please.")
    assert [(await on_a_new_worker()).status for _ in range(2)] == ["ran", "withheld"]
    await driver.hear("Yes, please.")
    assert (await on_a_new_worker()).status == "ran"


async def test_a_later_no_undoes_a_yes(hearing, shop):
    driver = shop.start(hearing)
    for text in ("Yes.", "Wait, no."):
        await driver.hear(text)
    assert (await driver.call(*refund())).status == "withheld"


async def test_a_call_that_was_denied_or_declined_does_not_spend_the_yes(hearing, shop):
    driver = shop.start(hearing)
    await driver.hear("Yes.")
    assert "At most 80.00." in (await driver.call(*refund(90))).text
    shop.answer = "declined"
    await driver.call(*refund())
    shop.answer = "refunded"
    assert (await driver.call(*refund())).text == "refunded"


async def test_only_what_the_model_read_and_is_unchanged_is_overwritten(host, shop, sqlite_url):
    driver, note = shop.start(host, journal=sqlite_url), {"name": "n"}
    for _ in range(2):
        assert '- get_note {"name": "n"}' in (await driver.call("put_note", note)).text
    await driver.call("get_note", note)
    shop.revision += 1
    assert "Broken rule: unchanged" in (await driver.call("put_note", note)).text
    await driver.call("get_note", note)
    await driver.restart()
    assert (await driver.call("put_note", note)).text == "saved"
    await driver.restart()
    assert (await driver.call("put_note", note)).status == "withheld"


@pytest.mark.parametrize(("holds", "status"), [(0, "ran"), (1, "withheld")])
async def test_a_tool_can_be_both_a_source_and_a_commit(host, shop, holds, status):
    driver, shop.holds = shop.start(host), holds
    assert (await driver.call("sql", {"query": "SELECT names"})).status == "ran"
    assert (await driver.call("sql", {"query": "DELETE rows"})).status == status
    assert shop.calls[:2] == ["SELECT names", "SELECT holds"]
    assert [receipt.args["query"] for receipt in driver.receipts()] == ["DELETE rows"]


SCOPES = """
version: 2
name: scopes
commits:
  credit: {scope: args.customer_id}
  refund:
    scope: args.order_id
    rules: {not_credited: size(history.credit) == 0}
"""


async def test_history_that_cannot_be_filed_under_a_scope_is_not_taken_for_empty(host):
    def credit(customer_id: str) -> str:
        return "credited"

    def refund(order_id: str) -> str:
        raise AssertionError

    driver = host(SCOPES, [credit, refund])
    assert (await driver.call("credit", {"customer_id": "c"})).status == "ran"
    assert "the same scope" in (await driver.call("refund", {"order_id": "o"})).text


async def test_a_counted_commit_without_the_counting_scope_is_withheld(host):
    def credit(customer_id: str, order_id: str | None = None) -> str:
        return "credited"

    def refund(order_id: str) -> str:
        return "refunded"

    driver = host(SCOPES, [credit, refund])
    assert (await driver.call("credit", {"customer_id": "c"})).status == "withheld"
    await driver.call("credit", {"customer_id": "c", "order_id": "o"})
    statuses = [(await driver.call("refund", {"order_id": o})).status for o in "op"]
    assert statuses == ["withheld", "ran"]
