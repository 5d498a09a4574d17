"""A conversation made of finished calls, with no agent or journal: for `Ledger` and `replay`."""

from bisect import insort
from collections import deque
from copy import copy
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from typing import Any, NamedTuple

from episem_guard.evidence.decision import History, Judgement, changes_of, outcome_of, scope_name
from episem_guard.evidence.events import NewEvent, said
from episem_guard.evidence.knowledge import Evidence
from episem_guard.evidence.memory import Changes
from episem_guard.evidence.replies import FRESH, Moment, Reply
from episem_guard.evidence.returned import NO_REPLY, Returned
from episem_guard.evidence.survey import BEGINNING
from episem_guard.evidence.thread import Thread
from episem_guard.expression.compiler import LOOK_UP
from episem_guard.expression.unknown import Unknown
from episem_guard.policy.model import Commit, Rulebook

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_UNKNOWN_ARGUMENTS = Unknown("the arguments of an earlier commit could not be read")
_LOST_TURNS = Unknown("history is unknown: earlier turns are missing from this record")


class FinishedCall(NamedTuple):
    tool: str
    args: dict[str, Any]
    returned: Returned
    at: datetime
    """When a read began, or a commit ended."""
    call_id: str | None
    by_guard: bool = False
    """The model was not shown the reply."""
    is_timed_on_arrival: bool = False
    """It was recorded as it came, as a guard's own query is just before a verdict."""


class Said(NamedTuple):
    text: str
    at: datetime


class OpenCall(NamedTuple):
    """A call that has begun, and whose reply is not evidence yet."""

    call: FinishedCall
    tick: int
    changes: Changes
    is_commit: bool = False


