"""Choosing who reads what an unknown verdict still needs: the guard, the model or the user."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from episem_guard.evidence.decision import Judgement
from episem_guard.evidence.replies import Call, Reply
from episem_guard.evidence.survey import Lead
from episem_guard.guard.effects import Steps, sleep
from episem_guard.guard.host import Host, Parameters
from episem_guard.guard.queries import make_queries
from episem_guard.policy.model import Commit, Fact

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


class Recovery:
    """The queries of one attempt, bounded in count and time."""

    def __init__(self, host: Host, rules: Commit, *, after_pause: bool) -> None:
        self._host, self._rules = host, rules
        self._options, self._rulebook = host.shared.options, host.shared.rulebook
        self._reads_all = self._options.recovery == "auto" or after_pause
        self._tries: Counter[Hashable] = Counter()
        self._deadline: float | None = None
        defaults = host.thread.evidence.store.defaults
        for name in self._rulebook.readers.keys() - defaults.keys():
            if parameters := self._parameters(name):
                defaults[name] = parameters.defaults

    def plan(self, judgement: Judgement) -> list[Call]:
        """The guard's next queries. They do not depend on each other."""
        is_late = self._deadline is not None and time.monotonic() >= self._deadline
        if is_late or judgement.decision.verdict == "deny":
            return []
        calls: dict[Hashable, Call] = {}
        for need, finding in judgement.wanted.items():
            fact = self._rulebook.facts[need.fact]
            ours = [lead for lead in finding.leads if self._is_ours(fact, lead)]
            for lead in _choose(ours, self._is_promising, self._is_last_resort):
                calls.setdefault(lead.call.key, lead.call)
        room = min(MAX_CONCURRENT, self._options.max_queries - self._tries.total())
        return list(calls.values())[:room]

    def query(self, calls: list[Call]) -> Steps[list[Reply]]:
        if self._deadline is None:
            self._deadline = time.monotonic() + self._options.recovery_timeout
        if repeats := max(self._tries[call.key] for call in calls):
            yield sleep(min(_FIRST_RETRY_PAUSE * 2 ** (repeats - 1), _LONGEST_RETRY_PAUSE))
        self._tries.update(call.key for call in calls)
        seconds = min(self._options.query_timeout, max(0.0, self._deadline - time.monotonic()))
        return (yield from make_queries(self._host, calls, seconds))

    def advice(self, judgement: Judgement) -> Advice:
        advice = Advice()
        if judgement.decision.verdict != "unknown":
            return advice
        needed = {fact.name for fact in judgement.decision.missing}
        for need, finding in judgement.wanted.items():
            if need.fact in needed:
                self._advise(advice, self._rulebook.facts[need.fact], finding.leads, finding.reason)
        return advice

    def _advise(self, advice: Advice, fact: Fact, leads: list[Lead], reason: str) -> None:
        present = [lead for lead in leads if self._parameters(lead.call.tool)]
        is_secret = fact.name in self._rules.secret_subjects
        theirs = [lead for lead in present if not self._is_ours(fact, lead)]
        for lead in _choose(theirs, _is_worth_advising):
            call, lacking = lead.call, self._lacking(lead.call)
            is_hidden = call.tool in self._host.shared.sources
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
        if self._host.hears and any(source.user for source in fact.sources):
            advice.asks_user.add(fact.name)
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

    def _parameters(self, tool: str) -> Parameters | None:
        source = self._host.shared.sources.get(tool)
        return source.parameters if source else self._host.parameters(tool)

    def _lacking(self, call: Call) -> list[str]:
        parameters = self._parameters(call.tool)
        return sorted(parameters.required - call.args.keys()) if parameters else []

    def _is_ours(self, fact: Fact, lead: Lead) -> bool:
        """The model is not sent for what it may not see, or what would be stale by its return."""
        tool = lead.call.tool
        if fact.spec.read_by == "agent" or not self._parameters(tool) or self._lacking(lead.call):
            return False
        return (
            self._reads_all
            or not fact.max_age
            or fact.name in self._rules.secret_subjects
            or tool in self._host.shared.sources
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
            and lead.reply.began.tick < self._host.thread.last_refusal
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
