"""The inbox: open questions, their answers, and four eyes."""

from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field

from episem_guard import AnswerError, Approve, Edit, Reject

ASKS = "commits: {pay: {confirm: {message: 'Pay?', expires: 1h}}}"
CALLER = "caller: context.user\n" + ASKS
WORDED = """
commits: {cancel: {confirm: {message_expression: "'account ' + order(args.order_id).user_id"}}}
"""


def pay(chat, amount=900, **keys):
    return chat.call("pay", {"amount": amount}, **keys)


@pytest.mark.parametrize("answer", [Approve(), {"type": "approve"}, {"decisions": [Approve()]}])
@pytest.mark.parametrize("call_id", ["c", "another"])
def test_an_answer_from_another_process_serves_one_run(shop, answer, call_id):
    chat, desk = shop.chat(ASKS), shop.worker(ASKS)
    paused = pay(chat, call_id="c")
    assert pay(chat, call_id="c").question_id == paused.question_id
    [question] = desk.questions()
    assert (question.tool, question.args, question.text) == (
        "pay",
        {"amount": 900},
        paused.question,
    )
    assert (question.thread_id, question.call_id, question.caller) == ("t", "c", None)
    assert desk.questions("other") == []
    desk.answer(question.id, answer)
    assert desk.questions() == []
    assert pay(chat, 901).status == "paused"
    assert [pay(chat, call_id=call_id).status, pay(chat).status] == ["ran", "paused"]
    pay(chat, call_id="c")
    assert shop.done == [900]
    shop.verify()


@pytest.mark.parametrize(
    "garbled",
    [
        *("yes", True, None, {"type": "aprove"}, {"type": "edit"}, [Approve()], Edit(5)),
        {"type": "approve", "edited_action": {"args": {"amount": 9}}},
    ],
)
def test_an_answer_that_cannot_be_taken_changes_nothing(shop, garbled):
    guard = shop.worker(ASKS)
    name = pay(guard.conversation("t")).question_id
    with pytest.raises(AnswerError, match="not understood"):
        guard.answer(name, garbled)
    with pytest.raises(AnswerError, match="does not exist"):
        guard.answer("nothing", Approve())
    assert [question.id for question in guard.questions()] == [name]


def test_of_two_answers_at_once_the_first_stands(shop):
    desks = [shop.worker(ASKS) for _ in range(4)]
    name = pay(desks[0].conversation("t"), call_id="c").question_id

    def answer(number):
        try:
            desks[number].answer(name, Reject() if number % 2 else Approve())
        except AnswerError as error:
            assert "first answer stands" in str(error)
            return None
        return "withheld" if number % 2 else "ran"

    with ThreadPoolExecutor(4) as pool:
        [status] = filter(None, pool.map(answer, range(4)))
    assert pay(desks[1].conversation("t"), call_id="c").status == status
    shop.verify()


def test_a_rejection_after_a_deploy_leaves_a_receipt_that_verifies(shop):
    body = "commits: {pay: {rules: {%s: args.amount < 1000}, confirm: {message: 'Pay?'}}}"
    pay(shop.chat(body % "small"), call_id="c")
    rejected = pay(shop.chat(body % "modest"), call_id="c", answer=Reject())
    assert (rejected.status, rejected.receipt.approval.decision) == ("withheld", "reject")
    shop.verify()


@pytest.mark.parametrize(("answer", "paid"), [(Reject(), []), (Edit({"amount": 5}), [5])])
def test_a_refusal_or_an_edit_binds_after_a_deploy_names_the_caller(shop, answer, paid):
    desk, context = shop.worker(ASKS), {"user": "u_1"}
    desk.answer(pay(desk.conversation("t", context=context), call_id="c").question_id, answer)
    pay(shop.chat("caller: context.user\ncommits: {pay: {}}", context=context), call_id="c")
    assert shop.done == paid


def test_a_late_edit_is_in_the_receipt_and_a_retry_gets_the_reply(shop):
    chat = shop.chat("commits: {pay: {confirm: {when: args.amount > 100, expires: 1h}}}")
    pay(chat, call_id="c")
    shop.wait(hours=2)
    ran = pay(chat, call_id="c", answer=Edit({"amount": 5}, reviewer="lead"))
    assert (ran.receipt.approval.reviewer, shop.done) == ("lead", [5])
    assert pay(chat, call_id="c").result == {"id": "P-5"}
    shop.verify()


def test_a_late_answer_approves_nothing(shop):
    guard = shop.worker(ASKS)
    chat = guard.conversation("t")
    first = pay(chat, call_id="c").question_id
    shop.wait(hours=2)
    assert guard.questions() == []
    guard.answer(first, Approve())
    second = pay(chat, call_id="c").question_id
    assert [question.id for question in guard.questions()] == [second] != [first]
    assert pay(chat, call_id="c", answer=Approve(question_id=first)).status == "paused"
    assert pay(chat, call_id="c", answer=Approve(question_id=second)).status == "ran"


@pytest.mark.parametrize(("account", "status"), [("1234", "paused"), (None, "withheld")])
def test_an_approval_covers_the_exact_question(shop, account, status):
    shop.orders["A-1"]["user_id"] = "12345"
    chat = shop.chat(WORDED)
    chat.call("cancel", {"order_id": "A-1"}, call_id="c")
    shop.orders["A-1"]["user_id"] = account
    outcome = chat.call("cancel", {"order_id": "A-1"}, call_id="c", answer=Approve())
    assert (outcome.status, shop.done) == (status, [])


def test_an_edit_does_not_approve_an_entry_that_nobody_was_shown(shop):
    chat = shop.chat("commits: {pay: {confirm: [{}, {when: args.amount > 999, message: Huge.}]}}")
    pay(chat, call_id="c")
    assert "Huge." in pay(chat, call_id="c", answer=Edit({"amount": 5000})).question
    assert (pay(chat, call_id="c", answer=Approve()).status, shop.done) == ("ran", [5000])


