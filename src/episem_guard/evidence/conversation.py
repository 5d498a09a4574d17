"""Evidence and history built from a sequence of finished calls, with no agent or journal."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from episem_guard.evidence.decision import Judgement, changes_of, judge, outcome_of
from episem_guard.evidence.findings import Changes, Evidence
from episem_guard.evidence.replies import Moment, Reply
from episem_guard.evidence.returned import NO_REPLY, Returned
from episem_guard.expression.unknown import Unknown
from episem_guard.policy.model import Commit, Rulebook

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_UNKNOWN_ARGUMENTS = Unknown("the arguments of an earlier commit could not be read")


class FinishedCall(NamedTuple):
    tool: str
    args: dict[str, Any]
    returned: Returned
    at: datetime
    """When a read began, or a commit ended."""
    call_id: str | None


class Running(NamedTuple):
    """A call that has begun, and whose reply is not evidence yet."""

    call: FinishedCall
    tick: int
    changes: Changes


class Conversation:
    """One scope. Calls are observed in the order in which they ended."""

    def __init__(self, rulebook: Rulebook, context: Any) -> None:
        self._evidence = Evidence(rulebook, context, is_live=False)
        self._rulebook = rulebook
        self._history: dict[str, list[dict[str, Any]]] = {name: [] for name in rulebook.commits}
        self._observed = 0
        self._latest = -(2**62)

    def observe(self, call: FinishedCall) -> None:
        if running := self.begin(call):
            self.end(running)

    def begin(self, call: FinishedCall, *, args_known: bool = True) -> Running | None:
        """With `end`, observes calls that overlap. None if the call is known to do nothing."""
        commit = self._rulebook.commits.get(call.tool)
        if commit is None:
            return Running(call, self._tick(call), ()) if args_known else None
        context = self._evidence.context
        if outcome_of(commit, call.args, call.returned, call.at, context) == "failed":
            return None
        changes = None
        if args_known:
            frame = self.judge(commit, call.args, call.at).frame if commit.changes else {}
            changes = changes_of(self._rulebook, commit, frame)
        tick = self._tick(call)
        self._evidence.make_stale(changes, tick)
        args = call.args if args_known else _UNKNOWN_ARGUMENTS
        self._history[commit.name].append({"args": args, "at": call.at})
        return Running(call if args_known else call._replace(returned=NO_REPLY), tick, changes)

    def end(self, running: Running) -> None:
        call, tick, changes = running
        if call.tool in self._rulebook.commits:
            tick = self._tick(call)
            # Just before its own reply, which stays evidence.
            self._evidence.make_stale(changes, tick - 1)
        if call.tool in self._rulebook.readers:
            began = Moment(call.at, tick)
            self._evidence.add(Reply(call.tool, call.args, call.returned, began, call.call_id))
            self._evidence.absorb()

    def _tick(self, call: FinishedCall) -> int:
        # Ticks follow the clock, and the order of observation where the clock stands still.
        self._observed += 2
        tick = (call.at - _EPOCH) // timedelta(microseconds=1) * 1000 + self._observed
        if call.tool in self._rulebook.commits:
            tick = max(tick, self._latest + 2)
        self._latest = max(tick, self._latest)
        return tick

    def judge(self, commit: Commit, args: dict[str, Any], now: datetime) -> Judgement:
        evidence, history = self._evidence, self._history
        if start := commit.history_start(now):
            history = {
                name: [call for call in history[name] if call["at"] >= start]
                for name in commit.history_read
            }
        return judge(self._rulebook, commit, args, evidence.find, now, evidence.context, history)
