"""Evidence and history built from a sequence of finished calls, with no agent or journal."""

from bisect import insort
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from episem_guard.evidence.decision import Judgement, changes_of, judge, outcome_of
from episem_guard.evidence.findings import Evidence
from episem_guard.evidence.memory import ERASED_REPLY, NOT_THE_USER, Changes, Memory
from episem_guard.evidence.replies import Moment, Reply
from episem_guard.evidence.returned import NO_REPLY, Returned, capture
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


class Said(NamedTuple):
    text: str
    at: datetime


class Running(NamedTuple):
    """A call that has begun, and whose reply is not evidence yet."""

    call: FinishedCall
    tick: int
    changes: Changes
    is_commit: bool = False


class Conversation:
    """One scope. Calls are observed in the order in which they ended."""

    def __init__(self, rulebook: Rulebook, context: Any) -> None:
        self._evidence = Evidence(rulebook, context, is_live=False)
        self._rulebook = rulebook
        self._history: dict[str, list[dict[str, Any]]] = {name: [] for name in rulebook.commits}
        self._has_lost_turns = False
        self._observed = 0
        self._latest = -(2**62)
        self._kept: list[Reply] = []
        self._shown: list[Reply] = []
        self._said: list[Reply] = []
        self._spent: list[tuple[datetime, Changes]] = []
        self._remember()

    def hear(self, text: str | None, at: datetime) -> None:
        """None is a message that has no text, or is not known to be the user's."""
        returned = NOT_THE_USER if text is None else capture(text)
        insort(self._said, Reply("user", {}, returned, Moment(at, 0)), key=lambda m: m.began.at)
        if self._said[-1].began.at == at:
            self._spent = [(ended, changes) for ended, changes in self._spent if ended > at]
        self._remember()

    def lose(self, at: datetime) -> None:
        """Turns are missing here. Any commit, login or message may have been among them."""
        self._has_lost_turns = True
        self._kept.append(ERASED_REPLY)
        self._said.append(Reply("user", {}, NO_REPLY, Moment(at, 0)))
        unseen = FinishedCall("", {}, NO_REPLY, at, None)
        self._evidence.make_stale(None, self._tick(unseen, is_commit=True))
        self._remember()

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

    def begin(self, call: FinishedCall, *, args_known: bool = True) -> Running | None:
        """With `end`, observes calls that overlap. None if the call is known to do nothing."""
        commit, context = self._rulebook.commits.get(call.tool), self._evidence.context
        if commit is None or (args_known and commit.is_read(call.args, context, call.at)):
            return Running(call, self._tick(call, is_commit=False), ()) if args_known else None
        if outcome_of(commit, call.args, call.returned, call.at, context) == "failed":
            return None
        changes = None
        if args_known:
            frame = self.judge(commit, call.args, call.at).frame if commit.changes else {}
            changes = changes_of(self._rulebook, commit, frame)
        tick = self._tick(call, is_commit=True)
        self._evidence.make_stale(changes, tick)
        if self._rulebook.hears:
            self._spent.append((call.at, changes))
            self._remember()
        args = call.args if args_known else _UNKNOWN_ARGUMENTS
        self._history[commit.name].append({"args": args, "at": call.at})
        return Running(
            call if args_known else call._replace(returned=NO_REPLY), tick, changes, True
        )

    def end(self, running: Running) -> None:
        call, tick, changes, is_commit = running
        if is_commit:
            tick = self._tick(call, is_commit=True)
            # Just before its own reply, which stays evidence.
            self._evidence.make_stale(changes, tick - 1)
        if call.tool not in self._rulebook.readers:
            return
        began = Moment(call.at, tick)
        reply = Reply(call.tool, call.args, call.returned, began, call.call_id, call.by_guard)
        reply.is_commit = is_commit
        self._evidence.add(reply)
        self._evidence.absorb()
        if call.tool in self._rulebook.kept_tools:
            self._kept.append(reply)
            self._remember()
        if call.tool in self._rulebook.shown_tools and not call.by_guard:
            read = None if is_commit else self._rulebook.reads.get(call.tool)
            if read is None or self.judge(read, call.args, call.at).decision.verdict == "allow":
                self._shown.append(reply)
            else:
                # A guard would have kept it from the model.
                reply.recovered = True
            self._remember()

    def _remember(self) -> None:
        spent = [changes for _, changes in self._spent]
        self._memory = Memory(self._kept, self._shown, self._said, spent)
        self._evidence.remember(self._memory)

    def _tick(self, call: FinishedCall, *, is_commit: bool) -> int:
        # Ticks follow the clock, and the order of observation where the clock stands still.
        self._observed += 2
        tick = (call.at - _EPOCH) // timedelta(microseconds=1) * 1000 + self._observed
        if is_commit:
            tick = max(tick, self._latest + 2)
        self._latest = max(tick, self._latest)
        return tick

    def judge(
        self, commit: Commit, args: dict[str, Any], now: datetime, own: FinishedCall | None = None
    ) -> Judgement:
        """`own` is a guarded read's own reply, which counts for this verdict alone."""
        evidence, history = self._evidence, self._history
        if own and own.tool in self._rulebook.readers:
            began = Moment(own.at, self._tick(own, is_commit=False))
            reply = Reply(own.tool, own.args, own.returned, began, own.call_id)
            evidence = evidence.supposing(reply, replace(self._memory, kept=[*self._kept, reply]))
        if start := commit.history_start(now):
            history = {
                name: [call for call in history[name] if call["at"] >= start]
                for name in commit.history_read
            }
        past = _LOST_TURNS if self._has_lost_turns else history
        return judge(self._rulebook, commit, args, evidence.find, now, evidence.context, past)
