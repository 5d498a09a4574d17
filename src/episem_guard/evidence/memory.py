"""A thread's log, and the one fold from it to what the thread remembers, live and offline.

An event that is blank makes what depended on it unknown. It is never passed over.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from episem_guard.evidence.events import NOT_THE_USER, Event, is_anothers_reply, reply_in
from episem_guard.evidence.reading import read
from episem_guard.evidence.replies import Moment, Reply
from episem_guard.evidence.returned import Problem
from episem_guard.expression.unknown import Need, Unknown
from episem_guard.policy.model import Fact, Rulebook, Source

Changes = Sequence[tuple[str, tuple[Any, ...] | None]] | None
"""The facts that a commit makes stale, each with a subject or None for all; None for everything."""

REUSED = (
    "an earlier run of the program used this thread id, and what it left is not trusted."
    " A developer must give each conversation a new thread id"
)
_ERASED = (
    "the record of this conversation's first value was erased, or cannot be read under this"
    " policy; start a new conversation"
)
_DEAF = Problem(
    "unread",
    "it comes from the user's words, and this host cannot hear the user. An agent in LangChain"
    " needs a `thread_id` for that",
)
_SILENT = Problem("unread", "it comes from the user's words, and they have said nothing; ask them")
_LOST = Problem("unread", "what the user said is not known here; ask them again")
_SPENT = Problem("stale", "an earlier call has used up the user's latest message; ask them again")
_UNSAID = {
    "last": Problem("omitted", "the user's latest message does not say so; ask them"),
    "any": Problem("omitted", "no message of the user's says so; ask them"),
}
_LOST_READS = Unknown(
    "history is unknown: an earlier read was not counted, or its record is not in this thread;"
    " start a new conversation, with a thread id"
)
_PLAINLY_OFF = 10**9
_UNSPENT: dict[str, Any] = {"changes": None}
_OF_ONE_RUN = ("said", "kept", "shown", "committed", "proposed", "put")


class Kept(NamedTuple):
    reply: Reply | None
    """None where it is lost."""
    facts: Sequence[str] | None = None
    """The facts that it could set under the policy that kept it, if that is known."""


class PastRead(NamedTuple):
    call: dict[str, Any]
    turn: str | None


class EndTime(NamedTuple):
    """Of a commit, or of a read."""

    at: datetime
    """By the journal's clock."""
    tick: int
    is_shared: bool
    """The commit is this thread's, and its tick is the same for every worker."""

    def precedes(self, event: Event, body: Mapping[str, Any]) -> bool:
        """Whether it came before the read of which this is the reply."""
        began = event.at - timedelta(seconds=body["took"])
        return self.at <= began or (self.is_shared and self.tick < body["tick"])


class Viewpoint(NamedTuple):
    """What a host knows of the conversation, beside the log."""

    turn: str | None = None
    """Names the model's message. It has not seen the replies to that message's other calls."""
    hears: bool = True
    is_latest: bool = True
    """The user has said nothing that the log lacks."""
    is_whole: bool = True
    """The conversation shows no look-up of a kept fact before the log's first."""
    unlogged: frozenset[str] = frozenset()
    """The counted reads of which the conversation may have had more than the log."""


@dataclass(frozen=True, slots=True)
class Memory:
    """What a thread remembers beyond its latest replies. Each sequence is oldest first."""

    kept: Sequence[Kept] = ()
    shown: Sequence[Reply] = ()
    """The replies that the model itself was shown, of tools that supply a fact with `read_by`."""
    said: Sequence[Reply] | None = None
    """The user's messages; `NO_REPLY` where the text is lost. None if the host cannot hear."""
    spent: Sequence[Changes] = ()
    """What each commit since the user's latest message changed."""
    reads: Mapping[str, Sequence[PastRead | None]] = field(default_factory=dict)
    """For each guarded read, the calls whose reply the model got; None where one is lost."""
    is_reused: bool = False

    @property
    def why_lost(self) -> str:
        return REUSED if self.is_reused else _ERASED

    def history_of(self, tool: str, since: datetime | None, unseen: str | None) -> Any:
        """A read's history as rules read it, without the calls of the turn `unseen`."""
        reads = self.reads.get(tool, ())
        if None in reads:
            return Unknown(REUSED) if self.is_reused else _LOST_READS
        return [
            past.call
            for past in filter(None, reads)
            if (unseen is None or past.turn != unseen)
            and (since is None or past.call["at"] >= since)
        ]


