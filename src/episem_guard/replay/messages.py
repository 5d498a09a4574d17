"""The tool calls and replies in one recorded message, whichever library wrote it."""

import json
from typing import Any, NamedTuple

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    FunctionMessage,
    ToolMessage,
    convert_to_messages,
    messages_from_dict,
)

from episem_guard.replay.records import BrokenRecordError
from episem_guard.values import UnreadableError, plain

_CALL_BLOCKS = ("tool_use", "tool_call", "invalid_tool_call", "function_call")
_ARGUMENT_KEYS = ("arguments", "args", "input")
_FORMATS = "OpenAI, Anthropic or serialized LangChain"


class Request(NamedTuple):
    tool: str
    call_id: str | None
    args: dict[str, Any]
    problem: str | None = None
    """Why the arguments cannot be read."""


class Answer(NamedTuple):
    tool: str | None
    call_id: str | None
    content: Any
    artifact: Any = None
    is_error: bool = False


def read_message(raw: Any) -> tuple[list[Request], list[Answer]]:
    if isinstance(raw, list) and len(raw) == 2:
        raw = {"role": raw[0], "content": raw[1]}
    if not isinstance(raw, dict):
        raise BrokenRecordError(f"it should be an object in {_FORMATS} form")
    # OpenAI's Responses API records these beside its messages, not inside them.
    match raw.get("type"):
        case "function_call":
            return [_request(raw)], []
        case "function_call_output":
            return [], [Answer(None, _identifier(raw.get("call_id")), raw.get("output"))]
        case "reasoning":
            return [], []
    envelope = next((key for key in ("kwargs", "data") if "role" not in raw and key in raw), None)
    fields = raw[envelope] if envelope else raw
    if not isinstance(fields, dict):
        raise BrokenRecordError(f"its '{envelope}' should be an object")
    requests = _requests(fields)
    message = _converted(raw, envelope, fields, has_calls=bool(requests))
    if isinstance(message, AIMessage):
        return requests + _requests_in_content(fields, requests), []
    if requests:
        raise BrokenRecordError("it has tool calls, but is not the assistant's")
    return [], _answers(message, fields)


def _converted(
    raw: dict[str, Any], envelope: str | None, fields: dict[str, Any], *, has_calls: bool
) -> BaseMessage:
    """Both converters choose among LangChain's message classes, and import nothing a file names."""
    # They refuse a whole message for one unparsable call, so calls are read apart.
    kept = {key: value for key, value in fields.items() if not key.endswith("tool_calls")}
    if has_calls:
        kept.setdefault("content", "")
    if isinstance(kept.get("content"), dict):
        kept["content"] = [kept["content"]]
    try:
        if envelope == "data" or str(kept.get("type")).endswith("Chunk"):
            kind = (raw if envelope == "data" else kept)["type"]
            return messages_from_dict([{"type": kind, "data": kept}])[0]
        return convert_to_messages([{**raw, envelope: kept} if envelope else kept])[0]
    except Exception:
        # Their errors are of many types, and quote the whole message.
        raise BrokenRecordError(
            f"it is not in {_FORMATS} form; it needs a known role, content,"
            " and a tool_call_id if it is a tool's"
        ) from None


def _requests(fields: dict[str, Any]) -> list[Request]:
    for holder in (fields, fields.get("additional_kwargs")):
        if isinstance(holder, dict):
            calls = [*_listed(holder, "tool_calls"), *_listed(holder, "invalid_tool_calls")]
            if legacy := holder.get("function_call"):
                calls = calls or [legacy]
            if calls:
                return [_request(call) for call in calls]
    return []


def _listed(holder: dict[str, Any], key: str) -> list[Any]:
    calls = holder.get(key) or []
    if not isinstance(calls, list):
        raise BrokenRecordError(f"its '{key}' should be a list")
    return calls


def _requests_in_content(fields: dict[str, Any], listed: list[Request]) -> list[Request]:
    """LangChain keeps a provider's blocks beside its own list of the same calls."""
    blocks = _blocks(fields)
    if not listed and any("type" not in block for block in blocks):
        raise BrokenRecordError(f"it has a block with no type, so it is not in {_FORMATS} form")
    known = {request.call_id for request in listed}
    requests = (_request(block) for block in blocks if block.get("type") in _CALL_BLOCKS)
    return [request for request in requests if request.call_id not in known]


def _request(call: Any) -> Request:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise BrokenRecordError("one of its tool calls has no name")
    tool, call_id = function["name"], _identifier(call.get("call_id", call.get("id")))
    args: Any = next((function[key] for key in _ARGUMENT_KEYS if key in function), {})
    try:
        if isinstance(args, str):
            args = json.loads(args or "{}", strict=False)
        if isinstance(args, dict):
            return Request(tool, call_id, plain(args))
        problem = "they are not a JSON object"
    except UnreadableError as error:
        problem = str(error)
    except (ValueError, RecursionError):
        problem = "they are not valid JSON"
    return Request(tool, call_id, {}, problem)


def _answers(message: BaseMessage, fields: dict[str, Any]) -> list[Answer]:
    # The content is taken as recorded: the converters would turn an object into its repr.
    if isinstance(message, FunctionMessage):
        return [Answer(message.name, None, fields.get("content"))]
    if isinstance(message, ToolMessage):
        artifact = message.artifact
        if isinstance(artifact, dict) and artifact.get("type") == "not_implemented":
            artifact = None  # What `dumpd` leaves of an object that it cannot serialize.
        is_error = message.status == "error" or bool(fields.get("is_error"))
        call_id = _identifier(message.tool_call_id)
        return [Answer(message.name, call_id, fields.get("content"), artifact, is_error)]
    return [
        Answer(
            None,
            _identifier(block.get("tool_use_id")),
            block.get("content"),
            is_error=bool(block.get("is_error")),
        )
        for block in _blocks(fields)
        if block.get("type") == "tool_result"
    ]


def _blocks(fields: dict[str, Any]) -> list[dict[str, Any]]:
    content = fields.get("content")
    return [part for part in content if isinstance(part, dict)] if type(content) is list else []


def _identifier(value: Any) -> str | None:
    return (str(value) or None) if isinstance(value, str | int) else None
