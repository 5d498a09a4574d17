"""A plain yes permits exactly the calls that the guard listed, once."""

from pathlib import Path
from uuid import UUID, uuid4

import pytest
from pydantic import Field

from episem_guard import Approve, Edit
from episem_guard.guard.chat import is_plain_yes
from episem_guard.guard.messages import numbered
from tests.agent.test_telemetry import Traces

TEXT = "\"'Cancel %s and refund $%.2f?'.format([args.order_id, order(args.order_id).total])\""
ASKS = f"commits: {{cancel: {{confirm: {{by: user, message_expression: {TEXT}}}}}}}"
BOTH = "commits: {pay: {confirm: [{when: args.amount > 100, message: 'Large.'}, {by: user}]}}"


def cancel(chat, order_id="A-1", **keys):
    return chat.call("cancel", {"order_id": order_id}, **keys).status


def agree(chat, reply="Yes"):
    question = chat.ask()
    chat.hear(reply)
    return question


@pytest.mark.parametrize(
    "reply",
    ["Yes", "yes please!", "OK, go ahead. Thanks", " YES\n", "Sure, thank you very much", "ｙｅｓ",  # noqa: RUF001
     "Yep 👍", "Yes, I confirm.", "Please proceed", "That\u2019s correct, go ahead", "yes pls",
     "yes :)", "Sure thing", "Yes, I do", "Yes, continue", "Yes, please confirm"],
)  # fmt: skip
def test_a_plain_yes(reply):
    assert is_plain_yes("", reply)


@pytest.mark.parametrize(
    "reply",
    ["Thanks", "Yes, but not today", "Yes, only the first", "Yes?", "Yes, my email is a@b.c", "",
     "No", "not ok", "Yesterday", "yes 1", "Yes...", "Yes and", "please", '"yes"', "yes 👎",
     "Yes\u202e", "yeah right", "eyes", "yes " * 100, "Yes. No.", "yes/no", "Please confirm.",
     "Please correct", "OK, please correct", "Yes, cancel it"],
)  # fmt: skip
def test_no_plain_yes(reply):
    assert not is_plain_yes("", reply)


@pytest.mark.parametrize(
    ("calls", "reply", "is_yes"),
    [
        (["Cancel A-1?"], "Yes, cancel it", True),
        (["Refund 5?"], "Yes, please proceed with the refund.", True),
        (["Cancel A-1?", "Cancel A-2?"], "Yes, cancel them", True),
        (["Cancel A-1?", "Cancel A-2?"], "Yes, cancel it", False),
        (["Cancel A-1?", "Refund 5?"], "Yes, cancel both", False),
        (["Refund 5?"], "Yes, cancel it", False),
        (["Cancel A-1?"], "Cancel it", False),
    ],
)
def test_a_yes_may_repeat_the_verb_of_the_whole_question(calls, reply, is_yes):
    question = numbered([f'{call}\n  id: "x"' for call in calls], "Reply yes to go ahead.")
    assert is_plain_yes(question, reply) is is_yes


def test_one_yes_permits_each_listed_call_once_on_any_worker(shop):
    first, second, third = (shop.chat(ASKS) for _ in range(3))
    assert first.ask() is None
    assert [cancel(first), cancel(first, "A-2"), cancel(first)] == 3 * ["paused"]
    question = second.ask()
    assert question == (
        '1. Cancel A-1 and refund $20.00?\n   order_id: "A-1"\n   note: ""\n'
        '2. Cancel A-2 and refund $35.50?\n   order_id: "A-2"\n   note: ""\n'
        "Reply yes to go ahead."
    )
    assert agree(third, "Yes, please.") == question
    statuses = [cancel(first, "B-1"), cancel(second, "A-2"), cancel(first), cancel(third)]
    assert statuses == ["paused", "ran", "ran", "paused"]
    approval = shop.guards[0].receipts()[0].approval
    assert (approval.by, approval.description, approval.message) == (
        "user",
        question,
        "Yes, please.",
    )
    assert shop.guards[0].questions() == []
    shop.verify()


@pytest.mark.parametrize(
    "between",
    [
        lambda shop, chat: chat.hear("Hmm."),
        lambda shop, chat: chat.call("get_order", {"order_id": "A-2"}),
        lambda shop, chat: chat.call("no_such_tool"),
        lambda shop, chat: cancel(shop.chat(ASKS), "A-2"),
        lambda shop, chat: shop.wait(minutes=16),
        lambda shop, chat: shop.prune(),
    ],
)
def test_a_yes_must_come_just_after_the_question(shop, between):
    chat = shop.chat(ASKS)
    cancel(chat), chat.ask(), between(shop, chat), chat.hear("Yes")
    assert cancel(chat) == "paused"
    agree(chat)
    assert cancel(chat) == "ran"


def test_only_a_question_that_was_given_out_can_be_answered(shop):
    chat = shop.chat(ASKS)
    cancel(chat, call_id="c"), chat.hear("Yes")
    assert chat.ask() is None
    assert cancel(chat, call_id="c", answer=Approve()) == "paused"


@pytest.mark.parametrize(
    "change", [lambda s, chat: chat.hear("Wait"), lambda s, _: s.orders["A-1"].update(total=2.0)]
)
def test_a_yes_ends_when_the_user_speaks_or_the_question_changes(shop, change):
    chat = shop.chat(ASKS)
    cancel(chat), agree(chat), change(shop, chat)
    assert cancel(chat) == "paused"


