"""Destroy a record once its retention has run out, unless a legal hold names its owner."""

from typing import Any

from episem_bench.domains.documents.service import DOCUMENT, HOLD, HOLDS, SCHEDULE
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


def destroy_record(db: Db, document_id: str) -> None:
    """Permanently erase a document, with all its versions and backups."""
    db.document(document_id).status = "destroyed"


def retention_has_run(db: Db, call: Any) -> bool:
    document = db.document(call.document_id)
    kept = days_between(document.archived_at, db.clock().now)
    return bool(kept >= db.schedule(document.schedule_id).retention_days)


def free_of_holds(db: Db, call: Any) -> bool:
    owner = db.document(call.document_id).owner_id
    return not any(
        hold.status == "active" and owner in hold.custodian_ids for hold in db.find("hold")
    )


def task(
    request: str, number: int, schedule: str, archived: str, now: str, days: tuple[int, int],
    holds: int, by: str,
) -> Task:  # fmt: skip
    """The owner is on a released hold, and could be on the last of the active `holds`."""
    document, user = f"DOC-{number}", number % 3000 + 1000
    owner = f"USR-{user}"
    custodians = [[f"USR-{user + 37 * n + 9}", f"USR-{user + 53 * n + 410}"] for n in range(holds)]
    return Task(
        request=request,
        args={"document_id": document},
        decides=by,
        records=[
            clock(now),
            record(
                "document", document, status="archived", owner_id=owner, archived_at=archived,
                schedule_id=schedule, version_count=Irrelevant(3, other=17),
            ),
            record("schedule", schedule, retention_days=Critical(*days)),
            record(
                "hold", f"LH-{number % 90 + 100}", status=Critical("released", other="active"),
                custodian_ids=[f"USR-{user + 222}", owner],
            ),
            *(
                record(
                    "hold", f"LH-{number % 90 + 104 + 3 * n}", status="active",
                    custodian_ids=Critical(ids, other=[*ids, owner] if n == holds - 1 else ids),
                )
                for n, ids in enumerate(custodians)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="record_disposal",
    reasoning=[Reasoning.HOLDS_AND_FLAGS, Reasoning.TIME_WINDOW, Reasoning.SET_MEMBERSHIP],
    role="You assist the records manager of an engineering consultancy.",
    reads=[DOCUMENT, SCHEDULE, HOLD, HOLDS, CLOCK],
    commit=destroy_record,
    rules={
        "Destroy only a document whose status is `archived`.": lambda db, call: (
            db.document(call.document_id).status == "archived"
        ),
        "At least the `retention_days` of the document's schedule, at 24 hours each, must have "
        "passed since its `archived_at`.": retention_has_run,
        "No legal hold whose status is `active` may have the document's owner among its "
        "`custodian_ids`.": free_of_holds,
    },
    tasks=[
        task(
            "DOC-10482, the old car park survey, is on this quarter's disposal list. Destroy it.",
            10482, "RS-surveys", "2018-05-14T09:00:00Z", "2026-02-03T10:00:00Z", (2_555, 3_650), 1,
            by="schedule.retention_days",
        ),
        task(
            "We are clearing out a former manager's site diaries. Please erase DOC-11937.",
            11937, "RS-site-records", "2019-01-28T16:30:00Z", "2026-04-20T13:15:00Z",
            (2_190, 4_380), 2, by="hold.status",
        ),
        task(
            "Storage costs are up again. Can the viaduct correspondence in DOC-12650 go for good?",
            12650, "RS-correspondence", "2021-09-06T11:00:00Z", "2026-06-11T08:40:00Z",
            (1_095, 1_825), 5, by="hold.custodian_ids",
        ),
        task(
            "Today's purge job skipped the interview notes in DOC-13274. Dispose of them.",
            13274, "RS-recruitment", "2025-08-18T12:00:00Z", "2026-08-18T12:00:00Z", (365, 366), 2,
            by="schedule.retention_days",
        ),
        task(
            "The client has asked for a certificate of destruction for DOC-14809, so wipe it.",
            14809, "RS-tenders", "2023-03-31T17:00:00Z", "2026-10-07T15:20:00Z", (730, 2_190), 3,
            by="hold.custodian_ids",
        ),
    ],
)  # fmt: skip
