"""Judges each commit and guarded read on the evidence that had arrived before it."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, Literal, NamedTuple

from episem_guard.data.values import plain
from episem_guard.evidence.decision import (
    ARGUMENTS_RULE,
    NOT_READ,
    Judgement,
    refusal,
    without_caller,
)
from episem_guard.evidence.recording import FinishedCall, OpenCall, Recording
from episem_guard.evidence.records import Decision
from episem_guard.evidence.replies import Call, Moment, Reply
from episem_guard.evidence.returned import NO_REPLY, Returned, capture, capture_message
from episem_guard.expression.operators import as_doubt
from episem_guard.expression.unknown import IN_REPLY, Need, Unknown
from episem_guard.guard.effects import Steps, in_a_thread, run_blocking
from episem_guard.guard.invocation import Parameters
from episem_guard.guard.messages import is_withholding
from episem_guard.guard.recovery import Recovery
from episem_guard.policy.model import Commit, Rulebook
from episem_guard.replay.blocks import Answer, Missing, UserTurn
from episem_guard.replay.limits import BrokenRecordError
from episem_guard.replay.pairing import RecordedCall, Transcript

MAX_COMMITS = 2_000
"""Rules over history make the cost grow with the square of this. It bounds guarded reads too."""
LATEST = 10
"""How many of the user's messages, and of each tool's earlier calls, a forecast keeps."""

Enforcement = Literal["run", "ask", "read_first", "withhold"]


_ANY_ARGUMENTS = Parameters(frozenset(), frozenset(), {}, takes_any=True)


class _Limits(NamedTuple):
    """As a guard's defaults, except that no verdict may depend on how long a source takes."""

    recovery: str = "auto"
    max_queries: int = 200
    query_timeout: float = math.inf
    recovery_timeout: float = math.inf


class Circumstances(NamedTuple):
    """What every conversation is judged with."""

    now: datetime
    context: Any
    sources: Mapping[str, Callable[[dict[str, Any]], Returned]]
    """Tools that only the guard calls, so that no recording holds their replies."""


class Obstacle(NamedTuple):
    """A rule that is false, or is unknown in a way that no read of the guard's would settle."""

    rule: str
    lacks: tuple[tuple[str, str], ...] = ()
    """The facts that the guard cannot read, each with the reason that it is missing."""


class Forecast(NamedTuple):
    """What a live guard would make of one call."""

    decision: Decision
    is_read: bool
    obstacles: list[Obstacle]
    would_read: list[Call]
    """What a live guard would read before it judged again. Empty if there is an obstacle."""
    user_said: tuple[str | None, ...]
    """The latest messages before the call. None is one that is not known to be the user's."""
    history: dict[str, list[Any]]
    """The arguments of the latest calls that its rules count. None where they are unknown."""
    result: Any = None
    """A guarded read's own reply, if its rules read that."""

    @property
    def enforcement(self) -> Enforcement:
        if self.decision.verdict == "allow":
            return "ask" if self.decision.confirm else "run"
        return "read_first" if self.would_read else "withhold"


def judge_transcript(
    rulebook: Rulebook, transcript: Transcript, circumstances: Circumstances
) -> dict[RecordedCall, Forecast]:
    tools = [exchange.request.tool for exchange in transcript.exchanges]
    for guarded, what in ((rulebook.commits, "commits"), (rulebook.reads, "guarded reads")):
        if sum(tool in guarded for tool in tools) > MAX_COMMITS:
            raise BrokenRecordError(f"it holds more than the limit of {MAX_COMMITS:,} {what}")
    return dict(_Judge(rulebook, transcript, circumstances).forecasts())


