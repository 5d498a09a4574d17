"""A policy is held against its tools in the same way by every host."""

from functools import partial, wraps
from typing import TYPE_CHECKING

import pytest
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool

from episem_guard import EvidenceGuard, Guard, Policy, PolicyError, scripted
from episem_guard.policy.compile import compile_policy
from episem_guard.scripted import ScriptedModel

if TYPE_CHECKING:
    from decimal import Context

ORDER = "{of: {order_id: string}, schema: {type: object}, from: [{tool: get_order, value: result}]}"


def get_order(order_id: str) -> dict:
    """Read an order."""
    return {"user_id": "u_1"}


def pay(card_number: str) -> str:
    """Pay."""
    return "Paid."


def policy(body):
    return Policy.parse(f"version: 2\nname: fit\n{body}")


def through_guard(body, tools, name, args):
    return (
        Guard(policy(body), tools, journal="memory://").conversation("t").call(name, args).message
    )


def through_agent(body, tools, name, args):
    guard = EvidenceGuard(policy(body), journal="memory://")
    agent = create_agent(ScriptedModel([scripted.call(name, **args)]), tools, middleware=[guard])
    return agent.invoke({"messages": "Go."})["messages"][2].text


@pytest.fixture(params=[through_guard, through_agent])
def call(request):
    return request.param


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("reads: {get_ordr: {}}", "no tool 'get_ordr'. Did you mean 'get_order'"),
        (f"reads: {{get_ordr: {{}}}}\nfacts: {{order: {ORDER}}}", "no tool 'get_ordr'"),
        ("commits: {payy: {}}", "no tool 'payy'"),
        ("commits: {pay: {sensitive: [card_numbr]}}", "Did you mean 'card_number'"),
        ("commits: {pay: {optional: true, sensitive: [pin]}}", "It takes: card_number"),
        ("reads: {get_order: {sensitive: [pin]}}", "takes no 'pin'"),
        ('commits: {"pay*": {optional: true}}', "a glob"),
        ('reads: {"get_[o]rder": {optional: true}}', "a glob"),
    ],
)
def test_a_name_that_matches_nothing_is_an_error(call, body, cause):
    with pytest.raises(PolicyError, match=f":3: .*{cause}"):
        call(f'{body}\nunguarded: ["*"]', [get_order, pay], "get_order", {"order_id": "A"})


def test_an_optional_tool_may_be_absent(call):
    body = "reads: {other: {optional: true, sensitive: [x]}}\nunguarded: [pay]"
    assert call(body, [pay], "pay", {"card_number": "4"}) == "Paid."


def test_a_stored_policy_with_a_glob_still_compiles():
    assert compile_policy('version: 2\nname: old\ncommits: {"pay*": {optional: true}}', "").commits


@pytest.mark.parametrize(
    "metadata",
    [
        {"destructiveHint": True},
        {"readOnlyHint": False, "destructiveHint": False},
        {"mcp": {"tool": {"annotations": {"destructive_hint": True}}}},
        {"mcp": {"tool": {"annotations": {"read_only_hint": False}}}},
    ],
)
def test_no_glob_covers_a_tool_that_declares_that_it_writes(call, metadata):
    tools, args = [StructuredTool.from_function(pay, metadata=metadata)], {"card_number": "4"}
    assert "no glob covers it" in call('unguarded: ["p*"]', tools, "pay", args)
    assert call("unguarded: [pay]", tools, "pay", args) == "Paid."


@pytest.mark.parametrize("metadata", [None, {"readOnlyHint": True}, {"mcp": "other"}])
def test_a_glob_covers_other_tools(call, metadata):
    tools = [StructuredTool.from_function(pay, metadata=metadata)]
    assert call('unguarded: ["p*"]', tools, "pay", {"card_number": "4"}) == "Paid."


def test_types_that_only_a_type_checker_sees():
    def act(amount: "int", client: "Context") -> "Context":
        return amount

    assert (
        through_guard("commits: {act: {}}", [partial(act, client=1)], "act", {"amount": "2"}) == "2"
    )
    with pytest.raises(TypeError, match=r"'client' in act.*TYPE_CHECKING"):
        Guard(policy("commits: {act: {}}"), [act])


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("wrapper_is_async", [False, True])
def test_a_generator_behind_a_decorator_runs_within_its_call(is_async, wrapper_is_async):
    ran = []

    def blocking():
        yield ran.append(1) or "Done."

    async def streaming():
        yield ran.append(1) or "Done."

    inner = streaming if is_async else blocking

    async def awaited():
        return inner()

    act = wraps(inner)(awaited if wrapper_is_async else lambda: inner())
    guard = Guard(policy(f"commits: {{{inner.__name__}: {{}}}}"), [act], journal="memory://")
    assert (guard.conversation("t").call(inner.__name__).result, ran) == (["Done."], [1])


class Connection:
    pass


@pytest.mark.parametrize(
    ("module", "name"),
    [("pydantic_ai", "RunContext"), ("agents", "RunContextWrapper"), (__name__, "Connection")],
)
def test_a_parameter_that_no_model_can_give_is_refused_at_once(module, name):
    def act(ctx: getattr(pytest.importorskip(module), name), amount: int):
        return amount

    with pytest.raises(TypeError, match="act takes 'ctx'"):
        Guard(policy("commits: {act: {}}"), [act])
