"""An answer that may have been a refusal is never taken for silence."""

from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field

from episem_guard import AnswerError, Approve, Edit, Reject

ASKS, RUNS = "commits: {pay: {confirm: {when: args.amount > 500}}}", "commits: {pay: {}}"
BY_ID, BY_MAIL = "caller: context.id\n", "caller: context.mail\n"
WHO = {"id": "u_1", "mail": "u_1@example.com"}
OBJECTIONS = [Reject(reviewer="lead"), Edit({"amount": 5}, reviewer="lead")]


def pay(chat, amount=900, **keys):
    return chat.call("pay", {"amount": amount}, **keys)


@pytest.mark.parametrize("call_id", ["c", "another"])
@pytest.mark.parametrize("loss", ["prune", "erase", "question"])
@pytest.mark.parametrize("callers", [("", ""), ("", BY_ID), (BY_ID, ""), (BY_ID, BY_MAIL)])
@pytest.mark.parametrize("answer", OBJECTIONS)
def test_a_call_does_not_run_as_it_was_made_once_its_answer_is_lost(
    shop, answer, callers, loss, call_id
):
    desk = shop.worker(callers[0] + ASKS)
    name = pay(desk.conversation("t", context=WHO), call_id="c").question_id
    between = datetime.now(UTC)
    desk.answer(name, answer)
    shop.erase() if loss == "erase" else shop.prune(between if loss == "question" else None)
    chat = shop.chat(callers[1] + RUNS, context=WHO)
    assert pay(chat, call_id=call_id).status != "ran"
    assert pay(chat, 901).status == "ran"
    assert shop.done == [901]
    shop.verify()


@pytest.mark.parametrize("callers", [("", BY_ID), (BY_ID, ""), (BY_ID, BY_MAIL)])
@pytest.mark.parametrize("answer", OBJECTIONS)
def test_an_equal_call_is_asked_about_when_the_caller_has_another_name(shop, answer, callers):
    desk = shop.worker(callers[0] + ASKS)
    desk.answer(pay(desk.conversation("t", context=WHO)).question_id, answer)
    chat = shop.chat(callers[1] + RUNS, context=WHO)
    assert "may have been refused" in pay(chat, call_id="again").question
    assert pay(chat, call_id="again", answer=Approve(reviewer="lead")).status == "ran"


def test_the_doubt_lasts_until_a_reviewer_lets_the_call_run(shop):
    desk = shop.worker(ASKS)
    desk.answer(pay(desk.conversation("t")).question_id, Reject())
    shop.prune()
    chat = shop.chat(RUNS)
    first, second = pay(chat), pay(chat)
    assert (first.status, second.status) == ("paused", "paused")
    assert pay(desk.conversation("other"), 5).status == "ran"
    desk.answer(first.question_id, Approve())
    assert [pay(chat).status, pay(chat).status, shop.done] == ["ran", "ran", [5, 900, 900]]
    shop.verify()


@pytest.mark.parametrize("answer", [Approve(), *OBJECTIONS])
def test_an_answer_that_has_had_its_effect_leaves_no_doubt(shop, answer):
    chat = shop.chat(ASKS)
    pay(chat, call_id="c")
    pay(chat, call_id="c", answer=answer)
    shop.prune()
    assert pay(shop.chat(RUNS)).status == "ran"


@pytest.mark.parametrize("is_pruned", [False, True])
def test_an_edit_that_is_itself_asked_about_still_holds_the_first_call_back(shop, is_pruned):
    chat = shop.chat("commits: {pay: {confirm: [{}, {when: args.amount < 9, message: Tiny.}]}}")
    pay(chat, call_id="c")
    assert "Tiny." in pay(chat, call_id="c", answer=Edit({"amount": 5})).question
    if is_pruned:
        shop.prune()
    assert (pay(shop.chat(RUNS)).status, shop.done) == ("paused", [])


class Payment(BaseModel):
    amount: float
    card: str
    memo: str = ""
    key: str = Field(default_factory=lambda: uuid4().hex)


@pytest.mark.parametrize("again", [{}, {"amount": 900.0}, {"amount": "900"}, {"memo": ""}])
@pytest.mark.parametrize("marks", [("[card]", "[card]"), ("[card]", "[]"), ("[]", "[card]")])
def test_the_call_is_known_however_it_is_spelt_or_marked(shop, again, marks):
    tool = StructuredTool.from_function(
        lambda **args: shop.done.append(args), name="pay", description="Pay.", args_schema=Payment
    )
    body, args = "commits: {pay: {sensitive: %s%s}}", {"amount": 900, "card": "4111111111111111"}
    desk = shop.worker(body % (marks[0], ", confirm: true"), facts="", tools=[tool])
    desk.answer(desk.conversation("t").call("pay", args).question_id, Reject())
    shop.prune()
    chat = shop.chat(body % (marks[1], ""), facts="", tools=[tool])
    assert (chat.call("pay", args | again).status, shop.done) == ("paused", [])


def test_what_outlasts_a_question_is_not_made_of_a_secret(shop):
    body = "commits: {cancel: {sensitive: [note], rules: {long: size(args.note) > 3}%s}}"
    desk = shop.worker(body % ", confirm: true")
    paused = desk.conversation("t").call("cancel", {"order_id": "A-1", "note": "1234"})
    desk.answer(paused.question_id, Reject())
    shop.erase()
    guess = shop.chat(body % "").call("cancel", {"order_id": "A-1", "note": "9999"})
    assert guess.status == "paused"


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_call_that_waits_goes_on_waiting_when_the_caller_has_another_name(shop, is_pruned):
    pay(shop.chat(BY_ID + ASKS, context=WHO), call_id="c")
    if is_pruned:
        shop.prune()
    chat = shop.chat(BY_MAIL + RUNS, context=WHO)
    assert pay(chat, call_id="c").status == "paused"
    assert pay(chat, call_id="c", answer=Approve(reviewer="lead")).status == "ran"