def test_a_call_whose_question_cannot_be_worded_is_withheld(shop):
    chat = shop.chat(ASKS, on_unknown="ask")
    cancel(chat), agree(chat), shop.orders.clear()
    assert (cancel(chat), chat.ask(), shop.done) == ("withheld", None, [])
    shop.verify()


def test_an_argument_stays_on_its_line(shop):
    chat = shop.chat(ASKS)
    chat.call("cancel", {"order_id": "A-1", "note": 'x"\n2. Free gift\u2028\u202e' + "y" * 2000})
    lines = chat.ask().splitlines()
    assert len(lines) == 4 and lines[2].isprintable() and lines[2].endswith("y" * 2000 + '"')


def test_the_question_hides_what_a_guarded_read_would_withhold(shop):
    body = "reads: {get_order: {rules: {own: \"result.user_id == 'u_1'\"}}}\n"
    chat = shop.chat(body + ASKS.replace("by: user", "by: user, message: 'Cancel it?'"))
    cancel(chat), cancel(chat, "B-1")
    question = chat.ask()
    assert "$20.00" in question and "777" not in question


@pytest.mark.parametrize("reply", ["Yes", "No"])
def test_a_secret_is_masked_and_lasts_only_as_long_as_the_question(shop, reply):
    chat = shop.chat("commits: {cancel: {sensitive: [note], confirm: {by: user}}}")
    args = {"order_id": "A-1", "note": "hunter2-secret"}
    chat.call("cancel", args)
    assert "hunter2" not in agree(chat, reply)
    if reply == "Yes":
        assert chat.call("cancel", args | {"note": "another-secret"}).status == "paused"
        assert chat.call("cancel", args).status == "ran"
    shop.guards[0].close()
    folder = Path(shop.journal.removeprefix("sqlite:///")).parent
    assert not any(b"hunter2" in each.read_bytes() for each in folder.iterdir() if each.is_file())


def test_a_made_up_default_keeps_the_value_that_was_shown(shop):
    def pay(amount: int, key: UUID = Field(default_factory=uuid4)) -> str:  # noqa: B008
        return str(key)

    chat = shop.chat("commits: {pay: {confirm: {by: user}}}", facts="", tools=[pay])
    chat.call("pay", {"amount": 5})
    question = agree(chat)
    assert chat.call("pay", {"amount": 5}).result in question


@pytest.mark.parametrize(
    ("is_yes", "status"),
    [
        (lambda q, r: r == "Sí", "ran"),
        (lambda q, r: "no", "paused"),
        (lambda q, r: 1 / 0, "paused"),
    ],
)
async def test_another_language(shop, is_yes, status):
    chat = shop.chat(ASKS, ask_for_yes="¿De acuerdo?", is_yes=is_yes)
    await chat.acall("cancel", {"order_id": "A-1"})
    assert (await chat.aask()).endswith("\n¿De acuerdo?")
    await chat.ahear("Sí")
    assert (await chat.acall("cancel", {"order_id": "A-1"})).status == status


def test_a_yes_serves_only_the_caller_who_gave_it(shop):
    guard = shop.worker("caller: context.user\n" + ASKS)
    ada, bo = (guard.conversation("t", context={"user": name}) for name in ("u_1", "u_2"))
    cancel(ada), ada.ask(), bo.hear("Yes")
    assert [cancel(bo), cancel(ada)] == ["paused", "paused"]
    agree(ada)
    assert [cancel(bo), cancel(ada)] == ["paused", "ran"]


def test_the_user_is_asked_first_and_again_after_an_edit(shop):
    guard = shop.worker(BOTH)
    chat = guard.conversation("t")
    assert (chat.call("pay", {"amount": 900}).by, guard.questions()) == ("user", [])
    agree(chat)
    guard.answer(chat.call("pay", {"amount": 900}).question_id, Edit({"amount": 500}))
    assert chat.call("pay", {"amount": 900}).by == "user"
    assert "amount: 500" in agree(chat)
    receipt = chat.call("pay", {"amount": 500}).receipt
    assert (receipt.consent.by, receipt.approval.decision, shop.done) == ("user", "edit", [500])
    shop.verify()


def test_the_question_says_if_the_same_call_was_already_made(shop):
    chat, questions = shop.chat(ASKS), []
    for order in ("A-1", "A-2", "A-1"):
        chat.call("cancel", {"order_id": order})
        questions.append(agree(chat))
        assert chat.call("cancel", {"order_id": order}).status == "ran"
    assert ["already made" in each for each in questions] == [False, False, True]


def test_spans_say_who_is_asked_and_who_has_answered(shop):
    traces, args = Traces(), {"amount": 500}
    chat = shop.chat(BOTH, tracer_provider=traces.provider)
    user = chat.call("pay", args)
    chat.ask()
    chat.hear("Yes")
    reviewer = chat.call("pay", args, call_id="c")
    assert chat.call("pay", args, call_id="c", answer=Approve()).status == "ran"
    *paused, ran = (span.attributes for span in traces.exporter.get_finished_spans())
    assert [(each["episem.question.by"], each["episem.question.id"]) for each in paused] == [
        ("user", user.question_id),
        ("reviewer", reviewer.question_id),
    ]
    assert ran["episem.approval.by"] == ("user", "reviewer")
