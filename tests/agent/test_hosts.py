"""The traps of hosts other than a plain `create_agent`. Each also has an example."""

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph._internal import _constants
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Send

from episem_guard.scripted import ScriptedModel, call
from tests.agent.bank import answers, guard, pay, payments

HALVES = [pay(30000, "INV-8"), pay(30000, "INV-9")]


def hand_built(bank, script, g):
    model = ScriptedModel(script)
    tools = ToolNode(
        bank.tools(), wrap_tool_call=g.wrap_tool_call, awrap_tool_call=g.awrap_tool_call
    )
    graph = StateGraph(MessagesState).add_node("tools", tools)
    graph.add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition)
    return graph.add_edge("tools", "think").compile(checkpointer=InMemorySaver())


def test_a_tool_node_judges_parallel_calls_one_at_a_time(bank):
    bank.invoke(hand_built(bank, [HALVES], guard()), thread="t")
    assert len(bank.paid) == 1


def test_a_tool_node_that_is_resumed_does_not_repeat_a_finished_sibling(bank):
    failures = [RuntimeError("offline")]

    def audit():
        if failures:
            raise failures.pop()

    bank.audit = audit
    graph = hand_built(bank, [[pay(), call("audit", topic="other")]], guard())
    with pytest.raises(RuntimeError, match="offline"):
        bank.invoke(graph, thread="t")
    assert answers(bank.invoke(graph, None, "t"))[0].content == "paid"
    assert len(bank.paid) == 1


def test_a_tool_node_asks_only_about_a_call_made_on_its_own(bank):
    graph = hand_built(bank, [HALVES, HALVES[1]], guard(payments(commit="confirm: true")))
    state = bank.invoke(graph, thread="t")
    assert ["on its own" in message.content for message in answers(state)] == [True, True]
    bank.answer(graph, "approve")
    assert bank.paid == [("INV-9", 30000)]


def deep(bank, g, main_script, payer_scripts=(), **options):
    payers = [
        {
            "name": f"payer{number}",
            "description": "Pays.",
            "system_prompt": "Pay.",
            "model": ScriptedModel(script),
            "tools": bank.tools(),
            "middleware": [g],
        }
        for number, script in enumerate(payer_scripts)
    ]
    return create_deep_agent(
        ScriptedModel(main_script), bank.tools(), middleware=[g], subagents=payers, **options
    )


def delegate(number):
    return call("task", description="Pay.", subagent_type=f"payer{number}")


@pytest.mark.parametrize("thread", ["t", None])
def test_sub_agents_share_one_budget(bank, thread):
    g = guard(payments("[escalate,", "[task, escalate,"))
    bank.invoke(deep(bank, g, [[delegate(0), delegate(1)]], [[h] for h in HALVES]), thread=thread)
    assert len(bank.paid) == 1
    assert sorted(r.verdict for r in g.receipts()) == ["allow", "deny"]


def test_a_sub_agent_can_ask_a_person(bank):
    g = guard(payments("[escalate,", "[task, escalate,", commit="confirm: true"))
    agent = deep(bank, g, [delegate(0)], [[pay()]], checkpointer=InMemorySaver())
    assert "__interrupt__" in bank.invoke(agent, thread="t")
    bank.answer(agent, "approve")
    assert len(bank.paid) == 1


def test_an_edit_through_interrupt_on_is_judged(bank):
    agent = deep(
        bank, g := guard(), [pay()], interrupt_on={"pay": True}, checkpointer=InMemorySaver()
    )
    bank.invoke(agent, thread="t")
    bank.answer(agent, "edit", edited_action={"name": "pay", "args": pay(99999)["args"]})
    assert (bank.paid, g.receipts()[0].args["amount"]) == ([], 99999)


def test_calls_sent_together_to_a_tool_node_are_not_asked_about(bank):
    g = guard(payments(commit="confirm: true"))
    node = ToolNode(
        bank.tools(), wrap_tool_call=g.wrap_tool_call, awrap_tool_call=g.awrap_tool_call
    )
    graph = StateGraph(MessagesState).add_node("tools", node)
    graph.add_conditional_edges(START, lambda state: [Send("tools", state)])
    calls = [{**pay(30000, invoice), "id": invoice} for invoice in ("INV-8", "INV-9")]
    given = {"messages": [AIMessage("", tool_calls=calls)]}
    state = bank.invoke(graph.compile(checkpointer=InMemorySaver()), given, "t")
    assert "__interrupt__" not in state
    assert ["on its own" in answer.content for answer in answers(state)] == [True, True]


@pytest.mark.parametrize(
    ("owner", "name"), [(BaseTool, "_to_args_and_kwargs"), (_constants, "RESUME")]
)
def test_the_guard_refuses_to_start_if_a_private_part_is_gone(monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    with pytest.raises(RuntimeError, match=f"lacks .*{name}"):
        guard()