@pytest.mark.parametrize("reviewer", [None, " ", "u_1", " U_1\u200b"])
def test_the_caller_cannot_be_the_reviewer(shop, reviewer):
    guard = shop.worker(CALLER)
    chat = guard.conversation("t", context={"user": "u_1"})
    name = pay(chat, call_id="c").question_id
    with pytest.raises(AnswerError):
        guard.answer(name, Approve(reviewer=reviewer))
    assert pay(chat, call_id="c", answer=Approve(reviewer=reviewer)).question_id == name
    guard.answer(name, Approve(reviewer="u_9"))
    assert pay(guard.conversation("t", context={"user": "u_2"}), call_id="c").status == "paused"
    receipt = pay(chat, call_id="c").receipt
    assert (receipt.caller, receipt.approval.reviewer, shop.done) == ("u_1", "u_9", [900])


@pytest.mark.parametrize("context", [None, {"user": None}, {"user": ""}, {"user": ["u_1"]}])
def test_a_call_without_a_caller_is_withheld(shop, context):
    outcome = pay(shop.chat(CALLER, context=context))
    assert outcome.status == "withheld" and "context.user" in outcome.message


def test_a_fact_of_the_users_goes_to_a_reviewer_once_they_have_had_their_turn(shop):
    facts = """
  pin: {schema: {type: boolean}, from: [{user: last, when: "result == 'PIN'", value: "true"}]}
"""
    body = "commits: {pay: {rules: {pin: pin()}}}"
    first, second = (shop.chat(body, facts=facts, on_unknown="ask") for _ in range(2))
    first.hear("Pay it.")
    assert [pay(first).status, pay(first).status] == ["withheld", "withheld"]
    first.hear("I have forgotten it.")
    assert pay(second).status == "paused"


def test_a_question_names_an_equal_one_that_already_waits(shop):
    chat = shop.chat(ASKS)
    first, other, again = pay(chat), pay(chat, 5), pay(chat)
    assert "already waiting" not in first.question + other.question
    assert f"already waiting, as question {first.question_id}" in again.question


def test_a_value_that_is_made_up_inside_an_argument_stays_as_it_was_shown(shop):
    class Order(BaseModel):
        amount: int
        reference: str = Field(default_factory=lambda: uuid4().hex)

    def pay(order: Order) -> str:
        return order.reference

    guard = shop.worker(ASKS, facts="", tools=[pay])
    chat = guard.conversation("t")
    asked = chat.call("pay", {"order": {"amount": 5}})
    guard.answer(asked.question_id, Approve())
    assert chat.call("pay", {"order": {"amount": 6}}).status == "paused"
    assert chat.call("pay", {"order": {"amount": 5}}).result == asked.args["order"]["reference"]


def test_an_edit_covers_its_arguments_with_their_defaults_spelt_out(shop):
    guard = shop.worker("commits: {cancel: {confirm: true}}")
    chat = guard.conversation("t")
    guard.answer(chat.call("cancel", {"order_id": "A-1"}).question_id, Edit({"order_id": "A-2"}))
    assert chat.call("cancel", {"order_id": "A-2", "note": ""}).status == "ran"
    assert shop.done == ["A-2"]


def test_a_reviewer_is_told_that_a_retried_call_may_have_run_under_another_id(shop):
    guard = shop.worker(ASKS)
    chat = guard.conversation("t")
    first = pay(chat, call_id="a")
    guard.answer(first.question_id, Approve())
    assert pay(chat, call_id="b").status == "ran"
    assert "approved" not in first.question
    assert f"already approved, as question {first.question_id}" in pay(chat, call_id="a").question


@pytest.mark.parametrize(("org", "status"), [("sandbox", "ran"), ("production", "paused")])
def test_an_approval_stays_in_the_tenant_that_it_was_given_for(shop, org, status):
    guard = shop.worker("commits: {pay: {scope: context.org, confirm: true}}")
    asked = pay(guard.conversation("t", context={"org": "sandbox", "request": 1}))
    guard.answer(asked.question_id, Approve())
    assert pay(guard.conversation("t", context={"org": org, "request": 2})).status == status


@pytest.mark.parametrize("by_inbox", [True, False])
def test_a_secret_in_a_reviewers_note_is_neither_kept_nor_passed_on(shop, by_inbox):
    guard = shop.worker("commits: {cancel: {sensitive: [note], confirm: true}}")
    chat, args = guard.conversation("t"), {"order_id": "A-1", "note": "4111222233334444"}
    name, answer = chat.call("cancel", args, call_id="c").question_id, Reject("4111222233334444!")
    if by_inbox:
        guard.answer(name, answer)
    told = chat.call("cancel", args, call_id="c", answer=None if by_inbox else answer).message
    assert "<sensitive>!" in told
    assert "4111" not in repr([event.body for event in guard._shared.journal.events("t")])


def test_a_rejected_edit_leaves_a_receipt_that_verifies_after_a_deploy(shop):
    body = "commits: {pay: {%sconfirm: [{}, {when: args.amount < 9, message: Tiny.}]}}"
    chat = shop.chat(body % "")
    pay(chat, call_id="c")
    shop.guards[-1].answer(pay(chat, call_id="c", answer=Edit({"amount": 5})).question_id, Reject())
    receipt = pay(shop.chat(body % "rules: {small: args.amount < 100}, "), call_id="c").receipt
    assert (receipt.verdict, receipt.args["amount"]) == ("deny", 900)
    assert (receipt.approval.args["amount"], shop.done) == (5, [])
    shop.verify()
