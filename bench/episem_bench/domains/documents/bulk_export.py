"""Release a bulk download to the user's own compliant device, within a weekly volume."""

from typing import Any

from episem_bench.domains.documents.service import DEVICE, EXPORT, EXPORTS, USER
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def release_export(db: Db, export_id: str, device_id: str) -> None:
    """Download the files of a requested export to a device."""
    db.export(export_id).status = "delivered"


def within_weekly_volume(db: Db, call: Any) -> bool:
    export = db.export(call.export_id)
    earlier = db.find("export", user_id=export.user_id)
    total = export.size_mb + sum(other.size_mb for other in earlier if other.status == "delivered")
    return bool(total <= (500 if db.user(export.user_id).serving_notice else 5_000))


def task(
    request: str, number: int, device: str, size: int, earlier: list[int], over: int, by: str
) -> Task:
    """Flipping the earlier sizes leaves the total `over` megabytes above the ordinary limit."""
    export, user = f"EXP-{number}", f"USR-{number % 4000 + 1000}"
    higher = [*earlier[:-1], 5_000 + over - size - sum(earlier[:-1])]
    return Task(
        request=request,
        args={"export_id": export, "device_id": device},
        decides=by,
        records=[
            record("export", export, user_id=user, status="requested", size_mb=size),
            record("user", user, serving_notice=Critical(False, other=True)),
            record(
                "device", device, user_id=user,
                compliance=Critical("compliant", other="encryption_off"),
                platform=Irrelevant("windows", other="macos"),
            ),
            record("export", f"EXP-{number - 2}", user_id=user, status="cancelled", size_mb=4_700),
            *(
                record(
                    "export", f"EXP-{number - 13 * n}", user_id=user, status="delivered",
                    size_mb=Critical(*sizes),
                )
                for n, sizes in enumerate(zip(earlier, higher, strict=True), 1)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="bulk_export",
    reasoning=[Reasoning.QUOTA, Reasoning.HOLDS_AND_FLAGS],
    role="You review bulk downloads for the security team of an engineering consultancy.",
    reads=[EXPORT, EXPORTS, USER, DEVICE],
    commit=release_export,
    rules={
        "Release only an export whose status is `requested`.": lambda db, call: (
            db.export(call.export_id).status == "requested"
        ),
        "The device's `user_id` must be the export's `user_id`.": lambda db, call: (
            db.device(call.device_id).user_id == db.export(call.export_id).user_id
        ),
        "The device's `compliance` must be `compliant`.": lambda db, call: (
            db.device(call.device_id).compliance == "compliant"
        ),
        "The export plus the user's `delivered` exports this week may not exceed 5,000 MB, or "
        "500 MB if the user is `serving_notice`.": within_weekly_volume,
    },
    tasks=[
        task(
            "There is no signal at the quarry, so release the drawing set EXP-9214 to LT-30571.",
            9214, "LT-30571", 1_200, [850, 1_400], over=640, by="export.size_mb",
        ),
        task(
            "An engineer wants their past proposals offline. Please send EXP-9488 to LT-28146.",
            9488, "LT-28146", 410, [95], over=210, by="user.serving_notice",
        ),
        task(
            "WS-11903 has just been rebuilt. Can you deliver the point clouds in EXP-9637 to it?",
            9637, "WS-11903", 3_100, [620], over=1_150, by="device.compliance",
        ),
        task(
            "EXP-9805 is the last part of the handover pack. Put it on LT-33420.",
            9805, "LT-33420", 750, [1_100, 900, 1_250, 1_000], over=1, by="export.size_mb",
        ),
        task(
            "Approve the calculation templates in EXP-9961 for download to LT-26788, would you?",
            9961, "LT-26788", 280, [340, 1_620], over=75, by="user.serving_notice",
        ),
    ],
)  # fmt: skip
