"""One pass over the sources of a fact: what they say now, and which calls could say more."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from episem_guard.data.values import frozen
from episem_guard.evidence.merging import ConflictError, merged
from episem_guard.evidence.reading import Reading, arguments, read
from episem_guard.evidence.records import Reason
from episem_guard.evidence.replies import Call, Reply, ReplyStore
from episem_guard.policy.model import Fact, Source

MAX_PAGES = 100
NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Sighting:
    """A current value of the fact."""

    value: Any
    source: Source
    reply: Reply


@dataclass(frozen=True, slots=True)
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
        *,
        changed: int,
        read_after: int,
        aged_at: datetime,
    ) -> None:
        """Replies are stale up to the tick `changed`; those of reads, up to `read_after` too."""
        self._fact, self._frame, self._store = fact, frame, store
        self._changed, self._read_after, self._aged_at = changed, read_after, aged_at
        self._max_age = timedelta(seconds=fact.max_age)
        self.sightings: list[Sighting] = []
        self.leads: list[Lead] = []
        self.reasons: set[Reason] = {"unread"}
        self.errors: list[str] = []
        """Mistakes that may be the policy's, and would look like a tool's silence."""
        self.holds_until = NEVER
        """When the first of the current replies goes stale."""
        for source in fact.sources:
            self._consult(source)

    def reading(self, source: Source, reply: Reply) -> Reading:
        return read(self._fact, source, reply, self._frame)

    def _consult(self, source: Source) -> None:
        if source.args is None:
            args: dict[str, Any] | None = {
                name: self._frame[name] for name in self._fact.parameters
            }
        else:
            args = arguments(source.args, self._frame)
        if args is None:
            self.errors.append(f"the `args` for {source.tool} have no value here")
            return
        call = self._store.call(source.tool, args)
        own = None if source.is_commit else self._store.get(call)
        # A later page looks like a whole list, so paged sources count only from their first.
        if source.subset and source.next is None:
            self._search(source, args, own)
        if not source.is_commit:
            self._follow(source, call)

    def _search(self, source: Source, args: dict[str, Any], own: Reply | None) -> None:
        """Look through the replies to calls that have other arguments too."""
        for reply in self._store.of_tool(source.tool):
            given = self._store.filled(reply.tool, reply.args)
            # The subject's parameters are implied, and bind only a call that has them.
            names = args.keys() & given.keys() if source.args is None else args
            if reply is own or any(frozen(given.get(name)) != frozen(args[name]) for name in names):
                continue
            reading = self.reading(source, reply)
            problem = self._problem(source, reply, reading)
            if problem is None and reading.complete:
                self.sightings.append(Sighting(reading.value, source, reply))
                if source.is_commit:
                    return
            elif problem == "stale" and not reading.problem and not source.is_commit:
                self._lead(Lead(source, self._store.call(reply.tool, reply.args), problem, reply))
            elif problem != "stale" or not reading.problem:
                self.reasons.add(problem or "partial")

    def _follow(self, source: Source, first: Call) -> None:
        """Read the reply to one call, and the pages after it."""
        call, seen = first, {first.key}
        values: list[Sighting] = []
        previous: Reply | None = None
        while True:
            reply = self._store.get(call)
            # A page read before the one that points to it may belong to another listing.
            if reply is None or (previous and reply.began.tick < previous.began.tick):
                forgotten = previous is None and self._was_evicted(source.tool)
                reason: Reason = "partial" if previous else "stale" if forgotten else "unread"
                return self._lead(Lead(source, call, reason, required=forgotten))
            reading = self.reading(source, reply)
            problem = self._problem(source, reply, reading)
            if reading.error:
                self.errors.append(f"in the `value` from {source.tool}, {reading.error}")
            unusable = reading.unusable or (problem == "stale" and reading.true_at is not None)
            goes_on = reading.next_args is not None or (reading.complete and bool(values))
            if problem is None:
                values.append(Sighting(reading.value, source, reply))
            elif problem != "omitted" or self._fact.is_list or not goes_on:
                return self._lead(Lead(source, call, problem, reply, unusable))
            if reading.complete:
                return self._join(values, first)
            if reading.next_args is not None:
                following = self._store.call(source.tool, first.args | reading.next_args)
            if reading.next_args is None or following.key in seen or len(seen) == MAX_PAGES:
                return self._lead(Lead(source, call, "partial", reply))
            call, previous = following, reply
            seen.add(call.key)

    def _join(self, pages: list[Sighting], call: Call) -> None:
        source, reply = pages[0].source, pages[0].reply
        values = [page.value for page in pages]
        try:
            if len(pages) > 1 and self._fact.is_list:
                value = [entry for page in values for entry in page]
            else:
                value = merged(values)
        except (ConflictError, TypeError):
            return self._lead(Lead(source, call, "invalid", reply))
        self.sightings.append(Sighting(value, source, reply))
        # A rule may yet find a field missing from it.
        return self.leads.append(Lead(source, call, "omitted", reply))

    def _lead(self, lead: Lead) -> None:
        self.leads.append(lead)
        self.reasons.add(lead.reason)

    def _problem(self, source: Source, reply: Reply, reading: Reading) -> Reason | None:
        true_at = reading.true_at or reply.began
        expires = self._expiry(true_at.at)
        if (
            true_at.tick <= self._changed
            or expires < self._aged_at
            or (reply.began.tick <= self._read_after and not source.is_commit)
        ):
            return "stale"
        self.holds_until = min(self.holds_until, expires)
        return reading.problem

    def _expiry(self, read_at: datetime) -> datetime:
        try:
            return read_at + self._max_age
        except OverflowError:
            return NEVER

    def _was_evicted(self, tool: str) -> bool:
        """Whether a reply that could contradict the others was dropped while still current."""
        evicted = self._store.evicted.get(tool)
        return evicted is not None and self._expiry(evicted) >= self._aged_at
