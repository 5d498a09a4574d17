"""The one step of judge and query: who reads what a verdict still needs, and reading it."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, Protocol

from episem_guard.data.values import leaves
from episem_guard.evidence.decision import Judgement
from episem_guard.evidence.replies import FRESH, Call, Moment, Reply
from episem_guard.evidence.survey import Lead
from episem_guard.evidence.thread import Thread
from episem_guard.guard.effects import Steps, sleep, within
from episem_guard.guard.invocation import Parameters
from episem_guard.policy.model import Commit, Fact, Rule

MAX_CONCURRENT = 16
_FIRST_RETRY_PAUSE, _LONGEST_RETRY_PAUSE = 0.05, 2.0
_logger = logging.getLogger("episem_guard")


@dataclass(frozen=True, slots=True)
class Advice:
    """What the model can do about the missing facts."""

    calls: dict[Hashable, Call] = field(default_factory=dict)
    open_calls: dict[str, tuple[Call, list[str]]] = field(default_factory=dict)
    """Calls that the guard cannot spell out, each with the arguments that it knows to lack."""
    asks_user: set[str] = field(default_factory=set)
    """The facts that only the user can supply."""
    guesses: dict[Hashable, Call] = field(default_factory=dict)
    """Calls to tools that the agent lacks, unless it gets them at run time."""
    mistakes: dict[str, list[str]] = field(default_factory=dict)
    """Sources whose replies can never count, each with the arguments that the policy lacks."""

    def __bool__(self) -> bool:
        return bool(self.calls or self.open_calls or self.asks_user)


class Limits(Protocol):
    """The guard's options that bound its queries."""

    @property
    def recovery(self) -> str: ...
    @property
    def max_queries(self) -> int: ...
    @property
    def query_timeout(self) -> float: ...
    @property
    def recovery_timeout(self) -> float: ...


