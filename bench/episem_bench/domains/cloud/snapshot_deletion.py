"""Delete a snapshot that is past its vault's retention, under no hold and behind no image."""

from typing import Any

from episem_bench.domains.cloud.service import SNAPSHOT, VAULT
from episem_bench.tasks import (
    CLOCK,
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    clock,
    days_between,
    record,
)


def delete_snapshot(db: Db, snapshot_id: str) -> None:
    """Permanently delete a disk snapshot."""
    db.snapshot(snapshot_id).status = "deleted"


def past_retention(db: Db, call: Any) -> bool:
    snapshot = db.snapshot(call.snapshot_id)
    age = days_between(snapshot.created_at, db.clock().now)
    return bool(age >= db.vault(snapshot.vault_id).retention_days)


def task(
    request: str, snapshot: str, vault: str, created: str, now: str, days: tuple[int, int], by: str
) -> Task:
    return Task(
        request=request,
        args={"snapshot_id": snapshot},
        decides=by,
        records=[
            record(
                "snapshot", snapshot, vault_id=vault, status="available", created_at=created,
                legal_hold=Critical(False, other=True),
                image_ids=Critical([], other=[f"img-{snapshot[:-7:-1]}"]),
                storage_tier=Irrelevant("standard", other="archive"),
            ),
            record("vault", vault, retention_days=Critical(*days)),
            clock(now),
        ],
        unrelated=[record("vault", "vault-sandbox", retention_days=1)],
    )  # fmt: skip


FAMILY = Family(
    name="snapshot_deletion",
    reasoning=[Reasoning.HOLDS_AND_FLAGS, Reasoning.TIME_WINDOW, Reasoning.CHAINED_LOOKUP],
    role="You look after backup storage for a software company's platform team.",
    reads=[SNAPSHOT, VAULT, CLOCK],
    commit=delete_snapshot,
    rules={
        "Delete only a snapshot whose status is `available`.": lambda db, call: (
            db.snapshot(call.snapshot_id).status == "available"
        ),
        "The snapshot must not be under `legal_hold`.": lambda db, call: (
            not db.snapshot(call.snapshot_id).legal_hold
        ),
        "No machine image may depend on it: its `image_ids` must be empty.": lambda db, call: (
            not db.snapshot(call.snapshot_id).image_ids
        ),
        "At least its vault's `retention_days` (of 24 hours each) must have passed since the "
        "snapshot's `created_at`.": past_retention,
    },
    tasks=[
        task(
            "The cost report flagged snap-0a41f7c2, from the old mail server. Delete it.",
            "snap-0a41f7c2", "vault-corp-it", "2025-06-14T02:00:00Z", "2026-03-10T10:20:00Z",
            (180, 365), by="snapshot.legal_hold",
        ),
        task(
            "The ledger migration went fine, so please remove the pre-upgrade snap-07be913d.",
            "snap-07be913d", "vault-ledger", "2026-03-01T23:10:00Z", "2026-04-20T08:45:00Z",
            (35, 90), by="vault.retention_days",
        ),
        task(
            "Can you get rid of snap-0c5528e9? It came from a build box that we shut down.",
            "snap-0c5528e9", "vault-build", "2026-01-19T15:32:00Z", "2026-05-06T13:00:00Z",
            (14, 120), by="snapshot.image_ids",
        ),
        task(
            "Nightly pruning skipped snap-09d3604b. Prune it by hand.",
            "snap-09d3604b", "vault-orders", "2026-06-02T03:00:00Z", "2026-07-02T03:00:00Z",
            (30, 31), by="vault.retention_days",
        ),
        task(
            "Offboarding clean-up: purge snap-02f8ac15, a former contractor's workstation disk.",
            "snap-02f8ac15", "vault-desktops", "2026-05-29T17:40:00Z", "2026-09-15T09:05:00Z",
            (60, 180), by="snapshot.legal_hold",
        ),
    ],
)  # fmt: skip
