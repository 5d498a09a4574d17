"""A commit runs once, in one scope at a time."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver

from episem_guard import Policy, idempotency_key
from episem_guard.journal.in_memory import MemoryJournal
from episem_guard.scripted import ScriptedModel, call
from tests.agent.bank import READS, Bank, answers, guard, pay, payments

NO_RULES = Policy.parse("version: 1\nname: open\ncommits: {pay: {}}\nunguarded: ['*']")
PER_USER = payments(commit="scope: context.user")


def time_out():
    raise TimeoutError("no answer from the bank")


@pytest.mark.parametrize("order", [1, -1])
def test_a_retry_does_not_repeat_a_commit_that_timed_out(bank, order):
    bank.receipt = time_out
    middleware = [g := guard(NO_RULES), ToolRetryMiddleware(initial_delay=0)][::order]
    state = bank.run([pay()], *middleware)
    assert len(bank.paid) == 1
    assert [r.outcome for r in g.receipts()] == ["in_doubt"]
    assert "in_doubt" in answers(state)[0].content


@pytest.mark.parametrize("order", [1, -1])
def test_a_repeated_call_gets_the_recorded_result(order):
    @wrap_tool_call
    def twice(request, handler):
        handler(request)
        return handler(request)

    bank = Bank()
    state = bank.run([pay()], *[guard(NO_RULES), twice][::order])
    assert (len(bank.paid), answers(state)[0].content) == (1, "paid")


def test_a_resume_after_an_exception_does_not_repeat_the_commit(bank):
    bank.receipt = time_out
    agent = bank.agent([pay()], guard(NO_RULES), checkpointer=InMemorySaver())
    with pytest.raises(TimeoutError):
        bank.invoke(agent, thread="t")
    state = bank.invoke(agent, None, "t")
    assert len(bank.paid) == 1
    assert "in_doubt" in answers(state)[0].content


def test_going_back_in_time_does_not_repeat_the_commit():
    bank = Bank()
    agent = bank.agent([pay()], guard(NO_RULES), checkpointer=InMemorySaver())
    bank.invoke(agent, thread="t")
    history = agent.get_state_history({"configurable": {"thread_id": "t"}})
    before = next(snapshot for snapshot in history if snapshot.next == ("tools",))
    assert answers(agent.invoke(None, before.config))[0].content == "paid"
    assert len(bank.paid) == 1


def test_a_commit_in_doubt_counts_as_having_run(bank):
    @tool("pay")
    def failing(invoice_id: str, amount: float):
        """Pay an invoice."""
        raise ToolException("the line dropped")

    failing.handle_tool_error = True
    bank.run([pay(), pay()], g := guard(), tools=[*bank.tools(without=["pay"]), failing])
    assert [(r.verdict, r.outcome) for r in g.receipts()] == [
        ("allow", "in_doubt"),
        ("deny", "withheld"),
    ]


def test_a_reused_call_id_is_a_new_call(bank):
    script = [{**pay(amount), "id": "call_0"} for amount in (1, 1, 2, 3)]
    bank.run([*script[:2], script[2:]], guard(NO_RULES))
    assert sorted(amount for _, amount in bank.paid) == [1, 1, 2, 3]


def test_each_call_has_its_own_idempotency_key(bank):
    bank.receipt = idempotency_key
    state = bank.run([pay(), pay()], guard(NO_RULES))
    assert len({message.content for message in answers(state)}) == 2
    with pytest.raises(RuntimeError, match="only inside a commit"):
        idempotency_key()


@pytest.mark.parametrize("broken", ["claim", "_add"])
@pytest.mark.parametrize("enforce", [True, False])
def test_without_the_journal_nothing_runs_except_in_shadow_mode(bank, monkeypatch, broken, enforce):
    monkeypatch.setattr(MemoryJournal, broken, lambda *_: 1 / 0)
    state = bank.run([pay()], g := guard(enforce=enforce), thread="t")
    assert len(bank.paid) == (not enforce)
    assert ("journal" in answers(state)[0].content) is enforce
    monkeypatch.undo()
    bank.run([pay()], g, thread="u")
    assert g.receipts()[-1].outcome == "executed"


def test_a_scope_shares_one_budget_between_threads(bank):
    bank.receipt = lambda: time.sleep(0.05) or "paid"
    g = guard(PER_USER)

    def attempt(invoice, user):
        bank.run([pay(30000, invoice)], g, thread=invoice + user, context={"user": user})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(attempt, ["INV-8", "INV-9", "INV-9"], ["x", "x", "y"]))
    assert sorted(r.verdict for r in g.receipts()) == ["allow", "allow", "deny"]


def test_a_commit_in_another_thread_of_the_scope_makes_evidence_stale(bank):
    g, context = guard(PER_USER, recovery="agent"), {"user": "x"}
    for thread in ("a", "b"):
        bank.run(READS, g, thread=thread, context=context)
    for thread in ("a", "b"):
        bank.run(
            [pay(42800 if thread == "a" else 1, "INV-7" if thread == "a" else "INV-8")],
            g,
            thread=thread,
            context=context,
        )
    assert ("limit", "stale") in [(m.name, m.reason) for m in g.receipts()[1].missing]


def test_a_scoped_rule_counts_another_commit_made_in_any_thread(bank):
    policy = Policy.parse(
        "version: 1\nname: p\ncommits:\n  escalate: {}\n"
        "  pay: {scope: context.user, rules: {calm: size(history.escalate) == 0}}"
    )
    bank.run([call("escalate", reason="r")], g := guard(policy), thread="a", context={"user": 7})
    bank.run([pay()], g, thread="b", context={"user": 7})
    assert g.receipts()[1].verdict == "deny"


@pytest.mark.parametrize("context", [None, {"user": None}])
def test_a_scope_without_a_value_withholds(bank, context):
    state = bank.run([pay()], guard(PER_USER), context=context)
    assert bank.paid == []
    assert "context.user" in answers(state)[0].content


def test_unrelated_scopes_do_not_wait_for_each_other(bank):
    meeting, g = threading.Barrier(2, timeout=5), guard(PER_USER)
    bank.receipt = meeting.wait
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda user: bank.run([pay()], g, context={"user": user}), "xy"))
    assert [r.outcome for r in g.receipts()] == ["executed", "executed"]


def test_waiting_for_a_scope_ends_in_a_refusal(bank):
    g = guard(NO_RULES, lock_timeout=0.05)

    def until_the_other_gives_up():
        while len(g.receipts()) < 2:
            time.sleep(0.01)

    bank.receipt = until_the_other_gives_up
    bank.run([[pay(1), pay(2)]], g)
    assert [r.outcome for r in g.receipts()] == ["executed", "withheld"]


def test_a_commit_inside_a_commit_of_the_same_scope_is_refused(bank):
    g = guard(NO_RULES)
    inner = Bank().agent([pay()], g)
    bank.receipt = lambda: answers(inner.invoke({"messages": [("user", "Pay.")]}))[0].content
    assert "inside another commit" in answers(bank.run([pay()], g))[0].content


async def test_cancelling_a_running_commit_leaves_it_in_doubt_and_frees_its_scope():
    started = asyncio.Event()

    @tool("pay")
    async def slow(invoice_id: str, amount: float):
        """Pay an invoice."""
        if not started.is_set():
            started.set()
            await asyncio.Event().wait()

    agent = Bank().agent([pay()], g := guard(NO_RULES, lock_timeout=2), tools=[slow])
    given, config = {"messages": [("user", "Pay.")]}, {"configurable": {"thread_id": "t"}}
    running = asyncio.create_task(agent.ainvoke(given, config))
    await started.wait()
    running.cancel()
    await asyncio.wait([running])
    await agent.ainvoke(given, config)
    assert [r.outcome for r in g.receipts()] == ["in_doubt", "executed"]


def test_shadow_mode_records_a_call_whose_scope_has_no_value(bank):
    bank.run([pay()], g := guard(PER_USER, enforce=False))
    (receipt,) = g.receipts()
    assert (receipt.verdict, receipt.outcome) == ("unknown", "executed")
    assert [rule.name for rule in receipt.rules] == ["scope"]


def test_a_repeat_that_times_out_behind_its_own_call_is_in_doubt_not_withheld():
    bank, running, released = Bank(), threading.Event(), threading.Event()
    bank.receipt = lambda: running.set() or released.wait(20)

    @wrap_tool_call
    def hedged(request, handler):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(handler, request)
            running.wait(20)
            answer = handler(request)
            released.set()
        return answer

    state = bank.run([pay()], hedged, g := guard(NO_RULES, lock_timeout=0.01))
    assert "in_doubt" in answers(state)[0].content
    assert [receipt.outcome for receipt in g.receipts()] == ["executed"]


def test_another_commit_with_the_same_call_id_does_not_explain_a_lost_one(bank):
    @tool
    def notify():
        """Tell the payee."""
        raise ToolException("the line dropped")

    notify.handle_tool_error = True
    policy = payments("commits:\n", "commits:\n  notify: {}\n")
    options = {"tools": [*bank.tools(), notify], "checkpointer": InMemorySaver()}
    for calls in ([pay()], [call("notify"), pay()]):
        script = [{**each, "id": "call_0"} for each in calls]
        bank.invoke(bank.agent(script, guard(policy), **options), thread="t")
    assert len(bank.paid) == 1


class SlowSaver(InMemorySaver):
    def put(self, *arguments):
        time.sleep(0.05)
        return super().put(*arguments)

    async def aput(self, *arguments):
        await asyncio.sleep(0.05)
        return super().put(*arguments)


def test_the_call_is_checkpointed_before_it_runs_so_a_crash_cannot_make_it_new(bank, sqlite_url):
    saver, config = SlowSaver(), {"configurable": {"thread_id": "t"}}
    bank.receipt = lambda: saver.get(config)["channel_values"]["messages"][-1].tool_calls[0]["name"]
    agent = bank.agent([pay()], g := guard(NO_RULES, journal=sqlite_url), checkpointer=saver)
    assert answers(bank.invoke(agent, thread="t"))[0].content == "pay"
    g.close()


def test_a_call_that_is_not_checkpointed_in_time_is_withheld(bank, sqlite_url):
    g = guard(NO_RULES, journal=sqlite_url, lock_timeout=0.001)
    forgetful = InMemorySaver()
    forgetful.put = lambda config, *_: config
    bank.invoke(bank.agent([pay()], g, checkpointer=forgetful), thread="t")
    assert (bank.paid, g.receipts()[0].outcome) == ([], "withheld")
    g.close()


async def test_a_sub_agent_that_saves_nothing_is_not_waited_for(tmp_path):
    def refund() -> str:
        """Refund."""
        return "refunded"

    def delegate() -> str:
        """Have the clerk do it."""
        return clerk.invoke({"messages": [("user", "Go.")]})["messages"][-2].text

    text = "version: 2\nname: p\ncommits: {refund: {optional: true}}\nunguarded: [delegate]"
    own = [guard(Policy.parse(text), journal=f"sqlite:///{tmp_path}/j.db", lock_timeout=2)]
    clerk = create_agent(
        ScriptedModel([call("refund")]), [refund], middleware=own, checkpointer=False
    )
    model = ScriptedModel([call("delegate")])
    agent = create_agent(model, [delegate], middleware=own, checkpointer=InMemorySaver())
    given = {"messages": [("user", "Go.")]}, {"configurable": {"thread_id": "t"}}
    assert (await agent.ainvoke(*given))["messages"][-2].text == "refunded"
