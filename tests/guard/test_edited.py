"""An edit starts from the arguments that the reviewer was shown, which are validated ones."""

from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, SecretStr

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
