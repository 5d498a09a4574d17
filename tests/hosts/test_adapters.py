"""What both adapters do alike, in whole conversations, streamed and not."""

import asyncio
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field

from episem_guard import Approve, Edit, PolicyError, Reject
from tests.hosts.chats import PAUSED, OpenAIChat, PydanticChat
from tests.hosts.till import CONFIRMING, FILES, POLICY, Till

PAY = [("pay", {"amount": 60})]
ASKING = POLICY + "    confirm: {by: user, message: Pay?}\n"
QUESTION = "Pay?\n"
TYPED = POLICY.replace("args.amount <= balance()", "said(args.amount)")
SMALL = "version: 2\nname: p\ncommits: {pay: {rules: {small: args.amount <= 500}}}"
DELEGATING = "unguarded: [delegate]\n"


@pytest.fixture(params=[PydanticChat, OpenAIChat], ids=["pydantic-ai", "openai-agents"])
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def start(request, kind):
    return partial(kind, streams=request.param)


@pytest.fixture
def till():
    return Till()


async def test_a_validator_runs_once_and_its_result_is_judged(start):
    paid = []

    def pay(amount: Annotated[int, AfterValidator(lambda euros: euros * 100)]) -> str:
        paid.append(amount)
        return "Paid."

    chat = start(SMALL, [pay])
    await chat.say("Pay.", [("pay", {"amount": 5})], [("pay", {"amount": 6})])
    assert paid == [500]
    assert [each.args["amount"] for each in chat.guard.receipts()] == [500, 600]


@pytest.mark.parametrize("by", ["user", "reviewer"])
async def test_a_validator_runs_once_across_a_question(start, by):
    paid = []

    def pay(amount: Annotated[int, AfterValidator(lambda euros: euros * 100)]) -> str:
        paid.append(amount)
        return "Paid."

    chat = start(SMALL.replace("{rules", f"{{confirm: {{by: {by}}}, rules"), [pay])
    await chat.say("Pay.", call := [("pay", {"amount": 5})])
    await (agree(chat, call) if by == "user" else chat.resume(True))
    assert paid == [500]


async def agree(chat, call=PAY):
    """After a yes, the guard makes the calls in Pydantic AI. In the SDK the model makes them."""
    return await chat.say("Yes please!", *([call] if isinstance(chat, OpenAIChat) else []))


async def test_rules_know_a_parameter_by_its_own_name_and_not_its_alias(start):
    def pay(amount: Annotated[int, Field(alias="sumInCents")]) -> str:
        return f"Paid {amount}."

    chat = start(SMALL, [pay])
    await chat.say("Pay.", [("pay", {"sumInCents": 5})], [("pay", {"sumInCents": 501})])
    assert chat.told[0] == "Paid 5."
    assert "Broken rule: small" in chat.told[1]


@pytest.mark.parametrize("confirm", ["", "    confirm: {when: 'false'}\n", "    confirm: true\n"])
async def test_empty_arguments_are_no_arguments(start, confirm):
    def pay() -> str:
        return "Paid."

    chat = start(f"version: 2\nname: p\ncommits:\n  pay:\n    rules: {{}}\n{confirm}", [pay])
    ending = await chat.say("Pay.", [("pay", "")])
    if "true" in confirm:
        assert (ending, len(chat.guard.questions())) == (PAUSED, 1)
        await chat.resume(True)
    assert chat.told == ["Paid."]


@pytest.mark.parametrize("policy", [POLICY, CONFIRMING])
@pytest.mark.parametrize("text", ["{", "[1]", '{"amount": "lots"}', '{"amount": NaN}'])
async def test_garbled_arguments_run_nothing(start, till, policy, text):
    chat = start(policy, till.tools())
    if await chat.say("Pay.", [("pay", text)]) == PAUSED:
        # The SDK pauses by itself for what is not a JSON object.
        assert await chat.resume(True) == "Done."
    assert (till.paid, chat.guard.questions()) == ([], [])


async def test_a_call_id_that_a_later_run_uses_again_is_a_new_call(start, till):
    chat = start(POLICY, till.tools())
    for _ in range(2):
        await chat.say("Pay.", [("pay", {"amount": 5}, "call_0")])
    assert till.paid == [5, 5]


async def test_a_call_id_that_a_later_step_uses_again_runs_as_without_the_guard(start):
    paid = []
    for policy in (None, POLICY):
        chat = start(policy, (till := Till()).tools())
        await chat.say("Pay.", *[[("pay", {"amount": 5}, "call_0")]] * 2)
        paid.append((till.paid, chat.told))
    # The SDK takes an id that it has seen for the same call, and gives one reply.
    times = 1 if isinstance(chat, OpenAIChat) else 2
    assert paid[0] == paid[1] == ([5] * times, ["paid"] * times)


