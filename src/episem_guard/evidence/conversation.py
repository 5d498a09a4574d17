"""Evidence and history built from a sequence of finished calls, with no agent or journal."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from episem_guard.evidence.decision import Judgement, changes_of, has_failed, judge
from episem_guard.evidence.ledger import Evidence
from episem_guard.evidence.records import Reason
from episem_guard.evidence.replies import Moment, Reply, reply_data
from episem_guard.policy.model import Commit, Rulebook

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


class FinishedCall(NamedTuple):
    tool: str
    args: dict[str, Any]
    value: Any
    problem: Reason | None
    at: datetime
    """When a read began, or a commit ended."""
    call_id: str | None

    @classmethod
    def of(
        cls,
        tool: str,
        args: dict[str, Any],
        result: Any,
        at: datetime,
        call_id: str | None = None,
        artifact: Any = None,
    ) -> "FinishedCall":
        """`args` are plain. `result` is what the tool returned, or the exception that it raised."""
        if isinstance(result, BaseException):
            return cls(tool, args, None, "failed", at, call_id)
        return cls(tool, args, *reply_data(result, artifact), at, call_id)


class Conversation:
    """One scope. Calls are observed in the order in which they ended."""

    def __init__(self, rulebook: Rulebook, context: Any) -> None:
        self._evidence = Evidence(rulebook, context)
        self._rulebook = rulebook
        self._history: dict[str, list[dict[str, Any]]] = {name: [] for name in rulebook.commits}
        self._observed = 0
        self._latest = -(2**62)

    def observe(self, call: FinishedCall) -> None:
        # Ticks follow the clock, and the order of observation where the clock stands still.
        self._observed += 2
        tick = (call.at - _EPOCH) // timedelta(microseconds=1) * 1000 + self._observed
        commit = self._rulebook.commits.get(call.tool)
        if commit is not None:
            context = self._evidence.context
            if not call.problem and has_failed(commit, call.args, call.value, call.at, context):
                return
            tick = max(tick, self._latest + 2)
            frame = self.judge(commit, call.args, call.at).frame if commit.changes else {}
            # Just before its own reply, which stays evidence.
            self._evidence.make_stale(changes_of(self._rulebook, commit, frame), tick - 1)
            self._history[commit.name].append({"args": call.args, "at": call.at})
        self._latest = max(tick, self._latest)
        if call.tool in self._rulebook.readers:
            began = Moment(call.at, tick)
            self._evidence.add(
                Reply(call.tool, call.args, call.value, began, call.call_id, call.problem)
            )
            self._evidence.absorb()

    def judge(self, commit: Commit, args: dict[str, Any], now: datetime) -> Judgement:
        evidence = self._evidence
        return judge(
            self._rulebook, commit, args, evidence.find, now, evidence.context, self._history
        )
