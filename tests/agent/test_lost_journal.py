"""What a conversation shows of a lost journal binds its sub-agents too."""

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call

POLICY = """
version: 2
name: shop
facts:
  customer:
    schema: {type: string, pattern: '^u_\\w+$'}
    keep: first
    from: [{tool: log_in, match: subset, when: "true", value: result.id}]
reads:
  get_order: {rules: {own: result.owner == customer()}}
  check: {rules: {few: size(history.check) < 2}}
commits:
  pay: {rules: {budget: 'sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 100'}}
unguarded: [delegate]
"""


@tool
def log_in(name: str):
    """Log in."""
    return {"id": f"u_{name}"}


@tool
def get_order(name: str):
    """Look up somebody's order."""
    return {"owner": f"u_{name}"}


@tool
def check():
    """Check a code."""
    return "wrong"


@tool
def pay(amount: int):
    """Pay."""
    return "paid"


class Desk:
    """One thread, whose checkpoints outlive each guard's memory journal."""

    def __init__(self):
        self.saver = InMemorySaver()
        self.restart()

    def restart(self):
        self.guard = EvidenceGuard(Policy.parse(POLICY), journal="memory://")

    def _agent(self, calls, *more, **options):
        turns = iter([[each] for each in calls])
        model, tools = (
            ScriptedModel(lambda _: next(turns, "Done.")),
            [log_in, get_order, check, pay],
        )
        return create_agent(model, [*tools, *more], middleware=[self.guard], **options)

    def parent(self, *calls, tools=()):
        """The status of the last call."""
        agent = self._agent(calls, *tools, checkpointer=self.saver)
        state = agent.invoke({"messages": [("user", "Go.")]}, {"configurable": {"thread_id": "t"}})
        return state["messages"][-2].status

    def child(self, *calls):
        ends = []

        @tool
        def delegate():
            """Hand the work on."""
            ends.append(self._agent(calls).invoke({"messages": [("user", "Go.")]})["messages"][-2])
            return "Done."

        self.parent(call("delegate"), tools=[delegate])
        return ends[0].status


@pytest.mark.parametrize("is_lost", [False, True])
@pytest.mark.parametrize(
    ("earlier", "later"),
    [(call("pay", amount=60), call("pay", amount=30)), (call("check"), call("check"))],
)
def test_a_sub_agents_history_is_unknown_if_its_parent_shows_more(earlier, later, is_lost):
    desk = Desk()
    assert desk.parent(earlier) == "success"
    if is_lost:
        desk.restart()
    assert desk.child(later) == ("error" if is_lost else "success")


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_sub_agent_cannot_switch_the_login(is_lost):
    desk = Desk()
    desk.parent(call("log_in", name="ada"))
    if is_lost:
        desk.restart()
    assert desk.child(call("log_in", name="bo"), call("get_order", name="bo")) == "error"
    assert desk.parent(call("get_order", name="bo")) == "error"
    assert desk.parent(call("log_in", name="ada"), call("get_order", name="bo")) == "error"


def test_a_sub_agent_may_log_the_same_customer_in_again():
    desk = Desk()
    desk.parent(call("log_in", name="ada"))
    desk.restart()
    assert desk.child(call("log_in", name="ada"), call("get_order", name="ada")) == "success"
    assert desk.parent(call("get_order", name="ada")) == "success"


def test_a_later_look_up_by_the_parent_leaves_a_sub_agents_login():
    desk = Desk()
    desk.child(call("log_in", name="ada"))
    assert desk.parent(call("log_in", name="bo"), call("get_order", name="ada")) == "success"
