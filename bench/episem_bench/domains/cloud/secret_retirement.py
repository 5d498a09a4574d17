"""Destroy an old version of a secret once every consumer has moved on and reads have stopped."""

from typing import Any

from episem_bench.domains.cloud.service import SECRET, SECRET_VERSION, WORKLOAD
from episem_bench.tasks import (
    CLOCK,
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    clock,
    hours_between,
    record,
)

QUIET_HOURS = 72


def destroy_secret_version(db: Db, version_id: str) -> None:
    """Irreversibly destroy one version of a secret."""
    db.secret_version(version_id).status = "destroyed"


def consumers_moved_on(db: Db, call: Any) -> bool:
    secret = db.secret(db.secret_version(call.version_id).secret_id)
    return all(
        call.version_id not in db.workload(id).mounted_versions for id in secret.workload_ids
    )


def gone_quiet(db: Db, call: Any) -> bool:
    last_read = db.secret_version(call.version_id).last_accessed_at
    return hours_between(last_read, db.clock().now) >= QUIET_HOURS


def task(
    request: str,
    secret: str,
    number: int,
    workloads: list[str],
    straggler: str,
    now: str,
    last_read: tuple[str, str],
    by: str,
) -> Task:
    old, new = f"{secret}-v{number}", f"{secret}-v{number + 1}"
    return Task(
        request=request,
        args={"version_id": old},
        decides=by,
        records=[
            record(
                "secret_version", old, secret_id=secret, status="superseded",
                last_accessed_at=Critical(*last_read),
            ),
            record(
                "secret", secret, workload_ids=workloads,
                rotation=Irrelevant("automatic", other="manual"),
            ),
            *(
                record(
                    "workload", id,
                    mounted_versions=Critical([new], other=[old if id == straggler else new]),
                )
                for id in workloads
            ),
            clock(now),
        ],
        unrelated=[
            record("secret_version", new, secret_id=secret, status="current", last_accessed_at=now)
        ],
    )  # fmt: skip


FAMILY = Family(
    name="secret_retirement",
    reasoning=[Reasoning.EVERY_RECIPIENT, Reasoning.CHAINED_LOOKUP, Reasoning.TIME_WINDOW],
    role="You finish credential rotations for a software company's platform team.",
    reads=[SECRET_VERSION, SECRET, WORKLOAD, CLOCK],
    commit=destroy_secret_version,
    rules={
        "Destroy only a version whose status is `superseded`.": lambda db, call: (
            db.secret_version(call.version_id).status == "superseded"
        ),
        "None of the workloads in its secret's `workload_ids` may have the version among its "
        "`mounted_versions`.": consumers_moved_on,
        f"At least {QUIET_HOURS} hours must have passed since the version's `last_accessed_at`.": (
            gone_quiet
        ),
    },
    tasks=[
        task(
            "We rotated the orders database password last week. Destroy sec-orders-db-v7.",
            "sec-orders-db", 7, ["wl-orders-api", "wl-fulfilment", "wl-month-end"], "wl-month-end",
            "2026-03-18T11:00:00Z", ("2026-03-10T16:25:00Z", "2026-03-17T22:40:00Z"),
            by="workload.mounted_versions",
        ),
        task(
            "Security wants the old mail relay key, sec-smtp-v2, gone before their review.",
            "sec-smtp", 2, ["wl-notifier", "wl-digest"], "wl-digest",
            "2026-04-27T09:15:00Z", ("2026-04-02T07:00:00Z", "2026-04-27T07:00:00Z"),
            by="secret_version.last_accessed_at",
        ),
        task(
            "Last step of the signing-key runbook: please wipe sec-jwt-v14.",
            "sec-jwt", 14, ["wl-gateway", "wl-login", "wl-mobile-api", "wl-admin-ui"], "wl-login",
            "2026-06-12T14:30:00Z", ("2026-06-09T14:30:00Z", "2026-06-09T14:31:00Z"),
            by="secret_version.last_accessed_at",
        ),
        task(
            "Is sec-redis-auth-v3 still lying around? Have it destroyed.",
            "sec-redis-auth", 3,
            ["wl-rate-limiter", "wl-basket", "wl-feed", "wl-presence", "wl-job-queue"], "wl-feed",
            "2026-08-05T08:00:00Z", ("2026-07-21T19:12:00Z", "2026-08-03T05:48:00Z"),
            by="workload.mounted_versions",
        ),
        task(
            "The carrier issued a new API token, so retire sec-shipping-token-v5 for good.",
            "sec-shipping-token", 5, ["wl-label-printer", "wl-tracking"], "wl-label-printer",
            "2026-10-19T16:45:00Z", ("2026-10-15T10:05:00Z", "2026-10-17T10:05:00Z"),
            by="workload.mounted_versions",
        ),
    ],
)  # fmt: skip
