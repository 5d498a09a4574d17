"""What a claim reads from a database: its statements, and the meaning of their rows."""

import json
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlalchemy import case, func, select, true

from episem_guard.data.values import NOT_STORED
from episem_guard.journal import history
from episem_guard.journal.base import Bookmark, Change, Claim, digest
from episem_guard.journal.history import FOREVER, Past, Timelines
from episem_guard.journal.sql import log, scoping
from episem_guard.journal.sql.archive import past_of
from episem_guard.journal.sql.chain import decode, encode
from episem_guard.journal.sql.tables import (
    NOW,
    RUNNING,
    DatabaseFunction,
    Rows,
    SqlStep,
    among,
    commits,
    given,
    head,
    matching,
    receipts,
)

_CLOCK_STEP = 1000
"""A database's clock is exact to so many microseconds."""
_DRIFT = 0.0005
"""Two clocks' rates can differ by the 500 ppm that NTP may slew."""
_LONGEST_TRIP = 60_000_000
_TICK_MARGIN = 10**9
"""The most by which a slow trip makes `latest_tick` late."""
_HEAVY, _LARGE = 2**20, 4096
"""Once a timeline has so many bytes, it does without arguments this large that no rule reads."""

_c, _IN_SCOPE = commits.c, matching(commits, "scope")
_MAY_HAVE_RUN = _c.may_have_run == true()
_SINCE = func.least(given("floor"), NOW - given("within"))
_HEAD = select(head.c.position)
BY_RUN_KEY = select(receipts.c.receipt_id).where(matching(receipts, "run_key"))
_CHANGES = select(
    *_c["change_position", "receipt_id", "policy", "changes", "worker", "ended_tick", "ended"],
    case((_c.ended == RUNNING, DatabaseFunction("is_alive", _c.worker)), else_=true()),
).where(_IN_SCOPE, _MAY_HAVE_RUN)
_HISTORY = select(
    *_c["position", "at", "args", "change_position"],
    _MAY_HAVE_RUN,
    case((_c.bypassed, _c.receipt_id)),
).where(_IN_SCOPE)
# In these, `+ 0` and `|| ''` keep a column's index out of the plan.
_RECENT_CHANGES = _CHANGES.where(_c.ended >= _SINCE)
_LATER_CHANGES = _CHANGES.where(_c.change_position > given("after"), _c.ended + 0 >= _SINCE)
_WHOLE_HISTORY = _HISTORY.where(among(_c.tool, "tools"), _c.at >= _SINCE)
_LATER_HISTORY = _HISTORY.where(
    _c.change_position > given("after"), among(_c.tool.concat(""), "tools"), _c.at + 0 >= _SINCE
)
_CALL_IDS = select(_c.call_id).where(matching(commits, "scope", "tool")).order_by(_c.position)
ANY_CALL = (
    select(_c.position)
    .limit(1)
    .where(_IN_SCOPE, among(_c.tool, "tools"), _c.at >= given("since"), _MAY_HAVE_RUN)
)

Found = dict[Hashable, Rows]


class Clock(NamedTuple):
    """The database's time, which it read shortly before this process's `tick`."""

    time: int
    tick: int

    def earliest_time(self, tick: int) -> int:
        span = (tick - self.tick) // 1000
        return self.time + span - int(abs(span) * _DRIFT) - _CLOCK_STEP

    def latest_tick(self, time: int) -> int:
        return self.tick - int(max(self.time - time - _CLOCK_STEP, 0) * 1000 * (1 - _DRIFT))


def change_queries(
    watched: Mapping[str, int], seconds: float, made: int, clock: Clock | None
) -> Iterator[tuple[Hashable, SqlStep]]:
    # The database counts `within` from a little later than the claim does. An earlier reading
    # of its clock makes up for that, unless the clock has stepped back since.
    within = int(min(seconds * 1e6 * (1 + _DRIFT) + _CLOCK_STEP, FOREVER))
    recent = {"within": within + _LONGEST_TRIP, "floor": FOREVER}
    if clock is not None:
        recent = {"within": within, "floor": clock.earliest_time(made) - within}
    for scope, after in watched.items():
        wanted = recent | {"scope": digest(scope), "after": after}
        yield ("changes", scope), (_LATER_CHANGES if after else _RECENT_CHANGES, wanted)


def changes_of(
    watched: Mapping[str, int], found: Found, clock: Clock, own: int | None, is_local: bool
) -> dict[str, list[Change]]:
    return {
        s: [_change(row, clock, own, is_local) for row in sorted(found["changes", s])]
        for s in watched
    }


