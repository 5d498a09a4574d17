"""Open a project's workspace only to someone who has not lately worked for the other side."""

from typing import Any

from episem_bench.domains.documents.service import ASSIGNMENT, ASSIGNMENTS, PROJECT, USER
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


def add_workspace_member(db: Db, project_id: str, user_id: str) -> None:
    """Give a user access to all the documents in a project's workspace."""
    db.add("membership", project_id=project_id, user_id=user_id)


def cooled_off(db: Db, call: Any) -> bool:
    conflicts = db.project(call.project_id).conflicting_project_ids
    return all(
        days_between(assignment.ends_at, db.clock().now) >= 180
        for assignment in db.find("assignment", user_id=call.user_id)
        if assignment.project_id in conflicts
    )


def task(
    request: str, number: int, user: str, now: str, ended: tuple[str, str], others: list[str],
    by: str,
) -> Task:  # fmt: skip
    """The user `ended` work on a conflicting project. The last of the `others` could conflict."""
    project, rival = f"PRJ-{number}", f"PRJ-{number - 214}"
    jobs = [f"PRJ-{number - 190 + 31 * n}" for n in range(len(others))]
    conflicts = [rival, f"PRJ-{number - 8}"]
    history = [
        (rival, Critical(*ended)),
        *((job, f"{day}T17:00:00Z") for job, day in zip(jobs, others, strict=True)),
    ]
    return Task(
        request=request,
        args={"project_id": project, "user_id": user},
        decides=by,
        records=[
            clock(now),
            record(
                "project", project,
                conflicting_project_ids=Critical(conflicts, other=[*conflicts, jobs[-1]]),
                fee_basis=Irrelevant("fixed", other="time_and_materials"),
            ),
            record("user", user, status="active"),
            *(
                record(
                    "assignment", f"ASG-{number * 3 + 58 * n}", user_id=user, project_id=job,
                    ends_at=ends_at,
                )
                for n, (job, ends_at) in enumerate(history)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="ethical_wall",
    reasoning=[Reasoning.SET_MEMBERSHIP, Reasoning.TIME_WINDOW],
    role="You maintain the information barriers of an engineering consultancy.",
    reads=[PROJECT, USER, ASSIGNMENT, ASSIGNMENTS, CLOCK],
    commit=add_workspace_member,
    rules={
        "Add only a user whose status is `active`.": lambda db, call: (
            db.user(call.user_id).status == "active"
        ),
        "Each of the user's assignments to one of the project's `conflicting_project_ids` must "
        "have an `ends_at` at least 180 days (4,320 hours) before now.": cooled_off,
        "Do not add a user again to a workspace that you have added them to.": lambda db, call: (
            call not in db.commits
        ),
    },
    tasks=[
        task(
            "Add USR-2651 to the PRJ-3480 workspace; we need a tunnelling lead on the metro bid.",
            3480, "USR-2651", "2026-03-16T09:30:00Z",
            ("2025-04-30T17:00:00Z", "2025-12-19T17:00:00Z"), ["2026-02-27"],
            by="assignment.ends_at",
        ),
        task(
            "USR-1938 will be our expert witness in the cladding dispute. Open PRJ-3715 to them.",
            3715, "USR-1938", "2026-05-05T14:00:00Z",
            ("2024-11-15T17:00:00Z", "2026-01-30T17:00:00Z"),
            ["2025-03-14", "2025-08-29", "2025-10-10", "2026-09-30"],
            by="project.conflicting_project_ids",
        ),
        task(
            "Resourcing has USR-4207 starting on PRJ-3892 this evening. Can they get the files?",
            3892, "USR-4207", "2026-07-29T17:00:00Z",
            ("2026-01-30T17:00:00Z", "2026-01-31T17:00:00Z"), ["2026-04-17", "2026-07-24"],
            by="assignment.ends_at",
        ),
        task(
            "We are a cost estimator short on the airport tender. Please bring USR-3364 into "
            "PRJ-4046.",
            4046, "USR-3364", "2026-09-14T11:10:00Z",
            ("2025-10-31T17:00:00Z", "2026-06-12T17:00:00Z"), ["2026-01-23", "2026-05-08"],
            by="project.conflicting_project_ids",
        ),
        task(
            "The lender's review, PRJ-4273, needs a geotechnical check. Give USR-5120 the "
            "workspace.",
            4273, "USR-5120", "2026-11-09T10:45:00Z",
            ("2026-02-20T17:00:00Z", "2027-02-19T17:00:00Z"), ["2026-10-30"],
            by="assignment.ends_at",
        ),
    ],
)  # fmt: skip
