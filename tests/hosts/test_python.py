"""What is particular to `Guard`: functions as people write them, and its outcomes."""

import asyncio
import functools
import threading
import time
from decimal import Decimal
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from pydantic import AfterValidator, BaseModel, Field

from episem_guard import Guard, Policy, PolicyError, idempotency_key
from tests.hosts.till import CONFIRMING, POLICY, Till

APPROVE = {"type": "approve"}


def chat_with(*tools, commit="{rules: {small: args.amount <= 100}}", **options):
    policy = Policy.parse(f"version: 2\nname: p\nunguarded: [note]\ncommits: {{pay: {commit}}}")
    return Guard(policy, tools=tools, **options).conversation("t")


def till_chat(till, policy=POLICY, **options):
    guard = Guard(Policy.parse(policy), tools=till.tools(), **options)
    return guard.conversation("t", context={"org": "acme"})


def test_each_status_has_its_fields():
    chat = till_chat(Till())
    ran, again = (chat.call("pay", {"amount": amount}, call_id="c") for amount in (60, 60.0))
    assert (ran.status, ran.result, ran.message) == ("ran", "paid", "paid")
    assert (again.status, again.result, again.receipt) == ("repeated", "paid", ran.receipt)
    withheld = chat.call("pay", {"amount": 61}, call_id="c")
    assert (withheld.status, withheld.result, withheld.receipt.verdict) == (
        "withheld",
        None,
        "deny",
    )
    read = chat.call("get_balance")
    assert (read.result["balance"], read.receipt) == (40, None)
    assert read.message == '{"currency": "USD", "balance": 40.0}'


def test_a_call_without_an_id_is_new_and_can_still_be_answered():
    chat = till_chat(till := Till(), CONFIRMING)
    first, second = (chat.call("pay", {"amount": 1}) for _ in range(2))
    assert (first.status, first.args, first.receipt) == ("paused", {"amount": 1}, None)
    for paused in (first, second):
        chat.call("pay", {"amount": 1}, call_id=paused.call_id, answer=APPROVE)
    assert till.paid == [1, 1]


def test_an_answer_counts_only_for_the_arguments_that_were_asked_about():
    chat = till_chat(till := Till(), CONFIRMING)
    chat.call("pay", {"amount": 1}, call_id="c")
    assert chat.call("pay", {"amount": 99}, call_id="c", answer=APPROVE).status == "paused"
    assert till.paid == []


@pytest.mark.parametrize("answer", [True, "approve", {"type": "ok"}, {}])
def test_an_answer_that_is_not_understood_is_asked_again(answer):
    chat = till_chat(till := Till(), CONFIRMING)
    chat.call("pay", {"amount": 1}, call_id="c")
    assert "not understood" in chat.call("pay", {"amount": 1}, call_id="c", answer=answer).question
    assert till.paid == []


def test_an_answer_is_used_once():
    chat = till_chat(till := Till(), CONFIRMING)
    chat.call("pay", {"amount": 60}, call_id="c")
    statuses = []
    for till.balance in (10, 100):
        chat.call("get_balance")
        statuses.append(chat.call("pay", {"amount": 60}, call_id="c", answer=APPROVE).status)
    assert statuses == ["withheld", "paused"]


def test_an_edit_that_is_asked_about_again_runs_as_edited():
    chat = till_chat(till := Till(["get_balance", "audit"]), on_unknown="ask")
    edit = {"type": "edit", "edited_action": {"args": {"amount": 5}}}
    outcomes = [chat.call("pay", {"amount": 60}, call_id="c", answer=a) for a in (None, edit, None)]
    assert [outcome.args["amount"] for outcome in outcomes] == [60, 5, 5]
    chat.call("pay", {"amount": 60}, call_id="c", answer=APPROVE)
    assert till.paid == [5]


def test_a_generated_default_runs_with_the_value_that_was_approved():
    def pay(amount: float, reference: Annotated[UUID, Field(default_factory=uuid4)]):
        return str(reference)

    chat = chat_with(pay, commit="{confirm: true}")
    shown = chat.call("pay", {"amount": 1}, call_id="c").args["reference"]
    assert chat.call("pay", {"amount": 1}, call_id="c", answer=APPROVE).result == shown