async def test_a_read_in_the_same_turn_has_not_been_seen(start):
    files = {"a": "theirs"}

    async def read_file(path: str) -> str:
        return files[path]

    async def write_file(path: str, text: str) -> str:
        files[path] = text
        return "Written."

    chat = start(FILES, [read_file, write_file])
    read, write = ("read_file", {"path": "a"}), ("write_file", {"path": "a", "text": "mine"})
    await chat.say("Edit.", [read, write])
    assert files == {"a": "theirs"}
    await chat.say("Go on.", [write])
    assert files == {"a": "mine"}


async def test_the_calls_of_one_turn_share_a_budget(start, till):
    chat = start(POLICY, till.tools())
    await chat.say("Pay.", PAY * 3)
    assert (till.paid, sorted(chat.outcomes())) == ([60], ["executed", "withheld", "withheld"])


async def test_a_guarded_read_is_shown_only_on_allow(start):
    def get_order(order_id: str) -> dict:
        return {"user_id": order_id, "address": f"{order_id} Street"}

    def pay(amount: int) -> str: ...

    policy = SMALL + "\nreads: {get_order: {rules: {own: result.user_id == context.user_id}}}"
    chat = start(policy, [get_order, pay])
    await chat.say("Look.", *([("get_order", {"order_id": each})] for each in ("u_1", "u_2")))
    assert ["Street" in each for each in chat.told] == [True, False]


@pytest.mark.parametrize("approves", [True, False])
async def test_a_reviewer_answers_through_the_frameworks_pause(start, till, approves):
    chat = start(CONFIRMING, till.tools())
    assert (await chat.say("Pay.", PAY), len(chat.guard.questions())) == (PAUSED, 1)
    assert await chat.resume(approves) == "Done."
    assert chat.told == ["paid" if approves else "Not today."]
    assert (till.paid, chat.guard.questions()) == ([60] * approves, [])
    (receipt,) = chat.guard.receipts()
    assert receipt.approval.decision == ("approve" if approves else "reject")


@pytest.mark.parametrize(
    ("answer", "paid"), [(Approve(), [60]), (Reject("No."), []), (Edit({"amount": 5}), [5])]
)
async def test_a_reviewer_answers_in_the_inbox(start, till, answer, paid):
    chat = start(CONFIRMING, till.tools())
    await chat.say("Pay.", PAY)
    assert (await chat.resume(), till.paid) == (PAUSED, [])
    (question,) = chat.guard.questions()
    chat.guard.answer(question.id, answer)
    assert (await chat.resume(), till.paid) == ("Done.", paid)


async def test_a_refusal_in_the_inbox_stands_against_a_later_approval(start, till):
    chat = start(CONFIRMING, till.tools())
    await chat.say("Pay.", PAY)
    chat.guard.answer(chat.guard.questions()[0].id, Reject("No."))
    assert (await chat.resume(True), till.paid) == ("Done.", [])


async def test_an_approval_without_a_name_does_not_meet_four_eyes(start, till):
    chat = start(CONFIRMING + "caller: context.user_id\n", till.tools())
    await chat.say("Pay.", PAY)
    ending = await chat.resume(True)
    assert till.paid == []
    chat.guard.answer(chat.guard.questions()[0].id, Approve(reviewer="manager"))
    await (chat.resume() if ending == PAUSED else chat.say("And now?", PAY))
    assert till.paid == [60]


async def test_an_approval_covers_one_call(start, till):
    chat, call = start(CONFIRMING, till.tools()), [("pay", {"amount": 5})]
    await chat.say("Pay.", call)
    assert (await chat.resume(True, call), till.paid) == (PAUSED, [5])


async def test_a_denied_call_is_put_to_nobody(start, till):
    chat = start(CONFIRMING, till.tools())
    assert await chat.say("Pay.", [("pay", {"amount": 101})]) == "Done."
    assert (chat.outcomes(), chat.guard.questions()) == (["withheld"], [])


@pytest.mark.parametrize("approves", [True, False])
async def test_a_tools_own_approval_is_still_asked_for(start, kind, till, approves):
    *reads, pay = till.tools()
    chat = start(POLICY, [*reads, kind.needing_approval(pay)])
    assert (await chat.say("Pay.", PAY), till.paid) == (PAUSED, [])
    assert (await chat.resume(approves), till.paid) == ("Done.", [60] * approves)


async def test_a_tools_own_approval_is_not_the_reviewers(start, kind, till):
    *reads, pay = till.tools()
    chat = start(CONFIRMING, [*reads, kind.needing_approval(pay)])
    await chat.say("Pay.", PAY)
    ending = await chat.resume(True)
    assert till.paid == []
    chat.guard.answer(chat.guard.questions()[0].id, Approve())
    if ending != PAUSED:
        await chat.say("And now?", PAY)
    assert (await chat.resume(True), till.paid) == ("Done.", [60])


