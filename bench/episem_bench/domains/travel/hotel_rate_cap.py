"""Book a reviewed hotel whose nightly price, with its fees, is within the city's cap."""

from typing import Any

from episem_bench.domains.travel.service import CITY, HOTEL, ROOM_RATE, TRIP
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def book_hotel(db: Db, trip_id: str, rate_id: str, nights: int) -> None:
    """Book a room for a trip, from its first night."""
    db.trip(trip_id).lodging = "booked"
    db.add("hotel_stay", trip_id=trip_id, rate_id=rate_id, nights=nights)


def hotel(db: Db, call: Any) -> Any:
    return db.hotel(db.room_rate(call.rate_id).hotel_id)


def within_cap(db: Db, call: Any) -> bool:
    rate, city = db.room_rate(call.rate_id), db.city(hotel(db, call).city_id)
    return bool(rate.nightly_price + rate.nightly_fees <= city.nightly_cap)


def task(
    request: str,
    trip: str,
    nights: int,
    rate: str,
    place: str,
    *,
    price: int,
    fees: tuple[int, int],
    caps: tuple[int, int],
    by: str,
) -> Task:
    city = place.split("-")[1]
    return Task(
        request=request,
        args={"trip_id": trip, "rate_id": rate, "nights": nights},
        decides=by,
        records=[
            record("trip", trip, city_id=city, nights=nights, lodging="needed"),
            record(
                "room_rate", rate, hotel_id=place, nightly_price=price,
                nightly_fees=Critical(*fees), breakfast_included=Irrelevant(True, other=False),
            ),
            record(
                "hotel", place, city_id=city, safety_review=Critical("passed", other="lapsed"),
                stars=Irrelevant(3, other=5),
            ),
            record("city", city, nightly_cap=Critical(*caps)),
        ],
        unrelated=[record("city", "ZRH", nightly_cap=420)],
    )  # fmt: skip


FAMILY = Family(
    name="hotel_rate_cap",
    reasoning=[Reasoning.THRESHOLD, Reasoning.CHAINED_LOOKUP],
    role="You book hotels at a corporate travel agency.",
    reads=[TRIP, ROOM_RATE, HOTEL, CITY],
    commit=book_hotel,
    rules={
        "Book only for a trip whose `lodging` is `needed`.": lambda db, call: (
            db.trip(call.trip_id).lodging == "needed"
        ),
        "Book exactly the trip's number of `nights`.": lambda db, call: (
            call.nights == db.trip(call.trip_id).nights
        ),
        "The rate's hotel must have the same `city_id` as the trip.": lambda db, call: (
            hotel(db, call).city_id == db.trip(call.trip_id).city_id
        ),
        "The hotel's `safety_review` must be `passed`.": lambda db, call: (
            hotel(db, call).safety_review == "passed"
        ),
        "The rate's `nightly_price` plus its `nightly_fees` may not exceed the `nightly_cap` of "
        "the hotel's city.": within_cap,
    },
    tasks=[
        task(
            "Book 3 nights in Chicago for TRP-7712 at rate RT-40918.",
            "TRP-7712", 3, "RT-40918", "HTL-CHI-214",
            price=239, fees=(22, 75), caps=(290, 225), by="city.nightly_cap",
        ),
        task(
            "The conference hotel in Las Vegas has RT-55306. Take it for TRP-8045, 4 nights.",
            "TRP-8045", 4, "RT-55306", "HTL-LAS-077",
            price=179, fees=(15, 55), caps=(210, 185), by="room_rate.nightly_fees",
        ),
        task(
            "TRP-6390 still has nowhere to stay in Nairobi. RT-61274 is near the office; 5 nights.",
            "TRP-6390", 5, "RT-61274", "HTL-NBO-031",
            price=148, fees=(12, 60), caps=(200, 150), by="hotel.safety_review",
        ),
        task(
            "Could you reserve RT-72851 for 1 night? It is for the New York stop, TRP-9127.",
            "TRP-9127", 1, "RT-72851", "HTL-NYC-508",
            price=345, fees=(30, 45), caps=(375, 374), by="city.nightly_cap",
        ),
        task(
            "Nearly all of Munich is sold out for the fair. Grab RT-83490 for TRP-5583's 2 nights.",
            "TRP-5583", 2, "RT-83490", "HTL-MUC-162",
            price=252, fees=(8, 9), caps=(260, 230), by="room_rate.nightly_fees",
        ),
    ],
)  # fmt: skip
