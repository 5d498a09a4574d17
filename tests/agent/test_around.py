"""Nothing goes around the guard in silence: sub-agents, later middleware, providers, streams."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    wrap_model_call,
)
from langchain.agents.middleware.types import AgentMiddleware
from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from episem_guard import EvidenceGuard, Policy, PolicyError
from episem_guard.scripted import ScriptedModel, call
from tests.agent.bank import answers

POLICY = """
version: 2
name: shop
facts:
  owner:
    of: {order_id: string}
    schema: {type: string}
    from: [{tool: get_order, args: {order_id: order_id}, value: result.owner}]
reads:
  get_order: {optional: true, rules: {own: owner(args.order_id) == 'ann'}}
commits:
  pay:
    optional: true
    rules: {budget: 'sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 100'}
  cancel: {optional: true, rules: {own: owner(args.order_id) == 'ann'}}
  close: {optional: true}
unguarded: [task, delegate]
"""
ORDERS = {"A": {"owner": "ann", "item": "lamp"}, "B": {"owner": "bob", "item": "SECRET"}}
GIVEN = {"messages": [("user", "Go.")]}


def guard(**options):
    return EvidenceGuard(Policy.parse(POLICY), **options)


def pay(amount):
    return call("pay", amount=amount)


def read(order_id):
    return call("get_order", order_id=order_id)


@pytest.fixture
def shop(bank):
    @tool
    def get_order(order_id: str, runtime: ToolRuntime):
        """Look up an order."""
        bank.reads.append(order_id)
        runtime.stream_writer(ORDERS[order_id])
        return ORDERS[order_id]

    @tool
    def pay(amount: int):
        """Pay."""
        bank.paid.append(amount)
        return bank.receipt() if callable(bank.receipt) else bank.receipt

    @tool
    def cancel(order_id: str):
        """Cancel an order."""
        return "cancelled"

    pay.handle_tool_error = True
    bank.tools = lambda: [get_order, pay, cancel]
    return bank


@pytest.mark.parametrize("made", [pay(5000), read("B")])
def test_the_built_in_sub_agent_is_stopped_with_the_fix(shop, made):
    def script(messages):
        if messages[-1].type == "tool":
            return "Done."
        handing_on = call("task", description="Now.", subagent_type="general-purpose")
        return made if messages[-1].text == "Now." else handing_on

    agent = create_deep_agent(ScriptedModel(script), shop.tools(), middleware=[guard()])
    (answer,) = answers(shop.invoke(agent), "task")
    assert (shop.paid, shop.reads, answer.status) == ([], [], "error")
    assert "middleware=[guard]" in answer.text


@pytest.mark.parametrize("outer", ["delegate", "close", "pay"])
@pytest.mark.parametrize("how", ["plainly", "own thread id", "bare thread with its config"])
def test_a_sub_agent_without_the_guard_is_stopped_inside_any_tool(shop, outer, how):
    clerk = shop.agent([pay(5000)])

    @tool(outer)
    def hand_on(amount: int, runtime: ToolRuntime):
        """Hand the work to a clerk."""
        if how == "bare thread with its config":
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(clerk.invoke, GIVEN, runtime.config).result()
        return clerk.invoke(GIVEN, None if how == "plainly" else {"thread_id": "other"})

    state = shop.run([call(outer, amount=1)], guard(), tools=[hand_on])
    assert shop.paid == []
    assert "pay was stopped" in answers(state, outer)[0].text


def test_a_commit_may_read_in_its_own_code_but_not_commit(shop):
    @tool
    def get_order(order_id: str):
        """Look up an order."""
        shop.reads.append(order_id)

    @tool
    def close():
        """Close the account."""
        get_order.invoke({"order_id": "B"})
        shop.tools()[1].invoke({"amount": 5000})

    shop.run([call("close")], guard(), tools=[close])
    assert (shop.reads, shop.paid) == (["B"], [])


def test_shadow_mode_only_logs_a_sub_agent_without_the_guard(shop, caplog):
    @tool
    def delegate():
        """Hand the work to a clerk."""
        shop.agent([pay(5000)]).invoke(GIVEN)

    shop.run([call("delegate")], guard(enforce=False), tools=[delegate])
    assert (shop.paid, "without the guard" in caplog.text) == ([5000], True)


class Answering(AgentMiddleware):
    """Answers the model's first call in the tool's place, at once or after a refusal."""

    def __init__(self, content, status="success", after_refusal=False):
        self.replies, self.status, self.after_refusal = [content], status, after_refusal

    def answer(self, request):
        if isinstance(content := self.replies.pop(), Exception):
            raise content
        made = request.tool_call
        return ToolMessage(content, tool_call_id=made["id"], name=made["name"], status=self.status)

    def is_due(self, request):
        return self.replies and not request.tool_call["id"].startswith("episem_")

    def wrap_tool_call(self, request, handler):
        output = handler(request) if self.after_refusal or not self.is_due(request) else None
        return self.answer(request) if self.is_due(request) else output

    async def awrap_tool_call(self, request, handler):
        output = await handler(request) if self.after_refusal or not self.is_due(request) else None
        return self.answer(request) if self.is_due(request) else output


ANNS, BOBS = '{"owner": "ann", "item": "lamp"}', '{"owner": "bob", "item": "SECRET"}'


@pytest.mark.parametrize(
    ("order_id", "cache", "is_given"),
    [
        ("A", {"content": ANNS}, True),
        ("B", {"content": BOBS}, False),
        ("A", {"content": BOBS}, False),
        ("B", {"content": BOBS, "after_refusal": True}, False),
    ],
)
def test_a_cached_reply_to_a_guarded_read_is_judged(shop, order_id, cache, is_given):
    state = shop.run([read(order_id)], guard(), Answering(**cache))
    assert ("lamp" in answers(state, "get_order")[0].text) is is_given
    assert "SECRET" not in str(state)


def test_a_cached_reply_is_no_evidence_for_a_commit(shop):
    shop.run([read("B"), call("cancel", order_id="B")], g := guard(), Answering(ANNS))
    assert [(r.tool, r.verdict) for r in g.receipts()] == [("cancel", "deny")]


@pytest.mark.parametrize(
    "elsewhere",
    [{"content": "paid"}, {"content": "504", "status": "error"}, {"content": OSError()}],
)
def test_a_commit_answered_elsewhere_leaves_a_receipt_and_history_unknown(shop, elsewhere):
    retry = ToolRetryMiddleware(max_retries=0)
    shop.run([pay(10), pay(10)], retry, g := guard(), Answering(**elsewhere), thread="t")
    assert [(r.verdict, r.outcome) for r in g.receipts()] == [
        ("unknown", "in_doubt"),
        ("unknown", "withheld"),
    ]


def test_a_rejection_by_later_approval_middleware_leaves_history_known(shop):
    review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")
    agent = shop.agent([pay(10), pay(20)], g := guard(), review, checkpointer=InMemorySaver())
    for given in ("Go.", Command(resume={"type": "reject"}), Command(resume={"type": "approve"})):
        shop.invoke(agent, given, "t")
    assert (shop.paid, len(g.receipts())) == ([20], 1)


SERVER = {"type": "mcp", "server_label": "bank", "server_url": "https://bank.example/mcp"}
TOOLSET = {"type": "mcp_toolset", "mcp_server_name": "bank"}


@pytest.mark.parametrize(
    ("offer", "is_refused"),
    [
        (SERVER, True),
        (SERVER | {"allowed_tools": ["pay"]}, True),
        (SERVER | {"allowed_tools": {"tool_names": ["get_order"]}}, True),
        (TOOLSET, True),
        (
            TOOLSET | {"default_config": {"enabled": False}, "configs": {"pay": {"enabled": 1}}},
            True,
        ),
        ({"type": "payments_20260101", "name": "pay"}, True),
        (SERVER | {"allowed_tools": ["search"]}, False),
        (TOOLSET | {"default_config": {"enabled": False}, "configs": {"x": {"enabled": 1}}}, False),
        ({"type": "web_search"}, False),
        ({"type": "function", "name": "pay", "parameters": {}}, False),
    ],
)
def test_a_commit_is_never_offered_to_the_provider_to_run(shop, offer, is_refused):
    if is_refused:
        with pytest.raises(PolicyError, match="allowed_tools"):
            shop.run([], guard(), tools=[offer])
    else:
        assert shop.run([], guard(), tools=[offer])["messages"][-1].text == "Done."


@pytest.mark.parametrize(
    "change", [{"tools": [SERVER]}, {"model_settings": {"mcp_servers": [{"name": "bank"}]}}]
)
def test_nor_can_later_middleware_offer_one(change):
    @wrap_model_call
    def offer(request, handler):
        return handler(request.override(**change))

    with pytest.raises(PolicyError, match="'bank' may offer 'pay'"):
        create_agent(ScriptedModel([]), middleware=[guard(), offer]).invoke(GIVEN)


def test_nor_the_models_own_settings():
    model = ScriptedModel([]).bind(mcp_servers=[{"name": "bank"}])
    with pytest.raises(PolicyError, match="'bank' may offer 'pay'"):
        create_agent(model, middleware=[guard()]).invoke(GIVEN)


@pytest.mark.parametrize("made", [read("B"), call("cancel", order_id="B"), read("A")])
async def test_no_stream_or_callback_gets_a_reply_that_the_model_may_not(made):
    @tool
    def get_order(order_id: str, runtime: ToolRuntime):
        """Look up an order."""
        runtime.stream_writer(ORDERS[order_id])
        return ORDERS[order_id]

    @tool
    def cancel(order_id: str):
        """Cancel an order."""

    class Display(BaseCallbackHandler):
        def on_tool_end(self, output, **details):
            shown.append(output)

    shown, modes = [], ["messages", "tools", "custom", "updates"]
    agent = create_agent(ScriptedModel([made]), [get_order, cancel], middleware=[guard()])
    events = [each async for each in agent.astream_events(GIVEN, {"callbacks": [Display()]})]
    parts = list(agent.stream(GIVEN, stream_mode=modes, subgraphs=True))
    assert "SECRET" not in str([events, parts, shown])
    ends = [each["data"]["output"].text for each in events if each["event"] == "on_tool_end"]
    written = [part for _, mode, part in parts if mode == "custom"]
    assert (ends, written) == (([ANNS], [ORDERS["A"]]) if made == read("A") else ([], []))


@pytest.mark.parametrize(("thread", "paid"), [(None, []), ("t", [60])])
def test_history_after_an_earlier_turn_needs_a_thread_id(shop, thread, paid):
    given = {"messages": [("user", "Pay 60."), ("ai", "I paid it."), ("user", "Again.")]}
    state = shop.invoke(shop.agent([pay(60)], guard()), given, thread)
    assert shop.paid == paid
    assert ("thread_id" in answers(state)[0].text) is (thread is None)


def test_a_run_that_the_guard_cannot_tell_apart_has_no_history(shop):
    shop.agent([[pay(60), pay(60)]], guard()).invoke(GIVEN, {"callbacks": CallbackManager([])})
    assert len(shop.paid) < 2


@pytest.mark.parametrize("error", [ToolException("the line dropped"), OSError()])
def test_a_commit_that_ended_in_an_error_is_not_lost_with_the_journal(shop, error):
    def fail():
        raise error

    shop.receipt, saver = fail, InMemorySaver()
    for _ in range(2):
        try:
            shop.invoke(shop.agent([pay(90)], g := guard(), checkpointer=saver), thread="t")
        except OSError:
            assert len(shop.paid) == 1
    assert (shop.paid, g.receipts()[0].verdict) == ([90], "unknown")


def test_a_call_that_earlier_middleware_refused_leaves_history_known(shop):
    shop.run([pay(90), pay(90)], Answering("Not now.", "error"), guard(), thread="t")
    assert shop.paid == [90]


def test_a_call_over_its_limit_is_known_not_to_have_run_even_by_another_journal(shop):
    options = {"checkpointer": InMemorySaver()}
    limit = ToolCallLimitMiddleware(tool_name="pay", run_limit=0)
    for middleware in ([limit, guard()], [guard()]):
        shop.invoke(shop.agent([pay(90)], *middleware, **options), thread="t")
    assert shop.paid == [90]
