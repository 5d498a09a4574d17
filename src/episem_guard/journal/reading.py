"""What a claim reads from a database: its statements, and the meaning of their rows."""

import json
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from episem_guard.journal import events, history, scoping, stored
from episem_guard.journal.backend import CLOCK_STEP, Rows, Step
from episem_guard.journal.base import Change, Claim, digest
from episem_guard.journal.history import FOREVER, Past, Timeline, Timelines
from episem_guard.journal.receipt import DROPPED_ARGUMENTS
from episem_guard.journal.stored import RUNNING
from episem_guard.journal.writer import BY_RUN_KEY

_DRIFT = 0.0005
"""Two clocks' rates can differ by the 500 ppm that NTP may slew."""
_LONGEST_TRIP = 60_000_000

# In these, `+ 0` and `|| ''` keep a column's index out of the plan.
_CHANGES = """
SELECT change_position, receipt_id, policy, changes, worker, ended_tick, ended,
CASE WHEN ended = 4611686018427387904 THEN IS_ALIVE(worker) ELSE TRUE END FROM episem_commits
WHERE scope = :scope AND may_have_run = TRUE AND change_position {} > :after
AND ended {} >= LEAST(:since, NOW() - :within)"""
_RECENT_CHANGES, _LATER_CHANGES = _CHANGES.format("+ 0", ""), _CHANGES.format("", "+ 0")
_HISTORY = """
SELECT position, change_position, may_have_run = TRUE, at, args FROM episem_commits
WHERE scope = :scope AND """
_WHOLE_HISTORY = f"{_HISTORY} tool = :tool AND at >= LEAST(:floor, NOW() - :window)"
_LATER_HISTORY = f"{_HISTORY} change_position > :after AND tool || '' = :tool AND at + 0 >= LEAST(:floor, NOW() - :window)"
_CALL_IDS = """
SELECT call_id FROM episem_commits WHERE scope = :scope AND tool = :tool ORDER BY position"""


class Clock(NamedTuple):
    """The database's time, which it read shortly before this process's `tick`."""

    time: int
    tick: int

    def earliest_time(self, tick: int) -> int:
        span = (tick - self.tick) // 1000
        return self.time + span - int(abs(span) * _DRIFT) - CLOCK_STEP

    def latest_tick(self, time: int) -> int:
        return self.tick - int(max(self.time - time - CLOCK_STEP, 0) * 1000 * (1 - _DRIFT))


def past_of(position: int, at: int, args: str) -> Past:
    known = stored.decode(args)
    call = {"args": DROPPED_ARGUMENTS if known is None else known, "at": history.moment(at)}
    return Past(position, at, call)


def change_queries(
    watched: Mapping[str, int], seconds: float, made: int, clock: Clock | None
) -> Iterator[tuple[Hashable, Step]]:
    # The database counts `within` from a little later than the claim does. An earlier reading
    # of its clock makes up for that, unless the clock has stepped back since.
    within = int(min(seconds * 1e6 * (1 + _DRIFT) + CLOCK_STEP, FOREVER))
    recent = {"within": within + _LONGEST_TRIP, "since": FOREVER}
    if clock is not None:
        recent = {"within": within, "since": clock.earliest_time(made) - within}
    for scope, after in watched.items():
        wanted = recent | {"scope": digest(scope), "after": after}
        yield ("changes", scope), (_LATER_CHANGES if after else _RECENT_CHANGES, wanted)


def changes_of(
    watched: Mapping[str, int], found: dict[Hashable, Rows], clock: Clock, own: int | None
) -> dict[str, list[Change]]:
    return {s: [_change(row, clock, own) for row in sorted(found["changes", s])] for s in watched}


def _change(row: tuple[Any, ...], clock: Clock, own: int | None) -> Change:
    position, receipt_id, policy, listed, worker, own_tick, at, _ = row
    if at == RUNNING:
        ended = None
    else:
        ended = own_tick if worker == own and own_tick is not None else clock.latest_tick(at)
    changes = stored.decode(listed)
    if changes is not None:
        changes = [(fact, None if of is None else tuple(of)) for fact, of in changes]
    return Change(position, json.loads(f'"{receipt_id}"'), policy, changes, ended)


class Reading:
    def __init__(self, claim: Claim, worker: int, cache: Timelines) -> None:
        self._claim, self._worker, self._cache = claim, worker, cache
        self._own, self._window = digest(claim.own), history.window_of(claim.commit)
        self._timelines = {t: cache.take(self._key(t)) for t in sorted(claim.commit.history_read)}

    def _key(self, tool: str) -> Hashable:
        # A database that is restored or fails over may lose commits. It always loses the worker.
        return self._worker, self._own, tool, self._window

    def steps(self, clock: Clock | None) -> Iterator[tuple[Hashable, Step]]:
        claim = self._claim
        yield "head", ("SELECT position FROM episem_head", {})
        for key in claim.run_keys:
            yield ("run", key), (BY_RUN_KEY, {"run_key": digest(key)})
        if claim.thread is not None:
            yield "events", events.after(*claim.thread)
        yield from change_queries(claim.watched, claim.within, claim.made, clock)
        for scope, tool in claim.call_ids_of:
            yield ("ids", scope, tool), (_CALL_IDS, {"scope": digest(scope), "tool": digest(tool)})
        for tool, timeline in self._timelines.items():
            after = timeline.read_up_to
            calls = {"scope": self._own, "tool": digest(tool), "window": self._window}
            calls["floor"] = FOREVER
            if claim.now is not None:
                calls |= {
                    "floor": history.microseconds(claim.now) - self._window,
                    "window": -FOREVER,
                }
            query = _LATER_HISTORY if after else _WHOLE_HISTORY
            yield ("history", tool), (query, calls | {"after": after})
        if self._timelines and claim.commit.scope is not None:
            yield "scopings", scoping.recorded(claim.rulebook)

    def call_ids(self, found: dict[Hashable, Rows]) -> dict[tuple[str, str], list[str | None]]:
        return {
            (scope, tool): [json.loads(text) for (text,) in found["ids", scope, tool]]
            for scope, tool in self._claim.call_ids_of
        }

    def history(
        self, found: dict[Hashable, Rows], clock: Clock
    ) -> tuple[dict[str, list[dict[str, Any]]], dict[str, Any]] | None:
        """None if the clock stepped back past what the cache holds, which is then forgotten."""
        now = self._claim.now
        since = (history.microseconds(now) if now else clock.time) - self._window
        if any(since < timeline.since for timeline in self._timelines.values()):
            return None
        for tool, timeline in self._timelines.items():
            _catch_up(timeline, found["history", tool], found["head"][0][0])
            timeline.since = since
        known = history.read(self._own, since, self._timelines)
        for tool, timeline in self._timelines.items():
            if not timeline.is_mostly_before(since):
                self._cache.keep(self._key(tool), timeline)
        return known


def _catch_up(timeline: Timeline, rows: Rows, head: int) -> None:
    # Records are committed in the order of their positions, so none below these is still to come.
    timeline.read_up_to = head
    for position, revised, may_have_run, at, args in sorted(rows):
        past = past_of(position, at, args)
        past.learn(revised, bool(may_have_run))
        timeline.put(past)
        timeline.read_up_to = max(timeline.read_up_to, revised)
