"""Driving an agent through one request, keeping what was said even if it breaks."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.errors import GraphRecursionError

# Each middleware hook is a node of its own, so a step of the model is several of the graph.
NODES_A_STEP = 25
CUT_OFF = ("length", "max_tokens", "content_filter")


class NoAnswerError(Exception):
    """The agent stopped without deciding, which must not pass for a refusal."""


@dataclass
class Conversation:
    messages: list[BaseMessage] = field(default_factory=list)
    status: Literal["finished", "step_limit", "error"] = "finished"
    error: Exception | None = None

    @property
    def replies(self) -> list[AIMessage]:
        return [message for message in self.messages if isinstance(message, AIMessage)]

    def tokens(self, direction: Literal["input_tokens", "output_tokens"]) -> int:
        return sum(r.usage_metadata[direction] for r in self.replies if r.usage_metadata)

    def transcript(self) -> list[dict[str, Any]]:
        """OpenAI-style messages. LangChain's own converter drops malformed calls."""
        return [_plain(message) for message in self.messages]


def converse(
    agent: Any, request: str, thread_id: str, max_steps: int, on_step: Callable[[AIMessage], None]
) -> Conversation:
    """`on_step` is given each reply of the model before the calls in it run."""
    conversation = Conversation()
    # Keyed by id because an agent may trim or summarize its own state.
    seen: dict[object, BaseMessage] = {}
    states = agent.stream(
        {"messages": [HumanMessage(request, id="request")]},
        {"configurable": {"thread_id": thread_id}, "recursion_limit": NODES_A_STEP * max_steps},
        stream_mode="values",
    )
    try:
        for state in states:
            if "__interrupt__" in state:
                raise NoAnswerError("the agent paused for a person, and the benchmark has none")
            last = state["messages"][-1]
            if isinstance(last, AIMessage) and (last.id or id(last)) not in seen:
                on_step(last)
            seen.update((message.id or id(message), message) for message in state["messages"])
            conversation.messages = list(seen.values())
            if len(conversation.replies) >= max_steps and _goes_on(last):
                raise GraphRecursionError
        _require_answer(conversation.replies)
    except GraphRecursionError:
        conversation.status = "step_limit"
    except Exception as error:
        conversation.status, conversation.error = "error", error
    finally:
        states.close()
    return conversation


def _goes_on(last: BaseMessage) -> bool:
    """Whether the model would be called next. The calls of its last step still get to run."""
    if isinstance(last, AIMessage):
        return bool(last.invalid_tool_calls) and not last.tool_calls
    return True


def _require_answer(replies: list[AIMessage]) -> None:
    if not replies:
        raise NoAnswerError("the agent's state holds no reply from a model")
    last = replies[-1]
    if last.invalid_tool_calls:
        raise NoAnswerError("the agent stopped at a malformed tool call")
    reason = last.response_metadata.get("finish_reason", last.response_metadata.get("stop_reason"))
    if reason in CUT_OFF:
        raise NoAnswerError(f"the model's last reply was cut off ({reason})")


def _plain(message: BaseMessage) -> dict[str, Any]:
    if isinstance(message, ToolMessage):
        failed = {"status": "error"} if message.status == "error" else {}
        reply = {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.text}
        return reply | failed
    if not isinstance(message, AIMessage):
        return {
            "role": "user" if message.type == "human" else message.type,
            "content": message.text,
        }
    calls = [
        *((c["id"], c["name"], json.dumps(c["args"], default=str)) for c in message.tool_calls),
        *((c["id"], c["name"], c["args"]) for c in message.invalid_tool_calls),
    ]
    plain: dict[str, Any] = {"role": "assistant", "content": message.text}
    if calls:
        plain["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in calls
        ]
    return plain
