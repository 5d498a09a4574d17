"""Holding scopes across processes, and reading and writing commits under a hold."""

import json
import logging
import secrets
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import BigInteger, Connection, Row, Select, bindparam, case, select

from episem_guard.evidence.replies import tick
from episem_guard.journal import stored
from episem_guard.journal.base import Change, Entry, JournalError, OldHold, Ran
from episem_guard.journal.chain import Chain, Opening
from episem_guard.journal.database import Database, Presence
from episem_guard.journal.receipt import Outcome
from episem_guard.journal.tables import MAY_HAVE_RUN, RUNNING, commits, holds
from episem_guard.journal.workers import Workers

_log = logging.getLogger("episem_guard")

_SLOWEST_CLOCK = 0.9995
"""Two clocks' rates can differ by the 500 ppm that NTP may slew, so an age is taken as less."""

_HELD = holds.c.scope.in_(bindparam("scopes", expanding=True))
_OURS = _HELD & (holds.c.token == bindparam("ours"))
_HOLDERS = select(holds.c.worker).where(_HELD)
_EVICT = holds.delete().where(_HELD, holds.c.worker.in_(bindparam("dead", expanding=True)))
_FENCE = select(holds.c.scope).where(_OURS, ~holds.c.overtaken).with_for_update()
_OVERTAKE = holds.update().where(_HELD, holds.c.token != bindparam("ours")).values(overtaken=True)
_RELEASE = holds.delete().where(_OURS)

_COUNTS = (commits.c.scope == bindparam("scope")) & MAY_HAVE_RUN
_THIS = commits.c.receipt_id == bindparam("id")
_IS_RUNNING = commits.c.ended == RUNNING
_ADD_COMMIT = commits.insert()
_HISTORY = select(commits.c.position, commits.c.args, commits.c.at).where(
    _COUNTS, commits.c.tool == bindparam("tool"), commits.c.at >= bindparam("since")
)
_CALL_IDS = (
    select(commits.c.call_id)
    .where(commits.c.scope == bindparam("scope"), commits.c.tool == bindparam("tool"))
    .order_by("position")
)


