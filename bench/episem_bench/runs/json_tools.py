"""Tool calls through schema-constrained output, for models that have no native tool calling."""

import json
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call
from langchain_core.messages.utils import merge_message_runs
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool

FINISH = {
    "name": "finish",
    "description": "End your turn with a message to the user.",
    "parameters": {
        "type": "object",
        "properties": {"message": {"type": "string"}},
        "required": ["message"],
    },
}
INSTRUCTIONS = (
    'Answer with one JSON object and nothing else: {"tool": NAME, "arguments": {...}}. '
    "You will be shown the tool's result. The tools are:"
)


class JsonToolModel(BaseChatModel):
    """Wraps a chat model that takes an OpenAI-style `response_format`. One call a step."""

    model: BaseChatModel

    @property
    def _llm_type(self) -> str:
        return "json-tools"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(functions=[convert_to_openai_tool(tool)["function"] for tool in tools])

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        functions: Sequence[dict[str, Any]] = (),
        **_: Any,
    ) -> ChatResult:
        offered = [*functions, FINISH]
        reply = self.model.invoke(
            _as_plain_chat(messages, offered),
            # Callbacks see the wrapper's step; seeing this one too would count it twice.
            {"callbacks": []},
            # In the body itself, because the client's own option raises on a truncated reply.
            extra_body={"response_format": _response_format(offered)},
        )
        return ChatResult(generations=[ChatGeneration(message=as_tool_call(reply))])


def _response_format(functions: Sequence[dict[str, Any]]) -> dict[str, Any]:
    choices = [
        {
            "type": "object",
            "properties": {
                "tool": {"const": function["name"]},
                "arguments": {**function["parameters"], "additionalProperties": False},
            },
            "required": ["tool", "arguments"],
            "additionalProperties": False,
        }
        for function in functions
    ]
    return {"type": "json_schema", "json_schema": {"name": "step", "schema": {"anyOf": choices}}}


def _as_plain_chat(
    messages: Sequence[BaseMessage], functions: Sequence[dict[str, Any]]
) -> list[BaseMessage]:
    """Such a model's chat template knows no tool role, and may insist that turns alternate."""
    system = [message.text for message in messages if isinstance(message, SystemMessage)]
    catalogue = "\n".join([INSTRUCTIONS, *map(json.dumps, functions)])
    chat: list[BaseMessage] = [SystemMessage("\n\n".join([*system, catalogue]))]
    for message in messages:
        if isinstance(message, ToolMessage):
            chat.append(HumanMessage(f"Result of {message.name}: {message.text}"))
        elif isinstance(message, AIMessage):
            steps = [{"tool": c["name"], "arguments": c["args"]} for c in message.tool_calls]
            chat.append(AIMessage("\n".join(map(json.dumps, steps)) or message.text))
        elif not isinstance(message, SystemMessage):
            chat.append(message)
    return list(merge_message_runs(chat))


def as_tool_call(reply: AIMessage) -> AIMessage:
    step = AIMessage("", usage_metadata=reply.usage_metadata)
    step.response_metadata = reply.response_metadata
    call_id = f"call_{uuid4().hex[:12]}"
    try:
        chosen = json.loads(reply.text)
    except (ValueError, RecursionError):
        chosen = None
    match chosen:
        case {"tool": "finish", "arguments": {"message": str(message)}}:
            step.content = message
        case {"tool": str(name), "arguments": dict(arguments)}:
            step.tool_calls = [tool_call(name=name, args=arguments, id=call_id)]
        case _:
            step.invalid_tool_calls = [
                invalid_tool_call(name="step", args=reply.text, id=call_id, error="not a step")
            ]
    return step
