"""Tool replies, and a bounded store of the latest one to each call."""

import time
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from episem_guard.data.values import frozen, read_reply
from episem_guard.evidence.records import Reason

MAX_REPLIES = 2_000

tick = time.perf_counter_ns
"""Orders reads and commits within a process, whatever happens to the wall clock."""


class Moment(NamedTuple):
    at: datetime
    tick: int

    @classmethod
    def now(cls) -> "Moment":
        return cls(datetime.now(UTC), tick())


class Call(NamedTuple):
    tool: str
    args: dict[str, Any]
    key: Hashable
    """Equal for calls that are the same once defaults are filled in."""


@dataclass(slots=True, eq=False)
class Reply:
    tool: str
    args: dict[str, Any]
    """As the tool received them."""
    value: Any
    began: Moment
    call_id: str | None = None
    problem: Reason | None = None
    recovered: bool = False
    asked: dict[str, Any] | None = None
    """The arguments before the tool's own validation changed them, if it did."""
    repeats: int = 0
    """How many replies in a row before this one said the same."""
    readings: dict[Hashable, Any] = field(default_factory=dict)


class ScalarText(str):
    """A reply such as `94107` or `true`, which only a fact's schema can tell from text."""

    __slots__ = ()


def as_result(value: Any) -> Any:
    """A reply's data as expressions read it."""
    return read_reply(value) if type(value) is ScalarText else value


def reply_data(content: Any, artifact: Any = None) -> tuple[Any, Reason | None]:
    """The data in what a tool returned, or why it has none."""
    try:
        data = _data(content)
        return (data if artifact is None else _with_artifact(data, read_reply(artifact))), None
    except Exception:
        # Copying a reply runs its owner's serializers, which can raise anything.
        return None, "invalid"


def _data(content: Any) -> Any:
    data = read_reply(content)
    is_scalar_text = type(content) is str and type(data) in (int, float, bool)
    return ScalarText(content) if is_scalar_text else data


def _with_artifact(content: Any, artifact: Any) -> Any:
    if isinstance(artifact, dict) and artifact.keys() == {"structured_content"}:
        structured = artifact["structured_content"]
        # MCP servers wrap whatever is not an object; the text beside it is not wrapped.
        if (
            isinstance(structured, dict)
            and structured.keys() == {"result"}
            and content != structured
        ):
            return _data(structured["result"])
        return structured
    if isinstance(content, dict) and isinstance(artifact, dict):
        return content | {
            key: None if key in content and frozen(content[key]) != frozen(value) else value
            for key, value in artifact.items()
        }
    if isinstance(artifact, dict | list) or (
        type(content) is str and not isinstance(artifact, str)
    ):
        return artifact
    return content


class ReplyStore:
    def __init__(self) -> None:
        self.defaults: dict[str, Mapping[str, Any]] = {}
        """Each tool's default arguments, where they are known."""
        self.evicted: dict[str, datetime] = {}
        """For each tool, when the newest reply that was dropped for room had been read."""
        self._replies: dict[Hashable, Reply] = {}
        self._by_tool: dict[str, dict[Hashable, Reply]] = {}
        self._aliases: dict[Hashable, Hashable] = {}

    def call(self, tool: str, args: dict[str, Any]) -> Call:
        filled = self.filled(tool, args)
        given = frozenset(
            (name, frozen(value)) for name, value in filled.items() if value is not None
        )
        return Call(tool, args, (tool, given))

    def filled(self, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        defaults = self.defaults.get(tool)
        return {**defaults, **args} if defaults else args

    def get(self, call: Call) -> Reply | None:
        return self._replies.get(self._aliases.get(call.key, call.key))

    def of_tool(self, tool: str) -> Iterable[Reply]:
        """Newest first."""
        return reversed(self._by_tool.get(tool, {}).values())

    def put(self, reply: Reply) -> None:
        key = self.call(reply.tool, reply.args).key
        earlier = self._replies.pop(key, None)
        if earlier is not None:
            del self._by_tool[reply.tool][key]
            same = earlier.problem == reply.problem and frozen(earlier.value) == frozen(reply.value)
            if same:
                reply = replace(reply, repeats=earlier.repeats + 1)
            elif reply.began.tick < earlier.began.tick:
                # Two reads overlapped and disagree, so neither is known to be the later one.
                reply = replace(reply, value=None, problem=earlier.problem or "stale", readings={})
        self._aliases.pop(key, None)
        if reply.asked is not None and (asked := self.call(reply.tool, reply.asked).key) != key:
            self._aliases[asked] = key
            if len(self._aliases) > MAX_REPLIES:
                del self._aliases[next(iter(self._aliases))]
        self._replies[key] = self._by_tool.setdefault(reply.tool, {})[key] = reply
        if len(self._replies) > MAX_REPLIES:
            oldest = self._replies.pop(key := next(iter(self._replies)))
            del self._by_tool[oldest.tool][key]
            self.evicted[oldest.tool] = oldest.began.at
