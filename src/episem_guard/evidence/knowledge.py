"""The evidence of one conversation under one context."""

import copy
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from episem_guard.evidence.memory import Changes, Kept, Memory, is_changed
from episem_guard.evidence.merging import DisagreementError, merged
from episem_guard.evidence.reading import read
from episem_guard.evidence.replies import MAX_BYTES, Call, Moment, Reply, ReplyStore, tick
from episem_guard.evidence.returned import NO_REPLY
from episem_guard.evidence.survey import BEGINNING, Lead, Sighting, Survey
from episem_guard.evidence.weighing import Finding, found, not_found
from episem_guard.evidence.words import Words
from episem_guard.expression.compiler import SAID, as_subject
from episem_guard.expression.syntax import Node
from episem_guard.expression.unknown import Need, Unknown
from episem_guard.policy.model import Fact, Rulebook, Source

_MAX_PENDING = 256
_MAX_FINDINGS = 10_000
_MAX_CHANGES = 10_000
_WATCHED_SUBJECTS = 32
_DISAGREE = "two current replies disagree; read both again"
_FORGOTTEN = "a reply that could contradict the others was dropped to make room; read it again"
_IRRECONCILABLE = "what the user said, or what commits replied, gives more than one value"
_LINGERS = (
    "an earlier call (receipt {}) got no answer and may still take effect; try again in a minute,"
    " or have an operator settle it"
)
_NOT_KEPT = "it was read, but the reply could not be kept in the journal; read it again"


Conflicts = dict[Need, list[Lead]]
"""For each disputed fact, the reads that have to be made again."""


