"""`run=` and `turn=`: a framework runs the tool, and `Guard` judges and records it."""

import asyncio

import pytest

from episem_guard import Approve, Edit, Guard, Policy, PolicyError, idempotency_key
from tests.hosts.till import CONFIRMING, FILES, POLICY, Till

NAMES = ["get_balance", "audit", "pay"]
SIXTY = {"amount": 60}


def chat_of(policy=POLICY, tools=NAMES, **options):
    guard = Guard(Policy.parse(policy), tools=tools)
    return guard.conversation("t", context={"org": "acme"}, **options)


def balance(tool, args):
    return {"balance": 100}


def test_run_takes_the_functions_place_once_and_only_on_allow():
    chat, ran = chat_of(tools=(till := Till()).tools()), []
    outcomes = [
        chat.call("pay", {"amount": amount}, call_id="c", run=lambda: ran.append(1) or ran)
        for amount in (60, 60, 101)
    ]
    assert [each.status for each in outcomes] == ["ran", "repeated", "withheld"]
    assert (outcomes[0].result is ran, ran, till.paid) == (True, [1], [])


def test_the_arguments_are_judged_as_given():
    outcome = chat_of(tools=Till().tools()).call("pay", {"amount": "60"}, run=lambda: 1 / 0)
    assert (outcome.status, outcome.receipt.args) == ("withheld", {"amount": "60"})


def test_an_exception_is_recorded_and_raised():
    guard = Guard(Policy.parse(POLICY), tools=Till().tools())
    with pytest.raises(ZeroDivisionError):
        guard.conversation("t", context={"org": "acme"}).call("pay", SIXTY, run=lambda: 1 / 0)
    assert [(r.outcome, r.error.type) for r in guard.receipts()] == [
        ("in_doubt", "ZeroDivisionError")
    ]


async def test_run_may_be_async_or_give_something_to_await():
    async def pay():
        await asyncio.sleep(0)
        return idempotency_key()

    chat = chat_of(query=balance)
    for run in (pay, lambda: asyncio.wait_for(pay(), 30), idempotency_key):
        assert isinstance((await chat.acall("pay", SIXTY, run=run)).result, str)
        assert isinstance(chat.call("pay", SIXTY, run=run).result, str)


def test_a_source_that_is_only_a_name_is_left_to_the_model():
    chat = chat_of()
    assert "get_balance" in chat.call("pay", SIXTY, run=str).message
    chat.call("get_balance", run=lambda: {"balance": 100})
    assert chat.call("pay", SIXTY, run=str).status == "ran"


@pytest.mark.parametrize("key", ["parameters", "input_schema", "inputSchema"])
def test_a_definition_lets_the_policy_be_checked_against_its_arguments(key):
    pay = {"name": "pay", key: {"type": "object", "properties": {"amount": {"type": "number"}}}}
    tools = [*NAMES[:2], {"type": "function", "function": pay} if key == "parameters" else pay]
    assert chat_of(tools=tools, query=balance).call("pay", SIXTY, run=str).status == "ran"
    with pytest.raises(PolicyError, match="card"):
        chat_of(POLICY + "    sensitive: [card]\n", tools)


def test_an_edit_runs_only_through_a_run_that_takes_the_arguments():
    chat, paid = chat_of(CONFIRMING, query=balance), []
    for call_id, run in [(60, lambda: paid.append(60)), (61, paid.append)]:
        amount = {"amount": call_id}
        assert chat.call("pay", amount, call_id=call_id, run=run).status == "paused"
        chat.call("pay", amount, call_id=call_id, run=run, answer=Edit({"amount": 5}))
    assert paid == [{"amount": 5}]


def test_an_approval_is_for_the_call_of_its_turn():
    chat = chat_of(CONFIRMING, query=balance)
    chat.call("pay", SIXTY, call_id="c", turn=1, run=str)
    assert chat.call("pay", SIXTY, call_id="c", turn=1, run=str, answer=Approve()).status == "ran"
    assert chat.call("pay", SIXTY, call_id="c", turn=2, run=str).status == "paused"


def test_the_same_id_in_another_turn_is_another_call():
    chat = chat_of(query=balance)
    outcomes = [chat.call("pay", SIXTY, call_id="c", turn=turn, run=str) for turn in (0, 0, 1)]
    assert [each.status for each in outcomes] == ["ran", "repeated", "ran"]


def test_a_read_counts_as_seen_only_in_a_later_turn():
    chat, path = chat_of(FILES, ["read_file", "write_file"]), {"path": "a"}
    chat.call("read_file", path, turn=0, run=lambda: "theirs")
    statuses = [chat.call("write_file", path, turn=turn, run=str).status for turn in (0, 1)]
    assert statuses == ["withheld", "ran"]


def test_a_mistake_is_named():
    chat = chat_of()
    with pytest.raises(TypeError, match="needs `run=`"):
        chat.call("pay", SIXTY)
    with pytest.raises(TypeError, match="run must be a function"):
        chat.call("pay", SIXTY, run="paid")
    with pytest.raises(TypeError, match="no arguments, or one"):
        chat.call("pay", SIXTY, run=balance)
