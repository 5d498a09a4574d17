"""Reading receipts back, a page at a time. Nothing here writes, or migrates."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Select, case, exists, false, func, select, true

from episem_guard.journal import history
from episem_guard.journal.base import Bookmark, JournalError, Recorded, digest
from episem_guard.journal.edits import Usage
from episem_guard.journal.history import Past, Timeline, Timelines, microseconds
from episem_guard.journal.receipt import DROPPED_ARGUMENTS, PastCommits, Receipt
from episem_guard.journal.sql import older
from episem_guard.journal.sql.chain import UNREADABLE, Fields, Row, decode, escaped, rulebook_from
from episem_guard.journal.sql.database import Database
from episem_guard.journal.sql.tables import (
    NOW,
    RUNNING,
    DatabaseFunction,
    Rows,
    among,
    commits,
    contents,
    given,
    head,
    matching,
    policies,
    receipts,
    records,
)
from episem_guard.policy.model import Rulebook

PAGE = 100

Progress = Callable[[int, int], None]
"""Is told how much is done, and of how much."""

IS_RUNNING = (
    exists()
    .where(
        commits.c.receipt_id == receipts.c.receipt_id,
        case(
            (commits.c.ended == RUNNING, DatabaseFunction("is_alive", commits.c.worker)),
            else_=false(),
        ),
    )
    .correlate(receipts)
)
"""Of a row of `receipts`."""

_NOW = select(NOW)
_FILTERS = {
    "thread_id": receipts.c.thread == given("thread_id"),
    **{name: matching(receipts, name) for name in ("tool", "verdict", "outcome", "caller")},
    "since": receipts.c.at >= given("since"),
    "until": receipts.c.at < given("until"),
}
_STARTING = (
    select(receipts.c.receipt_id)
    .where(receipts.c.receipt_id >= given("start"), receipts.c.receipt_id < given("stop"))
    .order_by(receipts.c.receipt_id)
    .limit(2)
)
_CHAIN = select(records.c.receipt_id, records.c.position, records.c.hash, records.c.body).order_by(
    records.c.position
)
_RECORDS = _CHAIN.add_columns(
    select(contents.c.text).where(contents.c.position == records.c.position).scalar_subquery()
).where(among(records.c.receipt_id, "ids"))
_SPAN = _CHAIN.where(records.c.position.between(given("first"), given("last"))).limit(
    given("count")
)
_ENDS = select(
    head.c.position,
    head.c.hash,
    *(select(end(records.c.position)).scalar_subquery() for end in (func.min, func.max)),
)
# A flag is tested as the guard tests it: SQLite would store a 2, which is true only to Python.
_REPEATED = [
    select(
        *((c == true()).label(c.name) if c.type.python_type is bool else c for c in table.c)
    ).where(among(table.c.receipt_id, "ids"))
    for table in (receipts, commits)
]
_POLICIES = select(policies.c.digest)
_POLICY = select(policies.c.text).where(matching(policies, "digest"))
_LAST_POLICY = select(commits.c.policy).where(
    commits.c.receipt_id == receipts.c.receipt_id, matching(receipts, "at", "tool")
)
_AMENDS = (records.c.receipt_id == commits.c.receipt_id) & (records.c.position > commits.c.position)
_PASTS = (
    select(commits.c.position, commits.c.at, commits.c.args, records.c.position, records.c.body)
    .select_from(commits.outerjoin(records, _AMENDS))
    .where(matching(commits, "scope"), among(commits.c.tool, "tools"))
    .where(commits.c.at.between(given("since"), given("until")))
    .order_by(commits.c.position, records.c.position)
)


@dataclass(frozen=True)
class Selection:
    thread_id: str | None = None
    tool: str | None = None
    verdict: str | None = None
    outcome: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    limit: int | None = None
    """Only the latest so many."""
    caller: str | None = None

    def values(self) -> Fields:
        """The filters that are set, as the columns hold them."""
        forms: Fields = dict.fromkeys(("thread_id", "tool", "caller"), digest)
        forms |= dict.fromkeys(("since", "until"), microseconds)
        chosen = {name: getattr(self, name) for name in _FILTERS}
        return {name: forms.get(name, str)(v) for name, v in chosen.items() if v is not None}


@cache
def _selecting(*filters: str) -> tuple[Select[Any], Select[Any], Select[Any]]:
    """Queries for the number of receipts that match, the nth newest, and a page of them."""
    position = receipts.c.position
    chosen = select(position, receipts.c.receipt_id).where(*(_FILTERS[name] for name in filters))
    return (
        chosen.with_only_columns(func.count(position)),
        chosen.order_by(position.desc()).limit(1).offset(given("skip")),
        chosen.where(position.between(given("first"), given("last")))
        .order_by(position)
        .limit(given("count")),
    )


EVERYTHING = Selection()


class DamagedError(JournalError, ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f"receipt {name} is damaged; run `episem-guard receipts verify`")


class ChainedRecord(NamedTuple):
    position: int
    header: Fields
    contents: Fields | None


def record_of(row: Row) -> ChainedRecord:
    body = json.loads(row.body)
    if older.has_contents_inside(body):
        return ChainedRecord(row.position, *older.header_and_contents(body))
    return ChainedRecord(row.position, body, decode(row.contents) if row.contents else None)


@dataclass(frozen=True, slots=True)
class Trail:
    """All the records of one receipt, in order."""

    records: Sequence[ChainedRecord]

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Trail":
        return cls([record_of(row) for row in rows])

    def latest(self, *kinds: str) -> ChainedRecord | None:
        return next((r for r in reversed(self.records) if r.header["kind"] in kinds), None)

    @property
    def reply(self) -> dict[str, Any] | None:
        end = self.latest("outcome", "settlement")
        return end and (end.contents or {}).get("reply")

    @property
    def bookmark(self) -> Bookmark | None:
        return (self.records[0].contents or {}).get("bookmark")

    def receipt(self) -> Receipt:
        """If the trail has a bookmark, its history is still to be filled in."""
        _, header, contents = self.records[0]
        fields = dict(header["receipt"])
        if contents is None and (drop := self.latest("drop")):
            inputs = {"now": fields["at"], "history": None}
            fields |= {"args": {}, "rules": [], "facts": [], "missing": [], "inputs": inputs}
            fields["dropped"] = drop.header
        elif contents is not None:
            fields |= contents["receipt"]
            fields["inputs"] = {"history": {}} | fields["inputs"]
        if outcome := self.latest("outcome"):
            fields["error"] = (outcome.contents or {}).get("error")
        if end := self.latest("outcome", "settlement"):
            fields["outcome"] = end.header["outcome"]
            if end.header["kind"] == "settlement":
                fields["settlement"] = end.header | {"note": (end.contents or {}).get("note", "")}
        return Receipt.model_validate(fields)


def past_of(position: int, at: int, args: str) -> Past:
    known = decode(args)
    call = {"args": DROPPED_ARGUMENTS if known is None else known, "at": history.moment(at)}
    return Past(position, at, call, size=len(args))


def _by_receipt(rows: Rows) -> dict[str, list[Row]]:
    grouped: dict[str, list[Row]] = {}
    for name, *row in rows:
        grouped.setdefault(name, []).append(Row(*row))
    return grouped


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database
        # Not a bound method, whose cycle would keep a dropped journal's connections open.
        self.rulebook = lru_cache(maxsize=64)(partial(_stored_rulebook, database))
        self._last_policy = lru_cache(maxsize=256)(partial(_last_policy, database, self.rulebook))
        self._outlines: dict[str, tuple[str, Collection[str]]] = {}

    def last_policy(self, usage: Usage) -> Rulebook | None:
        return self._last_policy(usage)

    def outlines(self) -> list[tuple[str, Collection[str]]]:
        for (name,) in self.database.rows(_POLICIES):
            if name not in self._outlines:
                each = self.rulebook(name)
                self._outlines[name] = (each.name, set(each.commits)) if each else ("", ())
        return list(self._outlines.values())

    def rulebooks(self) -> Iterator[Rulebook]:
        """Every stored policy that is intact."""
        return filter(None, (self.rulebook(name) for (name,) in self.database.rows(_POLICIES)))

    def now(self) -> int:
        return int(self.database.rows(_NOW)[0][0])

    def count_older_questions(self) -> int:
        """How many calls that release 0.2 paused may still wait. No inbox can list those."""
        return sum(max(0, calls) for (calls,) in self.database.rows(older.WAITING))

    def count(self, selection: Selection = EVERYTHING) -> int:
        values = selection.values()
        [(count,)] = self.database.rows(_selecting(*values)[0], **values)
        return int(count if selection.limit is None else min(count, selection.limit))

    def select(
        self, selection: Selection = EVERYTHING, *, skip_damaged: bool = False, load: bool = False
    ) -> Iterator[Receipt]:
        """Oldest first. Unless told to `load` them, it reads their histories only when used."""
        values = selection.values()
        _, newest, page = _selecting(*values)
        steps = [(newest, values | {"skip": n}) for n in (0, selection.limit) if n is not None]
        found = [rows[0][0] if rows else 0 for rows in self.database.run("snapshot", *steps)]
        last, after = [*found, 0][:2]
        histories = Histories(self.database, load=load)
        while rows := self.database.rows(page, count=PAGE, first=after + 1, last=last, **values):
            trails = self.records_of([name for _, name in rows])
            for _, name in rows:
                try:
                    yield histories.fill(Trail.of(trails[name]))
                except UNREADABLE:
                    if not skip_damaged:
                        raise DamagedError(name) from None
            after = rows[-1][0]

    def find(self, prefix: str) -> Receipt:
        """The receipt with this id, or the only one whose id starts so."""
        start = escaped(prefix)
        ids = self.database.rows(_STARTING, start=start, stop=f"{start}\x7f")
        if not ids or not prefix:
            raise JournalError(f"there is no receipt {start}")
        if len(ids) > 1 and ids[0][0] != start:
            raise JournalError(f"several receipts start with {start}; give more of the id")
        return self.recorded(ids[0][0]).receipt

    def recorded(self, name: str) -> Recorded:
        try:
            trail = Trail.of(self.records_of([name])[name])
            return Recorded(Histories(self.database, load=True).fill(trail), trail.reply)
        except UNREADABLE:
            raise DamagedError(name) from None

    def records_of(self, names: list[str]) -> dict[str, list[Row]]:
        """The records of each receipt, by its escaped id."""
        return _by_receipt(self.database.rows(_RECORDS, ids=names))

    def ends(self) -> tuple[int, str, int, int]:
        """The head's position and hash, and the positions of the first and last record."""
        [(position, link, first, last)] = self.database.rows(_ENDS)
        return position, link, first or 0, last or 0

    def chain(self, first: int, last: int, count: int) -> list[tuple[str, Row]]:
        """So many of the records between two positions, without contents, each with its receipt."""
        rows = self.database.rows(_SPAN, first=first, last=last, count=count)
        return [(name, Row(position, own, body, None)) for name, position, own, body in rows]

    def snapshot(self, names: list[str]) -> tuple[dict[str, list[Row]], list[Fields], list[Fields]]:
        """At one instant, some receipts' records, and their rows in `receipts` and `commits`."""
        steps = ((query, {"ids": names}) for query in (_RECORDS, *_REPEATED))
        trails, *repeated = self.database.run("snapshot", *steps)
        listed, counted = (
            [dict(zip(table.c.keys(), row, strict=True)) for row in rows]
            for table, rows in zip((receipts, commits), repeated, strict=True)
        )
        return _by_receipt(trails), listed, counted

    def strays(self) -> Iterator[tuple[str, str]]:
        """The first few rows that have no record, as the table's name and the receipt's."""
        for table in (receipts, commits):
            has_record = exists().where(records.c.receipt_id == table.c.receipt_id)
            query = select(table.c.receipt_id).distinct().where(~has_record).limit(PAGE)
            yield from ((table.name, str(name)) for (name,) in self.database.rows(query))