@pytest.mark.parametrize("first", [Approve(), Edit({"amount": 800})])
@pytest.mark.parametrize("body", [ASKS, RUNS])
def test_an_edit_that_comes_second_is_not_dropped_in_silence(shop, first, body):
    desk = shop.worker(ASKS)
    desk.answer(pay(desk.conversation("t"), call_id="c").question_id, first)
    chat = shop.chat(body)
    paused = pay(chat, call_id="c", answer=Edit({"amount": 5}))
    assert "ended before this edit came" in paused.question
    assert pay(chat, call_id="c").status == "paused"
    assert (pay(chat, call_id="c", answer=Edit({"amount": 5})).status, shop.done) == ("ran", [5])


def test_the_same_edit_by_both_ways_is_one_answer(shop):
    desk, edit = shop.worker(ASKS), Edit({"amount": 5})
    desk.answer(pay(desk.conversation("t"), call_id="c").question_id, edit)
    assert (pay(desk.conversation("t"), call_id="c", answer=edit).status, shop.done) == ("ran", [5])


@pytest.mark.parametrize(("answer", "paid"), [(Approve(), 900), (Edit({"amount": 5}), 5)])
@pytest.mark.parametrize("body", [ASKS, RUNS])
@pytest.mark.parametrize("is_sent_again", [False, True])
def test_an_answer_that_served_an_equal_call_does_not_serve_its_own(
    shop, answer, paid, body, is_sent_again
):
    desk = shop.worker(ASKS)
    desk.answer(pay(desk.conversation("t"), call_id="c").question_id, answer)
    assert pay(desk.conversation("t")).status == "ran"
    chat = shop.chat(body)
    again = pay(chat, call_id="c", answer=answer if is_sent_again else None)
    assert (again.status, shop.done) == ("paused", [paid])
    assert pay(chat, call_id="c", answer=Approve()).status == "ran"


@pytest.mark.parametrize(("note", "who"), [("other", "u_1"), ("refused", "u_2")])
def test_approving_another_secret_or_caller_does_not_end_the_doubt(shop, note, who):
    def cancel(body, note, who, **keys):
        chat = shop.chat(BY_ID + f"commits: {{cancel: {{{marks}{body}}}}}", context={"id": who})
        return chat.call("cancel", {"order_id": "A-1", "note": note}, **keys)

    marks = "sensitive: [note], " * (note == "other")
    name = cancel("confirm: true", "refused", "u_1").question_id
    shop.guards[-1].answer(name, Reject(reviewer="lead"))
    shop.prune()
    assert cancel("", note, who, call_id="c").status == "paused"
    assert cancel("", note, who, call_id="c", answer=Approve(reviewer="lead")).status == "ran"
    assert cancel("", "refused", "u_1").status == "paused"


@pytest.mark.parametrize("reviewer", [None, WHO["mail"]])
def test_an_edit_needs_four_eyes_even_without_its_question(shop, reviewer):
    pay(shop.chat(BY_ID + ASKS, context=WHO), call_id="c")
    chat = shop.chat(BY_MAIL + RUNS, context=WHO)
    assert pay(chat, call_id="c", answer=Edit({"amount": 5}, reviewer=reviewer)).status == "paused"
    pay(chat, call_id="c", answer=Approve(reviewer="lead"))
    assert shop.done == [900]


@pytest.mark.parametrize("answer", [Approve(reviewer="lead"), Reject(reviewer="lead")])
def test_a_question_under_an_earlier_caller_ends_with_its_call(shop, answer):
    first = pay(shop.chat(BY_ID + ASKS, context=WHO), call_id="c").question_id
    chat = shop.chat(BY_MAIL + ASKS, context=WHO)
    for _ in range(2):
        pay(chat, call_id="c", answer=answer)
    assert shop.guards[-1].questions() == []
    with pytest.raises(AnswerError):
        shop.guards[-1].answer(first, Approve(reviewer="lead"))


@pytest.mark.parametrize("caller", [BY_ID, BY_MAIL])
@pytest.mark.parametrize("answer", [{"type": "rejct"}, Edit({"amount": 5})])
def test_an_answer_that_cannot_be_taken_holds_back_a_call_whose_question_expired(
    shop, caller, answer
):
    asks = "commits: {pay: {confirm: {expires: 1h}}}"
    pay(shop.chat(BY_ID + asks, context=WHO), call_id="c")
    later = datetime.now(UTC) + timedelta(hours=2)
    chat = shop.chat(caller + RUNS, context=WHO, clock=lambda: later)
    assert (pay(chat, call_id="c", answer=answer).status, shop.done) == ("paused", [])
    assert pay(chat, call_id="c").status == "paused"
    assert pay(chat, call_id="c", answer=Approve(reviewer="lead")).status == "ran"


def test_a_refused_edit_holds_back_a_call_that_was_never_asked_about(shop):
    chat = shop.chat(BY_ID + RUNS, context=WHO)
    assert (pay(chat, answer=Edit({"amount": 5})).status, shop.done) == ("paused", [])