class Log:
    """This process's copy of one thread's events. They may be added from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[tuple[str, str], tuple[Event, Reply | None]] = {}
        self.position = 0
        self.size = 0
        """Roughly the bytes that its replies take."""
        self.first_kept: Reply | None = None
        """The first tool's reply that was kept. None too if the first is lost."""

    def add(self, events: Sequence[Event], now: datetime, *, afresh: bool = False) -> None:
        """Take in later events or, with `afresh`, the whole log again."""
        with self._lock:
            if not events or events[-1].position <= self.position:
                return
            entries, after = ({}, 0) if afresh else (dict(self._entries), self.position)
            events = [event for event in events if event.position > after]
            for event, timed in zip(events, _in_time_order(events), strict=True):
                entries.pop((event.kind, event.key), None)
                entries[event.kind, event.key] = event, reply_in(timed, now)
                if event.kind == "restarted" and event.body:
                    entries = _disowned(entries, event.body["process"], now)
            self.size = sum(reply.returned.size for _, reply in entries.values() if reply)
            kept = (reply for event, reply in entries.values() if event.kind == "kept")
            self.first_kept = next((r for r in kept if r is None or r.tool != "user"), None)
            self._entries, self.position = entries, events[-1].position

    def get(self, kind: str, key: str) -> Event | None:
        entry = self._entries.get((kind, key))
        return entry[0] if entry else None

    def reply(self, kind: str, key: str) -> Reply | None:
        entry = self._entries.get((kind, key))
        return entry[1] if entry else None

    def of(self, *kinds: str) -> list[Event]:
        return [event for event, _ in self._entries.values() if event.kind in kinds]

    def events(self) -> list[Event]:
        return [event for event, _ in self._entries.values()]

    def latest_said(self) -> Event | None:
        return next((e for e, _ in reversed(self._entries.values()) if e.kind == "said"), None)

    def put_after(self, ends: Sequence[EndTime]) -> None:
        """Move another worker's replies after the commits and reads that ended before them.

        Only where a clock is plainly off, since the journal times a read a little late.
        """
        latest: list[EndTime] = []
        for event, reply in self._entries.values():
            if not (reply and event.body and event.kind == "shown"):
                continue
            if is_anothers_reply(event):
                before = (end.tick for end in (*ends, *latest) if end.precedes(event, event.body))
                ended = max(before, default=reply.began.tick)
                if ended - reply.began.tick > _PLAINLY_OFF:
                    reply.began = Moment(reply.began.at, ended + 1)
            if not latest or latest[0].tick < reply.began.tick:
                latest = [EndTime(event.at, reply.began.tick, False)]

    def overtaken(self, policy: str, taken: Mapping[str, int]) -> Iterator[tuple[Changes, int]]:
        """What each commit changed, with the latest tick among the replies that come before it.

        `taken` has the tick that a commit's reply was given, by its event's key.
        """
        ticks: list[int] = []
        for event, reply in self._entries.values():
            if reply and event.kind in ("shown", "committed"):
                ticks = [max([*ticks, taken.get(event.key, reply.began.tick)])]
            elif ticks and event.kind == "spent":
                yield _changes(event.body or _UNSPENT, policy), ticks[0]

    def has_foreign(self, process: str) -> bool:
        """Whether it holds logins, words or reads that another process left."""
        return any(_is_foreign(event, process) for event, _ in self._entries.values())

    def fold(self, rulebook: Rulebook, audience: str, view: Viewpoint) -> Memory:
        """`audience` is the key of the context in which the policy judges."""
        kept, shown, said = [] if view.is_whole else [Kept(None)], [], []
        spent: list[Changes] = []
        reads: dict[str, list[PastRead | None]] = defaultdict(list)
        for tool in view.unlogged:
            reads[tool].append(None)
        is_reused = False
        for event, reply in self._entries.values():
            kind, body = event.kind, event.body
            if kind == "said" and reply:
                said.append(reply)
                spent = []
            elif kind == "spent":
                spent.append(_changes(body or _UNSPENT, rulebook.digest))
            elif kind == "kept":
                kept.append(Kept(reply, body.get("facts") if body else None))
            elif kind == "shown" and reply and body and body["context"] == audience:
                if view.turn is None or body["turn"] != view.turn:
                    shown.append(reply)
            elif kind.startswith("read:"):
                reads[tool := kind.removeprefix("read:")].append(_past_read(body))
                if tool not in rulebook.reads:
                    # Any read that has entered the policy since may be its new name.
                    for name in rulebook.counted_reads.difference((body or {}).get("beside", ())):
                        reads[name].append(None)
            is_reused = is_reused or kind == "restarted"
        if not view.is_latest:
            said.append(Reply("user", {}, NOT_THE_USER, Moment(datetime.now(UTC), 0)))
        return Memory(kept, shown, said if view.hears else None, spent, reads, is_reused)


