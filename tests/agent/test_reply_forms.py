"""Artifacts, commands, errors and exact numbers, as a LangChain tool really returns them."""

from decimal import Decimal

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from langgraph.types import Command

from episem_guard import EvidenceGuard
from episem_guard.scripted import ScriptedModel, call
from tests.evidence.support import fact, policy_of, source


@tool
def act(amount: Decimal) -> str:
    """Pay."""
    return "paid"


def run(policy, tools, *calls):
    """The guard, and what the model was told last."""
    guard = EvidenceGuard(policy)
    agent = create_agent(ScriptedModel(calls), tools, middleware=[guard])
    return guard, agent.invoke({"messages": [("user", "Go on.")]})["messages"][-2].text


def within_limit(**keys):
    limit = fact({"type": ["number", "null"]}, source(value="result.limit", **keys))
    return policy_of("limit() == null || args.amount <= limit()", {"limit": limit}, version=2)


@pytest.mark.parametrize(
    ("content", "artifact", "amount", "verdict"),
    [
        ('{"limit": 5000}', {"limit": 5000}, "5000", "allow"),
        ('{"limit": 5000}', {"limit": 5000}, "5000.0000000000000004", "deny"),
        ("Found it.", {"limit": Decimal("4999.9999999999999999")}, "5000", "deny"),
        ('{"limit": 100}', {"limit": 200}, "1", "unknown"),
        ('{"limit": 100}', [{"source": "policy.pdf"}], "1", "allow"),
    ],
)
def test_content_and_artifact_are_both_heard(content, artifact, amount, verdict):
    @tool(response_format="content_and_artifact")
    def read():
        """Get the limit."""
        return content, artifact

    guard, _ = run(within_limit(), [read, act], call("act", amount=amount))
    assert [receipt.verdict for receipt in guard.receipts()] == [verdict]


@pytest.mark.parametrize(
    ("reply", "advice"),
    [("{'limit': 4711}", "try `parse: python`"), ("Error: order 4711 not found", "not found")],
)
def test_the_model_is_told_the_cause_and_no_value(reply, advice):
    @tool
    def read():
        """Get the limit."""
        return reply

    _, told = run(within_limit(), [read, act], call("act", amount=1))
    assert advice in told
    assert "4711" not in told


def test_an_exception_may_be_an_answer_to_the_guards_own_query():
    @tool
    def read():
        """Get the limit."""
        raise KeyError("limit")

    policy = within_limit(on_error={"when": "error.type == 'KeyError'", "value": "null"})
    assert run(policy, [read, act], call("act", amount=1))[1] == "paid"


def test_a_command_whose_message_is_a_dict_is_read_like_any_other():
    def answer(runtime, text):
        message = {"role": "tool", "content": text, "tool_call_id": runtime.tool_call_id}
        return Command(update={"messages": [message]})

    @tool
    def read(runtime: ToolRuntime):
        """Get the limit."""
        return answer(runtime, '{"limit": 100}')

    @tool("act")
    def decline(runtime: ToolRuntime):
        """Pay."""
        return answer(runtime, "declined")

    limit = fact("number", source(value="result.limit"))
    policy = policy_of("limit() == 100", {"limit": limit}, failed_when="result == 'declined'")
    guard, _ = run(policy, [read, decline], call("act"))
    assert [(r.verdict, r.outcome) for r in guard.receipts()] == [("allow", "failed")]
