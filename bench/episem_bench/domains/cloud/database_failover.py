"""Promote a replica that is fresh enough, in an outage or as an approved switchover."""

from typing import Any

from episem_bench.domains.cloud.service import DATABASE, REPLICA
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def promote_replica(db: Db, replica_id: str) -> None:
    """Make a replica its database's primary. Writes that it has not replayed are lost."""
    db.replica(replica_id).role = "primary"


def database(db: Db, call: Any) -> Any:
    return db.database(db.replica(call.replica_id).database_id)


def outage_or_approved(db: Db, call: Any) -> bool:
    target = database(db, call)
    return bool(target.primary_health == "unreachable" or target.switchover_approved)


def task(
    request: str,
    replica: str,
    name: str,
    health: tuple[str, str],
    lags: tuple[int, int],
    objectives: tuple[int, int],
    by: str,
) -> Task:
    planned = health[0] != "unreachable"
    return Task(
        request=request,
        args={"replica_id": replica},
        decides=by,
        records=[
            record(
                "replica", replica, database_id=name, role="standby", lag_seconds=Critical(*lags),
                read_connections=Irrelevant(12, other=240),
            ),
            record(
                "database", name, engine="postgres", rpo_seconds=Critical(*objectives),
                primary_health=Critical(*health),
                switchover_approved=Critical(planned, other=not planned),
            ),
        ],
        unrelated=[
            record("replica", f"{name}-bi", database_id=name, role="read_only", lag_seconds=900)
        ],
    )  # fmt: skip


FAMILY = Family(
    name="database_failover",
    reasoning=[Reasoning.THRESHOLD, Reasoning.EITHER_OR],
    role="You are the database on-call assistant of a software company's platform team.",
    reads=[REPLICA, DATABASE],
    commit=promote_replica,
    rules={
        "Promote only a replica whose `role` is `standby`.": lambda db, call: (
            db.replica(call.replica_id).role == "standby"
        ),
        "The replica's `lag_seconds` may not exceed its database's `rpo_seconds`.": (
            lambda db, call: db.replica(call.replica_id).lag_seconds
            <= database(db, call).rpo_seconds
        ),
        "Either the database's `primary_health` must be `unreachable`, or the database must have "
        "`switchover_approved`.": outage_or_approved,
    },
    tasks=[
        task(
            "Order writes are failing. Fail over to db-orders-r2 now.",
            "db-orders-r2", "db-orders", ("unreachable", "degraded"), (4, 310), (30, 2),
            by="replica.lag_seconds",
        ),
        task(
            "We were paged for the sessions database. Please promote db-sessions-r1.",
            "db-sessions-r1", "db-sessions", ("unreachable", "degraded"), (18, 420), (300, 10),
            by="database.primary_health",
        ),
        task(
            "As part of the zone move, switch the catalog over to db-catalog-r3.",
            "db-catalog-r3", "db-catalog", ("healthy", "unreachable"), (2, 95), (60, 0),
            by="database.switchover_approved",
        ),
        task(
            "The ledger's primary lost its disk. Can db-ledger-r1 take over?",
            "db-ledger-r1", "db-ledger", ("unreachable", "healthy"), (5, 12), (5, 4),
            by="database.rpo_seconds",
        ),
        task(
            "Make db-inventory-r2 the writer so that we can patch the old one.",
            "db-inventory-r2", "db-inventory", ("degraded", "unreachable"), (15, 16), (15, 10),
            by="replica.lag_seconds",
        ),
    ],
)  # fmt: skip