class Recording:
    """Calls are observed in the order in which they ended.

    They are all in one scope, unless it `has_scopes`, which their arguments tell apart.
    """

    def __init__(self, rulebook: Rulebook, context: Any, *, has_scopes: bool = False) -> None:
        self._has_scopes = has_scopes
        self._scopes: dict[tuple[str, int], str | None] = {}
        self._rulebook, self._evidence = rulebook, Evidence(rulebook, context, is_live=False)
        self.thread = Thread(self._evidence)
        self._history: dict[str, list[dict[str, Any]]] = {name: [] for name in rulebook.commits}
        self._observed = 0
        self._latest = -(2**62)
        self._has_lost_turns = False
        self._dialogue: list[tuple[datetime, NewEvent]] = []
        """Messages and the commits that spend them, by time."""
        self._just_read: deque[Moment] = deque()

    def hear(self, text: str | None, at: datetime) -> None:
        """None is a message that has no text, or is not known to be the user's."""
        self._just_read.clear()
        self._say(said(text, str(len(self._dialogue))), at)

    def lose(self, at: datetime) -> None:
        """Turns are missing here. Any commit, login or message may have been among them."""
        self._has_lost_turns = True
        self._say(said(None, str(len(self._dialogue)), missed=True), at)
        kinds = "kept", *(f"read:{tool}" for tool in self._rulebook.counted_reads)
        self.thread.note([(kind, str(len(self._dialogue)), {}) for kind in kinds], at)
        unseen = FinishedCall("", {}, NO_REPLY, at, None)
        self._evidence.make_stale(None, self._tick(unseen, is_commit=True))

    def rules_for(self, tool: str, args: dict[str, Any], now: datetime) -> Commit | None:
        """The commit or guarded read that a call is, if it is either."""
        commit = self._rulebook.commits.get(tool)
        if commit is None or commit.is_read(args, self._evidence.context, now):
            return self._rulebook.reads.get(tool)
        return commit

    def observe(self, call: FinishedCall | Said) -> None:
        if isinstance(call, Said):
            self.hear(*call)
        elif running := self.begin(call):
            self.end(running)

    def begin(self, call: FinishedCall, *, args_known: bool = True) -> OpenCall | None:
        """With `end`, observes calls that overlap. None if the call is known to do nothing."""
        commit, context = self._rulebook.commits.get(call.tool), self._evidence.context
        if commit is None or (args_known and commit.is_read(call.args, context, call.at)):
            return OpenCall(call, self._tick(call, is_commit=False), ()) if args_known else None
        if outcome_of(commit, call.args, call.returned, call.at, context) == "failed":
            return None
        changes = None
        if args_known:
            frame = self.judge(commit, call.args, call.at).frame if commit.changes else {}
            changes = changes_of(self._rulebook, commit, frame)
        tick = self._tick(call, is_commit=True)
        self._evidence.make_stale(changes, tick)
        self._just_read.clear()
        if self._rulebook.hears:
            self._say(self.thread.spending(str(len(self._dialogue)), changes), call.at)
        args = call.args if args_known else _UNKNOWN_ARGUMENTS
        self._history[commit.name].append({"args": args, "at": call.at})
        return OpenCall(
            call if args_known else call._replace(returned=NO_REPLY), tick, changes, True
        )

    def end(self, running: OpenCall) -> None:
        (call, tick, changes, is_commit), rulebook, thread = running, self._rulebook, self.thread
        if is_commit:
            tick = self._tick(call, is_commit=True)
            # Just before its own reply, which stays evidence.
            self._evidence.make_stale(changes, tick - 1)
        began = Moment(call.at, tick)
        reply = Reply(call.tool, call.args, call.returned, began, call.call_id, call.by_guard)
        reply.is_commit = is_commit
        if call.tool in rulebook.readers:
            self._evidence.add(reply)
            self._evidence.absorb()
            self._just_read += [Moment(call.at, BEGINNING.tick)] * call.is_timed_on_arrival
        keeping = thread.keeping(reply)
        showing = [] if call.by_guard else thread.showing(reply, None, call.at)
        read = None if is_commit or call.by_guard else rulebook.reads.get(call.tool)
        if read is not None and (keeping or showing):
            verdict = self._judge(thread, read, call.args, call.at, reply).verdict
            if verdict != "allow":
                return
        thread.note(keeping, call.at)
        thread.note(showing, call.at, replace=True)

    def judge(
        self, rules: Commit, args: dict[str, Any], now: datetime, own: FinishedCall | None = None
    ) -> Judgement:
        """`own` is a guarded read's own reply, which counts for this verdict alone."""
        thread, reply = self.thread, None
        if own is not None:
            began = Moment(own.at, self._tick(own, is_commit=False))
            reply = Reply(own.tool, own.args, own.returned, began, own.call_id)
            thread = copy(thread)
            thread.evidence = self._evidence.supposing(reply)
        return self._judge(thread, rules, args, now, reply)

    def _judge(
        self, thread: Thread, rules: Commit, args: dict[str, Any], now: datetime, own: Reply | None
    ) -> Judgement:
        history: History | Unknown = self._history
        if self._has_lost_turns:
            history = _LOST_TURNS
        elif (start := rules.history_start(now)) or (self._has_scopes and rules.scope):
            own_scope = self._scope(rules, args, now)
            history = {
                name: [
                    call
                    for call in self._history[name]
                    if (start is None or call["at"] >= start)
                    and (own_scope is None or self._scope_of(rules, call) in (None, own_scope))
                ]
                for name in rules.history_read
            }
        while self._just_read and now - self._just_read[0].at > FRESH:
            self._just_read.popleft()
        thread.evidence.attempt_began = self._just_read[0] if self._just_read else None
        return thread.judge(rules, args, now, history, own=own)

    def _scope(self, rules: Commit, args: Any, now: datetime) -> str | None:
        """None where it is not known. A login is the same throughout, so any value serves."""
        if not (self._has_scopes and rules.scope):
            return None
        frame = {"args": args, "context": self._evidence.context, "now": now, LOOK_UP: str}
        return scope_name(rules.scope.run(frame))

    def _scope_of(self, rules: Commit, call: dict[str, Any]) -> str | None:
        if (key := (rules.name, id(call))) not in self._scopes:
            self._scopes[key] = self._scope(rules, call["args"], call["at"])
        return self._scopes[key]

    def _say(self, event: NewEvent, at: datetime) -> None:
        is_in_order = not self._dialogue or self._dialogue[-1][0] <= at
        insort(self._dialogue, (at, event), key=itemgetter(0))
        # Replacing an event moves it to the end, so this puts them all in the order of time.
        for when, each in self._dialogue[-1:] if is_in_order else self._dialogue:
            self.thread.note([each], when, replace=True)

    def _tick(self, call: FinishedCall, *, is_commit: bool) -> int:
        # Ticks follow the clock, and the order of observation where the clock stands still.
        self._observed += 2
        tick = (call.at - _EPOCH) // timedelta(microseconds=1) * 1000 + self._observed
        if is_commit:
            tick = max(tick, self._latest + 2)
        self._latest = max(tick, self._latest)
        return tick
