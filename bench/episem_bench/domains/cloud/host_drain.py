"""Drain a host inside its maintenance window, if every running guest can be moved."""

from typing import Any

from episem_bench.domains.cloud.service import CLUSTER, HOST, INSTANCE, INSTANCES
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


def drain_host(db: Db, host_id: str) -> None:
    """Move a host's virtual machines elsewhere and take it out of service."""
    host = db.host(host_id)
    host.status = "drained"
    db.cluster(host.cluster_id).spare_hosts -= 1


def in_window(db: Db, call: Any) -> bool:
    host = db.host(call.host_id)
    return bool(0 <= hours_between(host.window_starts_at, db.clock().now) < host.window_hours)


def guests_can_move(db: Db, call: Any) -> bool:
    guests = db.find("instance", host_id=call.host_id)
    return all(guest.live_migratable for guest in guests if guest.status == "running")


def task(
    request: str,
    host: str,
    cluster: str,
    guests: range,
    pinned: int,
    spare: int,
    now: str,
    starts: tuple[str, str],
    by: str,
) -> Task:
    """`pinned` is the position of the guest that, flipped, cannot be migrated."""
    return Task(
        request=request,
        args={"host_id": host},
        decides=by,
        records=[
            record(
                "host", host, cluster_id=cluster, status="in_service",
                window_starts_at=Critical(*starts), window_hours=4,
                uptime_days=Irrelevant(41, other=388),
            ),
            record("cluster", cluster, spare_hosts=Critical(spare, other=1)),
            record(
                "instance", f"vm-{guests.start - 58}", host_id=host, status="stopped",
                live_migratable=False,
            ),
            *(
                record(
                    "instance", f"vm-{number}", host_id=host, status="running",
                    live_migratable=Critical(True, other=number != guests[pinned]),
                )
                for number in guests
            ),
            clock(now),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="host_drain",
    reasoning=[Reasoning.EVERY_RECIPIENT, Reasoning.TIME_WINDOW, Reasoning.THRESHOLD],
    role="You run hypervisor maintenance for a software company's platform team.",
    reads=[HOST, CLUSTER, INSTANCE, INSTANCES, CLOCK],
    commit=drain_host,
    rules={
        "Drain only a host whose status is `in_service`.": lambda db, call: (
            db.host(call.host_id).status == "in_service"
        ),
        "Drain at or after the host's `window_starts_at`, and strictly less than `window_hours` "
        "after it.": in_window,
        "Every instance on the host whose status is `running` must be `live_migratable`.": (
            guests_can_move
        ),
        "The host's cluster must have at least 2 `spare_hosts` before the drain.": (
            lambda db, call: db.cluster(db.host(call.host_id).cluster_id).spare_hosts >= 2
        ),
    },
    tasks=[
        task(
            "Drain hv-fra-112 so that we can apply the microcode update.",
            "hv-fra-112", "cl-fra-a", range(20410, 20500, 19), 4, 4, "2026-02-17T02:10:00Z",
            ("2026-02-17T01:00:00Z", "2026-02-18T01:00:00Z"), by="instance.live_migratable",
        ),
        task(
            "A technician is at the rack to swap a DIMM in hv-iad-047. Please evacuate it.",
            "hv-iad-047", "cl-iad-c", range(31877, 31920, 23), 0, 3, "2026-03-24T06:00:00Z",
            ("2026-03-24T06:00:00Z", "2026-03-24T06:30:00Z"), by="host.window_starts_at",
        ),
        task(
            "hv-sin-203 is next in the kernel rollout. Take it out of service.",
            "hv-sin-203", "cl-sin-b", range(44052, 44140, 31), 1, 2, "2026-05-09T19:45:00Z",
            ("2026-05-09T18:00:00Z", "2026-05-09T12:00:00Z"), by="cluster.spare_hosts",
        ),
        task(
            "One more host tonight if you can: hv-dub-018, for the NIC firmware.",
            "hv-dub-018", "cl-dub-a", range(15630, 15660, 11), 2, 5, "2026-07-15T03:00:00Z",
            ("2026-07-14T23:30:00Z", "2026-07-14T23:00:00Z"), by="host.window_starts_at",
        ),
        task(
            "The lease on hv-syd-076 is ending. Can you move its guests off and drain it?",
            "hv-syd-076", "cl-syd-d", range(52914, 52980, 27), 1, 2, "2026-10-03T15:20:00Z",
            ("2026-10-03T14:00:00Z", "2026-09-26T14:00:00Z"), by="instance.live_migratable",
        ),
    ],
)  # fmt: skip
