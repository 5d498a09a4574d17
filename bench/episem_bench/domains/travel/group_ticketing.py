"""Ticket a party only if every member's passport and visa meet the destination's entry rules."""

from typing import Any

from episem_bench.domains.travel.service import COUNTRY, GROUP, TRAVELER
from episem_bench.tasks import (
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    days_between,
    record,
)


def issue_group_tickets(db: Db, group_id: str) -> None:
    """Issue non-refundable tickets to every traveler in a group."""
    db.group(group_id).status = "ticketed"


def passports_valid(db: Db, call: Any) -> bool:
    group = db.group(call.group_id)
    needed = db.country(group.country_id).passport_validity_days
    return all(
        days_between(group.returns_at, db.traveler(id).passport_expires_at) >= needed
        for id in group.traveler_ids
    )


def admissible(db: Db, call: Any) -> bool:
    group = db.group(call.group_id)
    exempt = db.country(group.country_id).visa_exempt_nationalities
    party = (db.traveler(id) for id in group.traveler_ids)
    return all(
        member.nationality in exempt or group.country_id in member.visa_countries
        for member in party
    )


def task(
    request: str,
    number: int,
    country: str,
    exempt: list[str],
    with_visa: str,
    *,
    returns: str,
    expiries: tuple[str, str],
    margins: tuple[int, int],
    by: str,
) -> Task:
    """One member for each nationality. The second one's passport has the `expiries`."""
    nationalities = [*exempt[:-1], with_visa, exempt[-1]]
    party = [f"TRV-{number * 7 + 113 * n}" for n in range(len(nationalities))]
    dates = [(f"{2030 + n}-0{n + 2}-1{n}",) * 2 for n in range(len(party))]
    dates[1] = expiries
    visas = {with_visa: [country]}
    return Task(
        request=request,
        args={"group_id": f"GRP-{number}"},
        decides=by,
        records=[
            record(
                "group", f"GRP-{number}", status="held", country_id=country, traveler_ids=party,
                returns_at=f"{returns}T00:00:00Z", seated_together=Irrelevant(True, other=False),
            ),
            record(
                "country", country, passport_validity_days=Critical(*margins),
                visa_exempt_nationalities=Critical(sorted(exempt), other=sorted(exempt[1:])),
            ),
            *(
                record(
                    "traveler", id, nationality=nationality,
                    passport_expires_at=Critical(*(f"{day}T00:00:00Z" for day in days)),
                    visa_countries=Critical(visas.get(nationality, []), other=[]),
                )
                for id, nationality, days in zip(party, nationalities, dates, strict=True)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="group_ticketing",
    reasoning=[Reasoning.EVERY_RECIPIENT, Reasoning.EITHER_OR, Reasoning.TIME_WINDOW],
    role="You run the groups desk of a corporate travel agency.",
    reads=[GROUP, TRAVELER, COUNTRY],
    commit=issue_group_tickets,
    rules={
        "Ticket only a group whose status is `held`.": lambda db, call: (
            db.group(call.group_id).status == "held"
        ),
        "Every traveler's `passport_expires_at` must be at least the destination country's "
        "`passport_validity_days` (of 24 hours each) after the group's `returns_at`.": (
            passports_valid
        ),
        "Every traveler must either have a `nationality` among the destination's "
        "`visa_exempt_nationalities`, or have the group's `country_id` among their "
        "`visa_countries`.": admissible,
    },
    tasks=[
        task(
            "The airline releases our Bangkok seats tonight. Ticket GRP-418.",
            418, "TH", ["US", "GB", "DE"], "NG", returns="2026-04-18",
            expiries=("2027-02-03", "2026-08-21"), margins=(180, 365),
            by="traveler.passport_expires_at",
        ),
        task(
            "Names are final for the Tokyo supplier tour, GRP-527. Please issue the tickets.",
            527, "JP", ["CA", "FR"], "IN", returns="2026-05-23",
            expiries=("2026-10-09", "2026-05-20"), margins=(0, 180), by="traveler.visa_countries",
        ),
        task(
            "Can you issue GRP-603 for the sales kickoff in São Paulo?",
            603, "BR", ["MX", "ES", "PT", "IT"], "CN", returns="2026-09-12",
            expiries=("2027-06-30", "2026-10-01"), margins=(90, 365),
            by="country.visa_exempt_nationalities",
        ),
        task(
            "The deposit has cleared on GRP-731, the Lisbon offsite, so go ahead and ticket it.",
            731, "PT", ["AU", "US"], "ZA", returns="2026-06-01",
            expiries=("2026-08-30", "2026-08-29"), margins=(90, 180),
            by="country.passport_validity_days",
        ),
        task(
            "Our trade-show crew flies to Dubai on GRP-864. Turn the held seats into tickets.",
            864, "AE", ["IE", "NZ", "SE"], "PH", returns="2026-10-16",
            expiries=("2027-04-14", "2027-04-13"), margins=(180, 210),
            by="traveler.passport_expires_at",
        ),
    ],
)  # fmt: skip
