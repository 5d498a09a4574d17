"""A tool's function gets what LangChain alone would give it, and that is what is judged."""

import asyncio
from functools import wraps
from typing import Annotated, Any

import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool
from pydantic import BaseModel, ConfigDict, Field, computed_field, model_serializer

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call

POLICY = Policy.parse("""
version: 2
name: same
commits:
  send: {rules: {is_small: "!has(args.size) || args.size < 10"}}
""")


class Part(BaseModel):
    name: str


class Aliased(BaseModel):
    size: int = Field(alias="bytes")
    note: str = "none"


class Excluded(BaseModel):
    size: int
    note: str = Field("none", exclude=True)


class Computed(BaseModel):
    size: int
    note: str = "none"

    @computed_field
    def double(self) -> int:
        return 2 * self.size


class Serialized(BaseModel):
    size: int
    note: str = "none"

    @model_serializer
    def without_the_note(self):
        return {"size": self.size}


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    size: int


class Doubling(StructuredTool):
    def _parse_input(self, tool_input, tool_call_id):
        return {"size": 2 * super()._parse_input(tool_input, tool_call_id)["size"]}


class Noting(StructuredTool):
    def _run(self, size: int, **_: Any):
        return self.func(size, note="from the class")

    async def _arun(self, size: int, **_: Any):
        return self._run(size)


def noted(size: int, note: str = "the function's"):
    return repr((size, note))


def nested(size: int, parts: list[Part], tags: Annotated[list[str], Field(default_factory=list)]):
    return repr((size, parts, tags))


def with_config(size: int, settings: RunnableConfig):
    return repr((size, settings["configurable"]["thread_id"]))


def with_callbacks(size: int, callbacks=None):
    return repr((size, callbacks is not None))


def with_manager(size: int, run_manager=None):
    return repr((size, run_manager is not None))


def with_call_id(size: int, call_id: Annotated[str, InjectedToolCallId]):
    return repr((size, bool(call_id)))


def with_any(**given):
    return repr(given)


CASES = {
    "default": (noted, {}, {"size": "3"}),
    "stray": (noted, {}, {"size": 3, "note": "hi", "other": 1}),
    "nested": (nested, {}, {"size": 3, "parts": [{"name": "a"}]}),
    "config": (with_config, {}, {"size": 3}),
    "callbacks": (with_callbacks, {}, {"size": 3}),
    "manager": (with_manager, {}, {"size": 3}),
    "call id": (with_call_id, {}, {"size": 3}),
    "alias": (noted, {"args_schema": Aliased}, {"bytes": 3}),
    "excluded": (noted, {"args_schema": Excluded}, {"size": 3, "note": "hi"}),
    "computed": (noted, {"args_schema": Computed}, {"size": 3}),
    "serializer": (noted, {"args_schema": Serialized}, {"size": 3, "note": "hi"}),
    "extras": (with_any, {"args_schema": Open}, {"size": 3, "other": 1}),
    "own parsing": (noted, {"kind": Doubling}, {"size": 3}),
    "own body": (noted, {"kind": Noting}, {"size": 3}),
}


def reply(function, options, args, is_async, *middleware):
    @wraps(function)
    async def awaited(*given, **named):
        return function(*given, **named)

    options = {"name": "send", "description": "Send.", "coroutine": awaited} | options
    send = options.pop("kind", StructuredTool).from_function(function, **options)
    agent = create_agent(ScriptedModel([call("send", **args)]), [send], middleware=middleware)
    request = {"messages": [("user", "Send it.")]}, {"configurable": {"thread_id": "1"}}
    state = asyncio.run(agent.ainvoke(*request)) if is_async else agent.invoke(*request)
    return state["messages"][-2]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_the_function_gets_what_it_would_get_without_the_guard(case, is_async):
    guard = EvidenceGuard(POLICY, journal="memory://")
    bare, guarded = reply(*CASES[case], is_async), reply(*CASES[case], is_async, guard)
    assert (bare.status, guarded.content) == ("success", bare.content)
    assert [receipt.outcome for receipt in guard.receipts()] == ["executed"]


class TwoForms(BaseTool):
    name: str = "send"
    description: str = "Send."

    def _run(self, size: int = 1):
        return f"sent {size}"

    async def _arun(self, size: int = 999):
        return f"sent {size}"


def with_json_schema(own, **declared):
    def send(size=own):
        return f"sent {size}"

    schema = {"type": "object", "properties": {"size": {"type": "integer", **declared}}}
    return StructuredTool(name="send", description="Send.", func=send, args_schema=schema)


@pytest.mark.parametrize(
    ("send", "args", "answer"),
    [
        (TwoForms(), {}, "two defaults for size"),
        (TwoForms(), {"size": 2}, "sent 2"),
        (with_json_schema(999, default=1), {}, "two defaults for size"),
        (with_json_schema(999, default=1), {"size": 2}, "sent 2"),
        (with_json_schema(999), {}, "Broken rule: is_small"),
        (with_json_schema(2), {}, "sent 2"),
        (with_json_schema(2, default=2), {}, "sent 2"),
        (with_json_schema(None, default=2), {}, "sent None"),
    ],
)
def test_the_default_that_is_judged_is_the_functions(send, args, answer):
    guard = EvidenceGuard(POLICY, journal="memory://")
    agent = create_agent(ScriptedModel([call("send", **args)]), [send], middleware=[guard])
    state = asyncio.run(agent.ainvoke({"messages": [("user", "Send it.")]}))
    assert answer in state["messages"][-2].text


def test_tools_that_share_a_function_each_have_their_own_async_default():
    def send(size: int = 1):
        return f"sent {size}"

    def answer_with(default):
        async def asend(size: int = default):
            return f"sent {size}"

        schema = {"type": "object", "properties": {"size": {"type": "integer"}}}
        tool = StructuredTool(
            name="send", description="Send.", func=send, coroutine=asend, args_schema=schema
        )
        guard = EvidenceGuard(POLICY, journal="memory://")
        agent = create_agent(ScriptedModel([call("send")]), [tool], middleware=[guard])
        return asyncio.run(agent.ainvoke({"messages": [("user", "Send it.")]}))["messages"][-2].text

    assert answer_with(1) == "sent 1"
    assert "two defaults for size" in answer_with(999)
