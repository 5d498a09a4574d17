"""Reading receipts back, a page at a time. Nothing here writes, so it reads format 1 as it is."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

from episem_guard.journal import history, stored
from episem_guard.journal.backend import Rows, Step
from episem_guard.journal.base import Bookmark, JournalError, Recorded, digest
from episem_guard.journal.database import Database
from episem_guard.journal.history import Timeline, Timelines, microseconds
from episem_guard.journal.reading import past_of
from episem_guard.journal.receipt import PastCommits, Receipt
from episem_guard.journal.stored import FORMAT, Fields, Row, Trail
from episem_guard.policy.compile import compile_policy
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.model import Rulebook

PAGE = 100
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What reading a record raises once it has been tampered with."""

Progress = Callable[[int, int], None]
"""Is told how much is done, and of how much."""

_RECORDS = """
SELECT receipt_id, position, hash, body, {} FROM episem_records
WHERE receipt_id IN (:ids) ORDER BY position"""
_CONTENTS = "(SELECT text FROM episem_contents WHERE position = episem_records.position)"
_PASTS = """
SELECT commits.position, at, args, records.position, body FROM episem_commits AS commits
LEFT JOIN episem_records AS records
ON records.receipt_id = commits.receipt_id AND records.position > commits.position
WHERE scope = :scope AND tool = :tool AND at BETWEEN :since AND :until
ORDER BY commits.position, records.position"""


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

    def where(self) -> tuple[str, Fields]:
        tests = {
            "thread = :thread": None if self.thread_id is None else digest(self.thread_id),
            "tool = :tool": None if self.tool is None else digest(self.tool),
            "verdict = :verdict": self.verdict,
            "outcome = :outcome": self.outcome,
            "at >= :since": self.since and microseconds(self.since),
            "at < :until": self.until and microseconds(self.until),
        }
        given = {test: value for test, value in tests.items() if value is not None}
        values = {test.partition(":")[2]: value for test, value in given.items()}
        return f"FROM episem_receipts WHERE {' AND '.join(given) or 'TRUE'}", values


EVERYTHING = Selection()


class DamagedError(JournalError, ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(f"receipt {name} is damaged; run `episem-guard receipts verify`")


def by_receipt(rows: Rows) -> dict[str, list[Row]]:
    """For each escaped id, its records, from the rows of `Archive.records`."""
    grouped: dict[str, list[Row]] = {}
    for name, *row in rows:
        grouped.setdefault(name, []).append(Row(*row))
    return grouped


def rulebook_from(text: str | None, policy_digest: str) -> Rulebook | None:
    """None if the stored text is gone or has been altered."""
    try:
        rulebook = compile_policy(json.loads(text or ""), "<stored policy>")
    except (PolicyError, *UNREADABLE):
        return None
    return rulebook if rulebook.digest == policy_digest else None


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database
        # Not a bound method, whose cycle would keep a dropped journal's connections open.
        self.rulebook = lru_cache(maxsize=64)(partial(_stored_rulebook, database))

    @property
    def is_old(self) -> bool:
        """Whether writing to it would migrate it."""
        return self.database.format() != FORMAT

    def now(self) -> int:
        return int(self.database.rows("SELECT NOW()")[0][0])

    def count(self, selection: Selection = EVERYTHING) -> int:
        where, values = selection.where()
        [(count,)] = self.database.rows(f"SELECT count(*) {where}", **values)
        return int(count if selection.limit is None else min(count, selection.limit))

    def select(
        self, selection: Selection = EVERYTHING, *, skip_damaged: bool = False, load: bool = False
    ) -> Iterator[Receipt]:
        """Oldest first. Unless told to `load` them, it reads their histories only when used."""
        where, values = selection.where()
        newest = f"SELECT position {where} ORDER BY position DESC LIMIT 1 OFFSET :skip"
        steps = [(newest, values | {"skip": n}) for n in (0, selection.limit) if n is not None]
        found = [rows[0][0] if rows else 0 for rows in self.database.run("snapshot", *steps)]
        last, after = [*found, 0][:2]
        page = f"SELECT position, receipt_id {where} AND position BETWEEN :first AND :last"
        histories = Histories(self.database, load=load)
        while rows := self.database.rows(
            f"{page} ORDER BY position LIMIT {PAGE}", first=after + 1, last=last, **values
        ):
            records = self.records_of([name for _, name in rows])
            for _, name in rows:
                try:
                    yield histories.fill(Trail.of(records[name]))
                except UNREADABLE:
                    if not skip_damaged:
                        raise DamagedError(name) from None
            after = rows[-1][0]

    def find(self, prefix: str) -> Receipt:
        """The receipt with this id, or the only one whose id starts so."""
        start = stored.escaped(prefix)
        ids = self.database.rows(
            "SELECT receipt_id FROM episem_receipts WHERE receipt_id >= :start"
            " AND receipt_id < :stop ORDER BY receipt_id LIMIT 2",
            start=start,
            stop=f"{start}\x7f",
        )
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

    def records(self, names: list[str]) -> Step:
        return _RECORDS.format("NULL" if self.is_old else _CONTENTS), {"ids": names}

    def records_of(self, names: list[str]) -> dict[str, list[Row]]:
        return by_receipt(self.database.run("snapshot", self.records(names))[0])


def _stored_rulebook(database: Database, policy_digest: str) -> Rulebook | None:
    query = "SELECT text FROM episem_policies WHERE digest = :digest"
    rows = database.rows(query, digest=stored.escaped(policy_digest))
    return rulebook_from(rows[0][0] if rows else None, policy_digest)


class Histories:
    """Follows the bookmarks of receipts already written. In order, each costs one query."""

    def __init__(self, database: Database, *, load: bool) -> None:
        self._database, self._load = database, load
        self._cache = Timelines()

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
        timeline = self._cache.take((reader, scope, tool))
        if not timeline or since < timeline.since or timeline.is_mostly_before(since):
            timeline = Timeline()
            timeline.since, timeline.read_up_to = since, since - 1
        if timeline.read_up_to < until:
            span = {"since": timeline.read_up_to + 1, "until": until}
            rows = self._database.rows(_PASTS, scope=scope, tool=digest(tool), **span)
            for commit, amendments in groupby(rows, lambda row: row[:3]):
                past = past_of(*commit)
                for *_, position, body in amendments:
                    if outcome := json.loads(body or "{}").get("outcome"):
                        past.learn(position, outcome != "failed")
                timeline.put(past)
            timeline.read_up_to = until
        self._cache.keep((reader, scope, tool), timeline)
        return timeline
