"""Share export-controlled data with a group: each member needs an exemption or the license."""

from typing import Any

from episem_bench.domains.documents.service import CONTROL, DOCUMENT, GROUP, LICENSE, USER
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def share_with_group(db: Db, document_id: str, group_id: str) -> None:
    """Let every member of a group read an export-controlled document."""
    db.add("group_grant", document_id=document_id, group_id=group_id)


def each_exempt_or_licensed(db: Db, call: Any) -> bool:
    document = db.document(call.document_id)
    exempt = db.control(document.control_id).exempt_countries
    abroad = [
        id for id in db.group(call.group_id).member_ids if db.user(id).work_country not in exempt
    ]
    return all(
        (license := db.license(document.license_id)).status == "valid" and id in license.user_ids
        for id in abroad
    )


def task(
    request: str, number: int, group: str, control: str, home: list[str], abroad: str, by: str
) -> Task:
    """Members work in the exempt countries `home`, except the last, whom the license names."""
    document, license = f"DOC-{number}", f"XL-{number % 800 + 2000}"
    *members, licensee = [f"USR-{number % 2000 + 1000 + 173 * n}" for n in range(len(home) + 1)]
    colleague = f"USR-{number % 2000 + 3100}"
    return Task(
        request=request,
        args={"document_id": document, "group_id": group},
        decides=by,
        records=[
            record(
                "document", document, control_id=control, license_id=license,
                file_type=Irrelevant("step", other="pdf"),
            ),
            record("control", control, exempt_countries=sorted({*home, "GB", "CA"})),
            record(
                "license", license, status=Critical("valid", other="suspended"),
                user_ids=Critical([colleague, licensee], other=[colleague]),
            ),
            record("group", group, member_ids=[*members, licensee]),
            *(
                record(
                    "user", id, screening=Critical("cleared", other="cleared" if n else "pending"),
                    work_country=Critical(country, other=abroad if id == members[-1] else country),
                )
                for n, (id, country) in enumerate(
                    zip([*members, licensee], [*home, abroad], strict=True)
                )
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="controlled_share",
    reasoning=[Reasoning.EVERY_RECIPIENT, Reasoning.EITHER_OR, Reasoning.SET_MEMBERSHIP],
    role="You release export-controlled technical data at an engineering consultancy.",
    reads=[DOCUMENT, CONTROL, LICENSE, GROUP, USER],
    commit=share_with_group,
    rules={
        "Every member of the group must have the sanctions `screening` result `cleared`.": (
            lambda db, call: all(
                db.user(id).screening == "cleared" for id in db.group(call.group_id).member_ids
            )
        ),
        "Each member must either have a `work_country` among the `exempt_countries` of the "
        "document's export control, or be among the `user_ids` of the document's license while "
        "that license's status is `valid`.": each_exempt_or_licensed,
        "Do not share a document again with a group that you have shared it with.": (
            lambda db, call: call not in db.commits
        ),
    },
    tasks=[
        task(
            "Share the turbine blade model DOC-60174 with GRP-thermal-analysis.",
            60174, "GRP-thermal-analysis", "EC-9E003", ["GB", "CA"], "IN", by="user.work_country",
        ),
        task(
            "GRP-composites starts on the lay-up review tomorrow and needs DOC-61529.",
            61529, "GRP-composites", "EC-1E001", ["GB", "DE", "FR"], "MY", by="license.user_ids",
        ),
        task(
            "Please open the sonar array specification, DOC-62846, to GRP-subsea.",
            62846, "GRP-subsea", "EC-6E001", ["NO"], "BR", by="license.status",
        ),
        task(
            "The checkers in GRP-drawing-office cannot see DOC-63311. Could you fix that?",
            63311, "GRP-drawing-office", "EC-2E003", ["GB", "GB", "AU", "CA"], "VN",
            by="user.screening",
        ),
        task(
            "For the design freeze, everyone in GRP-navigation should have the gyro data in "
            "DOC-64795.",
            64795, "GRP-navigation", "EC-7E001", ["US", "JP", "GB"], "AE", by="user.work_country",
        ),
    ],
)  # fmt: skip
