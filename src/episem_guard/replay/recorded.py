"""The tool calls and replies in one recorded message, whichever library wrote it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    FunctionMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_messages,
    messages_from_dict,
)

from episem_guard.evidence.returned import words_in
from episem_guard.replay.blocks import (
    Answer,
    CallOrReply,
    Missing,
    ToolRequest,
    UserTurn,
    as_content,
    as_identifier,
    missing_at,
    read_block,
    read_call,
)
from episem_guard.replay.limits import BrokenRecordError
from episem_guard.replay.unread import FORMATS, Unread, names_in

MAX_BLOCKS = 100_000

_KNOWN_KEYS = {
    *("role", "type", "id", "name", "status", "content", "refusal", "audio", "annotations"),
    *("tool_calls", "invalid_tool_calls", "function_call", "usage_metadata"),
}
_KEYS_THAT_REPEAT_CALLS = ("additional_kwargs", "response_metadata", "tool_call_chunks")
_SUMMARY_OPENINGS = (
    "Here is a summary of the conversation to date",
    "Summary of the conversation so far",
    "You are in the middle of a conversation that has been summarized",
    "This session is being continued from a previous conversation",
)
"""How frameworks begin a summary. A log of what the model was sent has lost any other mark."""


class Message(NamedTuple):
    events: list[CallOrReply]
    """In order, since a provider that runs a tool puts its reply in the same message."""
    unread: list[Unread]
    words: UserTurn | None = None
    is_assistants: bool = False
    missing: Missing | None = None


def read_message(raw: Any) -> Message:
    if isinstance(raw, list) and len(raw) == 2:
        raw = {"role": raw[0], "content": raw[1]}
    if not isinstance(raw, dict):
        raise BrokenRecordError(f"it should be an object in {FORMATS} form")
    # OpenAI's Responses API records these beside its messages, not inside them.
    if (events := read_block(raw)) is not None:
        return Message(events, [], missing=missing_at(raw))
    envelope = next((key for key in ("kwargs", "data") if "role" not in raw and key in raw), None)
    fields = raw[envelope] if envelope else raw
    if not isinstance(fields, dict):
        raise BrokenRecordError(f"its '{envelope}' should be an object")
    if isinstance(fields.get("content"), list) and len(fields["content"]) > MAX_BLOCKS:
        raise BrokenRecordError(f"it holds more than the limit of {MAX_BLOCKS:,} content blocks")
    listed = _listed_calls(fields)
    message = _converted(raw, envelope, fields, has_calls=bool(listed))
    is_assistants = isinstance(message, AIMessage)
    if isinstance(message, ToolMessage | FunctionMessage):
        events, unread, *_ = Message([_answer(message, fields)], [])
    else:
        events, unread, *_ = _read_blocks(fields, listed, is_assistants=is_assistants)
        unread += _unread_keys(fields, listed)
    # The host runs the listed calls once the message, with all that the provider ran, has ended.
    events += listed
    if not is_assistants and any(isinstance(event, ToolRequest) for event in events):
        raise BrokenRecordError("it has tool calls, but is not the assistant's")
    words = _words(message, fields, events) if isinstance(message, HumanMessage) else None
    return Message(events, unread, words, is_assistants, _missing(message, fields))


def _missing(message: BaseMessage, fields: dict[str, Any]) -> Missing | None:
    """The sign, if there is one, that a framework or a provider took earlier turns away."""
    if _was_cleared(message):
        return Missing("a call or a reply that was cleared")
    if isinstance(message, ToolMessage | FunctionMessage):
        return None
    text = words_in(as_content(fields.get("content"))) or ""
    if (
        message.additional_kwargs.get("lc_source") == "summarization"
        or text.startswith(_SUMMARY_OPENINGS)
        or isinstance(message, RemoveMessage)
    ):
        return Missing("a summary")
    return next(filter(None, map(missing_at, _blocks(fields))), None)


def _was_cleared(message: BaseMessage) -> bool:
    match message.response_metadata.get("context_editing"):
        case {"cleared": True} | {"cleared_tool_inputs": [_, *_]}:
            return True
    return False


def _words(
    message: HumanMessage, fields: dict[str, Any], events: list[CallOrReply]
) -> UserTurn | None:
    text = words_in(as_content(fields.get("content")))
    if events:
        # Anthropic's replies come in the user's role, and a host may put its own text beside them.
        return None if text is None else UserTurn(None)
    # Summaries, and what other middleware writes, name their source.
    if text is None or "lc_source" in message.additional_kwargs:
        return UserTurn(None)
    return UserTurn(text, may_be_a_tools="role" not in fields)


def _converted(
    raw: dict[str, Any], envelope: str | None, fields: dict[str, Any], *, has_calls: bool
) -> BaseMessage:
    """Both converters choose among LangChain's message classes, and import nothing a file names."""
    # They refuse a whole message for one unparsable call, so calls are read apart.
    kept = {key: value for key, value in fields.items() if not key.endswith("tool_calls")}
    if has_calls or _may_lack_content(fields):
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
        named = {**raw, **fields}
        found = [f"{key} {named[key]!r:.60}" for key in ("role", "type") if key in named]
        raise BrokenRecordError(
            f"it is not in {FORMATS} form (it has {' and '.join(found) or 'no role or type'});"
            " it needs a known role, content, and a tool_call_id if it is a tool's"
        ) from None


