"""What a tool gave, copied out of its envelope and not yet parsed.

Envelopes are known by their shape, so that neither LangChain nor an MCP library is imported.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from episem_guard.data.stored import from_stored, to_stored
from episem_guard.data.values import BYTES_PER_VALUE, MAX_TEXT, UnreadableError, plain_with_size
from episem_guard.evidence.records import Reason

ERROR_STATUS = "tool_error"
"""The `error.type` of a reply with an error status, which has no exception to name it."""
STRUCTURED = "structured_content"
"""The artifact's one key where it holds MCP's structured content, as in LangChain's adapters."""

_MCP_BLOCK_TYPES = ("text", "image", "audio", "resource", "resource_link")
_BLOCK_TYPES = (*_MCP_BLOCK_TYPES, "image_url", "video", "file", "document")
_MCP_KEYS = frozenset(
    {"content", "structuredContent", "isError", "_meta", "resultType"}
    | {STRUCTURED, "is_error", "meta", "result_type"}
)
_MCP_CLASSES = ("CallToolResult", "ToolResult")


class Problem(NamedTuple):
    """Why there is no value."""

    reason: Reason
    detail: str


class Returned(NamedTuple):
    content: Any = None
    artifact: Any = None
    error: dict[str, str] | None = None
    """`{type, message}` of the tool's exception, or of a reply with an error status."""
    problem: Problem | None = None
    """Why there is nothing to read, whatever the policy says."""
    size: int = 0
    """Roughly the bytes that it takes, with what reading it adds."""

    @property
    def failed(self) -> bool:
        return self.error is not None or (
            self.problem is not None and self.problem.reason == "failed"
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "content": to_stored(self.content),
            "artifact": to_stored(self.artifact),
            "error": self.error,
            "problem": self.problem and list(self.problem),
            "size": self.size,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Returned":
        content, artifact = from_stored(data["content"]), from_stored(data["artifact"])
        problem = data["problem"] and Problem(*data["problem"])
        return cls(content, artifact, data["error"], problem, data["size"])


NO_REPLY = Returned(problem=Problem("failed", "the call timed out, or ended without a reply"))
NO_CONTENT = Problem(
    "omitted",
    "the reply has no content, which is how MCP sends both None and an empty list; declare the"
    " tool's return type or, if it never returns None, give the source `on_empty: '[]'`",
)
_NO_MESSAGE = Returned(problem=Problem("omitted", "the tool returned no message for this call"))


def capture(result: Any, *, call_id: str | None = None) -> Returned:
    """A tool's return value or exception. `call_id` picks the message out of a `Command`."""
    try:
        return _capture(result, call_id)
    except Exception as error:
        return _unreadable(error)


def capture_message(content: Any, artifact: Any = None, *, is_error: bool = False) -> Returned:
    """The parts of a message, or of a content-and-artifact pair. Here `[]` is no content."""
    is_empty = type(content) is list and not content
    try:
        returned = _copied(None if is_empty else content, artifact)
    except Exception as error:
        return NO_REPLY if is_error else _unreadable(error)
    if is_error:
        texts = texts_in(returned.content) or [str(returned.content or "")]
        error_status = {"type": ERROR_STATUS, "message": "\n".join(texts)}
        return Returned(returned.content, returned.artifact, error_status, size=returned.size)
    return Returned(problem=NO_CONTENT) if is_empty and artifact is None else returned


def texts_in(content: Any) -> list[str]:
    """The text of a reply, or that of each of its text blocks."""
    if type(content) is str:
        return [content]
    blocks = content if _are_blocks(content) else ()
    return [b["text"] for b in blocks if b["type"] == "text" and type(b.get("text")) is str]


def words_in(content: Any) -> str | None:
    """The text of a person's message, with a line for each block. None if it has no text."""
    parts = content if isinstance(content, list) else [content]
    texts = [text for part in parts for text in texts_in(part if type(part) is str else [part])]
    return "\n".join(texts) if texts else None


def _capture(result: Any, call_id: str | None) -> Returned:
    if isinstance(result, BaseException):
        if not isinstance(result, Exception):
            return NO_REPLY
        message = str(result)
        return Returned(
            error={"type": type(result).__name__, "message": message}, size=len(message)
        )
    if type(result) is dict and "content" not in result:
        # Every envelope has one.
        return _copied(result, None)
    if _is_mcp_result(result):
        structured = _field(result, STRUCTURED, "structuredContent")
        return capture_message(
            [_as_text_block(block) or block for block in _field(result, "content")],
            None if structured is None else {STRUCTURED: structured},
            is_error=bool(_field(result, "is_error", "isError")),
        )
    if _is_tool_message(result):
        is_error = _field(result, "status") == "error"
        content, artifact = _field(result, "content"), _field(result, "artifact")
        return capture_message(content, artifact, is_error=is_error)
    first = result[0] if type(result) is list and result else result
    if not isinstance(first, dict) and (_is_command(first) or _is_tool_message(first)):
        answers = [m for m in _messages(result) if call_id in (None, _field(m, "tool_call_id"))]
        return _capture(answers[0], None) if len(answers) == 1 else _NO_MESSAGE
    return _copied(result, None)


def _copied(content: Any, artifact: Any) -> Returned:
    content, size = plain_with_size(content)
    artifact, artifact_size = (None, 0) if artifact is None else plain_with_size(artifact)
    texts = () if type(content) is dict else texts_in(content)
    if sum(map(len, texts)) > MAX_TEXT:
        raise UnreadableError(f"it is longer than the limit of {MAX_TEXT:,} characters")
    for block in content if texts and type(content) is list else ():
        # LangChain gives each block a random id, so that no two replies would be the same.
        if str(block.get("id")).startswith("lc_"):
            del block["id"]
    # Text may yet be parsed into about one value for each comma, and reading makes two copies.
    for text in texts:
        size += text.count(",") * BYTES_PER_VALUE
    return Returned(content, artifact, size=3 * (size + artifact_size))


def _unreadable(error: Exception) -> Returned:
    # Copying a reply runs its owner's serializers, which can raise anything, and quote a value.
    cause = error if type(error) is UnreadableError else f"it raised {type(error).__name__}"
    return Returned(problem=Problem("invalid", f"the reply cannot be read: {cause}"))


def _field(holder: Any, *names: str) -> Any:
    fields = holder if isinstance(holder, dict) else vars(holder)
    for name in names:
        if fields.get(name) is not None:
            return fields[name]
    return None


def _is_instance(value: Any, *class_names: str) -> bool:
    return not _class_names(type(value)).isdisjoint(class_names)  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _class_names(kind: type) -> frozenset[str]:
    return frozenset(each.__name__ for each in kind.__mro__)


def _are_blocks(content: Any, types: tuple[str, ...] = _BLOCK_TYPES) -> bool:
    return type(content) is list and all(
        type(block) is dict and block.get("type") in types for block in content
    )


def _is_mcp_result(value: Any) -> bool:
    if isinstance(value, dict):
        is_shaped = value.keys() <= _MCP_KEYS and _are_blocks(
            value.get("content"), _MCP_BLOCK_TYPES
        )
        # An object such as {"content": [], "meta": ...} may just as well be an API's last page.
        return is_shaped and bool(value["content"] or value.keys() - {"content", "meta"})
    is_from_mcp = "mcp" in type(value).__module__.partition(".")[0]
    return is_from_mcp and _is_instance(value, *_MCP_CLASSES)


def _as_text_block(block: Any) -> dict[str, Any] | None:
    """A resource that is text counts as text, as it does in LangChain's adapters."""
    text = _field(_field(block, "resource") or block, "text")
    return None if text is None else {"type": "text", "text": text}


def _is_tool_message(value: Any) -> bool:
    if isinstance(value, dict):
        is_shaped = "tool_call_id" in value and "content" in value
        return is_shaped and "tool" in (value.get("role"), value.get("type"))
    return _is_instance(value, "ToolMessage") and hasattr(value, "tool_call_id")


def _is_command(value: Any) -> bool:
    return _is_instance(value, "ToolOutputMixin") and hasattr(value, "update")


def _messages(value: Any) -> Iterator[Any]:
    """The tool messages in a `Command`, whose update may have any of several forms."""
    if _is_tool_message(value):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _messages(part)
    elif _is_command(value):
        update = value.update
        parts = update if isinstance(update, dict) else getattr(update, "__dict__", None)
        yield from _messages(update if parts is None else list(parts.values()))
