"""A whole conversation with a real agent of either framework, whose model is scripted.

A turn of the script is a list of calls, each `(tool, args)` or `(tool, args, id)`. When the script
has run out, the model says "Done.".
"""

import json
from uuid import uuid4

import agents
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolDenied
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from episem_guard import Policy
from episem_guard.openai_agents import guard_agent
from episem_guard.pydantic_ai import GuardCapability

agents.set_tracing_disabled(True)
PAUSED = "<paused>"


class Script:
    """`told` has the tools' replies in the model's latest request."""

    def __init__(self, *turns):
        self.turns, self.told = list(turns), []

    def _next(self):
        calls = self.turns.pop(0) if self.turns else []
        return [(*call, uuid4().hex)[:3] for call in calls]

    def for_pydantic_ai(self):
        def calls(messages):
            parts = (p for m in messages if m.kind == "request" for p in m.parts)
            self.told = [str(p.content) for p in parts if getattr(p, "tool_name", None)]
            return self._next()

        async def whole(messages, info):
            parts = [pydantic_ai.ToolCallPart(*call) for call in calls(messages)]
            return pydantic_ai.ModelResponse(parts or [pydantic_ai.TextPart("Done.")])

        async def stream(messages, info):
            yield {
                number: DeltaToolCall(tool, _as_text(args), tool_call_id=name)
                for number, (tool, args, name) in enumerate(calls(messages))
            } or "Done."

        return FunctionModel(whole, stream_function=stream)

    def for_openai_agents(self):
        def respond(request):
            replies = (each for each in request.input if each.get("type") == "function_call_output")
            self.told = [str(each["output"]) for each in replies]
            calls = [function_call(t, _as_text(args), call_id=n) for t, args, n in self._next()]
            return calls or [assistant_message("Done.")]

        return ScriptedModel([ModelStep.respond(respond)] * 20)


def _as_text(args):
    return args if isinstance(args, str) else json.dumps(args)


class Chat:
    """`say` and `resume` give the run's output, or `PAUSED`."""

    def __init__(self, policy, tools, *, streams=False, agent=None, **options):
        self.script, self.streams, self.history = Script(), streams, []
        self.context = {"org": "acme", "user_id": "u_1", "thread": "t"}
        self.start(policy and Policy.parse(policy), tools, agent or {}, options)

    @property
    def told(self):
        return self.script.told

    def outcomes(self):
        return [receipt.outcome for receipt in self.guard.receipts()]


class PydanticChat(Chat):
    def start(self, policy, tools, agent, options):
        self.guard = policy and GuardCapability(policy, **options)
        self.agent = pydantic_ai.Agent(
            self.script.for_pydantic_ai(),
            tools=tools,
            capabilities=[self.guard] if policy else [],
            **{"output_type": [str, DeferredToolRequests]} | agent,
        )

    @staticmethod
    def needing_approval(function):
        return pydantic_ai.Tool(function, requires_approval=True)

    async def say(self, text, *turns, **options):
        self.script.turns += turns
        options |= {"message_history": self.history, "conversation_id": "t", "deps": self.context}
        if self.streams:
            async with self.agent.run_stream(text, **options) as result:
                self.output = await result.get_output()
        else:
            self.output = (result := await self.agent.run(text, **options)).output
        self.history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(
            result.all_messages_json()
        )
        return PAUSED if isinstance(self.output, DeferredToolRequests) else self.output

    async def resume(self, approves=None, *turns):
        if approves is None:
            return await self.say(None, *turns)
        answer = True if approves else ToolDenied("Not today.")
        approvals = {call.tool_call_id: answer for call in self.output.approvals}
        results = DeferredToolResults(approvals=approvals)
        return await self.say(None, *turns, deferred_tool_results=results)

    async def run_apart(self, prompt):
        """As a tool of another agent's would run this one."""
        return (await self.agent.run(prompt, conversation_id="t", deps=self.context)).output


class OpenAIChat(Chat):
    def start(self, policy, tools, agent, options):
        tools = [agents.function_tool(t) if type(t).__name__ == "function" else t for t in tools]
        self.agent = agents.Agent(
            **{"name": "clerk"} | agent, model=self.script.for_openai_agents(), tools=tools
        )
        if policy:
            self.agent = guard_agent(self.agent, policy, thread=lambda c: c["thread"], **options)
            self.guard = self.agent.guard

    @staticmethod
    def needing_approval(function):
        return agents.function_tool(function, needs_approval=True)

    async def say(self, text, *turns, **options):
        given = [*self.history, {"role": "user", "content": text}]
        return await self.run(given, turns, context=self.context, **options)

    async def resume(self, approves=None, *turns, **options):
        state = await agents.RunState.from_json(self.agent, self.result.to_state().to_json())
        for item in state.get_interruptions() if approves is not None else ():
            if approves:
                state.approve(item, **options)
            else:
                state.reject(item, rejection_message="Not today.")
        return await self.run(state, turns)

    async def run(self, given, turns=(), **options):
        self.script.turns += turns
        if self.streams:
            self.result = agents.Runner.run_streamed(self.agent, given, **options)
            async for _ in self.result.stream_events():
                pass
        else:
            self.result = await agents.Runner.run(self.agent, given, **options)
        self.history = self.result.to_input_list()
        return PAUSED if self.result.interruptions else self.result.final_output

    async def run_apart(self, prompt):
        return (await agents.Runner.run(self.agent, prompt, context=self.context)).final_output