def _may_lack_content(fields: dict[str, Any]) -> bool:
    """OpenAI leaves it out of a refusal. Beside an unknown key, it may have been put there."""
    return fields.get("role") == "assistant" and all(
        key in _KNOWN_KEYS for key, value in fields.items() if value
    )


def _listed_calls(fields: dict[str, Any]) -> list[ToolRequest]:
    for holder in (fields, fields.get("additional_kwargs")):
        if isinstance(holder, dict):
            calls = [*_list(holder, "tool_calls"), *_list(holder, "invalid_tool_calls")]
            if legacy := holder.get("function_call"):
                calls = calls or [legacy]
            if calls:
                return [read_call(call) for call in calls]
    return []


def _list(holder: dict[str, Any], key: str) -> list[Any]:
    entries = holder.get(key) or []
    if not isinstance(entries, list):
        raise BrokenRecordError(f"its '{key}' should be a list")
    return entries


def _read_blocks(
    fields: dict[str, Any], listed: list[ToolRequest], *, is_assistants: bool
) -> Message:
    """LangChain keeps a provider's blocks beside its own list of the same calls."""
    known = {(request.tool, request.call_id) for request in listed}
    known_ids = {request.call_id for request in listed}
    message = Message([], [])
    for block in _blocks(fields):
        if is_assistants and not listed and "type" not in block:
            raise BrokenRecordError(f"it has a block with no type, so it is not in {FORMATS} form")
        if (events := read_block(block)) is not None:
            message.events.extend(
                event for event in events if (event.tool, event.call_id) not in known
            )
        elif not listed or known_ids.isdisjoint(names_in(block)):
            message.unread.append(Unread(f"its block of type {block.get('type')!r:.60}", block))
    return message


def _blocks(fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    # LangChain's `v0` output keeps here what OpenAI ran itself.
    extra = fields.get("additional_kwargs")
    outputs = _list(extra, "tool_outputs") if isinstance(extra, dict) else []
    content = fields.get("content")
    for part in (*outputs, *(content if isinstance(content, list) else [content])):
        match part:
            case {"type": "non_standard", "value": dict() as block} | (dict() as block):
                yield block


def _unread_keys(fields: dict[str, Any], listed: list[ToolRequest]) -> Iterator[Unread]:
    for key, value in fields.items():
        if key in _KNOWN_KEYS or not value:
            continue
        if key == "additional_kwargs" and isinstance(value, dict):
            rest: Any = {name: item for name, item in value.items() if name != "tool_outputs"}
        else:
            rest = value
        copies = {request.tool for request in listed} if key in _KEYS_THAT_REPEAT_CALLS else ()
        yield Unread(f"its key {key!r:.60}", {key: rest}, copies)


def _answer(message: ToolMessage | FunctionMessage, fields: dict[str, Any]) -> Answer:
    # The content is taken as recorded: the converters would turn an object into its repr.
    content = as_content(fields.get("content"))
    if isinstance(message, FunctionMessage):
        return Answer(message.name, None, content)
    artifact = message.artifact
    if isinstance(artifact, dict) and artifact.get("type") == "not_implemented":
        artifact = None  # What `dumpd` leaves of an object that it cannot serialize.
    is_error = message.status == "error" or bool(fields.get("is_error"))
    return Answer(message.name, as_identifier(message.tool_call_id), content, artifact, is_error)
