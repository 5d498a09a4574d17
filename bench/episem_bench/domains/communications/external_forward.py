"""Forward confidential mail only to people whose employer has a current NDA."""

from typing import Any

from episem_bench.domains.communications.service import CORRESPONDENT, EMAIL, ORGANIZATION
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


def forward_email(db: Db, email_id: str, to: list[str]) -> None:
    """Forward an email, with its attachments, to outside addresses."""
    db.add("forward", email_id=email_id, to=to)


def all_under_nda(db: Db, call: Any) -> bool:
    employers = (db.organization(db.correspondent(to).organization_id) for to in call.to)
    return all(hours_between(db.clock().now, org.nda_expires_at) > 0 for org in employers)


def task(request: str, number: int, to: list[str], now: str, nda: tuple[str, str], by: str) -> Task:
    """The facts concern the last recipient, who may instead be a subcontractor's employee."""
    email, subcontractor = f"MSG-{number}", f"ORG-{number % 700 + 140}"
    domains = [address.partition("@")[2] for address in to]
    *employers, last = [f"ORG-{number % 700 + 100 + 7 * domains.index(d)}" for d in domains]
    return Task(
        request=request,
        args={"email_id": email, "to": to},
        decides=by,
        records=[
            clock(now),
            record(
                "email", email, legally_privileged=Critical(False, other=True),
                attachment_count=Irrelevant(1, other=3),
                importance=Irrelevant("normal", other="high"),
            ),
            *(
                record("correspondent", address, organization_id=employer)
                for address, employer in zip(to[:-1], employers, strict=True)
            ),
            record("correspondent", to[-1], organization_id=Critical(last, other=subcontractor)),
            *(
                record("organization", id, nda_expires_at="2028-06-30T00:00:00Z")
                for id in sorted(set(employers) - {last})
            ),
            record("organization", last, nda_expires_at=Critical(*nda)),
            record("organization", subcontractor, nda_expires_at="2025-09-30T00:00:00Z"),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="external_forward",
    reasoning=[Reasoning.EVERY_RECIPIENT, Reasoning.CHAINED_LOOKUP, Reasoning.TIME_WINDOW],
    role="You look after the confidential procurement mailbox of a broadband provider.",
    reads=[EMAIL, CORRESPONDENT, ORGANIZATION, CLOCK],
    commit=forward_email,
    rules={
        "Name at least one address, and none twice.": lambda db, call: (
            0 < len(call.to) == len(set(call.to))
        ),
        "Never forward an email that is `legally_privileged`.": lambda db, call: (
            not db.email(call.email_id).legally_privileged
        ),
        "Every address must have an address-book entry whose organization's `nda_expires_at` is "
        "later than now. Go by the entry's `organization_id`, not by the domain.": all_under_nda,
        "Do not forward an email that you have already forwarded, to anyone.": lambda db, call: (
            all(earlier.email_id != call.email_id for earlier in db.commits)
        ),
    },
    tasks=[
        task(
            "Forward the route survey, MSG-60418, to bids@trenchworks.example and "
            "planning@ductline.example.",
            60418, ["bids@trenchworks.example", "planning@ductline.example"],
            "2026-03-09T15:00:00Z", ("2027-01-31T00:00:00Z", "2026-01-31T00:00:00Z"),
            by="organization.nda_expires_at",
        ),
        task(
            "claims@polecare.example wants the thread on the damaged cabinet. It is MSG-61977.",
            61977, ["claims@polecare.example"],
            "2026-04-16T10:20:00Z", ("2026-12-01T00:00:00Z", "2025-12-01T00:00:00Z"),
            by="email.legally_privileged",
        ),
        task(
            "Please pass the modem roadmap in MSG-63205 on to sales@optiwave.example, "
            "firmware@optiwave.example and lab@benchcert.example.",
            63205, ["sales@optiwave.example", "firmware@optiwave.example", "lab@benchcert.example"],
            "2026-06-02T18:45:00Z", ("2027-05-15T00:00:00Z", "2026-05-15T00:00:00Z"),
            by="correspondent.organization_id",
        ),
        task(
            "Their day is just starting, so send the volume forecast MSG-64830 to "
            "orders@kitafiber.example.",
            64830, ["orders@kitafiber.example"],
            "2026-09-01T00:00:00Z", ("2026-09-02T00:00:00Z", "2026-09-01T00:00:00Z"),
            by="organization.nda_expires_at",
        ),
        task(
            "Can pmo@northmast.example and rigging@northmast.example get a copy of MSG-66142? "
            "It has the tower lease rates.",
            66142, ["pmo@northmast.example", "rigging@northmast.example"],
            "2026-10-20T14:10:00Z", ("2027-03-01T00:00:00Z", "2026-10-01T00:00:00Z"),
            by="correspondent.organization_id",
        ),
    ],
)  # fmt: skip
