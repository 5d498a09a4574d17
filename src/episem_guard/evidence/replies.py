"""Tool replies, and a bounded store of the latest one to each call."""

import time
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from episem_guard.data.values import frozen
from episem_guard.evidence.returned import NO_REPLY, Problem, Returned

MAX_REPLIES = 2_000
MAX_BYTES = 64 * 2**20
"""For the replies of one thread together. The newest is kept whatever its size."""
FRESH = timedelta(seconds=5)
"""A reading of this age still counts as just made."""
_OVERLAPPED = Returned(problem=Problem("stale", "two reads overlapped and disagree; read it again"))

tick = time.perf_counter_ns
"""Orders reads and commits within a process, whatever happens to the wall clock."""


class Moment(NamedTuple):
    at: datetime
    tick: int

    @classmethod
    def now(cls) -> "Moment":
        return cls(datetime.now(UTC), tick())

    def after(self, period: timedelta) -> "Moment":
        return Moment(self.at + period, self.tick + int(period.total_seconds() * 1e9))

    def is_past(self, other: "Moment") -> bool:
        """By either clock: the wall clock can step back, and ticks stop while a machine sleeps."""
        return self.at > other.at or self.tick > other.tick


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
    returned: Returned
    began: Moment
    call_id: str | None = None
    recovered: bool = False
    asked: dict[str, Any] | None = None
    """The arguments before the tool's own validation changed them, if it did."""
    is_commit: bool = False
    """Tells the two kinds of call apart, for a tool with `read_when`."""
    repeats: int = 0
    """How many replies in a row before this one said the same."""
    readings: dict[Any, Any] = field(default_factory=dict)
    """What has been made of it, as far as that does not depend on when it came."""


class ReplyStore:
    def __init__(self) -> None:
        self.defaults: dict[str, Mapping[str, Any]] = {}
        """Each tool's default arguments, where they are known."""
        self.evicted: dict[str, Moment] = {}
        """For each tool, when the newest reply that was dropped for room had been read."""
        self.size = 0
        """Roughly the bytes that its replies take."""
        self._replies: dict[Hashable, Reply] = {}
        self._by_tool: dict[str, dict[Hashable, Reply]] = {}
        self._aliases: dict[Hashable, Hashable] = {}

    def call(self, tool: str, args: dict[str, Any]) -> Call:
        return Call(tool, args, self._key(tool, args))

    def _key(self, tool: str, args: dict[str, Any]) -> Hashable:
        given = self.filled(tool, args).items()
        return tool, frozenset([(name, frozen(each)) for name, each in given if each is not None])

    def filled(self, tool: str, args: dict[str, Any]) -> dict[str, Any]:
        defaults = self.defaults.get(tool)
        return {**defaults, **args} if defaults else args

    def get(self, call: Call) -> Reply | None:
        return self._replies.get(self._aliases.get(call.key, call.key))

    def of_tool(self, tool: str) -> Iterable[Reply]:
        """Newest first."""
        return reversed(self._by_tool.get(tool, {}).values())

    def put(self, reply: Reply) -> None:
        key = self._key(reply.tool, reply.args)
        earlier = self._replies.pop(key, None)
        if earlier is not None:
            del self._by_tool[reply.tool][key]
            self.size -= earlier.returned.size
            reply = _succeeding(earlier, reply)
        self.size += reply.returned.size
        self._aliases.pop(key, None)
        if reply.asked is not None and (asked := self._key(reply.tool, reply.asked)) != key:
            self._aliases[asked] = key
            if len(self._aliases) > MAX_REPLIES:
                del self._aliases[next(iter(self._aliases))]
        self._replies[key] = self._by_tool.setdefault(reply.tool, {})[key] = reply
        while len(self._replies) > (MAX_REPLIES if self.size <= MAX_BYTES else 1):
            oldest = self._replies.pop(key := next(iter(self._replies)))
            del self._by_tool[oldest.tool][key]
            self.size -= oldest.returned.size
            self.evicted[oldest.tool] = oldest.began


def _succeeding(earlier: Reply, reply: Reply) -> Reply:
    """What stands once `reply` has come to the same call as `earlier`."""
    old, new = earlier.returned, reply.returned
    # Python alone would take `true` for `1`.
    same = old == new and frozen(old.content) == frozen(new.content)
    same = same and (old.artifact is None or frozen(old.artifact) == frozen(new.artifact))
    if not same and reply.began.tick < earlier.began.tick:
        # Neither is known to be the later one.
        return replace(reply, returned=NO_REPLY if old.failed else _OVERLAPPED, readings={})
    if same:
        reply.readings = earlier.readings
    if same or (old.failed and new.failed):
        reply.repeats = earlier.repeats + 1
    return reply