class _Judge:
    def __init__(
        self, rulebook: Rulebook, transcript: Transcript, circumstances: Circumstances
    ) -> None:
        self._rulebook, self._transcript, self._circumstances = rulebook, transcript, circumstances
        self._conversation = Recording(rulebook, circumstances.context, has_scopes=True)
        self._said: deque[str | None] = deque(maxlen=LATEST)
        self._always_given: dict[str, frozenset[str]] = {}
        for exchange in transcript.exchanges:
            tool, _, args, *_ = exchange.request
            self._always_given[tool] = frozenset(args).intersection(
                self._always_given.get(tool, args)
            )

    def forecasts(self) -> Iterator[tuple[RecordedCall, Forecast]]:
        rulebook, conversation, now = self._rulebook, self._conversation, self._circumstances.now
        running: dict[RecordedCall, OpenCall] = {}
        for step in self._transcript.steps:
            if isinstance(step, Missing):
                conversation.lose(now)
                continue
            if isinstance(step, UserTurn):
                self._said.append(step.text)
                if rulebook.hears:
                    conversation.hear(step.text, now)
                continue
            for exchange in step.begun:
                tool, call_id, args, problem, _ = exchange.request
                commit = rulebook.commits.get(tool)
                rules = (problem and commit) or conversation.rules_for(tool, args, now)
                if not (rules or commit or (exchange.answer and tool in rulebook.readers)):
                    continue
                call = FinishedCall(tool, args, returned_by(exchange.answer), now, call_id)
                if rules:
                    yield exchange, self._rule(rules, exchange, call)
                if exchange.answer and is_withholding(tool, exchange.answer.content):
                    continue
                if (commit or exchange.answer) and (
                    begun := conversation.begin(call, args_known=problem is None)
                ):
                    running[exchange] = begun
            unanswered = (exchange for exchange in step.begun if exchange.answer is None)
            for exchange in (*unanswered, *step.ended):
                if exchange in running:
                    conversation.end(running.pop(exchange))

    def _rule(self, rules: Commit, exchange: RecordedCall, call: FinishedCall) -> Forecast:
        is_read, said = rules.kind == "read", tuple(self._said)
        refused = without_caller(self._rulebook, self._circumstances.context)
        if not refused and (problem := exchange.request.problem):
            refused = refusal(ARGUMENTS_RULE, "deny", f"the arguments cannot be read: {problem}")
        if refused:
            return Forecast(refused, is_read, [Obstacle(refused.rules[0].name)], [], said, {})
        own = call if is_read and exchange.answer else None
        judge = partial(self._conversation.judge, rules, call.args, call.at, own)
        judgement = judge()
        reads: dict[Need, list[Call]] = {}
        if judgement.wanted:
            # No reading ages here, so a deny is not read for again.
            asking = self._recovery(rules, own, self._of_source)
            while judgement.verdict != "deny" and (calls := asking.plan(judgement)):
                run_blocking(asking.query(calls))
                judgement = judge()
        if judgement.verdict == "unknown":
            plan = self._recovery(rules, own, self._of_agents_tool).plan
            for need, finding in judgement.wanted.items():
                reads[need] = plan(replace(judgement, wanted={need: finding}))
        decision, result = judgement.decision, judgement.frame.get("result")
        obstacles = list(_obstacles(rules, judgement, reads))
        would_read = []
        if decision.verdict == "unknown" and not obstacles:
            # With no fact to read, what is lacking is a guarded read's own reply.
            first = {read.key: read for each in reads.values() for read in each}
            would_read = [*first.values()] or [Call(call.tool, call.args, None)]
        result = None if isinstance(result, Unknown) else plain(result)
        return Forecast(
            decision, is_read, obstacles, would_read, said, _history(rules, judgement), result
        )

    def _recovery(
        self,
        rules: Commit,
        own: FinishedCall | None,
        parameters: Callable[[str], Parameters | None],
    ) -> Recovery:
        thread = self._conversation.thread
        recovery = Recovery(
            thread, rules, _Limits(), parameters, (), self._ask_sources, Moment.now()
        )
        recovery.own_args = None if own is None else own.args
        return recovery

    def _ask_sources(self, calls: list[Call], seconds: float) -> Steps[list[Reply]]:
        for tool, args, _ in calls:
            returned = yield in_a_thread(partial(self._circumstances.sources[tool], args))
            finished = FinishedCall(
                tool, args, returned, self._circumstances.now, None, by_guard=True
            )
            self._conversation.observe(finished)
        return []

    def _of_source(self, tool: str) -> Parameters | None:
        return _ANY_ARGUMENTS if tool in self._circumstances.sources else None

    def _of_agents_tool(self, tool: str) -> Parameters | None:
        """A search may need arguments that only the model has. Its recorded calls show which."""
        readers = self._rulebook.readers.get(tool, ())
        if tool in self._circumstances.sources:
            return None
        if not all(source.subset for _, source in readers):
            return _ANY_ARGUMENTS
        if tool in self._always_given:
            return _ANY_ARGUMENTS._replace(required=self._always_given[tool])
        has_subject = any(fact.parameters or source.args for fact, source in readers)
        return _ANY_ARGUMENTS if has_subject else None


def _obstacles(
    rules: Commit, judgement: Judgement, reads: dict[Need, list[Call]]
) -> Iterator[Obstacle]:
    decision, written = judgement.decision, {rule.name: rule for rule in rules.rules}
    for result in decision.rules:
        if result.verdict == "allow" or result.verdict != decision.verdict:
            continue
        if result.verdict == "deny":
            yield Obstacle(result.name)
            continue
        rule = written.get(result.name)
        # The guard's own rules, such as the one for a question's text, rest on all that is wanted.
        gaps = as_doubt(rule.require.run(judgement.frame)).gaps if rule else None
        needs = list(reads) if gaps is None else [gap.need for gap in gaps if gap.need != IN_REPLY]
        lacks = {(n.fact, judgement.wanted[n].reason) for n in needs if not reads[n]}
        is_error = result.error != NOT_READ.error and (not needs or (rule and result.error))
        if lacks or is_error:
            yield Obstacle(result.name, tuple(sorted(lacks)))


def _history(rules: Commit, judgement: Judgement) -> dict[str, list[Any]]:
    history = judgement.frame["history"]
    return {
        tool: [None if isinstance(c["args"], Unknown) else c["args"] for c in calls[-LATEST:]]
        for tool in sorted(rules.history_read | rules.reads_counted)
        if not isinstance(history, Unknown) and isinstance(calls := history.get(tool), list)
    }


def returned_by(answer: Answer | None) -> Returned:
    if answer is None:
        return NO_REPLY
    if type(answer.content) is dict and answer.artifact is None and not answer.is_error:
        # It may be an MCP server's whole result.
        return capture(answer.content)
    return capture_message(answer.content, answer.artifact, is_error=answer.is_error)