def _in_time_order(events: Sequence[Event]) -> list[Event]:
    """Where the journal's clock has stepped back, move the events before the step back with it."""
    timed, step, off = [events[-1]], timedelta(), timedelta(seconds=_PLAINLY_OFF / 1e9)
    for event in reversed(events[:-1]):
        later = timed[-1]
        if event.at - later.at <= off:
            step = timedelta()
        elif event.at - later.at - step > off:
            # To well before the later read began, or the two would seem to overlap.
            step = event.at - later.at + timedelta(seconds=(later.body or {}).get("took", 0)) + off
        timed.append(event._replace(at=event.at - step))
    return timed[::-1]


def _is_foreign(event: Event, process: str) -> bool:
    is_of_one_run = event.kind in _OF_ONE_RUN or event.kind.startswith("read:")
    body = event.body or {}
    return is_of_one_run and bool(body.keys() - {"beside"}) and body.get("process") != process


def _disowned(entries: Mapping[Any, tuple[Event, Any]], process: str, now: datetime) -> Any:
    def blank(event: Event) -> tuple[Event, Reply | None]:
        return (event := event._replace(body=None)), reply_in(event, now)

    return {
        name: blank(event) if _is_foreign(event, process) else (event, reply)
        for name, (event, reply) in entries.items()
    }


def _changes(body: Mapping[str, Any], policy: str) -> Changes:
    """Another policy's names for facts say nothing about ours, so it has spent them all."""
    listed = body["changes"]
    if listed is None or (listed and body.get("policy") != policy):
        return None
    return [(fact, None if subject is None else tuple(subject)) for fact, subject in listed]


def _past_read(body: Mapping[str, Any] | None) -> PastRead | None:
    if not body or "args" not in body:
        return None
    return PastRead({"args": body["args"], "at": datetime.fromisoformat(body["at"])}, body["turn"])


def heard(
    fact: Fact, source: Source, need: Need, frame: dict[str, Any], memory: Memory
) -> list[tuple[Any, Reply]] | Problem:
    """The values that the user's messages give, oldest first, or the reason for none."""
    if not memory.said:
        return _DEAF if memory.said is None else _SILENT
    is_last = source.user == "last" and not fact.spec.keep
    answers: list[tuple[Any, Reply]] = []
    for message in memory.said[-1:] if is_last else memory.said:
        if message.returned.failed:
            # A lost message could have come first, or disagreed, unless every answer is the same.
            if is_last or source.value.tree.kind != "constant":
                return Problem("unread", REUSED) if memory.is_reused else _LOST
        elif (reading := read(fact, source, message, frame)).complete and not reading.problem:
            answers.append((reading.value, message))
            if fact.spec.keep:
                break
    if answers and is_last and is_changed(need, memory.spent):
        return _SPENT
    return answers or _UNSAID["last" if is_last else "any"]


def is_changed(need: Need, commits: Iterable[Changes]) -> bool:
    return any(
        changes is None
        or any(name == need.fact and subject in (None, need.subject) for name, subject in changes)
        for changes in commits
    )