class Recovery:
    """The queries of one attempt, bounded in count and time.

    `parameters` gives None for a tool that cannot be called, and `hidden` has those that only the
    guard can call. `read` makes some calls within some seconds, and adds the replies as evidence.
    """

    def __init__(
        self,
        thread: Thread,
        rules: Commit,
        limits: Limits,
        parameters: Callable[[str], Parameters | None],
        hidden: Container[str],
        read: Callable[[list[Call], float], Steps[list[Reply]]],
        began: Moment,
    ) -> None:
        self._evidence, self._rulebook, self._rules = thread.evidence, thread.rulebook, rules
        self._limits, self._parameters, self._hidden, self._read = limits, parameters, hidden, read
        self._reads_all = limits.recovery == "auto"
        self._tries: dict[Hashable, int] = defaultdict(int)
        self._deadline: float | None = None
        self._began = began
        self.own_args: dict[str, Any] | None = None
        """Those of a guarded read, whose own call is never made as a query."""
        self.replies: list[Reply] = []
        defaults = self._evidence.store.defaults
        for name in self._rulebook.readers.keys() - defaults.keys():
            if found := parameters(name):
                defaults[name] = found.defaults

    def pursue(
        self, judge: Callable[[], Judgement], context: Callable[[], Context] | None = None
    ) -> Steps[Judgement]:
        """Judge and query until nothing is left to read. The machine takes the same two steps."""
        while calls := self.plan(judgement := judge()):
            if context is None:
                yield from self.query(calls)
            else:
                yield within(context(), self.query(calls))
        return judgement

    def plan(self, judgement: Judgement) -> list[Call]:
        """Choose the guard's next queries. They do not depend on each other."""
        is_late = self._deadline is not None and time.monotonic() >= self._deadline
        if is_late or not judgement.frame or not (judgement.wanted or judgement.verdict == "deny"):
            return []
        calls = self._old_grounds(judgement)
        for need, finding in judgement.wanted.items() if judgement.verdict != "deny" else ():
            fact = self._rulebook.facts[need.fact]
            ours = [lead for lead in finding.leads if self._is_ours(fact, lead)]
            for lead in _choose(ours, self._is_promising, self._is_last_resort):
                calls.setdefault(lead.call.key, lead.call)
        calls.pop(self._own_key(), None)
        room = min(MAX_CONCURRENT, self._limits.max_queries - sum(self._tries.values()))
        return list(calls.values())[:room]

    def query(self, calls: list[Call]) -> Steps[None]:
        limits = self._limits
        if self._deadline is None:
            self._deadline = time.monotonic() + limits.recovery_timeout
        if repeats := max(self._tries[call.key] for call in calls):
            yield sleep(min(_FIRST_RETRY_PAUSE * 2 ** (repeats - 1), _LONGEST_RETRY_PAUSE))
        for call in calls:
            self._tries[call.key] += 1
        seconds = min(limits.query_timeout, max(0.0, self._deadline - time.monotonic()))
        self.replies += yield from self._read(calls, seconds)

    def start_over(self) -> None:
        """Let each read be made again, since the scopes were given up."""
        self._tries.clear()

    def read_all_again(self) -> None:
        """Count nothing that has been read so far, and leave no read to the model."""
        self._reads_all = True
        self.start_over()
        with self._evidence.lock:
            self._evidence.read_again()

    def would_repeat_itself(self, judgement: Judgement) -> bool:
        """Whether a guarded read's deny rests on an old reply to that very call."""
        return self._own_key() in self._old_grounds(judgement)

    def _own_key(self) -> Hashable:
        args = self.own_args
        return None if args is None else self._evidence.store.call(self._rules.name, args).key

    def _old_grounds(self, judgement: Judgement) -> dict[Hashable, Call]:
        """The reads to repeat before a deny. None are, if a false rule rests on nothing old."""
        calls: dict[Hashable, Call] = {}
        if judgement.verdict == "deny" and judgement.frame:
            for rule, result in zip(self._rules.rules, judgement.decision.rules, strict=False):
                if result.verdict == "deny":
                    if not (old := {call.key: call for call in self._old_reads(judgement, rule)}):
                        return {}
                    calls |= old
        return calls

    def _old_reads(self, judgement: Judgement, rule: Rule) -> Iterable[Call]:
        for need, finding in judgement.found.items():
            if need.fact not in rule.facts or need.fact in self._rules.spoken_subjects:
                # A judge of the user's words would be asked until it agreed.
                continue
            spec = self._rulebook.facts[need.fact].spec
            if spec.keep or spec.read_by:
                continue
            for sighting in finding.sightings:
                reply = sighting.reply
                is_read = not (sighting.source.user or reply.is_commit)
                if is_read and self._began.is_past(reply.began.after(FRESH)):
                    call = self._evidence.call_of(reply)
                    if (
                        not self._tries[call.key]
                        and self._can_make(call)
                        and not self._quotes(call)
                    ):
                        yield call

    def _quotes(self, call: Call) -> bool:
        """Whether a whole message of the user's is among a call's arguments."""
        said = {message.returned.content for message in self._evidence.memory.said or ()}
        return any(type(leaf) is str and leaf in said for leaf in leaves(call.args))

    def advice(self, judgement: Judgement, hears: bool) -> Advice:
        advice = Advice()
        if judgement.verdict != "unknown":
            return advice
        needed = {fact.name for fact in judgement.decision.missing}
        for need, finding in judgement.wanted.items():
            if need.fact in needed:
                fact = self._rulebook.facts[need.fact]
                self._advise(advice, fact, finding.leads, finding.reason)
                if hears and any(source.user for source in fact.sources):
                    advice.asks_user.add(fact.name)
        return advice

    def _advise(self, advice: Advice, fact: Fact, leads: Sequence[Lead], reason: str) -> None:
        present = [lead for lead in leads if self._parameters(lead.call.tool)]
        is_secret = fact.name in self._rules.secret_subjects
        theirs = [lead for lead in present if not self._is_ours(fact, lead)]
        for lead in _choose(theirs, _is_worth_advising):
            call, lacking = lead.call, self._lacking(lead.call)
            is_hidden = call.tool in self._hidden
            if lacking and (is_hidden or not lead.source.subset):
                advice.mistakes[call.tool] = lacking
                _logger.warning(
                    "the policy gives the source %r no %s", call.tool, ", ".join(lacking)
                )
            if is_hidden:
                continue
            if lacking or is_secret:
                advice.open_calls[call.tool] = (
                    call._replace(args={}) if is_secret else call,
                    lacking,
                )
            else:
                advice.calls.setdefault(call.key, call)
        if reason in ("unread", "stale") and not advice.calls:
            for tool in (source.tool for source in fact.sources if source.is_commit):
                if tool != self._rules.name and self._parameters(tool):
                    advice.open_calls[tool] = Call(tool, {}, None), []
        if leads and not present:
            absent = ", ".join(sorted({lead.call.tool for lead in leads}))
            _logger.warning("a fact can be read only from tools that the agent lacks: %s", absent)
            for lead in _choose(leads, _is_worth_advising):
                call = lead.call._replace(args={}) if is_secret else lead.call
                advice.guesses.setdefault(call.key, call)

    def _lacking(self, call: Call) -> list[str]:
        parameters = self._parameters(call.tool)
        return sorted(parameters.required - call.args.keys()) if parameters else []

    def _can_make(self, call: Call) -> bool:
        return bool(self._parameters(call.tool)) and not self._lacking(call)

    def _is_ours(self, fact: Fact, lead: Lead) -> bool:
        """The model is not sent for what it may not see, or what would be stale by its return."""
        tool, is_login = lead.call.tool, fact.spec.keep and lead.source.subset
        if fact.spec.read_by or is_login or not self._can_make(lead.call):
            return False
        return (
            self._reads_all
            or not fact.max_age
            or fact.name in self._rules.secret_subjects
            or tool in self._hidden
            or tool in self._rulebook.reads
        )

    def _is_promising(self, lead: Lead) -> bool:
        tries, retries = self._tries[lead.call.key], lead.source.spec.retries
        if retries and (lead.unusable or lead.required):
            return tries <= retries
        return not tries and (lead.reply is None or lead.reason in ("stale", "failed", "conflict"))

    def _is_last_resort(self, lead: Lead) -> bool:
        """A reply that already failed an earlier attempt: its service may have been put right."""
        return (
            not self._tries[lead.call.key]
            and lead.reply is not None
            and lead.reply.began.tick < self._evidence.last_refusal
        )


def _choose(leads: Iterable[Lead], *tests: Callable[[Lead], bool]) -> list[Lead]:
    """Of those that pass the first test that any passes: the required ones, or else the first."""
    passing = next(filter(None, (list(filter(test, leads)) for test in tests)), [])
    return [lead for lead in passing if lead.required] or passing[:1]


def _is_worth_advising(lead: Lead) -> bool:
    if lead.reply is not None and lead.unusable:
        return lead.reply.repeats < max(
            lead.source.spec.retries, lead.reason in ("stale", "failed")
        )
    return lead.reply is None or lead.reason in ("stale", "conflict")
