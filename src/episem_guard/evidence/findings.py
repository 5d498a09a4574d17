"""The evidence of one conversation under one context."""

import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from episem_guard.data.values import plain
from episem_guard.evidence.merging import ConflictError, merged
from episem_guard.evidence.reading import read
from episem_guard.evidence.records import FactRecord, Reason
from episem_guard.evidence.replies import Reply, ReplyStore, tick
from episem_guard.evidence.survey import Lead, Sighting, Survey
from episem_guard.expression.compiler import as_subject
from episem_guard.expression.syntax import Node
from episem_guard.expression.unknown import Gap, Need, Unknown
from episem_guard.policy.model import Fact, Rulebook, Source

_MAX_PENDING = 256
_MAX_FINDINGS = 10_000
_MAX_CHANGES = 10_000
_WATCHED_SUBJECTS = 32
_BEGINNING = -(2**63)
_MOST_TELLING: tuple[Reason, ...] = ("invalid", "partial", "failed", "stale", "omitted", "unread")

Changes = Iterable[tuple[str, tuple[Any, ...] | None]] | None
"""What a commit made stale: facts, each with a subject or None for all; or None for everything."""
Conflicts = dict[Need, list[Lead]]
"""For each disputed fact, the reads that have to be made again."""


@dataclass(frozen=True, slots=True)
class Finding:
    """A fact's value with its provenance, or an `Unknown` with its reason."""

    value: Any
    records: list[FactRecord] = field(default_factory=list)
    reason: Reason = "omitted"
    leads: list[Lead] = field(default_factory=list)

    @classmethod
    def missing(
        cls, need: Need, reason: Reason, leads: Iterable[Lead] = (), error: str | None = None
    ) -> "Finding":
        return cls(Unknown(error, (Gap(need),)), [], reason, list(leads))


