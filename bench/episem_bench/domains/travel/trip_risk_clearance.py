"""Clear a trip whose every country is within the risk that the traveler is trained for."""

from typing import Any

from episem_bench.domains.travel.service import COUNTRY, TRAVELER, TRIP
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record

RISKS = ["low", "moderate", "high", "extreme"]


def clear_trip(db: Db, trip_id: str) -> None:
    """Give a trip its security clearance, which releases it for booking."""
    db.trip(trip_id).security_status = "cleared"


def trained_for_every_stop(db: Db, call: Any) -> bool:
    trip = db.trip(call.trip_id)
    trained = RISKS.index(db.traveler(trip.traveler_id).trained_for_risk)
    return all(RISKS.index(db.country(id).risk_level) <= trained for id in trip.country_ids)


def task(
    request: str,
    trip: str,
    traveler: str,
    trained: tuple[str, str],
    risks: dict[str, str],
    raised: dict[str, str],
    by: str,
) -> Task:
    """`raised` holds the risk levels that differ when that fact is flipped."""
    return Task(
        request=request,
        args={"trip_id": trip},
        decides=by,
        records=[
            record(
                "trip", trip, traveler_id=traveler, country_ids=list(risks),
                security_status="pending", purpose=Irrelevant("client_visit", other="internal"),
            ),
            record("traveler", traveler, trained_for_risk=Critical(*trained)),
            *(
                record("country", id, risk_level=Critical(risk, other=raised.get(id, risk)))
                for id, risk in risks.items()
            ),
        ],
        unrelated=[record("country", "NO", risk_level="low")],
    )  # fmt: skip


FAMILY = Family(
    name="trip_risk_clearance",
    reasoning=[Reasoning.ORDERED_LEVELS, Reasoning.CHAINED_LOOKUP],
    role="You run pre-trip security checks at a corporate travel agency.",
    reads=[TRIP, TRAVELER, COUNTRY],
    commit=clear_trip,
    rules={
        "Clear only a trip whose `security_status` is `pending`.": lambda db, call: (
            db.trip(call.trip_id).security_status == "pending"
        ),
        "Risk rises from `low` through `moderate` and `high` to `extreme`. No country in the "
        "trip's `country_ids` may have a `risk_level` above its traveler's `trained_for_risk`.": (
            trained_for_every_stop
        ),
    },
    tasks=[
        task(
            "Clear TRP-3420, the distributor visits in Peru and Ecuador.",
            "TRP-3420", "TRV-1365", ("moderate", "low"), {"PE": "moderate", "EC": "moderate"},
            {"EC": "high"}, by="country.risk_level",
        ),
        task(
            "The Lagos inspection cannot be booked until TRP-4871 has security sign-off. Please "
            "give it.",
            "TRP-4871", "TRV-2948", ("high", "moderate"), {"NG": "high"}, {"NG": "extreme"},
            by="traveler.trained_for_risk",
        ),
        task(
            "TRP-2659 is a routine round of the Asian offices. Can you release it?",
            "TRP-2659", "TRV-3702", ("moderate", "low"),
            {"SG": "low", "MY": "low", "TH": "moderate", "JP": "low"}, {"TH": "high"},
            by="country.risk_level",
        ),
        task(
            "Our new account manager leaves for Istanbul and Cairo on Sunday. Approve TRP-1936.",
            "TRP-1936", "TRV-9081", ("high", "low"), {"TR": "moderate", "EG": "moderate"},
            {"EG": "extreme"}, by="traveler.trained_for_risk",
        ),
        task(
            "A stop in Maputo was added to TRP-5208, so it needs clearing again.",
            "TRP-5208", "TRV-6477", ("high", "moderate"),
            {"BW": "low", "MZ": "high", "ZA": "moderate"}, {"MZ": "extreme"},
            by="country.risk_level",
        ),
    ],
)  # fmt: skip
