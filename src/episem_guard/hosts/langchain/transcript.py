"""What the guard takes from the messages in graph state. None of it can count for a commit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
)

from episem_guard.evidence.replies import Reply
from episem_guard.evidence.secrets import may_be_same
from episem_guard.guard.idempotency import key_of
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
    return key_of(origin, call["id"], *place)


def successful_calls(
    messages: Sequence[Any], is_commit: Callable[[str, dict[str, Any]], bool]
) -> dict[str, Counter[str | None]]:
    """For each commit, the ids of the calls that the conversation shows as successes."""
    successes: set[tuple[str, int, str]] = set()
    turn = 0
    calls: dict[str | None, ToolCall] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            turn += 1
            calls = {call["id"]: call for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and message.status != "error":
            call = calls.get(message.tool_call_id) or ToolCall(name="", args={}, id=None)
            name = message.name or call["name"]
            if is_commit(name, call["args"]) and not is_withholding(name, message.content):
                successes.add((name, turn, message.tool_call_id))
    ids: dict[str, Counter[str | None]] = defaultdict(Counter)
    for tool, _, call_id in successes:
        ids[tool][call_id] += 1
    return ids


def may_be_users(message: Any) -> bool:
    """LangChain marks the messages that its middleware writes, and the guard those of tools."""
    return is_human(message) and "lc_source" not in message.additional_kwargs


def is_human(message: Any) -> bool:
    is_chat = isinstance(message, ChatMessage)
    return message.role in ("user", "human") if is_chat else isinstance(message, HumanMessage)


def is_first(messages: Sequence[Any], tools: Container[str], kept: Reply) -> bool:
    """False if an earlier turn than that of `kept` has another successful call of these tools."""
    calls: dict[str | None, ToolCall] = {}
    first, is_later_turn = None, False
    for message in messages:
        if isinstance(message, AIMessage):
            calls = {call["id"]: call for call in message.tool_calls if call["name"] in tools}
            own = calls.get(kept.call_id)
            if (
                own
                and own["name"] == kept.tool
                and any(may_be_same(args, own["args"]) for args in (kept.asked, kept.args))
            ):
                return not is_later_turn or first == (own["name"], own["args"])
        elif isinstance(message, ToolMessage) and message.status != "error":
            if first is None and (call := calls.get(message.tool_call_id)):
                first = call["name"], call["args"]
        elif first is not None and is_human(message):
            is_later_turn = True
    return True


def is_latest(messages: Sequence[Any], message_id: str | None, text: Any) -> bool:
    """False if a later message, as from `update_state`, could be the user's."""
    last = next(filter(may_be_users, reversed(messages)), None)
    return last is None or last.id == message_id or last.text == text
