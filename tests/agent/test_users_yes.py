"""The guard asks the user in the chat, and makes the calls that they agree to."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from deepagents import create_deep_agent
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    SummarizationMiddleware,
    ToolCallLimitMiddleware,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from episem_guard import Approve, Edit, EvidenceGuard, Policy, Reject
from episem_guard.scripted import ScriptedModel, call
from tests.agent.bank import answers, pay

POLICY = """
version: 2
name: asking
facts:
  limit: {schema: {type: number}, from: [{tool: get_policy, value: result.limit}]}
commits:
  pay:
    optional: true
    rules: {within: args.amount <= limit()}
    confirm:
      - {by: user, message_expression: "'Pay ' + args.invoice_id + '?'"}
      - {when: args.amount > 1000, message: A large payment.}
unguarded: [task]
"""
BOTH = [pay(10, "INV-8"), pay(20.5, "INV-9")]
PAID = [("INV-8", 10), ("INV-9", 20.5)]
THREAD = {"configurable": {"thread_id": "t"}}


def guard(**options):
    return EvidenceGuard(Policy.parse(POLICY), **options)


def paying(calls):
    """A script that makes the calls when told to pay, and otherwise only talks."""
    return lambda messages: calls if messages[-1].text == "Pay." else "Anything else?"


def agent_for(bank, calls, *middleware, **options):
    options = {"checkpointer": InMemorySaver()} | options
    return bank.agent(paying(calls), *(middleware or [guard()]), **options)


def say(bank, agent, *texts):
    return [bank.invoke(agent, text, "t") for text in texts][-1]


def last(state):
    return state["messages"][-1].text


@pytest.mark.parametrize("saver", [InMemorySaver, lambda: None])
def test_one_yes_runs_the_calls_of_a_turn_once(bank, saver):
    agent = agent_for(bank, BOTH, g := guard(), checkpointer=saver())
    question = say(bank, agent, "Pay.")["messages"][-1]
    assert (type(question), bank.paid) == (AIMessage, [])
    assert all(part in question.text for part in ("1. Pay INV-", "2. Pay INV-", "amount: 20.5"))
    assert last(say(bank, agent, "Yes, please!")) == "Anything else?"
    assert sorted(bank.paid) == PAID
    assert {r.approval.description for r in g.receipts()} == {question.text}
    say(bank, agent, "Yes.")
    assert len(bank.paid) == 2


@pytest.mark.parametrize("reply", ["No.", "Yes, only the first", "Thanks"])
def test_anything_else_ends_the_question_and_goes_to_the_model(bank, reply):
    agent = agent_for(bank, BOTH)
    assert last(say(bank, agent, "Pay.", reply)) == "Anything else?"
    say(bank, agent, "Yes.")
    assert bank.paid == []


def test_the_facts_are_read_again_after_the_yes(bank):
    say(bank, agent := agent_for(bank, pay(10)), "Pay.")
    bank.policy = {"limit": 0}
    assert "within" in answers(say(bank, agent, "Yes."))[-1].text
    assert bank.paid == []


def test_a_late_yes_gets_the_question_again(bank):
    now = [datetime.now(UTC)]
    question = last(
        say(bank, agent := agent_for(bank, pay(10), guard(clock=lambda: now[0])), "Pay.")
    )
    now[0] += timedelta(minutes=16)
    assert (last(say(bank, agent, "Yes.")), bank.paid) == (question, [])
    say(bank, agent, "Yes.")
    assert len(bank.paid) == 1


async def test_the_question_shows_once_in_the_messages_stream(bank):
    agent, given = agent_for(bank, pay(10)), {"messages": [("user", "Pay.")]}
    if bank.is_async:
        parts = [part async for part in agent.astream(given, THREAD, stream_mode="messages")]
    else:
        parts = list(agent.stream(given, THREAD, stream_mode="messages"))
    (spoken,) = [message.text for message, _ in parts if message.type == "ai" and message.text]
    assert spoken.startswith("Pay INV-7?")


def test_the_question_and_its_answer_may_reach_different_workers(bank, durable_url):
    saver = InMemorySaver()
    for text in ("Pay.", "Yes."):
        say(bank, agent_for(bank, BOTH, g := guard(journal=durable_url), checkpointer=saver), text)
        g.close()
    assert sorted(bank.paid) == PAID


@pytest.mark.parametrize(("spoken", "paid"), [([], 1), ([("ai", "Do you like cats?")], 0)])
def test_a_client_may_keep_the_conversation_itself(bank, spoken, paid):
    agent = agent_for(bank, pay(10), checkpointer=None)
    earlier = convert_to_openai_messages(say(bank, agent, "Pay.")["messages"])
    say(bank, agent, {"messages": [*earlier, *spoken, ("user", "Yes.")]})
    assert len(bank.paid) == paid


@pytest.mark.parametrize(("keeps_checkpoints", "paid"), [(True, 1), (False, 0)])
def test_a_new_conversation_under_an_old_id_cannot_answer_its_question(
    bank, state_folder, monkeypatch, keeps_checkpoints, paid
):
    saver, another = InMemorySaver(), os.getpid() + 1
    say(bank, agent_for(bank, pay(10), old := guard(), checkpointer=saver), "Pay.")
    monkeypatch.setattr(os, "getpid", lambda: another)
    saver = saver if keeps_checkpoints else InMemorySaver()
    say(bank, agent_for(bank, pay(10), new := guard(), checkpointer=saver), "OK")
    assert len(bank.paid) == paid
    monkeypatch.undo()
    old.close(), new.close()


def test_a_yes_in_a_fork_from_before_the_question_approves_nothing(bank):
    say(bank, agent := agent_for(bank, pay(10)), "Hello.")
    before = agent.get_state(THREAD).config
    say(bank, agent, "Pay.")
    agent.invoke({"messages": [("user", "Yes.")]}, before)
    assert bank.paid == []


def test_no_replay_of_any_checkpoint_spends_a_yes_again(bank):
    say(bank, agent := agent_for(bank, pay(10)), "Pay.", "Yes.")
    for state in list(agent.get_state_history(THREAD)):
        agent.invoke(None, state.config)
    assert len(bank.paid) == 1


def test_a_second_yes_in_a_fork_from_the_question_pays_nothing(bank):
    say(bank, agent := agent_for(bank, pay(10)), "Pay.")
    at_the_question = agent.get_state(THREAD).config
    say(bank, agent, "Yes.")
    agent.invoke({"messages": [("user", "Yes.")]}, at_the_question)
    assert len(bank.paid) == 1


def test_a_message_that_the_guard_did_not_hear_ends_the_question(bank):
    say(bank, agent := agent_for(bank, pay(10)), "Pay.")
    agent.update_state(THREAD, {"messages": [("user", "No.")]})
    say(bank, agent, "Yes.")
    assert bank.paid == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_summary_loses_neither_the_question_nor_the_yes(bank, order):
    summarize = SummarizationMiddleware(
        ScriptedModel(lambda _: "A summary."), trigger=("messages", 2), keep=("messages", 1)
    )
    say(bank, agent_for(bank, BOTH, *[summarize, guard()][::order]), "Pay.", "Yes.")
    assert sorted(bank.paid) == PAID


@pytest.mark.parametrize("order", [1, -1])
def test_limits_and_approval_middleware_count_a_call_once(bank, order):
    others = [
        ToolCallLimitMiddleware(thread_limit=1),
        ModelCallLimitMiddleware(run_limit=1),
        HumanInTheLoopMiddleware({"pay": True}),
    ]
    agent = agent_for(bank, pay(10), *[*others, guard()][::order])
    assert "__interrupt__" in say(bank, agent, "Pay.")
    assert last(bank.answer(agent, "approve")).startswith("Pay INV-7?")
    assert "__interrupt__" not in say(bank, agent, "Yes.")
    assert len(bank.paid) == 1


def test_a_tool_that_ends_the_run_is_asked_about(bank):
    tools = [each.model_copy(update={"return_direct": True}) for each in bank.tools()]
    agent = agent_for(bank, pay(10), tools=tools)
    assert last(say(bank, agent, "Pay.")).startswith("Pay INV-7?")
    assert last(say(bank, agent, "Yes.")) == "paid"


class Report(BaseModel):
    done: bool


@pytest.mark.parametrize("beside", [[], [call("Report", done=True)]])
def test_a_question_comes_with_no_structured_response(bank, beside):
    def script(messages):
        return [pay(10), *beside] if messages[-1].text == "Pay." else call("Report", done=True)

    options = {"response_format": ToolStrategy(Report), "checkpointer": InMemorySaver()}
    state = say(bank, agent := bank.agent(script, guard(), **options), "Hello.", "Pay.")
    assert (last(state).startswith("Pay INV-7?"), state["structured_response"]) == (True, None)
    assert (say(bank, agent, "Yes.")["structured_response"].done, len(bank.paid)) == (True, 1)


def manager(messages):
    is_told = messages[0].type == "system" and "made again" in messages[0].text
    hand_over = call("task", description="Pay.", subagent_type="general-purpose")
    return hand_over if is_told or messages[-1].text == "Please pay." else "Anything else?"


@pytest.mark.parametrize("is_deep", [True, False])
def test_the_top_level_agent_puts_a_sub_agents_question(bank, is_deep):
    g, options = guard(), {"checkpointer": InMemorySaver()}
    clerk = {"model": ScriptedModel(paying(pay(10))), "tools": bank.tools(), "middleware": [g]}

    @tool
    def task(description: str, subagent_type: str):
        """Hand a task to the clerk."""
        return last(bank.agent(paying(pay(10)), g).invoke({"messages": [("user", description)]}))

    agent = bank.agent(manager, g, tools=[task], **options)
    if is_deep:
        options |= {"middleware": [g], "subagents": [GENERAL_PURPOSE_SUBAGENT | clerk]}
        agent = create_deep_agent(ScriptedModel(manager), bank.tools(), **options)
    assert last(say(bank, agent, "Please pay.")).startswith("Pay INV-7?")
    state = say(bank, agent, "Yes.")
    assert (len(bank.paid), len(answers(state, "task")), answers(state)) == (1, 2, [])


@pytest.mark.parametrize(("answer", "paid"), [(Approve(), 1), (Reject("No."), 0)])
def test_a_reviewer_answers_from_another_process_after_the_user(bank, sqlite_url, answer, paid):
    saver, inbox = InMemorySaver(), guard(journal=sqlite_url)

    def on_a_new_worker(given):
        state = say(
            bank,
            agent_for(bank, pay(5000), g := guard(journal=sqlite_url), checkpointer=saver),
            given,
        )
        g.close()
        return state

    on_a_new_worker("Pay.")
    assert inbox.questions() == []
    assert all("__interrupt__" in on_a_new_worker(given) for given in ("Yes.", None))
    (question,) = inbox.questions()
    inbox.answer(question.id, answer)
    assert (last(on_a_new_worker(None)), len(bank.paid)) == ("Anything else?", paid)
    inbox.close()


def test_a_reviewers_edit_needs_the_users_yes_again(bank):
    say(bank, agent := agent_for(bank, pay(5000)), "Pay.", "Yes.")
    state = say(bank, agent, Command(resume=Edit({"invoice_id": "INV-7", "amount": 2000})))
    assert ("amount: 2000" in last(state), bank.paid) == (True, [])
    say(bank, agent, "Yes.")
    assert bank.paid == [("INV-7", 2000)]


def test_without_a_thread_id_the_call_is_withheld_with_the_fix(bank):
    assert "thread_id" in answers(bank.run([pay(10)], guard()))[0].text
    assert bank.paid == []


def test_a_graph_of_ones_own_asks_through_the_guards_methods(bank):
    graph = StateGraph(MessagesState).add_node("agent", bank.agent([pay(10)], g := guard()))
    graph = graph.add_edge(START, "agent").compile()
    assert "guard.ask" in answers(say(bank, graph, "Pay."))[0].text
    for text, question in [("Pay.", "Pay INV-7?"), ("Yes.", "None")]:
        g.hear("t", text)
        say(bank, graph, text)
        assert str(g.ask("t")).startswith(question)
    assert len(bank.paid) == 1


def test_a_subclass_that_overrides_a_hook_still_asks_and_acts(bank):
    class Logged(EvidenceGuard):
        def before_model(self, state, runtime):
            return super().before_model(state, runtime)

        async def abefore_model(self, state, runtime):
            return await super().abefore_model(state, runtime)

    agent = agent_for(bank, BOTH, Logged(Policy.parse(POLICY)))
    assert say(bank, agent, "Pay.")["messages"][-1].text.endswith("Reply yes to go ahead.")
    say(bank, agent, "Yes.")
    assert sorted(bank.paid) == PAID


def test_the_calls_after_a_yes_hold_no_secret_that_a_reviewer_typed(bank):
    policy = POLICY.replace("optional: true", "sensitive: [invoice_id]")
    agent = agent_for(bank, [pay(2000)], g := EvidenceGuard(Policy.parse(policy)))
    say(bank, agent, "Pay.", "Yes.")
    g.answer(g.questions()[0].id, Edit({"invoice_id": "INV-SECRET", "amount": 5}))
    state = say(bank, agent, None, "Yes.")
    assert bank.paid == [("INV-SECRET", 5)]
    assert "SECRET" not in repr(state["messages"])
