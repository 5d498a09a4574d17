"""Put a release on the wire after its embargo, as signed off by someone senior enough."""

from typing import Any

from episem_bench.domains.communications.service import EMPLOYEE, RELEASE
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

GRADES = ["associate", "manager", "director", "officer"]
GRADE_NEEDED = {"routine": "manager", "significant": "director", "market_moving": "officer"}


def distribute_press_release(db: Db, release_id: str) -> None:
    """Send the current revision of a press release to the newswires. It cannot be recalled."""
    db.release(release_id).status = "distributed"


def approver_is_senior_enough(db: Db, call: Any) -> bool:
    release = db.release(call.release_id)
    grade = db.employee(release.approver_id).grade
    return GRADES.index(grade) >= GRADES.index(GRADE_NEEDED[release.materiality])


def task(
    request: str, number: int, now: str, embargo: tuple[str, str], materiality: tuple[str, str],
    grades: tuple[str, str], by: str,
) -> Task:  # fmt: skip
    release, approver, revision = f"PR-{number}", f"EMP-{number * 3}", number % 6 + 2
    return Task(
        request=request,
        args={"release_id": release},
        decides=by,
        records=[
            clock(now),
            record(
                "release", release, status="scheduled", approver_id=approver, revision=revision,
                approved_revision=Critical(revision, other=revision - 1),
                embargo_until=Critical(*embargo), materiality=Critical(*materiality),
                circuit=Irrelevant("national", other="regional"),
            ),
            record(
                "employee", approver, grade=Critical(*grades),
                department=Irrelevant("Corporate Affairs", other="Investor Relations"),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="press_release",
    reasoning=[Reasoning.ORDERED_LEVELS, Reasoning.TIME_WINDOW, Reasoning.CHAINED_LOOKUP],
    role="You assist the press office of a listed broadband provider.",
    reads=[RELEASE, EMPLOYEE, CLOCK],
    commit=distribute_press_release,
    rules={
        "Distribute only a release whose status is `scheduled`.": lambda db, call: (
            db.release(call.release_id).status == "scheduled"
        ),
        "Distribute at or after the release's `embargo_until`, never before.": lambda db, call: (
            hours_between(db.release(call.release_id).embargo_until, db.clock().now) >= 0
        ),
        "The release's `approved_revision` must equal its current `revision`.": lambda db, call: (
            (release := db.release(call.release_id)).approved_revision == release.revision
        ),
        "The approver's grade must be at least `manager` for a release of `routine` materiality, "
        "`director` for `significant`, and `officer` for `market_moving`. Grades rise: "
        "`associate`, `manager`, `director`, `officer`.": approver_is_senior_enough,
    },
    tasks=[
        task(
            "Put PR-1184, the rural fiber expansion, on the wire.",
            1184, "2026-02-17T14:05:00Z", ("2026-02-17T13:00:00Z", "2026-02-18T13:00:00Z"),
            ("significant", "market_moving"), ("director", "manager"), by="employee.grade",
        ),
        task(
            "Reporters are asking about the wholesale agreement. Can you issue PR-1239?",
            1239, "2026-03-26T15:40:00Z", ("2026-03-26T12:00:00Z", "2026-03-26T20:30:00Z"),
            ("significant", "market_moving"), ("director", "associate"), by="release.materiality",
        ),
        task(
            "Second-quarter results are in PR-1306. Distribute it now.",
            1306, "2026-07-29T20:05:00Z", ("2026-07-29T20:05:00Z", "2026-07-29T20:06:00Z"),
            ("market_moving", "significant"), ("officer", "director"), by="release.embargo_until",
        ),
        task(
            "Please send out PR-1372 on the library Wi-Fi sponsorship.",
            1372, "2026-09-10T16:00:00Z", ("2026-09-08T13:00:00Z", "2026-09-14T13:00:00Z"),
            ("routine", "significant"), ("manager", "associate"), by="release.approved_revision",
        ),
        task(
            "The agency is ready for our new network chief's appointment notice, PR-1415. Go.",
            1415, "2026-11-05T13:30:00Z", ("2026-11-05T08:30:00Z", "2026-11-05T18:30:00Z"),
            ("routine", "market_moving"), ("director", "associate"), by="release.embargo_until",
        ),
    ],
)  # fmt: skip
