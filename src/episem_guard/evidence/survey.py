"""One pass over the sources of a fact: what they say now, and which calls could say more."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from episem_guard.data.values import frozen
from episem_guard.evidence.memory import Memory, heard
from episem_guard.evidence.merging import DisagreementError, merged
from episem_guard.evidence.reading import Reading, arguments, read
from episem_guard.evidence.records import Reason
from episem_guard.evidence.replies import Call, Moment, Reply, ReplyStore
from episem_guard.evidence.returned import Problem
from episem_guard.expression.unknown import Need, unknown_among
from episem_guard.policy.loopholes import unpaged
from episem_guard.policy.model import Expression, Fact, Source, is_read

MAX_PAGES = 100
BEGINNING = Moment(datetime.min.replace(tzinfo=UTC), -(2**127))
NEVER = Moment(datetime.max.replace(tzinfo=UTC), 2**127)
_CHANGED = Problem("stale", "it was read before a commit that may have changed it; read it again")
_AGED = Problem("stale", "the reading is older than the fact's `max_age`; read it again")
_FORGOTTEN = Problem("stale", "its reply was dropped to make room for newer ones; read it again")
_CUT_SHORT = Problem(
    "partial", "the reply does not meet the source's `complete`, so it may have been cut short"
)
_PAGE_UNREAD = Problem("partial", "a later page has not been read")
_PAGES_DIFFER = Problem("invalid", "the reply's pages disagree, or cannot be joined")


@dataclass(slots=True)
class Sighting:
    """A current value of the fact."""

    value: Any
    source: Source
    reply: Reply


@dataclass(slots=True)
class Lead:
    """A read that could supply the fact, and why it has not."""

    source: Source
    call: Call
    reason: Reason
    reply: Reply | None = None
    unusable: bool = False
    """Its reply was an error, too old when it came, or about something else."""
    required: bool = False
    """No other source can stand in for it."""


class Survey:
    def __init__(
        self,
        fact: Fact,
        frame: dict[str, Any],
        store: ReplyStore,
        memory: Memory,
        *,
        changed: int = BEGINNING.tick,
        read_after: int = BEGINNING.tick,
        aged_at: Moment = BEGINNING,
    ) -> None:
        """Replies are stale up to the tick `changed`; those of reads, up to `read_after` too."""
        self._fact, self._frame, self._store = fact, frame, store
        self._changed, self._read_after, self._aged_at = changed, read_after, aged_at
        self.sightings: list[Sighting] = []
        self._aged: list[tuple[Sighting, Moment]] = []
        self.leads: list[Lead] = []
        self.reasons: dict[Reason, str] = {}
        """Why sources gave no value, each with the detail of the first that did not."""
        self.errors: list[str] = []
        """Mistakes that may be the policy's, and would look like a tool's silence."""
        self.holds_until = NEVER
        """When the first of the current replies goes stale."""
        for source in fact.sources:
            if source.user:
                self._listen(source, memory)
            else:
                self._consult(source)

    @property
    def now(self) -> datetime:
        now: datetime = self._frame["now"]
        return now

    def reading(self, source: Source, reply: Reply, *, is_own: bool = True) -> Reading:
        return read(self._fact, source, reply, self._frame, is_own=is_own)

    def rivals(self) -> list[Sighting]:
        """Values that have aged, but were current when one that still is was read."""
        if not self._aged:
            return []
        read = [sighting.reply.began for sighting in self.sightings if not sighting.source.user]
        return [old for old, expired in self._aged if not all(m.is_past(expired) for m in read)]

    def _listen(self, source: Source, memory: Memory) -> None:
        fact, frame = self._fact, self._frame
        need = Need(fact.name, tuple(frame[name] for name in fact.parameters))
        answers = heard(fact, source, need, frame, memory)
        if isinstance(answers, Problem):
            self.reasons.setdefault(*answers)
        else:
            self.sightings += (Sighting(value, source, message) for value, message in answers)

    def _consult(self, source: Source) -> None:
        if source.args is None:
            args: dict[str, Any] | None = {
                name: self._frame[name] for name in self._fact.parameters
            }
        else:
            args = arguments(source.args, self._frame)
        if args is None:
            parts = (source.args or {}).values()
            doubt = unknown_among(part.run(dict(self._frame)) for part in parts)
            why = f": {doubt.error}" if doubt and doubt.error else ""
            self.errors.append(f"the `args` for {source.tool} have no value here{why}")
            return
        taken = self._store.defaults.get(source.tool, ())
        if source.complete and not source.is_commit and (pages := unpaged(source, taken)):
            self.reasons.setdefault("partial", f"{pages.cause}. {pages.fix}")
            return
        call = self._store.call(source.tool, args)
        # A later page looks like a whole list, so paged sources count only from their first.
        if source.subset and source.next is None:
            self._search(source, args, None if source.is_commit else self._store.get(call))
        if not source.is_commit:
            self._follow(source, call)

    def _search(self, source: Source, args: dict[str, Any], own: Reply | None) -> None:
        """Look through the replies to calls that have other arguments too."""
        for reply in self._store.of_tool(source.tool):
            if source.read_when and reply.is_commit != source.is_commit:
                continue
            given = self._store.filled(reply.tool, reply.args)
            # The subject's parameters are implied, and bind only a call that has them.
            names = args.keys() & given.keys() if source.args is None else args
            if reply is own or any(frozen(given.get(name)) != frozen(args[name]) for name in names):
                continue
            reading = self.reading(source, reply, is_own=False)
            problem = self._problem(source, reply, reading)
            if problem is None and reading.complete:
                self.sightings.append(Sighting(reading.value, source, reply))
                if source.is_commit:
                    return
            elif problem and not reading.problem and not source.is_commit:
                self._lead(source, self._store.call(reply.tool, reply.args), problem, reply)
            elif problem is reading.problem or not reading.problem:
                self.reasons.setdefault(*(problem or _CUT_SHORT))

    def _follow(self, source: Source, first: Call) -> None:
        """Read the reply to one call, and the pages after it."""
        call, seen = first, {first.key}
        values: list[Sighting] = []
        previous: Reply | None = None
        while True:
            if source.read_when and not self._only_reads(source.read_when, call):
                self.errors.append(f"the call to {source.tool} does not meet its `read_when`")
                return None
            reply = self._store.get(call)
            # A page read before the one that points to it may belong to another listing.
            if (
                reply is None
                or reply.is_commit
                or (previous and reply.began.tick < previous.began.tick)
            ):
                forgotten = previous is None and self._was_evicted(source.tool)
                unread = Problem("unread", _unread(self._fact, source))
                why = _PAGE_UNREAD if previous else _FORGOTTEN if forgotten else unread
                return self._lead(source, call, why, required=forgotten)
            reading = self.reading(source, reply, is_own=previous is None)
            problem = self._problem(source, reply, reading)
            if reading.error:
                self.errors.append(f"in the `value` from {source.tool}, {reading.error}")
            unusable = reading.unusable or (problem is not None and reading.true_at is not None)
            goes_on = reading.next_args is not None or (reading.complete and bool(values))
            if problem is None:
                values.append(Sighting(reading.value, source, reply))
            elif problem.reason != "omitted" or self._fact.is_list or not goes_on:
                return self._lead(source, call, problem, reply, unusable=unusable)
            if reading.complete:
                return self._join(values, first)
            if reading.next_args is not None:
                following = self._store.call(source.tool, first.args | reading.next_args)
            if reading.next_args is None or following.key in seen or len(seen) == MAX_PAGES:
                return self._lead(source, call, _CUT_SHORT, reply)
            call, previous = following, reply
            seen.add(call.key)

    def _only_reads(self, read_when: Expression, call: Call) -> bool:
        """A subject can shape the arguments, and must not turn the guard's query into a write."""
        args, frame = self._store.filled(call.tool, call.args), self._frame
        return is_read(read_when, args, frame["context"], frame["now"])

    def _join(self, pages: list[Sighting], call: Call) -> None:
        whole = pages[0]
        if len(pages) > 1:
            values = [page.value for page in pages]
            try:
                if self._fact.is_list:
                    whole.value = [entry for page in values for entry in page]
                else:
                    whole.value = merged(values, self._fact.spec.value_schema)
            except (DisagreementError, TypeError):
                return self._lead(whole.source, call, _PAGES_DIFFER, whole.reply)
        self.sightings.append(whole)
        # A rule may yet find a field missing from it.
        return self.leads.append(Lead(whole.source, call, "omitted", whole.reply))

    def _lead(
        self, source: Source, call: Call, why: Problem, reply: Reply | None = None, **marks: bool
    ) -> None:
        self.leads.append(Lead(source, call, why.reason, reply, **marks))
        self.reasons.setdefault(*why)

    def _problem(self, source: Source, reply: Reply, reading: Reading) -> Problem | None:
        true_at = reading.true_at or reply.began
        if true_at.tick <= self._changed:
            return _CHANGED
        expires = self._expiry(true_at)
        is_disowned = reply.began.tick <= self._read_after and not source.is_commit
        if is_disowned or self._aged_at.is_past(expires):
            is_answer = not reading.problem and reading.complete and source.next is None
            if is_answer and not is_disowned and self._fact.max_age:
                self._aged.append((Sighting(reading.value, source, reply), expires))
            return _AGED
        until = self.holds_until
        self.holds_until = Moment(min(until.at, expires.at), min(until.tick, expires.tick))
        return reading.problem

    def _expiry(self, read: Moment) -> Moment:
        try:
            return Moment(read.at + self._fact.lifetime, read.tick + int(self._fact.max_age * 1e9))
        except OverflowError:
            return NEVER

    def _was_evicted(self, tool: str) -> bool:
        """Whether a reply that could contradict the others was dropped while still current."""
        evicted = self._store.evicted.get(tool)
        return evicted is not None and not self._aged_at.is_past(self._expiry(evicted))


def _unread(fact: Fact, source: Source) -> str:
    if fact.spec.read_by:
        return f"only the model's own read counts, and it has not called {source.tool} for it"
    return f"{source.tool} has not been called for it"