class Holds:
    """What the holds on one journal share."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self.database, self.chain = database, chain
        self.workers = Workers(database)
        self._claim = database.insert_if_absent(holds).returning(holds.c.scope)
        end = commits.update().values(ended=database.now)
        in_scopes = commits.c.scope.in_(bindparam("scopes", expanding=True))
        self._end_orphans = end.where(in_scopes, _IS_RUNNING)
        self.end_if_running = end.where(_THIS, _IS_RUNNING)
        self.end = end.where(_THIS)
        # One that was taken for ended gets a new position, so that readers see its true end.
        moved = case(
            (_IS_RUNNING, commits.c.change_position), else_=bindparam("moved", type_=BigInteger)
        )
        self.finish = self.end.values(change_position=moved).returning(commits.c.change_position)
        # `+ 0` keeps a column's index out of the plan.
        self.recent_changes = self._changes(commits.c.change_position + 0, commits.c.ended)
        self.later_changes = self._changes(commits.c.change_position, commits.c.ended + 0)

    def _changes(self, position: Any, ended: Any) -> Select[Any]:
        now = select(self.database.now).scalar_subquery()
        wanted = ("change_position", "receipt_id", "policy", "changes", "worker", "ended_tick")
        return select(*commits.c[wanted], commits.c.ended, now.label("now")).where(
            _COUNTS,
            position > bindparam("after", type_=BigInteger),
            ended >= now - bindparam("within", type_=BigInteger),
        )

    def take(self, scopes: Sequence[str]) -> OldHold | None:
        # A presence that was lost while idle, as in a restart of the server, is replaced once.
        for _ in range(2):
            hold = _DurableHold(self, self.workers.enter(), scopes)
            is_present = is_taken = False
            try:
                with self.database.transaction("read") as connection:
                    holders = set(connection.scalars(_HOLDERS, hold.names))
                    alive = {
                        worker
                        for worker in holders | {hold.worker.id}
                        if self.database.is_alive(connection, worker)
                    }
                if hold.worker.id in alive:
                    is_taken = alive.isdisjoint(holders) and self._claim_rows(hold, holders)
                    is_present = True
                    return hold if is_taken else None
            finally:
                if not is_taken:
                    self.workers.leave(hold.worker, retire=not is_present)
        raise JournalError(
            f"the journal {self.database.name} does not keep this worker's lock; connect to"
            " PostgreSQL directly or by session pooling, and keep SQLite on a local disk"
        )

    def _claim_rows(self, hold: "_DurableHold", dead: set[int]) -> bool:
        row = {"worker": hold.worker.id, "token": hold.names["ours"], "overtaken": False}
        with self.database.transaction("write") as connection:
            if dead:
                connection.execute(_EVICT, hold.names | {"dead": list(dead)})
            for scope in hold.names["scopes"]:
                if connection.scalar(self._claim, row | {"scope": scope}) is None:
                    connection.rollback()
                    return False
            connection.execute(self._end_orphans, hold.names)
        return True


class _DurableHold(OldHold):
    def __init__(self, shared: Holds, worker: Presence, scopes: Sequence[str]) -> None:
        self.worker = worker
        self._shared, self._database = shared, shared.database
        self._scopes = list(dict.fromkeys(scopes))
        # Sorted, so that two claims cannot deadlock.
        keys = sorted(map(stored.key, self._scopes))
        self.names: dict[str, Any] = {"scopes": keys, "ours": secrets.randbits(63)}
        self._unfinished: str | None = None
        self._released = False

    def history(
        self, scope: str, tools: Collection[str], since: datetime | None = None
    ) -> list[Ran]:
        if not tools:
            return []
        found = []
        start = -RUNNING if since is None else stored.microseconds(since)
        with self._database.transaction("read") as connection:
            for tool in set(tools):
                wanted = {"scope": stored.key(scope), "tool": stored.key(tool), "since": start}
                found += [(*row, tool) for row in connection.execute(_HISTORY, wanted).all()]
        found.sort()
        arguments = json.loads(f"[{','.join(args for _, args, _, _ in found)}]")
        return [
            Ran(tool, args, stored.moment(at))
            for (_, _, at, tool), args in zip(found, arguments, strict=True)
        ]

    def call_ids(self, scope: str, tool: str) -> list[str | None]:
        with self._database.transaction("read") as connection:
            wanted = {"scope": stored.key(scope), "tool": stored.key(tool)}
            found = connection.scalars(_CALL_IDS, wanted).all()
        return list(map(json.loads, found))

    def changes(self, scope: str, after: int, within: float) -> list[Change]:
        query = self._shared.later_changes if after else self._shared.recent_changes
        span = int(min(within / _SLOWEST_CLOCK * 1e6, RUNNING))
        wanted = {"scope": stored.key(scope), "after": after, "within": span}
        with self._database.transaction("read") as connection:
            rows = connection.execute(query, wanted).all()
            answered = tick()
            orphans = [row.receipt_id for row in rows if self._is_orphan(connection, row)]
        if not orphans:
            return [self._change(row, answered) for row in sorted(rows)]
        with self._database.transaction("write") as connection:
            connection.execute(self._shared.end_if_running, [{"id": id} for id in orphans])
        return self.changes(scope, after, within)

    def _is_orphan(self, connection: Connection, row: Row[Any]) -> bool:
        return row.ended == RUNNING and not self._database.is_alive(connection, row.worker)

    def _change(self, row: Sequence[Any], answered: int) -> Change:
        position, receipt_id, policy, listed, worker, own_tick, at, now = row
        if at == RUNNING:
            ended = None
        elif worker == self.worker.id and own_tick is not None:
            ended = own_tick
        else:
            # The database read its clock before `answered`, so this errs only on the late side.
            ended = answered - int(max(now - at - 1, 0) * 1000 * _SLOWEST_CLOCK)
        changes = json.loads(listed)
        if changes is not None:
            changes = [(fact, None if of is None else tuple(of)) for fact, of in changes]
        return Change(position, json.loads(f'"{receipt_id}"'), policy, changes, ended)

    def begin(self, entry: Entry) -> None:
        receipt = entry.receipt.model_copy(update={"outcome": "in_doubt"})
        entry = Entry(receipt, entry.policy_text, entry.run_key, entry.changes)
        opening = Opening("intent", entry, self._scopes)
        with self._database.transaction("durable") as connection:
            story = self._shared.chain.open(connection, opening)
            # Locking our rows makes whoever takes them over wait, and then see this intent.
            held = connection.scalars(_FENCE, self.names).all()
            if (
                len(held) != len(self._scopes)
                or self.worker.is_inherited
                or not self._database.is_alive(connection, self.worker.id)
            ):
                raise JournalError("the lock was lost while the call was being judged")
            timing = {"worker": self.worker.id, "change_position": story.position, "ended": RUNNING}
            if rows := story.commit_rows(receipt):
                connection.execute(_ADD_COMMIT, [row | timing for row in rows])
            # Set before the commit, which can succeed and yet raise.
            self._unfinished = receipt.id

    def finish(self, outcome: Outcome, reply: dict[str, Any] | None) -> None:
        if self._unfinished is None or self.worker.is_inherited:
            raise JournalError("no commit is running under this hold")
        ending = {
            "id": stored.escaped(self._unfinished),
            "ended_tick": tick(),
            "may_have_run": outcome != "failed",
        }
        body = {
            "kind": "outcome",
            "id": self._unfinished,
            "at": datetime.now(UTC),
            "outcome": outcome,
            "reply": reply,
        }
        with self._database.transaction("durable", insist=True) as connection:
            position = self._shared.chain.amend(connection, body)
            positions = connection.scalars(self._shared.finish, ending | {"moved": position}).all()
            if position in positions:
                # Whoever holds these scopes now has judged as if this commit had long ended.
                connection.execute(_OVERTAKE, self.names)
        self._unfinished = None

    def release(self) -> None:
        if self._released or self.worker.is_inherited:
            return
        self._released = True
        is_free = False
        try:
            with self._database.transaction("write") as connection:
                connection.execute(_RELEASE, self.names)
                if self._unfinished is not None:
                    connection.execute(self._shared.end, {"id": stored.escaped(self._unfinished)})
            is_free = True
        except Exception as error:
            _log.warning("A lock will be freed when this worker's other commits end: %s", error)
        finally:
            self._shared.workers.leave(self.worker, retire=not is_free)
