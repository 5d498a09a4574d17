"""An edit starts from the arguments that the reviewer was shown, which are validated ones."""

from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from episem_guard import Approve, Edit
from episem_guard.data.stored import for_display

ASKS = "commits: {pay: {confirm: true}}"
Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


class Line(BaseModel):
    price: Cents
    note: str


@pytest.fixture
def paying(shop):
    def pay(amount: Cents, memo: str, pin: SecretStr, lines: list[Line]) -> str:
        shop.done.append([amount, memo, pin.get_secret_value(), *(each.price for each in lines)])
        return "Paid."

    lines = [{"price": 1, "note": "a"}, {"price": 2, "note": "b"}]
    return [pay], {"amount": 5, "memo": "typo", "pin": "hunter2222", "lines": lines}


@pytest.mark.parametrize("form", [dict, for_display])
@pytest.mark.parametrize("way", ["inbox", "call", "after a prune", "after a deploy"])
@pytest.mark.parametrize(
    ("lines", "prices"),
    [
        ([{"price": 100, "note": "c"}, {"price": 200, "note": "b"}], [100, 200]),
        ([{"price": 200, "note": "b"}], [200]),
    ],
)
def test_what_an_edit_leaves_as_shown_keeps_its_value(shop, paying, form, way, lines, prices):
    tools, args = paying
    guard = shop.worker(ASKS, facts="  {}\n", tools=tools)
    guard.conversation("t").call("pay", args, call_id="c")
    [question] = guard.questions()
    answer = Edit(form(question.args) | {"memo": "mended", "lines": lines})
    if way == "inbox":
        answer = guard.answer(question.id, answer)
    elif way == "after a prune":
        shop.prune()
    elif way == "after a deploy":
        guard = shop.worker("unguarded: [pay]", facts="  {}\n", tools=tools)
    chat = guard.conversation("t")
    if chat.call("pay", args, call_id="c", answer=answer).status == "paused":
        chat.call("pay", args, call_id="c", answer=Approve())
    assert shop.done == [[500, "mended", "hunter2222", *prices]]


@pytest.mark.parametrize(
    ("change", "asked"), [({"memo": "b"}, None), ({"pin": "new"}, None), ({"amount": 300}, 30_000)]
)
def test_a_new_value_that_validation_converts_is_shown_before_it_runs(shop, paying, change, asked):
    tools, args = paying
    chat = shop.chat(ASKS, facts="  {}\n", tools=tools)
    shown = chat.call("pay", args, call_id="c").args
    outcome = chat.call("pay", args, call_id="c", answer=Edit(shown | change))
    assert (outcome.args and outcome.args["amount"], len(shop.done)) == (asked, not asked)


def test_the_model_is_told_of_an_edit_that_breaks_a_rule(shop):
    chat = shop.chat("commits: {pay: {rules: {cap: args.amount <= 1000}, confirm: true}}")
    chat.call("pay", {"amount": 200}, call_id="c")
    told = chat.call("pay", {"amount": 200}, call_id="c", answer=Edit({"amount": 2000})).message
    assert told.startswith("pay was withheld") and 'arguments to {"amount": 2000}' in told


class Key(BaseModel):
    who: str
    key: SecretStr
    max_fee: int = Field(50, alias="maxFee")


def entry(who, max_fee):
    return {"who": who, "key": "**********", "max_fee": max_fee}


@pytest.mark.parametrize(
    ("keys", "done"),
    [
        ([entry("b", 2), entry("a", 1)], ["b kb 2", "a ka 1"]),
        ([entry("b", 2)], ["b kb 2"]),
        ([entry("c", 1), entry("b", 2)], ["c ka 1", "b kb 2"]),
        ([entry("a", 7), entry("b", 2)], ["a ka 7", "b kb 2"]),
        ([entry("c", 2)], None),
        ([entry("d", 2), entry("c", 1)], None),
    ],
)
@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_masked_secret_stays_with_its_entry_or_the_edit_is_refused(shop, keys, done, is_pruned):
    def pay(keys: list[Key]) -> str:
        shop.done += [f"{k.who} {k.key.get_secret_value()} {k.max_fee}" for k in keys]
        return "Paid."

    args = {"keys": [{"who": w, "key": f"k{w}", "maxFee": n} for w, n in (("a", 1), ("b", 2))]}
    chat = shop.chat(ASKS, facts="  {}\n", tools=[pay])
    chat.call("pay", args, call_id="c")
    if is_pruned:
        shop.prune()
    outcome = chat.call("pay", args, call_id="c", answer=Edit({"keys": keys}))
    if done and outcome.status == "paused":
        chat.call("pay", args, call_id="c", answer=Approve())
    assert shop.done == (done or [])
    assert done or "moved a masked secret" in (outcome.question or outcome.message)
