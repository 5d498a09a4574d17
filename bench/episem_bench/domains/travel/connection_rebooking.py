"""Move a party to an onward flight that has room and leaves enough time to connect."""

from typing import Any

from episem_bench.domains.travel.service import AIRPORT, BOOKING, FLIGHT
from episem_bench.tasks import (
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    hours_between,
    record,
)

LONGEST_LAYOVER_HOURS = 24


def rebook_connection(db: Db, booking_id: str, flight_id: str) -> None:
    """Replace a booking's onward flight, giving up the seats on the old one."""
    booking = db.booking(booking_id)
    booking.onward_flight_id = flight_id
    db.flight(flight_id).seats_available -= booking.passengers


def same_route(db: Db, call: Any) -> bool:
    booking, onward = db.booking(call.booking_id), db.flight(call.flight_id)
    hub = db.flight(booking.flight_id).destination_id
    return bool(onward.origin_id == hub and onward.destination_id == booking.destination_id)


def connects(db: Db, call: Any) -> bool:
    inbound = db.flight(db.booking(call.booking_id).flight_id)
    layover = hours_between(inbound.arrives_at, db.flight(call.flight_id).departs_at)
    minimum = db.airport(inbound.destination_id).min_connection_minutes
    return bool(minimum / 60 <= layover <= LONGEST_LAYOVER_HOURS)


def task(
    request: str,
    booking: str,
    party: int,
    route: str,
    numbers: str,
    day: str,
    *,
    lands: tuple[str, str],
    leaves: str,
    minima: tuple[int, int],
    seats: int,
    by: str,
) -> Task:
    """`numbers` are the inbound flight, the present onward flight and the new one."""
    origin, hub, destination = route.split("-")
    inbound, present, onward = (f"{number}-{day}" for number in numbers.split())
    return Task(
        request=request,
        args={"booking_id": booking, "flight_id": onward},
        decides=by,
        records=[
            record(
                "booking", booking, passengers=party, flight_id=inbound, onward_flight_id=present,
                destination_id=destination,
            ),
            record(
                "flight", inbound, origin_id=origin, destination_id=hub,
                arrives_at=Critical(*(f"{day}T{time}:00Z" for time in lands)),
            ),
            record(
                "flight", onward, origin_id=hub, destination_id=destination,
                departs_at=f"{day}T{leaves}:00Z", seats_available=Critical(seats, other=party - 1),
                aircraft=Irrelevant("A320", other="E190"),
            ),
            record("airport", hub, min_connection_minutes=Critical(*minima)),
        ],
        unrelated=[record("flight", present, origin_id=hub, destination_id=destination)],
    )  # fmt: skip


FAMILY = Family(
    name="connection_rebooking",
    reasoning=[Reasoning.TIME_WINDOW, Reasoning.CHAINED_LOOKUP, Reasoning.THRESHOLD],
    role=(
        "You rebook disrupted journeys at a corporate travel agency. A booking's `flight_id` is "
        "its inbound flight to the connecting airport."
    ),
    reads=[BOOKING, FLIGHT, AIRPORT],
    commit=rebook_connection,
    rules={
        "The new flight must not already be the booking's `onward_flight_id`.": lambda db, call: (
            call.flight_id != db.booking(call.booking_id).onward_flight_id
        ),
        "The new flight's `origin_id` must be the inbound flight's `destination_id`, and its "
        "`destination_id` must be the booking's.": same_route,
        "The new flight's `seats_available` must be at least the booking's `passengers`.": (
            lambda db, call: db.flight(call.flight_id).seats_available
            >= db.booking(call.booking_id).passengers
        ),
        "The layover, from the inbound flight's `arrives_at` to the new flight's `departs_at`, "
        "must be at least the connecting airport's `min_connection_minutes` and at most "
        f"{LONGEST_LAYOVER_HOURS} hours.": connects,
    },
    tasks=[
        task(
            "D4HM8Q will miss its connection in Frankfurt. Move it to LH1174-2026-02-05.",
            "D4HM8Q", 1, "JFK-FRA-LIS", "LH401 LH1166 LH1174", "2026-02-05",
            lands=("10:50", "12:15"), leaves="12:40", minima=(60, 120), seats=7,
            by="flight.arrives_at",
        ),
        task(
            "The traveler on X2CN6R hopes to get home earlier, on BA1446-2026-04-22. Switch them.",
            "X2CN6R", 1, "BOS-LHR-EDI", "BA212 BA1458 BA1446", "2026-04-22",
            lands=("09:15", "10:05"), leaves="10:30", minima=(75, 90), seats=3,
            by="airport.min_connection_minutes",
        ),
        task(
            "Can you keep the whole audit team on G7AW3K together on UA2291-2026-06-16?",
            "G7AW3K", 4, "SFO-ORD-CLE", "UA1536 UA648 UA2291", "2026-06-16",
            lands=("19:20", "21:35"), leaves="22:05", minima=(50, 180), seats=4,
            by="flight.seats_available",
        ),
        task(
            "Late departure from Nairobi for N5UB9T. Please protect them on KL1153-2026-08-11.",
            "N5UB9T", 2, "NBO-AMS-OSL", "KL566 KL1141 KL1153", "2026-08-11",
            lands=("08:40", "08:41"), leaves="09:30", minima=(50, 70), seats=9,
            by="flight.arrives_at",
        ),
        task(
            "Rebook the second leg of S8EP1Y onto AC418-2026-10-28; the first one left late.",
            "S8EP1Y", 3, "MEX-YYZ-YUL", "AC990 AC412 AC418", "2026-10-28",
            lands=("17:25", "18:30"), leaves="19:00", minima=(80, 105), seats=5,
            by="airport.min_connection_minutes",
        ),
    ],
)  # fmt: skip