async def test_the_guard_does_not_call_a_source_that_needs_approval(start, kind, till):
    *reads, pay = till.tools()
    chat = start(POLICY, [*map(kind.needing_approval, reads), pay])
    await chat.say("Pay.", PAY)
    assert (till.reads, till.paid) == ([], [])
    assert "get_balance" in chat.told[0]
    await chat.say("Read it.", [("get_balance", {})])
    await chat.resume(True, PAY)
    assert till.paid == [60]


async def test_the_run_ends_with_the_users_question_and_a_yes_runs_the_call_once(start, till):
    chat = start(ASKING, till.tools())
    question = await chat.say("Pay.", [("pay", {"amount": 5})])
    assert (question.startswith(QUESTION), "amount: 5" in question, till.paid) == (True, True, [])
    assert (await agree(chat, [("pay", {"amount": 5})]), till.paid) == ("Done.", [5])
    assert "already made" in await chat.say("Yes", [("pay", {"amount": 5})])
    assert till.paid == [5]


async def test_a_yes_on_another_branch_does_not_answer_the_latest_question(start, till):
    chat = start(ASKING, till.tools())
    await chat.say("Pay.", [("pay", {"amount": 5})])
    branch = list(chat.history)
    question = await chat.say("No.", PAY)
    chat.history = branch
    assert (await chat.say("Yes", PAY), till.paid) == (question, [])


@pytest.mark.parametrize("reply", ["No.", "Yes, but not today", "Thanks"])
async def test_anything_but_a_yes_runs_nothing(start, till, reply):
    chat = start(ASKING, till.tools())
    question = await chat.say("Pay.", PAY)
    assert (await chat.say(reply, PAY), till.paid) == (question, [])


async def test_a_yes_is_heard_when_the_input_has_no_history(start, till):
    chat = start(ASKING, till.tools())
    await chat.say("Pay.", PAY)
    chat.history = []
    await agree(chat)
    assert till.paid == [60]


async def test_the_user_is_asked_before_the_reviewer(start, till):
    chat = start(POLICY + "    confirm: [{by: user}, {by: reviewer}]\n", till.tools())
    assert "Reply yes" in await chat.say("Pay.", PAY)
    assert (await agree(chat), till.paid) == (PAUSED, [])
    assert (await chat.resume(True), till.paid) == ("Done.", [60])


async def test_an_agent_whose_output_is_not_text_cannot_ask_the_user(kind, till):
    class Report(BaseModel):
        total: int

    chat = kind(ASKING, till.tools(), agent={"output_type": Report})
    with pytest.raises(Exception, match=r"output|JSON"):
        await chat.say("Pay.", PAY)  # the script ends in text
    assert "output is not plain text" in chat.told[0]
    assert (till.paid, chat.outcomes()) == ([], ["withheld"])


async def test_the_users_words_outlast_a_reviewers_pause(start, till):
    chat = start(TYPED + "    confirm: true\n", till.tools())
    await chat.say("Pay 5 and 6.", [("pay", {"amount": 5})])
    await chat.resume(True, [("pay", {"amount": 6})])
    await chat.resume(True, [("pay", {"amount": 7})])
    assert (till.paid, chat.guard.receipts()[-1].verdict) == ([5, 6], "deny")


@pytest.fixture
def delegating(start, till, sqlite_url):
    """A top agent whose tool runs a guarded agent, with a prompt that the model wrote."""

    def make(policy, *, top_policy=...):
        inner = start(policy + DELEGATING, till.tools(), journal=sqlite_url)

        async def delegate(prompt: str) -> str:
            return await inner.run_apart(prompt)

        top_policy = policy + DELEGATING if top_policy is ... else top_policy
        return start(top_policy, [delegate, *till.tools()], journal=sqlite_url), inner

    return make


OTHER = "version: 2\nname: other\ncommits: {pay: {}}\nunguarded: [delegate, get_balance, audit]\n"


def telling(prompt):
    return [("delegate", {"prompt": prompt})]


async def test_a_sub_agent_has_the_users_words_and_not_its_prompt(delegating, till):
    top, inner = delegating(TYPED)
    inner.script.turns = [[("pay", {"amount": 5})], [("pay", {"amount": 7})]]
    await top.say("Pay 5.", telling("Pay 5 and 7."))
    assert till.paid == [5]


