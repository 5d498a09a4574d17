"""What a Pydantic AI message history shows: the user's words, the model's turns, past commits."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic_ai import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from episem_guard.evidence.events import key_of


def words_of(prompt: Any) -> str | None:
    """The text of a prompt, with a line for each part. None if it has no text."""
    parts = [prompt] if isinstance(prompt, str) else prompt
    texts = [p if isinstance(p, str) else p.content for p in parts if _is_text(p)]
    return "\n".join(texts) if texts else None


def _is_text(part: Any) -> bool:
    return isinstance(part, str) or getattr(part, "kind", None) == "text-content"


def prompts_in(message: ModelMessage) -> list[str | None]:
    """A request that answers tools may hold a tool's content in the form of a prompt."""
    if not isinstance(message, ModelRequest):
        return []
    if any(getattr(part, "tool_name", None) for part in message.parts):
        return []
    return [words_of(part.content) for part in message.parts if isinstance(part, UserPromptPart)]


def split(messages: Sequence[ModelMessage]) -> tuple[ModelResponse | None, Sequence[ModelMessage]]:
    """The model's last turn, and what has followed it."""
    for at in reversed(range(len(messages))):
        if isinstance(response := messages[at], ModelResponse):
            return response, messages[at + 1 :]
    return None, messages


def turn_of(messages: Sequence[ModelMessage]) -> tuple[str, bool]:
    """Name the model's last turn, as a resumed run will too. Says whether the name is its own.

    A history that a browser sent back has been built anew, and has only its length to go by.
    """
    response, _ = split(messages)
    if response is not None and response.run_id is not None:
        return key_of(response.run_id, response.timestamp.timestamp()), True
    return key_of(sum(isinstance(each, ModelResponse) for each in messages)), False


def call_in(response: ModelResponse | None, tool: str, call_id: str | None) -> ToolCallPart | None:
    calls = response.tool_calls if response else ()
    return next((c for c in calls if (c.tool_name, c.tool_call_id) == (tool, call_id)), None)


def returns_in(messages: Sequence[ModelMessage], outcome: str) -> Iterator[ToolReturnPart]:
    for message in messages:
        for part in message.parts:
            if isinstance(part, ToolReturnPart) and part.outcome == outcome:
                yield part


def commits_in(
    messages: Sequence[ModelMessage], is_commit: Callable[[ToolCallPart], bool]
) -> dict[str, Counter[str | None]]:
    """For each tool, the ids of the commits that have returned."""
    ids: dict[str, Counter[str | None]] = defaultdict(Counter)
    response = None
    for message in messages:
        response = message if isinstance(message, ModelResponse) else response
        for part in returns_in([message], "success"):
            if (call := call_in(response, part.tool_name, part.tool_call_id)) and is_commit(call):
                ids[call.tool_name][call.tool_call_id] += 1
    return ids
