"""Pydantic AI and the OpenAI Agents SDK as drivers: real agents, with scripted models.

Each call is a run of its own. A retry resumes the run as it was saved before the tool.
"""

import asyncio
import json
from uuid import uuid4

import agents
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolApproved, ToolDenied
from pydantic_ai.models.function import FunctionModel

from episem_guard.openai_agents import guard_agent
from episem_guard.pydantic_ai import GuardCapability
from tests.hosts.drivers import CONTEXT, Driver, Result

agents.set_tracing_disabled(True)


class PydanticAI(Driver):
    validates_first = True
    """The framework refuses arguments of the wrong type, and the guard never sees the call."""

    def __init__(self, policy, tools, **options):
        self.histories = {}
        super().__init__(policy, tools, **options)

    def start(self):
        guard = GuardCapability(self.policy, **self.options)
        self.agent = pydantic_ai.Agent(
            FunctionModel(self.done),
            tools=self.tools,
            capabilities=[guard],
            output_type=[str, DeferredToolRequests],
        )
        return guard

    @staticmethod
    async def done(messages, info):
        return pydantic_ai.ModelResponse([pydantic_ai.TextPart("Done.")])

    async def call(self, tool, args, *, thread="t", call_id=None, answer=None):
        call_id, options = call_id or uuid4().hex, {}
        is_resumed = (thread, call_id) in self.histories
        call = pydantic_ai.ToolCallPart(tool, args, call_id)
        made = pydantic_ai.ModelResponse([call], run_id=uuid4().hex, conversation_id=thread)
        saved = self.histories.setdefault(
            (thread, call_id), pydantic_ai.ModelMessagesTypeAdapter.dump_json([made])
        )
        if answer is not None and is_resumed:
            options["deferred_tool_results"] = DeferredToolResults(
                approvals={call_id: self.approval(answer)},
                metadata={call_id: {"reviewer": answer.get("reviewer")}},
            )
        history = pydantic_ai.ModelMessagesTypeAdapter.validate_json(saved)
        result = await self.agent.run(
            message_history=history, conversation_id=thread, deps=CONTEXT, **options
        )
        if isinstance(result.output, DeferredToolRequests):
            return Result("paused", result.output.metadata[call_id]["question"])
        (part,) = (p for m in result.new_messages() for p in m.parts if hasattr(p, "tool_name"))
        if part.outcome == "denied":
            return Result("withheld", f"rejected: {part.content}")
        text = part.content if isinstance(part.content, str) else json.dumps(part.content)
        return Result("ran" if part.outcome == "success" else "withheld", text)

    @staticmethod
    def approval(answer):
        if answer["type"] == "reject":
            return ToolDenied(answer["message"])
        return ToolApproved(override_args=answer.get("edited_action", {}).get("args"))

    async def hear(self, text, thread="t"):
        await self.agent.run(text, conversation_id=thread, deps=CONTEXT)


class OpenAIAgents(Driver):
    resumes_only_pauses = True
    """The SDK can make a call again only from a run that it has paused."""

    def __init__(self, policy, tools, **options):
        self.states = {}
        tools = [agents.function_tool(each, failure_error_function=None) for each in tools]
        super().__init__(policy, tools, **options)

    def start(self):
        agent = agents.Agent("clerk", tools=self.tools)
        self.agent = guard_agent(agent, self.policy, thread=lambda c: c["thread"], **self.options)
        return self.agent.guard

    async def run(self, given, thread, *steps):
        model = ScriptedModel([*steps, ModelStep(output=[assistant_message("Done.")])])
        context = None if isinstance(given, agents.RunState) else CONTEXT | {"thread": thread}
        config = agents.RunConfig(model=model, tracing_disabled=True)
        try:
            return await agents.Runner.run(self.agent, given, context=context, run_config=config)
        except agents.UserError as error:
            raise error.__cause__ or error from None

    async def call(self, tool, args, *, thread="t", call_id=None, answer=None):
        call_id = call_id or uuid4().hex
        if tool not in {each.name for each in self.tools}:
            return Result("withheld", "the model is not offered this tool")
        if saved := self.states.get((thread, call_id)):
            state = await agents.RunState.from_json(self.agent, json.loads(saved))
            await self.answer(state, answer)
            self.states[thread, call_id] = state.to_string()
            result = await self.run(state, thread)
        else:
            result = await self.run([], thread, [function_call(tool, args, call_id=call_id)])
        if result.interruptions:
            self.states[thread, call_id] = result.to_state().to_string()
            return Result("paused", self.guard.questions(thread)[-1].text)
        (item,) = (each for each in result.new_items if each.type == "tool_call_output_item")
        text = item.output if isinstance(item.output, str) else json.dumps(item.output)
        is_withheld = "was withheld" in text or "has not run" in text or "rejected" in text
        return Result("withheld" if is_withheld else "ran", text)

    async def answer(self, state, answer):
        if answer is None:
            return
        (item,) = state.get_interruptions()
        match answer["type"]:
            case "approve":
                state.approve(item)
            case "reject":
                state.reject(item, rejection_message=f"rejected: {answer['message']}")
            case "edit":
                await asyncio.to_thread(self.guard.answer, self.guard.questions()[-1].id, answer)

    async def hear(self, text, thread="t"):
        await self.run(text, thread)