def _stored_rulebook(database: Database, policy_digest: str) -> Rulebook | None:
    rows = database.rows(_POLICY, digest=escaped(policy_digest))
    return rulebook_from(rows[0][0] if rows else None, policy_digest)


def _last_policy(
    database: Database, rulebook: Callable[[str], Rulebook | None], usage: Usage
) -> Rulebook | None:
    rows = database.rows(_LAST_POLICY, at=usage.latest, tool=digest(usage.tool))
    return rulebook(rows[0][0]) if rows else None


class Histories:
    """Follows the bookmarks of receipts already written. In order, each costs one query."""

    def __init__(self, database: Database, *, load: bool) -> None:
        self._database, self._load = database, load
        self._cache = Timelines(keeps_latest=True)

    def fill(self, trail: Trail) -> Receipt:
        receipt, bookmark = trail.receipt(), trail.bookmark
        if bookmark is None:
            return receipt
        tools = {tool: self._calls(receipt, bookmark, tool) for tool in bookmark["tools"]}
        return history.with_history(receipt, tools)

    def _calls(self, receipt: Receipt, bookmark: Bookmark, tool: str) -> PastCommits:
        mark = bookmark["tools"][tool]
        name, find = receipt.id, partial(self._timeline, receipt.tool, bookmark, tool)
        loaded = find() if self._load else None

        def calls() -> list[dict[str, Any]]:
            try:
                timeline = find() if loaded is None else loaded
                return timeline.calls(bookmark["since"], mark["position"])
            except UNREADABLE:
                raise DamagedError(name) from None

        return PastCommits(mark["count"], calls)

    def _timeline(self, reader: str, bookmark: Bookmark, tool: str) -> Timeline:
        scope, since, until = bookmark["scope"], bookmark["since"], bookmark["tools"][tool]["until"]
        tools = [digest(name) for name in (tool, *bookmark["tools"][tool].get("formerly", ()))]
        key = reader, scope, *tools
        timeline = self._cache.take(key)
        if not timeline or since < timeline.since or timeline.is_mostly_before(since):
            timeline = Timeline()
            timeline.since, timeline.read_up_to = since, since - 1
        if timeline.read_up_to < until:
            span = {"since": timeline.read_up_to + 1, "until": until}
            rows = self._database.rows(_PASTS, scope=scope, tools=tools, **span)
            for commit, amendments in groupby(rows, lambda row: row[:3]):
                past = past_of(*commit)
                for *_, position, body in amendments:
                    if outcome := json.loads(body or "{}").get("outcome"):
                        past.learn(position, outcome != "failed")
                timeline.put(past)
            timeline.read_up_to = until
        self._cache.keep(key, timeline)
        return timeline
