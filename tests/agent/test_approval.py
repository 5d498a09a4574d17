"""Pausing for a person."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from uuid import UUID, uuid4

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from pydantic import BaseModel, Field

from episem_guard import Approve, Edit, Policy, Reject
from episem_guard.guard.lease import Queues
from episem_guard.scripted import call
from tests.agent.bank import READS, Bank, answers, guard, pay, payments


def paused(bank, g, script=None):
    agent = bank.agent(script or [*READS, pay()], g, checkpointer=InMemorySaver())
    state = bank.invoke(agent, thread="t")
    assert bank.paid == []
    return agent, state


def request(state):
    (pause,) = state["__interrupt__"]
    (action,) = pause.value["action_requests"]
    return action


def edit(bank, agent, name="pay", **args):
    return bank.answer(agent, "edit", edited_action={"name": name, "args": args})


@pytest.fixture
def asking(bank):
    bank.omit_limit()
    return guard(on_unknown="ask")


@pytest.fixture
def confirming():
    return guard(payments(commit="confirm: true"))


def test_the_question_is_in_langchains_format_and_names_the_gap(bank, asking):
    _, state = paused(bank, asking)
    action = request(state)
    assert (action["name"], action["args"]) == ("pay", {"invoice_id": "INV-7", "amount": 42800})
    assert "limit()" in action["description"]
    assert state["__interrupt__"][0].value["review_configs"] == [
        {"action_name": "pay", "allowed_decisions": ["approve", "edit", "reject"]}
    ]


def test_an_approval_runs_the_call_once_and_is_on_its_receipt(bank, asking):
    agent, state = paused(bank, asking)
    bank.answer(agent, "approve")
    assert len(bank.paid) == 1
    (receipt,) = asking.receipts()
    assert (receipt.verdict, receipt.outcome) == ("unknown", "executed")
    assert receipt.approval.decision == "approve"
    assert receipt.approval.description == request(state)["description"]


def test_confirm_asks_about_an_allowed_call(bank, confirming):
    agent, _ = paused(bank, confirming)
    bank.answer(agent, "approve")
    assert [(r.verdict, r.outcome) for r in confirming.receipts()] == [("allow", "executed")]


def test_confirm_alone_does_not_ask_about_an_unknown(bank, confirming):
    bank.omit_limit()
    assert "__interrupt__" not in paused(bank, confirming)[1]


def test_a_denied_call_is_never_asked_about(bank, asking):
    bank.audit = {"limit": 30000}
    assert "__interrupt__" not in paused(bank, asking)[1]


@pytest.mark.parametrize("recovery", ["auto", "agent"])
def test_evidence_is_read_again_after_the_pause(bank, recovery):
    agent, _ = paused(bank, g := guard(payments(commit="confirm: true"), recovery=recovery))
    bank.policy = {"limit": 0}
    bank.answer(agent, "approve")
    assert (bank.paid, g.receipts()[0].verdict) == ([], "deny")


def test_a_rejection_stands_even_if_the_call_became_allowed(bank, asking):
    agent, _ = paused(bank, asking)
    bank.policy = {"limit": 50000}
    state = bank.answer(agent, "reject", message="Not today.")
    assert bank.paid == []
    assert "Not today." in answers(state)[0].content
    assert asking.receipts()[0].approval.decision == "reject"


def test_an_approval_does_not_cover_a_new_gap(bank, asking):
    agent, _ = paused(bank, asking)
    bank.account = {"id": "ACC-1"}
    state = bank.answer(agent, "approve")
    assert bank.paid == []
    assert "verified(" in request(state)["description"]
    bank.answer(agent, "approve")
    assert len(bank.paid) == 1


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_resuming_without_an_answer_does_not_reuse_the_last_one(bank, asking, durability):
    agent, _ = paused(bank, asking)
    bank.account = {"id": "ACC-1"}
    approve = Command(resume={"decisions": [{"type": "approve"}]})
    bank.invoke(agent, approve, "t", durability=durability)
    state = bank.invoke(agent, None, "t", durability=durability)
    assert bank.paid == []
    assert "verified(" in request(state)["description"]


def test_an_edit_is_judged_afresh(bank, confirming):
    agent, _ = paused(bank, confirming)
    state = edit(bank, agent, invoice_id="INV-7", amount=99999)
    assert bank.paid == []
    assert "as_invoiced" in answers(state)[0].content


def test_a_permitted_edit_runs_and_the_model_is_told(bank, confirming):
    agent, _ = paused(bank, confirming)
    state = edit(bank, agent, invoice_id="INV-8", amount=30000)
    assert bank.paid == [("INV-8", 30000)]
    assert "INV-8" in answers(state)[0].content


def test_an_edit_that_is_still_unknown_is_asked_about(bank, asking):
    agent, _ = paused(bank, asking)
    assert request(edit(bank, agent, invoice_id="INV-8", amount=30000))["args"]["amount"] == 30000
    assert bank.paid == []
    bank.answer(agent, "approve")
    assert bank.paid == [("INV-8", 30000)]


def test_an_edit_to_another_tool_runs_neither(bank, confirming):
    agent, _ = paused(bank, confirming)
    state = edit(bank, agent, "escalate", reason="r")
    assert (bank.paid, answers(state, "escalate")) == ([], [])
    assert "escalate" in answers(state)[0].content


@pytest.mark.parametrize(
    "answer",
    [True, "approve", {"type": "maybe"}, {"decisions": []}, {"decisions": [{"type": "ok"}]}],
)
def test_an_answer_that_is_not_understood_is_asked_again(bank, asking, answer):
    agent, _ = paused(bank, asking)
    bank.policy = {"limit": 50000}
    state = bank.invoke(agent, Command(resume=answer), "t")
    assert bank.paid == []
    assert "not understood" in request(state)["description"]
    bank.answer(agent, "approve")
    assert len(bank.paid) == 1


def test_parallel_calls_each_get_their_own_answer(bank, confirming):
    agent, state = paused(bank, confirming, [[pay(30000, "INV-8"), pay(30000, "INV-9")]])
    verdicts = {"INV-8": "reject", "INV-9": "approve"}
    resume = {
        pause.id: {
            "decisions": [
                {"type": verdicts[pause.value["action_requests"][0]["args"]["invoice_id"]]}
            ]
        }
        for pause in state["__interrupt__"]
    }
    bank.invoke(agent, Command(resume=resume), "t")
    assert bank.paid == [("INV-9", 30000)]


def test_each_answer_can_come_to_another_worker(durable_url):
    bank = Bank()
    bank.omit_limit()

    def in_a_new_worker(given):
        kind = SqliteSaver if durable_url.startswith("sqlite") else PostgresSaver
        with kind.from_conn_string(durable_url.replace("sqlite:///", "")) as saver:
            saver.setup()
            g = guard(on_unknown="ask", journal=durable_url)
            return bank.invoke(bank.agent([pay()], g, checkpointer=saver), given, "t")

    approve = Command(resume={"decisions": [{"type": "approve"}]})
    in_a_new_worker("Pay.")
    bank.account = {"id": "ACC-1"}
    for given in (approve, None):
        assert "verified(" in request(in_a_new_worker(given))["description"]
    assert bank.paid == []
    in_a_new_worker(approve)
    assert len(bank.paid) == 1


def test_two_resumes_at_once_pay_once(bank):
    policy = payments("!history.pay.exists(", "true || history.pay.exists(", commit="confirm: true")
    bank.policy = {"limit": 10**6}
    agent, _ = paused(bank, g := guard(policy))
    start = threading.Barrier(2)
    bank.receipt = lambda: threading.Event().wait(0.3) or "paid"
    with ThreadPoolExecutor(2) as pool:
        states = list(pool.map(lambda _: (start.wait(), bank.answer(agent, "approve"))[1], "ab"))
    assert len(bank.paid) == len(g.receipts()) == 1
    assert [answers(state)[0].content for state in states] == ["paid", "paid"]


def test_asking_without_a_checkpointer_is_a_clear_error(bank, asking):
    with pytest.raises(RuntimeError, match="checkpointer"):
        bank.run([pay()], asking)
    assert bank.paid == []
    assert asking.receipts()[0].outcome == "withheld"


def test_an_approval_does_not_cover_another_tool_put_in_during_the_pause(bank):
    policy = Policy.parse(
        "version: 1\nname: two\ncommits: {pay: {confirm: true}, wire: {confirm: true}}"
    )
    (paying,) = (each for each in bank.tools() if each.name == "pay")
    tools = [paying, paying.model_copy(update={"name": "wire"})]
    agent = bank.agent([pay()], guard(policy), tools=tools, checkpointer=InMemorySaver())
    message = bank.invoke(agent, thread="t")["messages"][-1]
    message.tool_calls[0]["name"] = "wire"
    agent.update_state({"configurable": {"thread_id": "t"}}, {"messages": [message]})
    state = bank.answer(agent, "approve")
    assert bank.paid == []
    assert request(state)["name"] == "wire"


def test_a_generated_default_runs_with_the_value_that_was_approved(bank, confirming):
    class Payment(BaseModel):
        invoice_id: str
        amount: float
        reference: UUID = Field(default_factory=uuid4)

    @tool("pay", args_schema=Payment)
    def paying(invoice_id, amount, reference):
        """Pay an invoice."""
        bank.paid.append(reference)

    tools = [*bank.tools(without=["pay"]), paying]
    agent = bank.agent([pay()], confirming, tools=tools, checkpointer=InMemorySaver())
    shown = request(bank.invoke(agent, thread="t"))["args"]
    bank.answer(agent, "approve")
    assert bank.paid == [UUID(shown["reference"])]


def test_an_edit_to_another_tool_keeps_sensitive_arguments_from_the_model(bank):
    policy = payments(commit="confirm: true\n    sensitive: [invoice_id]")
    agent, _ = paused(bank, guard(policy))
    (answer,) = answers(edit(bank, agent, "escalate", invoice_id="INV-8", reason="unusual"))
    assert "unusual" in answer.content
    assert "INV-8" not in answer.content


def test_a_resume_while_the_call_is_running_waits_for_its_reply(bank, confirming, monkeypatch):
    agent, _ = paused(bank, confirming)
    running, queued, join = threading.Event(), threading.Event(), Queues.join

    def join_and_tell(queues, scope):
        if running.is_set():
            queued.set()
        return join(queues, scope)

    monkeypatch.setattr(Queues, "join", join_and_tell)
    bank.receipt = lambda: running.set() or (queued.wait(20) and "paid")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(bank.answer, agent, "approve")
        assert running.wait(20)
        assert answers(bank.answer(agent, "approve"))[0].content == "paid"
    assert len(bank.paid) == 1


@pytest.mark.parametrize("release", ["0_1", "0_2", "0_2_with_a_journal"])
@pytest.mark.parametrize(("kind", "paid"), [("approve", 1), ("reject", 0)])
def test_a_thread_that_an_earlier_release_paused_resumes(tmp_path, release, kind, paid):
    file, dump = tmp_path / "old.db", Path(__file__).with_name(f"paused_by_{release}.sql")
    with closing(sqlite3.connect(file, check_same_thread=False)) as database:
        database.executescript(dump.read_text("utf-8"))
        bank, g = Bank(), guard(on_unknown="ask", journal=f"sqlite:///{file}")
        bank.omit_limit()
        agent = bank.agent([pay()], g, checkpointer=SqliteSaver(database))
        # Only a question that is in the journal can be approved.
        is_asked_again = kind == "approve" and "journal" not in release
        assert ("__interrupt__" in bank.answer(agent, kind)) == is_asked_again
        if is_asked_again:
            assert bank.paid == []
            bank.answer(agent, kind)
    assert len(bank.paid) == paid
    assert g.receipts()[0].approval.decision == kind
    g.close()


@pytest.mark.parametrize(("first", "paid"), [("approve", 1), ("reject", 0)])
def test_a_fork_from_the_pause_cannot_answer_again(bank, confirming, first, paid):
    agent, _ = paused(bank, confirming)
    at_the_pause = agent.get_state({"configurable": {"thread_id": "t"}}).config
    bank.answer(agent, first)
    agent.invoke(Command(resume=Approve()), at_the_pause)
    assert "__interrupt__" not in agent.invoke(None, at_the_pause)
    assert len(bank.paid) == paid


def test_the_journal_alone_holds_the_question(bank):
    agent, _ = paused(bank, g := guard(payments(commit="confirm: true")))
    assert [question.tool for question in g.questions("t")] == ["pay"]
    assert [name for name, saved in agent.checkpointer.storage["t"].items() if saved] == [""]
    g.close()


@pytest.mark.parametrize("after", ["commits: {pay: {}}", "unguarded: [pay]"])
@pytest.mark.parametrize("through_the_inbox", [True, False])
@pytest.mark.parametrize(
    ("answer", "paid"),
    [(Reject(), []), (Edit({"invoice_id": "INV-8", "amount": 1}), [("INV-8", 1)])],
)
def test_an_objection_binds_after_a_deploy(
    bank, sqlite_url, after, through_the_inbox, answer, paid
):
    def worker(rest):
        g = guard(Policy.parse(f"version: 2\nname: p\n{rest}"), journal=sqlite_url)
        return g, bank.agent([pay()], g, checkpointer=saver)

    saver = InMemorySaver()
    (old, pausing), (new, resuming) = worker("commits: {pay: {confirm: true}}"), worker(after)
    bank.invoke(pausing, thread="t")
    if through_the_inbox:
        old.answer(old.questions()[0].id, answer)
    bank.invoke(resuming, None if through_the_inbox else Command(resume=answer), "t")
    assert bank.paid == paid
    old.close(), new.close()


@pytest.mark.parametrize("order", [1, -1])
def test_the_answer_to_approval_middleware_is_not_the_guards(bank, confirming, order):
    review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")
    agent = bank.agent([pay()], *[confirming, review][::order], checkpointer=InMemorySaver())
    for given in ("Pay.", Command(resume={"type": "approve"}), None):
        assert "__interrupt__" in bank.invoke(agent, given, "t")
    assert bank.paid == []
    bank.answer(agent, "approve")
    assert len(bank.paid) == 1


def test_a_rejection_in_a_sub_agent_does_not_reach_its_next_call(bank):
    g = guard(payments("[escalate,", "[delegate,", commit="confirm: {when: args.amount > 40000}"))
    clerk = bank.agent([pay(), pay(30000, "INV-8")], g)

    @tool
    def delegate():
        """Hand the payments to a clerk."""
        clerk.invoke({"messages": [("user", "Pay.")]})

    tools = [*bank.tools(), delegate]
    agent = bank.agent([call("delegate")], g, tools=tools, checkpointer=InMemorySaver())
    bank.invoke(agent, thread="t")
    bank.answer(agent, "reject")
    assert bank.paid == [("INV-8", 30000)]


def test_a_rejection_binds_a_resume_that_names_no_caller(bank, tmp_path):
    head = "version: 2\nname: p\ncaller: context.user\n"
    (file := tmp_path / "p.yaml").write_text(head + "commits: {pay: {confirm: true}}")
    agent = bank.agent([pay()], g := guard(file), checkpointer=InMemorySaver())
    bank.invoke(agent, thread="t", context={"user": "u_1"})
    g.answer(g.questions()[0].id, Reject("Not today.", reviewer="lead"))
    file.write_text(head + "unguarded: [pay]")
    g.reload()
    assert ("Not today." in answers(bank.invoke(agent, None, "t"))[0].text, bank.paid) == (True, [])


@pytest.mark.parametrize(("reviewer", "amount"), [("u_1", 900), (None, 900), ("lead", 5)])
def test_only_an_edit_that_was_taken_binds_once_the_tool_is_no_commit(
    bank, sqlite_url, reviewer, amount
):
    saver, options = InMemorySaver(), {"thread": "t", "context": {"id": "u_1"}}

    def agent(body):
        policy = Policy.parse(f"version: 2\nname: desk\n{body}")
        tools = [each for each in bank.tools() if each.name == "pay"]
        g = guard(policy, journal=sqlite_url)
        return bank.agent([pay(amount=900)], g, tools=tools, checkpointer=saver)

    asks = agent("caller: context.id\ncommits: {pay: {confirm: [{}, {when: args.amount < 9}]}}")
    bank.invoke(asks, **options)
    answer = Edit({"invoice_id": "INV-7", "amount": 5}, reviewer=reviewer)
    assert request(bank.invoke(asks, Command(resume={"decisions": [answer]}), **options))
    bank.invoke(agent("unguarded: [pay]"), None, **options)
    assert bank.paid == [("INV-7", amount)]
