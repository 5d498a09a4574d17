"""One tool call or reply, in each form that a content block or a Responses item can take."""

from typing import Any, NamedTuple

from episem_guard.data.values import UnreadableError, plain
from episem_guard.replay.limits import BrokenRecordError, embedded_json

_CALLS = ("tool_use", "mcp_tool_use", "tool_call", "invalid_tool_call", "function_call")
_ARGUMENT_KEYS = ("arguments", "args", "input")
_OUTPUT_KEYS = ("content", "output", "outputs", "results", "result")
_BOOKKEEPING_KEYS = ("type", "id", "call_id", "status", "index")
_ANSWERED_IN_PLACE = ("web_search", "file_search", "code_interpreter", "image_generation")
_ANSWERED_APART = ("computer", "shell", "local_shell", "apply_patch", "tool_search")
_OPENAI_BUILT_INS = {f"{name}_call": name for name in (*_ANSWERED_IN_PLACE, *_ANSWERED_APART)}
_IN_PLACE_OF_TURNS = ("compaction", "compaction_summary", "remove")
# Some of these name a tool, but none runs it: an approved request is followed by its `mcp_call`.
_WITHOUT_CALLS = (
    *("reasoning", "additional_tools", *_IN_PLACE_OF_TURNS),
    *("mcp_list_tools", "mcp_approval_request", "mcp_approval_response"),
)
_TEXT_ARGUMENT = "__arg1"
"""LangChain's name for the input of a custom tool, which is free text."""


class ToolRequest(NamedTuple):
    tool: str
    call_id: str | None
    args: dict[str, Any]
    problem: str | None = None
    """Why the arguments cannot be read."""
    is_built_in: bool = False
    """The provider's own tool, such as its web search, which a policy need not classify."""


class Answer(NamedTuple):
    tool: str | None
    call_id: str | None
    content: Any
    artifact: Any = None
    is_error: bool = False


class UserTurn(NamedTuple):
    """A message in the user's role."""

    text: str | None
    """None if it has no text, or someone else may have written it."""
    may_be_a_tools: bool = False
    """In LangChain, a tool can add such a message beside its reply."""


class Missing(NamedTuple):
    """Turns that happened here, and that the record does not hold."""

    sign: str
    """What shows it."""


CallOrReply = ToolRequest | Answer


def read_block(block: dict[str, Any]) -> list[CallOrReply] | None:
    """None if the block is in no form that is known here."""
    kind = block.get("type")
    if not isinstance(kind, str):
        return None
    if kind in _CALLS or kind == "custom_tool_call":
        return [read_call(block)]
    if kind == "mcp_call":
        return [read_call(block), _answer(block)]
    if kind in ("server_tool_use", "server_tool_call"):
        return [_server_call(block)]
    if name := _OPENAI_BUILT_INS.get(kind):
        request = _built_in_call(name, block)
        return [request, _answer(block)] if name in _ANSWERED_IN_PLACE else [request]
    if kind.endswith(("tool_result", "_call_output")) or kind == "tool_search_output":
        return [_answer(block)]
    return [] if kind in _WITHOUT_CALLS else None


def missing_at(block: dict[str, Any]) -> Missing | None:
    """Whether this block or item stands for turns that are not in the record."""
    kind = block.get("type")
    return Missing(f"an item of type {kind}") if kind in _IN_PLACE_OF_TURNS else None


def read_call(call: Any) -> ToolRequest:
    fields = call.get("function") or call.get("custom") or call if isinstance(call, dict) else None
    if not isinstance(fields, dict) or not isinstance(fields.get("name"), str):
        raise BrokenRecordError("one of its tool calls has no name")
    args: Any = next((fields[key] for key in _ARGUMENT_KEYS if key in fields), {})
    if call.get("type") in ("custom", "custom_tool_call"):
        args = {_TEXT_ARGUMENT: args}
    elif args == {}:
        # A streamed Anthropic block keeps its arguments here.
        args = fields.get("partial_json") or {}
    return _request(fields["name"], _call_id(call), args)


def as_identifier(value: Any) -> str | None:
    return (str(value) or None) if isinstance(value, str | int) else None


def as_content(content: Any) -> Any:
    """A reply, with the Responses API's text parts as the text blocks that the guard unwraps."""
    if type(content) is not list:
        return content
    return [
        {**part, "type": "text"}
        if type(part) is dict and part.get("type") in ("input_text", "output_text")
        else part
        for part in content
    ]


def _server_call(block: dict[str, Any]) -> ToolRequest:
    if block.get("name") != "remote_mcp":
        return read_call(block)._replace(is_built_in=True)
    # LangChain moves the tool's name to `extras`, with arguments that it could not parse.
    extras = block.get("extras")
    if not isinstance(extras, dict):
        extras = {}
    args = block.get("args") or extras.get("arguments") or extras.get("partial_json") or {}
    return read_call({"name": extras.get("tool_name"), "id": block.get("id"), "args": args})


def _built_in_call(name: str, item: dict[str, Any]) -> ToolRequest:
    args = item.get("action") or {
        key: value for key, value in item.items() if key not in (*_BOOKKEEPING_KEYS, *_OUTPUT_KEYS)
    }
    return _request(name, _call_id(item), args)._replace(is_built_in=True)


def _request(tool: str, call_id: str | None, args: Any) -> ToolRequest:
    try:
        if isinstance(args, str):
            args = embedded_json(args or "{}", strict=False)
        if isinstance(args, dict):
            return ToolRequest(tool, call_id, plain(args))
        problem = "they are not a JSON object"
    except UnreadableError as error:
        problem = str(error)
    except (ValueError, RecursionError):
        problem = "they are not valid JSON"
    return ToolRequest(tool, call_id, {}, problem)


def _answer(block: dict[str, Any]) -> Answer:
    content = next((block[key] for key in _OUTPUT_KEYS if key in block), None)
    content = block.get("error") if content is None else content
    has_ended_well = block.get("status") in (None, "completed", "success")
    is_error = bool(block.get("is_error") or block.get("error")) or not has_ended_well
    return Answer(None, _call_id(block), as_content(content), is_error=is_error)


def _call_id(block: dict[str, Any]) -> str | None:
    keys = ("tool_use_id", "tool_call_id", "call_id", "id")
    return next(filter(None, (as_identifier(block.get(key)) for key in keys)), None)