def _change(row: tuple[Any, ...], clock: Clock, own: int | None, is_local: bool) -> Change:
    position, receipt_id, policy, listed, worker, own_tick, at, _ = row
    lingers = own_tick is None and clock.time < at < RUNNING
    if at == RUNNING or lingers:
        ended = None
    else:
        ended = own_tick if worker == own and own_tick is not None else clock.latest_tick(at)
        # A machine's ticks are exact and never jump. Those from before a reboot mean nothing.
        is_local &= own_tick is not None and ended - _TICK_MARGIN <= own_tick <= clock.tick
        ended = own_tick if is_local else ended
    changes = decode(listed)
    if changes is not None:
        changes = [(fact, None if of is None else tuple(of)) for fact, of in changes]
    end = None if ended is None else history.moment(at)
    name = json.loads(f'"{receipt_id}"')
    return Change(position, name, policy, changes, ended, lingers, end, is_local)


class ClaimQueries:
    """One attempt to read what a claim asks for, on top of the timelines that are cached."""

    def __init__(
        self, claim: Claim, worker: int, cache: Timelines, renames: scoping.Renames
    ) -> None:
        self._claim, self._worker, self._cache = claim, worker, cache
        self._own, self._window = digest(claim.own), history.window_of(claim.commit)
        tools = sorted(claim.commit.history_read)
        self._former = {t: scoping.former_names(claim.rulebook, t, renames) for t in tools}
        self._timelines = {tool: cache.take(self._key(tool)) for tool in tools}

    def _key(self, tool: str) -> Hashable:
        # A database that crashes or fails over may lose commits. It always loses the worker.
        read = self._claim.commit.args_read.get(tool)
        return self._worker, self._own, self._window, read, tool, *self._former[tool]

    def since(self, clock: Clock) -> int:
        now = self._claim.now
        return (history.microseconds(now) if now else clock.time) - self._window

    def steps(self, clock: Clock | None) -> Iterator[tuple[Hashable, SqlStep]]:
        claim = self._claim
        for key in claim.run_keys:
            yield ("run", key), (BY_RUN_KEY, {"run_key": digest(key)})
        if claim.thread is not None:
            yield "events", log.after(*claim.thread)
        yield from change_queries(claim.watched, claim.within, claim.made, clock)
        for scope, tool in claim.call_ids_of:
            yield ("ids", scope, tool), (_CALL_IDS, {"scope": digest(scope), "tool": digest(tool)})
        if not self._timelines:
            return
        yield "head", (_HEAD, {})
        window = {"floor": FOREVER, "within": self._window}
        if claim.now is not None:
            window = {"floor": history.microseconds(claim.now) - self._window, "within": -FOREVER}
        for tool, timeline in self._timelines.items():
            after, tools = timeline.read_up_to, [*map(digest, (tool, *self._former[tool]))]
            wanted = window | {"scope": self._own, "tools": tools, "after": after}
            yield ("history", tool), (_LATER_HISTORY if after else _WHOLE_HISTORY, wanted)
        yield "scopings", scoping.recorded(claim.rulebook)

    def call_ids(self, found: Found) -> dict[tuple[str, str], list[str | None]]:
        return {
            (scope, tool): [json.loads(text) for (text,) in found["ids", scope, tool]]
            for scope, tool in self._claim.call_ids_of
        }

    def history(
        self, found: Found, since: int
    ) -> tuple[dict[str, list[dict[str, Any]]], Bookmark, str | None] | None:
        """With why it is unknown, if so. None if the clock stepped back past what was cached."""
        if any(since < timeline.since for timeline in self._timelines.values()):
            return None
        for tool, timeline in self._timelines.items():
            # Records are committed in the order of their positions, so none below is still to come.
            timeline.since, timeline.read_up_to = since, found["head"][0][0]
            for position, at, args, revised, may_have_run, bypassed in sorted(
                found["history", tool]
            ):
                past, read = past_of(position, at, args), self._claim.commit.args_read.get(tool)
                if read is not None and past.size > max(_LARGE, _HEAVY - timeline.size):
                    _lighten(past, read)
                past.bypassed = bypassed
                past.learn(revised, bool(may_have_run))
                timeline.put(past)
                timeline.read_up_to = max(timeline.read_up_to, revised)
        calls, bookmark = history.read(self._own, since, self._timelines)
        problem = history.bypass_problem(since, self._timelines)
        for tool, timeline in self._timelines.items():
            if self._former[tool]:
                bookmark["tools"][tool]["formerly"] = self._former[tool]
            if not timeline.is_mostly_before(since):
                self._cache.keep(self._key(tool), timeline)
        return calls, bookmark, problem


def _lighten(past: Past, read: Collection[str]) -> None:
    args = past.call["args"]
    for name in args.keys() - read:
        if (size := len(encode(args[name]))) > _LARGE:
            args[name], past.size = NOT_STORED, past.size - size
