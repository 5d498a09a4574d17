"""Each host behind one interface, so that one suite can hold them all to the same behaviour.

A driver takes a policy, plain functions and the guard's options. Its methods are coroutines, and a
blocking host runs in a thread.
"""

import asyncio
import inspect
from typing import NamedTuple
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from episem_guard import EvidenceGuard, Guard
from episem_guard.scripted import ScriptedModel

CONTEXT = {"org": "acme"}


class Result(NamedTuple):
    status: str
    """`ran`, `withheld` or `paused`. A repeat that gets the recorded reply counts as `ran`."""
    text: str
    """For the model or, if it is paused, for the person."""


class Driver:
    hears = True
    """The host can tell what the user said."""

    def __init__(self, policy, tools, **options):
        self.policy, self.tools, self.options = policy, tools, options
        self.guard = self.start()

    def start(self):
        raise NotImplementedError

    async def call(self, tool, args, *, thread="t", call_id=None, answer=None):
        """The same `call_id` is a retry. An `answer` goes to that call's question."""
        raise NotImplementedError

    async def hear(self, text, thread="t"):
        raise NotImplementedError

    async def restart(self):
        """Go on with a new worker, which shares only the journal."""
        self.guard.close()
        self.guard = self.start()

    async def close(self):
        self.guard.close()

    def receipts(self):
        return self.guard.receipts()

    @property
    def journal(self):
        return self.guard._shared.journal


class Python(Driver):
    def start(self):
        return Guard(self.policy, tools=self.tools, **self.options)

    async def call(self, tool, args, *, thread="t", call_id=None, answer=None):
        chat = self.guard.conversation(thread, context=CONTEXT)
        outcome = await self.send(chat, tool, args, call_id=call_id, answer=answer)
        if outcome.status == "repeated":
            return Result("withheld" if outcome.result is None else "ran", outcome.message)
        return Result(outcome.status, outcome.question or outcome.message)

    async def send(self, chat, *call, **options):
        return await asyncio.to_thread(chat.call, *call, **options)

    async def hear(self, text, thread="t"):
        self.guard.conversation(thread, context=CONTEXT).hear(text)


class AsyncPython(Python):
    async def send(self, chat, *call, **options):
        return await chat.acall(*call, **options)

    async def hear(self, text, thread="t"):
        await self.guard.conversation(thread, context=CONTEXT).ahear(text)


class LangChain(Driver):
    def __init__(self, policy, tools, **options):
        self.saver, self.made = InMemorySaver(), set()
        super().__init__(policy, [as_langchain_tool(each) for each in tools], **options)

    def start(self):
        return EvidenceGuard(self.policy, **self.options)

    def agent(self, *calls):
        def script(messages):
            return list(calls) if calls and not answer_to(calls[0]["id"], messages) else "Done."

        return create_agent(
            ScriptedModel(script), self.tools, middleware=[self.guard], checkpointer=self.saver
        )

    async def call(self, tool, args, *, thread="t", call_id=None, answer=None):
        call_id = call_id or uuid4().hex
        agent = self.agent({"name": tool, "args": args, "id": call_id})
        config, given = {"configurable": {"thread_id": thread}}, {"messages": []}
        if (thread, call_id) in self.made and answer is not None:
            given = Command(resume={"decisions": [answer]})
        elif (thread, call_id) in self.made:
            history = list(agent.get_state_history(config))
            before = next(each for each in history if each.next == ("tools",))
            config, given = config if before is history[0] else before.config, None
        self.made.add((thread, call_id))
        state = await self.send(agent, given, config)
        if "__interrupt__" in state:
            (action,) = state["__interrupt__"][0].value["action_requests"]
            return Result("paused", f"{action['description']} {action['args']}")
        message = answer_to(call_id, state["messages"])
        return Result("withheld" if message.status == "error" else "ran", message.text)

    async def send(self, agent, given, config):
        return await asyncio.to_thread(agent.invoke, given, config, context=CONTEXT)

    async def hear(self, text, thread="t"):
        config = {"configurable": {"thread_id": thread}}
        await self.send(self.agent(), {"messages": [("user", text)]}, config)


class AsyncLangChain(LangChain):
    async def send(self, agent, given, config):
        return await agent.ainvoke(given, config, context=CONTEXT)


def skip_unless_it_retries(host):
    if getattr(host.kind, "resumes_only_pauses", False):
        pytest.skip("this framework makes a call again only from a run that it has paused")


def as_langchain_tool(function):
    form = "coroutine" if inspect.iscoroutinefunction(function) else "func"
    return StructuredTool.from_function(**{form: function}, description=function.__name__)


def answer_to(call_id, messages):
    answers = (m for m in messages if isinstance(m, ToolMessage) and m.tool_call_id == call_id)
    return next(answers, None)


BLOCKING = [Python, LangChain]
ASYNC = [AsyncPython, AsyncLangChain]