def test_arguments_are_validated_once_and_judged_as_the_function_gets_them():
    class Payee(BaseModel):
        name: str

    def pay(payee: Payee, /, amount: Annotated[Decimal, AfterValidator(lambda n: n * 10)], fee=2):
        return payee.name, amount, fee

    chat, payee = chat_with(pay), {"name": "x"}
    outcome = chat.call("pay", {"payee": payee, "amount": "10"})
    assert outcome.result == ("x", Decimal(100), 2)
    assert outcome.receipt.args == {"payee": payee, "amount": 100, "fee": 2}
    assert chat.call("pay", {"payee": payee, "amount": "11"}).receipt.verdict == "deny"
    assert "dry_run" in chat.call("pay", {"payee": payee, "amount": 1, "dry_run": True}).message


class Account:
    def pay(self, amount: float):
        return amount

    async def later(self, amount: float):
        return amount


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def forms():
    async def pay(amount: float):
        return amount

    yield from (pay, decorated(pay), Account().pay)

    def pay(client, amount: "float", log=threading.Lock()):  # noqa: B008
        return amount

    yield from (functools.partial(pay, object()), functools.partial(pay, client=object()))

    def pay(**args):
        return args["amount"]

    yield pay


@pytest.mark.parametrize("pay", list(forms()))
async def test_any_function_runs_from_either_call(pay):
    chat = chat_with(pay)
    assert chat.call("pay", {"amount": 1}).result == 1
    assert (await chat.acall("pay", {"amount": 2})).result == 2
    assert chat.call("pay", {"amount": 101}).status == "withheld"


def test_a_langchain_tool_gets_the_context():
    @tool
    def pay(amount: float, runtime: ToolRuntime[dict]):
        """Pay."""
        return runtime.context["org"]

    guard = Guard(Policy.parse("version: 2\nname: p\ncommits: {pay: {}}"), tools=[pay])
    assert (
        guard.conversation("t", context={"org": "acme"}).call("pay", {"amount": 1}).result == "acme"
    )


def test_a_commit_has_an_idempotency_key():
    def pay(amount: float):
        return idempotency_key()

    chat = chat_with(pay)
    assert len({chat.call("pay", {"amount": 1}, call_id=each).result for each in "aab"}) == 2


def test_an_exception_is_raised_as_usual_and_a_bad_call_is_a_message():
    def pay(amount: float):
        raise ConnectionError

    def note(text: str):
        raise KeyError

    chat = chat_with(pay, note)
    with pytest.raises(ConnectionError):
        chat.call("pay", {"amount": 1})
    with pytest.raises(KeyError):
        chat.call("note", {"text": ""})
    assert "text: " in chat.call("note", {}).message
    assert "Did you mean 'pay'?" in chat.call("pai", {}).message


def test_a_mistake_in_the_tools_is_named_at_once():
    def pay(amount: float):
        yield amount

    with pytest.raises(PolicyError, match="no tool 'pay'"):
        chat_with()
    with pytest.raises(TypeError, match="generator"):
        chat_with(pay)
    with pytest.raises(TypeError, match="named function"):
        chat_with(lambda: None)
    with pytest.raises(ValueError, match="two of the tools"):
        chat_with(Account().pay, Account().pay)


def test_a_plain_function_that_outlives_its_loop_still_records_its_outcome(sqlite_url):
    chat = till_chat(till := Till(), journal=sqlite_url)
    begun = threading.Event()
    till.on_pay = lambda: begun.set() or time.sleep(0.2)

    async def give_up():
        paying = asyncio.create_task(chat.acall("pay", {"amount": 60}))
        await asyncio.to_thread(begun.wait, 30)
        paying.cancel()

    asyncio.run(give_up())
    assert chat.call("pay", {"amount": 60}).receipt.verdict == "deny"
    assert till.paid == [60]