class Evidence:
    """Replies may be added from any thread. Hold `lock` for everything else."""

    def __init__(
        self, rulebook: Rulebook, context: Any, conflicts: Conflicts | None = None
    ) -> None:
        self.rulebook = rulebook
        self.context = context
        self.conflicts: Conflicts = conflicts or {}
        self.store = ReplyStore()
        self.lock = threading.RLock()
        self.attempt_began: datetime | None = None
        """When the latest commit got its lock. With `max_age: 0s`, only later reads count."""
        self._pending: deque[Reply] = deque()
        self._changed: dict[Need | str | None, int] = {}
        self._read_after = _BEGINNING
        self._findings: dict[Need, tuple[Finding, datetime, datetime]] = {}
        self._subjects: dict[str, dict[Need, None]] = {}

    def add(self, reply: Reply) -> None:
        # Left for the next decision, so that a read costs the agent next to nothing.
        self._pending.append(reply)
        if len(self._pending) > _MAX_PENDING:
            self.absorb()

    def absorb(self) -> None:
        """Take in the replies that were added, in order, noting any conflict as it arises."""
        with self.lock:
            while self._pending:
                reply = self._pending.popleft()
                self.store.put(reply)
                self._findings.clear()
                for need in self._disputable(reply):
                    self.find(need, reply.began.at)

    def make_stale(self, changes: Changes, ended: int) -> None:
        keys: list[Need | str | None] = [None]
        if changes is not None and len(self._changed) < _MAX_CHANGES:
            keys = [name if subject is None else Need(name, subject) for name, subject in changes]
        for key in keys:
            self._changed[key] = max(ended, self._changed.get(key, ended))
        self._findings.clear()

    def read_again(self) -> None:
        """Count nothing that a read tool has said so far."""
        self._read_after = tick()
        self._findings.clear()

    def find(self, need: Need, now: datetime) -> Finding:
        known = self._findings.get(need)
        if known is not None and known[1] <= now <= known[2]:
            return known[0]
        fact = self.rulebook.facts[need.fact]
        survey = Survey(
            fact,
            self._frame(fact, need, now),
            self.store,
            changed=max(self._changed.get(key, _BEGINNING) for key in (None, need.fact, need)),
            read_after=self._read_after,
            aged_at=now if fact.max_age else min(now, self.attempt_began or now),
        )
        finding = self._weigh(fact, need, survey)
        if len(self._findings) >= _MAX_FINDINGS:
            self._findings.clear()
        reads_clock = any(source.reads_clock for source in fact.sources)
        self._findings[need] = finding, now, now if reads_clock else survey.holds_until
        return finding

    def _weigh(self, fact: Fact, need: Need, survey: Survey) -> Finding:
        if unsettled := self._unsettled(need, survey):
            return Finding.missing(need, "conflict", unsettled)
        if not survey.sightings:
            reason = next(reason for reason in _MOST_TELLING if reason in survey.reasons)
            leads = (replace(lead, required=False) for lead in survey.leads)
            return Finding.missing(need, reason, leads, next(iter(survey.errors), None))
        self._watch(need)
        try:
            value = merged(sighting.value for sighting in survey.sightings)
        except ConflictError:
            disputed = [self._disputed(s) for s in survey.sightings if not s.source.is_commit]
            self.conflicts[need] = disputed
            return Finding.missing(need, "conflict", disputed)
        if forgotten := [lead for lead in survey.leads if lead.required]:
            return Finding.missing(need, "stale", forgotten)
        records = [_record(fact, need, sighting) for sighting in _contributors(survey.sightings)]
        return Finding(fact.for_rules(value, need), records, "omitted", survey.leads)

    def _disputed(self, sighting: Sighting) -> Lead:
        reply = sighting.reply
        args = reply.args if reply.asked is None else reply.asked
        # Only the time is kept, so that a conflict costs little once its replies are gone.
        trace = Reply(reply.tool, {}, None, reply.began)
        call = self.store.call(reply.tool, args)
        return Lead(sighting.source, call, "conflict", trace, required=True)

    def _unsettled(self, need: Need, survey: Survey) -> list[Lead]:
        """The sides of an earlier conflict that have not been read again."""

        def is_read_again(lead: Lead) -> bool:
            reply = self.store.get(lead.call)
            return (
                reply is not None
                and lead.reply is not None
                and reply.began.tick > lead.reply.began.tick
                and not survey.reading(lead.source, reply).unusable
            )

        unsettled = [lead for lead in self.conflicts.get(need, ()) if not is_read_again(lead)]
        if not unsettled:
            self.conflicts.pop(need, None)
        return unsettled

    def _watch(self, need: Need) -> None:
        recent = self._subjects.setdefault(need.fact, {})
        recent.pop(need, None)
        recent[need] = None
        if len(recent) > _WATCHED_SUBJECTS:
            del recent[next(iter(recent))]

    def _disputable(self, reply: Reply) -> dict[Need, None]:
        """The facts on which this reply could contradict another."""
        needs: dict[Need, None] = {}
        for fact, source in self.rulebook.readers.get(reply.tool, ()):
            if len(fact.sources) > 1 or source.subset:
                need = _subject_of(fact, source, reply.args)
                for subject in self._subjects.get(fact.name, {}) if need is None else [need]:
                    if source.next is not None or self._tells(reply, source, subject):
                        needs[subject] = None
        return needs

    def _tells(self, reply: Reply, source: Source, need: Need) -> bool:
        """A search says nothing of most subjects, and weighing one goes through every search."""
        fact = self.rulebook.facts[need.fact]
        frame = self._frame(fact, need, reply.began.at)
        return read(fact, source, reply, frame).problem is None

    def _frame(self, fact: Fact, need: Need, now: datetime) -> dict[str, Any]:
        return {**fact.subject(need.subject), "context": self.context, "now": now}


def _subject_of(fact: Fact, source: Source, args: dict[str, Any]) -> Need | None:
    """Whom a call is about, if its arguments say so directly."""
    if source.args is not None:
        args = {
            parameter: args.get(name)
            for parameter in fact.parameters
            for name, expression in source.args.items()
            if expression.tree == Node("name", parameter)
        }
    values = [args.get(parameter) for parameter in fact.parameters]
    need = as_subject(fact.name, tuple(fact.spec.of.values()), values)
    return None if isinstance(need, Unknown) else need


def _contributors(sightings: list[Sighting]) -> list[Sighting]:
    """The first sighting, and each later one that fills a gap."""
    chosen, value = sightings[:1], sightings[0].value
    for sighting in sightings[1:]:
        if (fuller := merged([value, sighting.value])) != value:
            chosen.append(sighting)
            value = fuller
    return chosen


def _record(fact: Fact, need: Need, sighting: Sighting) -> FactRecord:
    reply = sighting.reply
    return FactRecord(
        name=fact.name,
        subject=fact.subject(need.subject),
        value=plain(sighting.value),
        tool=reply.tool,
        args=plain(reply.args),
        call_id=reply.call_id,
        observed_at=reply.began.at,
        recovered=reply.recovered,
    )
