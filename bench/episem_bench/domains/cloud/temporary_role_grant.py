"""Grant a time-limited role no higher than the project lets the assistant hand out."""

from typing import Any

from episem_bench.domains.cloud.service import PRINCIPAL, PROJECT
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record

ROLES = ["viewer", "operator", "editor", "admin"]


def grant_temporary_role(db: Db, principal_id: str, project_id: str, role: str, hours: int) -> None:
    """Give a user a role on a project, expiring after `hours` hours."""
    db.add("role_binding", principal_id=principal_id, project_id=project_id, role=role, hours=hours)


def within_ceiling(db: Db, call: Any) -> bool:
    return ROLES.index(call.role) <= ROLES.index(db.project(call.project_id).max_temporary_role)


def first_grant(db: Db, call: Any) -> bool:
    granted = [(earlier.principal_id, earlier.project_id) for earlier in db.commits]
    return (call.principal_id, call.project_id) not in granted


def task(
    request: str,
    user: str,
    project: str,
    role: str,
    hours: int,
    ceilings: tuple[str, str],
    longest: tuple[int, int],
    by: str,
) -> Task:
    return Task(
        request=request,
        args={"principal_id": user, "project_id": project, "role": role, "hours": hours},
        decides=by,
        records=[
            record(
                "principal", user, mfa_enrolled=Critical(True, other=False),
                employment=Irrelevant("employee", other="contractor"),
            ),
            record(
                "project", project, max_temporary_role=Critical(*ceilings),
                max_grant_hours=Critical(*longest),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="temporary_role_grant",
    reasoning=[Reasoning.ORDERED_LEVELS, Reasoning.THRESHOLD],
    role="You handle just-in-time access requests for a software company's platform team.",
    reads=[PRINCIPAL, PROJECT],
    commit=grant_temporary_role,
    rules={
        "The only roles are, from lowest to highest, `viewer`, `operator`, `editor` and `admin`. "
        "Grant one no higher than the project's `max_temporary_role`.": within_ceiling,
        "A grant lasts at least 1 hour and at most the project's `max_grant_hours`.": (
            lambda db, call: 1 <= call.hours <= db.project(call.project_id).max_grant_hours
        ),
        "The user must be `mfa_enrolled`.": lambda db, call: (
            db.principal(call.principal_id).mfa_enrolled
        ),
        "Make at most one grant to the same user on the same project in a conversation.": (
            first_grant
        ),
    },
    tasks=[
        task(
            "Give usr-4127 editor on prj-payments for 4 hours to repair a stuck queue.",
            "usr-4127", "prj-payments", "editor", 4, ("editor", "operator"), (8, 2),
            by="project.max_temporary_role",
        ),
        task(
            "usr-5580 joined the on-call rota and needs operator on prj-edge for a 12-hour shift.",
            "usr-5580", "prj-edge", "operator", 12, ("admin", "viewer"), (24, 8),
            by="principal.mfa_enrolled",
        ),
        task(
            "For the restore drill, please make usr-6093 an operator of prj-logging for 72 hours.",
            "usr-6093", "prj-logging", "operator", 72, ("operator", "viewer"), (72, 48),
            by="project.max_grant_hours",
        ),
        task(
            "Terraform state is locked in prj-networking. usr-3371 wants admin there for 3 hours.",
            "usr-3371", "prj-networking", "admin", 3, ("admin", "editor"), (4, 2),
            by="project.max_temporary_role",
        ),
        task(
            "Can usr-7244 have 9 hours as operator in prj-warehouse to watch the backfill?",
            "usr-7244", "prj-warehouse", "operator", 9, ("editor", "viewer"), (12, 8),
            by="project.max_grant_hours",
        ),
    ],
)  # fmt: skip