class Evidence:
    """Replies may be added from any thread. Hold `lock` for everything else."""

    def __init__(
        self,
        rulebook: Rulebook,
        context: Any,
        conflicts: Conflicts | None = None,
        *,
        is_live: bool = True,
    ) -> None:
        """Live replies age by this host's clocks. Recorded ones age by the `now` of a decision."""
        self._is_live = is_live
        self.rulebook = rulebook
        self.context = context
        self.conflicts: Conflicts = conflicts or {}
        self.store = ReplyStore()
        self.lock = threading.RLock()
        self.attempt_began: Moment | None = None
        """When the latest commit got its lock. With `max_age: 0s`, only later reads count."""
        self.last_refusal = 0
        """The tick at which a call was last withheld."""
        self.lingering: dict[str, Mapping[str, Changes]] = {}
        self._pending: deque[Reply] = deque()
        self._pending_size = 0
        self._changed: dict[Need | str | None, int] = {}
        self._read_after = BEGINNING.tick
        self.memory = Memory()
        self._shown: ReplyStore | None = None
        self._words: Words | None = None
        self._findings: dict[Need, tuple[Finding, datetime, Moment]] = {}
        self._kept: dict[Need, Finding] = {}
        """The values of kept facts, which no later reply changes."""
        self._subjects: dict[str, dict[Need, None]] = {}

    @property
    def size(self) -> int:
        """Roughly the bytes that its replies take, without those in its `Memory`."""
        return self.store.size + self._pending_size

    def add(self, reply: Reply) -> None:
        # Left for the next decision, so that a read costs the agent next to nothing.
        self._pending.append(reply)
        self._pending_size += reply.returned.size
        if len(self._pending) > _MAX_PENDING or self.size > MAX_BYTES:
            self.absorb()

    def absorb(self) -> None:
        """Take in the replies that were added, in order, noting any conflict as it arises."""
        if not self._pending:
            return
        with self.lock:
            self._pending_size = 0
            while self._pending:
                reply = self._pending.popleft()
                self.store.put(reply)
                self._findings.clear()
                for need in self._disputable(reply):
                    self._find(need, reply.began.at, reply.began)

    def make_stale(self, changes: Changes, ended: int) -> None:
        keys: list[Need | str | None] = [None]
        if changes is not None and len(self._changed) < _MAX_CHANGES:
            keys = [name if subject is None else Need(name, subject) for name, subject in changes]
        for key in keys:
            self._changed[key] = max(ended, self._changed.get(key, ended))
        self._findings.clear()

    def set_lingering(self, scope: str, commits: Mapping[str, Changes]) -> None:
        """Say which commits may yet take effect, by receipt. What they change is unknown."""
        if commits:
            self.lingering[scope] = commits
        else:
            self.lingering.pop(scope, None)

    def read_again(self) -> None:
        """Count nothing that a read tool has said so far."""
        self._read_after = tick()
        self._findings.clear()

    def remember(self, memory: Memory) -> None:
        self.memory, self._shown, self._words = memory, None, None
        self._kept.clear()
        self._findings.clear()

    def supposing(self, reply: Reply) -> "Evidence":
        """A copy that also holds this reply. Nothing that it finds is remembered here."""
        other = copy.copy(self)
        replies = (each for tool in self.rulebook.readers for each in self.store.of_tool(tool))
        other.store = self._store_of([*replies, reply])
        other.store.evicted |= self.store.evicted
        other.conflicts, other._findings, other._kept = dict(self.conflicts), {}, {}
        other.remember(self.memory)
        return other

    def find(self, need: Need, now: datetime) -> Finding:
        if need.fact == SAID:
            self._words = self._words or Words(self.memory.said)
            return Finding(self._words.hold(need.subject[0]))
        if kept := self._kept.get(need):
            return kept
        if self.lingering and (finding := self._unsettled_by_commit(need)):
            return finding
        known = self._findings.get(need)
        if self._is_live:
            moment = Moment.now()
            is_known = known is not None and not moment.is_past(known[2])
            return known[0] if known and is_known else self._find(need, now, moment)
        if known is not None and known[1] <= now <= known[2].at:
            return known[0]
        return self._find(need, now, Moment(now, 0))

    def _unsettled_by_commit(self, need: Need) -> Finding | None:
        fact = self.rulebook.facts[need.fact]
        if not fact.spec.keep and not all(source.user for source in fact.sources):
            for commits in self.lingering.values():
                for receipt_id, changes in commits.items():
                    if is_changed(need, [changes]):
                        return Finding.missing(need, "stale", detail=_LINGERS.format(receipt_id))
        return None

    def _find(self, need: Need, now: datetime, moment: Moment) -> Finding:
        fact = self.rulebook.facts[need.fact]
        if not self._is_live:
            # Recorded ticks only order the calls.
            moment = Moment(now, BEGINNING.tick)
        if not fact.max_age and self.attempt_began and moment.is_past(self.attempt_began):
            moment = self.attempt_began
        changed, never = self._changed.get, BEGINNING.tick
        survey = Survey(
            fact,
            self._frame(fact, need, now),
            self._shown_store() if fact.spec.read_by else self.store,
            self.memory,
            changed=max(changed(None, never), changed(need.fact, never), changed(need, never)),
            read_after=never if fact.spec.read_by else self._read_after,
            aged_at=moment,
        )
        finding = (self._first if fact.spec.keep else self._weigh)(fact, need, survey)
        if len(self._findings) >= _MAX_FINDINGS:
            self._findings.clear()
        if not fact.reads_clock:
            self._findings[need] = finding, now, survey.holds_until
        return finding

    def _shown_store(self) -> ReplyStore:
        if self._shown is None or self._shown.defaults != self.store.defaults:
            self._shown = self._store_of(self.memory.shown)
        return self._shown

    def _store_of(self, replies: Iterable[Reply]) -> ReplyStore:
        store = ReplyStore()
        store.defaults = dict(self.store.defaults)
        for reply in replies:
            store.put(reply)
        return store

    def _first(self, fact: Fact, need: Need, survey: Survey) -> Finding:
        """A kept fact. Unless it comes from the user, `survey` only tells why it is missing."""
        is_spoken = any(source.user for source in fact.sources)
        for kept in self.memory.kept:
            if is_spoken != (kept.reply is not None and kept.reply.tool == "user"):
                continue
            if kept.reply and (sightings := self._sightings_in(fact, need, kept.reply)):
                self._kept[need] = found(fact, need, sightings[:1], [])
                return self._kept[need]
            if self._is_lost(fact, kept):
                return Finding.missing(need, "failed", detail=self.memory.why_lost)
        if is_spoken:
            order = self.memory.said or ()
            first = min(survey.sightings, key=lambda s: order.index(s.reply), default=None)
            return found(fact, need, [first], []) if first else not_found(fact, need, survey)
        if seen := [s for s in survey.sightings if not s.source.subset]:
            again = [Lead(s.source, self.call_of(s.reply), "unread") for s in seen]
            return Finding.missing(need, "unread", again, detail=_NOT_KEPT)
        # Other calls of a search may be the guard's, or withheld. Only the model's next one counts.
        unread = Survey(fact, self._frame(fact, need, survey.now), self._store_of(()), self.memory)
        survey.leads = [
            *(lead for lead in survey.leads if not lead.source.subset),
            *(lead for lead in unread.leads if lead.source.subset),
        ]
        return not_found(fact, need, survey)

    def _sightings_in(self, fact: Fact, need: Need, reply: Reply) -> list[Sighting]:
        """What one reply could set a kept fact to. A search counts only if the model made it."""
        if reply.tool not in {source.tool for source in fact.sources}:
            return []
        frame, memory = self._frame(fact, need, reply.began.at), Memory(said=[reply])
        sightings = Survey(fact, frame, self._store_of([reply]), memory).sightings
        return [
            sighting
            for sighting in sightings
            if not (reply.recovered and (fact.spec.read_by or sighting.source.subset))
        ]

    def _is_lost(self, fact: Fact, kept: Kept) -> bool:
        """Whether a kept reply that gives no value now may have given the first one then."""
        reply, rulebook = kept.reply, self.rulebook
        if reply is None:
            return True
        is_source = reply.tool in {source.tool for source in fact.sources}
        is_stray = reply.tool not in rulebook.kept_tools and reply.tool != "user"
        if kept.facts is None:
            return is_stray
        if fact.name in kept.facts:
            return not (fact.parameters and is_source) or reply.returned == NO_REPLY
        was_renamed = any(name not in rulebook.facts for name in kept.facts)
        return was_renamed and (is_stray or (is_source and not fact.parameters))

    def kept_facts_in(self, reply: Reply) -> list[str]:
        """The kept facts that a reply can set, for some subject."""
        facts = {fact.name: fact for fact, _ in self.rulebook.readers[reply.tool] if fact.spec.keep}
        return [
            name
            for name, fact in facts.items()
            if fact.parameters or self._sightings_in(fact, Need(name, ()), reply)
        ]

    def first_words(self) -> dict[str, Reply]:
        """For each kept fact that a message has set, that message, unless the log keeps it."""
        kept = {name for each in self.memory.kept for name in each.facts or ()}
        facts = (f for f in self.rulebook.facts.values() if f.spec.keep and not f.parameters)
        spoken = (f.name for f in facts if f.name not in kept and any(s.user for s in f.sources))
        findings = {name: self.find(Need(name, ()), Moment.now().at) for name in spoken}
        return {name: each.sightings[0].reply for name, each in findings.items() if each.sightings}

    def _weigh(self, fact: Fact, need: Need, survey: Survey) -> Finding:
        if need in self.conflicts and (unsettled := self._unsettled(need, survey)):
            return Finding.missing(need, "conflict", unsettled, detail=_DISAGREE)
        if not survey.sightings:
            return not_found(fact, need, survey)
        if fact.can_be_disputed:
            self._watch(need)
        rivals = survey.rivals()
        try:
            for rival in rivals:
                merged((s.value for s in (rival, *survey.sightings)), fact.spec.value_schema)
            finding = found(fact, need, survey.sightings, survey.leads)
        except DisagreementError:
            sides = (*survey.sightings, *rivals)
            reads = (s for s in sides if not (s.source.is_commit or s.source.user))
            disputed = list(map(self._disputed, reads))
            if not fact.spec.read_by:
                self.conflicts[need] = disputed
            detail = _DISAGREE if disputed else _IRRECONCILABLE
            return Finding.missing(need, "conflict", disputed, detail=detail)
        if forgotten := [lead for lead in survey.leads if lead.required]:
            return Finding.missing(need, "stale", forgotten, detail=_FORGOTTEN)
        return finding

    def call_of(self, reply: Reply) -> Call:
        return self.store.call(reply.tool, reply.args if reply.asked is None else reply.asked)

    def _disputed(self, sighting: Sighting) -> Lead:
        reply = sighting.reply
        # Only the time is kept, so that a conflict costs little once its replies are gone.
        trace = Reply(reply.tool, {}, NO_REPLY, reply.began)
        return Lead(sighting.source, self.call_of(reply), "conflict", trace, required=True)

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

        unsettled = [lead for lead in self.conflicts[need] if not is_read_again(lead)]
        if not unsettled:
            del self.conflicts[need]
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
            if fact.can_be_disputed:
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