async def test_a_sub_agents_question_is_put_by_the_top_agent(delegating, till):
    top, inner = delegating(ASKING)
    inner.script.turns = [PAY, [], PAY]
    assert (await top.say("Pay.", telling("Pay."))).startswith(QUESTION)
    await top.say("No.", telling("Yes"))
    assert till.paid == []
    inner.script.turns = [PAY]
    await top.say("Yes", telling("Pay now."))
    assert till.paid == [60]


@pytest.mark.parametrize("top_policy", [None, OTHER], ids=["no guard", "another policy"])
async def test_under_a_top_agent_without_the_guard_no_words_are_known(delegating, till, top_policy):
    top, inner = delegating(TYPED, top_policy=top_policy)
    inner.script.turns = [[("pay", {"amount": 7})]]
    await top.say("Pay 5.", telling("Pay 7."))
    assert (till.paid, inner.guard.receipts()[0].verdict) == ([], "unknown")


@pytest.mark.parametrize("top_policy", [None, OTHER], ids=["no guard", "another policy"])
async def test_under_a_top_agent_without_the_guard_nobody_can_say_yes(delegating, till, top_policy):
    top, inner = delegating(ASKING, top_policy=top_policy)
    await inner.say("Pay.", PAY)
    inner.script.turns = [PAY]
    await top.say("No.", telling("Yes"))
    assert till.paid == []
    assert "top-level agent" in inner.told[-1]


async def test_a_sub_agent_in_a_bare_thread_does_not_speak_for_the_user(start, till, sqlite_url):
    inner = start(TYPED + DELEGATING, till.tools(), journal=sqlite_url)
    inner.script.turns = [[("pay", {"amount": 7})]]

    async def delegate() -> str:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(None, asyncio.run, inner.run_apart("Pay 7."))

    top = start(TYPED + DELEGATING, [delegate, *till.tools()], journal=sqlite_url)
    await top.say("Pay 5.", [("delegate", {})])
    assert (till.paid, top.outcomes()) == ([], ["withheld"])


async def test_a_policy_that_names_no_tool_of_the_agents_is_refused_at_the_start(kind, till):
    with pytest.raises(PolicyError, match="no tool 'pay'"):
        await kind(POLICY, till.tools()[:2]).say("Hello.")


@pytest.mark.parametrize("by", ["user", "reviewer"])
async def test_rich_arguments_run_as_the_person_saw_them(start, by):
    class Payee(BaseModel):
        name: str
        reference: UUID

    paid = []

    def pay(
        payee: Payee, amount: Decimal, on: date, key: Annotated[UUID, Field(default_factory=uuid4)]
    ) -> str:
        paid.append((payee.name, amount, on, str(key)))
        return "Paid."

    chat = start(SMALL.replace("{rules", f"{{confirm: {{by: {by}}}, rules"), [pay])
    payee = {"name": "Ada", "reference": str(uuid4())}
    call = [("pay", {"payee": payee, "amount": "1.10", "on": "2030-01-02"})]
    shown = await chat.say("Pay.", call) + "".join(each.text for each in chat.guard.questions())
    await (agree(chat, call) if by == "user" else chat.resume(True))
    ((*values, key),) = paid
    assert (values, key in shown) == (["Ada", Decimal("1.10"), date(2030, 1, 2)], True)


@pytest.mark.parametrize("by", ["user", "reviewer"])
@pytest.mark.parametrize("name", ["card", "cardNumber"])
async def test_a_secret_runs_after_a_question_and_then_leaves_the_journal(
    start, by, name, sqlite_url
):
    def pay(amount: int, card: Annotated[str, Field(alias=name)]) -> str:
        return f"Paid with a card of {len(card)} digits."

    confirm = f"{{sensitive: [card], confirm: {{by: {by}}}, rules"
    chat = start(SMALL.replace("{rules", confirm), [pay], journal=sqlite_url)
    call = [("pay", {"amount": 5, name: "4111222233334444"})]
    assert "4111222233334444" not in await chat.say("Pay.", call)
    await (agree(chat, call) if by == "user" else chat.resume(True))
    assert chat.told[-1] == "Paid with a card of 16 digits."
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as journal:
        assert "4111222233334444" not in "".join(journal.iterdump())


async def test_two_calls_of_one_turn_are_each_put_to_the_reviewer(start, till):
    chat = start(CONFIRMING, till.tools())
    await chat.say("Pay.", [("pay", {"amount": 5})] * 2)
    assert len(chat.guard.questions()) == 2
    assert (await chat.resume(True), till.paid) == ("Done.", [5, 5])


async def test_a_journal_that_is_away_withholds_the_commit(start, till, monkeypatch):
    chat = start(CONFIRMING, till.tools())
    monkeypatch.setattr(type(chat.guard._shared.journal), "claim", lambda *_: 1 / 0)
    assert (await chat.say("Pay.", PAY), till.paid) == ("Done.", [])
    assert "withheld" in chat.told[0]
