"""The two things that the guard takes from the conversation. Neither can count for a commit."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage

from episem_guard.guard.messages import is_withholding


def messages_of(state: Any) -> Sequence[Any]:
    if isinstance(state, list):
        return state
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {})
    for value in (fields.get("messages"), *fields.values()):
        if isinstance(value, list | tuple) and value and isinstance(value[-1], BaseMessage):
            return value
    return ()


def caller(messages: Sequence[Any], call: ToolCall) -> AIMessage | None:
    """The model's message that made the call."""
    last = next((m for m in reversed(messages) if isinstance(m, AIMessage)), None)
    return last if last and any(each["id"] == call["id"] for each in last.tool_calls) else None


def run_key(origin: str, message: AIMessage | None, call: ToolCall, task: str) -> str:
    """The same for every retry and resume of a call, and different for every other call.

    Providers reuse call ids, so the id of the message and the place in it count too.
    """
    place: list[Any] = [task]
    if message is not None and message.id:
        namesakes = [each for each in message.tool_calls if each["id"] == call["id"]]
        same = (
            position
            for position, each in enumerate(namesakes)
            if (each["name"], each["args"]) == (call["name"], call["args"])
        )
        place = [message.id, next(same, 0)]
    return hashlib.sha256(json.dumps([origin, call["id"], *place]).encode()).hexdigest()[:32]


def successful_calls(
    messages: Sequence[Any], tools: Container[str]
) -> dict[str, Counter[str | None]]:
    """For each of these tools, the ids of the calls that the conversation shows as successes."""
    successes: set[tuple[str, int, str]] = set()
    turn, names = 0, {}
    for message in messages:
        if isinstance(message, AIMessage):
            turn += 1
            names = {call["id"]: call["name"] for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and message.status != "error":
            name = message.name or names.get(message.tool_call_id)
            if name is not None and name in tools and not is_withholding(name, message.content):
                successes.add((name, turn, message.tool_call_id))
    ids: dict[str, Counter[str | None]] = defaultdict(Counter)
    for tool, _, call_id in successes:
        ids[tool][call_id] += 1
    return ids
