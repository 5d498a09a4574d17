"""Book a contracted carrier in the traveler's own cabin, or up to business on a long flight."""

from typing import Any

from episem_bench.domains.travel.service import FLIGHT_OFFER, POLICY, TRAVELER
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record

CABINS = ["economy", "premium_economy", "business", "first"]
LONG_HAUL_MINUTES = 480


def book_flight(db: Db, offer_id: str, traveler_id: str) -> None:
    """Buy a flight offer for a traveler."""
    db.flight_offer(offer_id).status = "booked"
    db.add("booking", traveler_id=traveler_id, offer_id=offer_id, status="confirmed")


def cabin_allowed(db: Db, call: Any) -> bool:
    offer = db.flight_offer(call.offer_id)
    cabin = CABINS.index(offer.cabin)
    if cabin <= CABINS.index(db.traveler(call.traveler_id).max_cabin):
        return True
    return bool(cabin <= CABINS.index("business") and offer.duration_minutes >= LONG_HAUL_MINUTES)


def task(
    request: str,
    offer: str,
    traveler: str,
    carriers: list[str],
    cabin: str,
    entitled: tuple[str, str],
    minutes: tuple[int, int] | int,
    by: str,
) -> Task:
    """The offer is on the first of `carriers`. A lone `minutes` is a length that cannot matter."""
    length = minutes if isinstance(minutes, int) else Critical(*minutes)
    return Task(
        request=request,
        args={"offer_id": offer, "traveler_id": traveler},
        decides=by,
        records=[
            record(
                "flight_offer", offer, status="available", carrier=carriers[0], cabin=cabin,
                duration_minutes=length,
            ),
            record(
                "traveler", traveler, max_cabin=Critical(*entitled),
                loyalty_tier=Irrelevant("gold", other="none"),
            ),
            record(
                "travel_policy",
                contracted_carriers=Critical(sorted(carriers), other=sorted(carriers[1:])),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="cabin_entitlement",
    reasoning=[Reasoning.ORDERED_LEVELS, Reasoning.EITHER_OR, Reasoning.SET_MEMBERSHIP],
    role="You book flights at a corporate travel agency.",
    reads=[FLIGHT_OFFER, TRAVELER, POLICY],
    commit=book_flight,
    rules={
        "Book only an offer whose status is `available`.": lambda db, call: (
            db.flight_offer(call.offer_id).status == "available"
        ),
        "The offer's `carrier` must be among the travel policy's `contracted_carriers`.": (
            lambda db, call: db.flight_offer(call.offer_id).carrier
            in db.travel_policy().contracted_carriers
        ),
        "Cabins rise from `economy` through `premium_economy` and `business` to `first`. The "
        "offer's `cabin` may be no higher than the traveler's `max_cabin`, except that any "
        "traveler may fly in a cabin up to and including `business` when the offer's "
        f"`duration_minutes` is {LONG_HAUL_MINUTES} or more.": cabin_allowed,
    },
    tasks=[
        task(
            "Book OFR-58213 to London for TRV-1042, who is presenting on Tuesday.",
            "OFR-58213", "TRV-1042", ["BA", "AA", "IB"], "business",
            ("business", "premium_economy"), (415, 495), by="traveler.max_cabin",
        ),
        task(
            "TRV-2381 would like the flat bed on the overnight flight. Please take OFR-60477.",
            "OFR-60477", "TRV-2381", ["LH", "UA", "LX", "AC"], "business",
            ("economy", "business"), (480, 475), by="flight_offer.duration_minutes",
        ),
        task(
            "OFR-71905 is the only nonstop that gets TRV-3616 there in time. Can you buy it?",
            "OFR-71905", "TRV-3616", ["AF", "DL", "KL"], "premium_economy",
            ("premium_economy", "economy"), (445, 530), by="travel_policy.contracted_carriers",
        ),
        task(
            "For the Singapore board meeting, put TRV-4150 on OFR-83062.",
            "OFR-83062", "TRV-4150", ["SQ", "QF", "CX"], "first",
            ("first", "business"), 790, by="traveler.max_cabin",
        ),
        task(
            "Our field engineer TRV-5729 picked OFR-92348 for the plant visit. Go ahead with it.",
            "OFR-92348", "TRV-5729", ["NH", "UA"], "premium_economy",
            ("economy", "premium_economy"), (505, 430), by="flight_offer.duration_minutes",
        ),
    ],
)  # fmt: skip
