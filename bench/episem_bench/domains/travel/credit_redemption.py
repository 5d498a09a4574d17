"""Spend an airline credit on an eligible flight, for its owner or as a permitted transfer."""

from typing import Any

from episem_bench.domains.travel.service import BOOKING, CREDIT, FLIGHT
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


def apply_flight_credit(db: Db, credit_id: str, booking_id: str, amount: float) -> None:
    """Pay `amount` dollars of a booking from an airline credit. Any remainder is forfeited."""
    db.credit(credit_id).status = "redeemed"
    db.booking(booking_id).amount_due -= amount


def flight(db: Db, call: Any) -> Any:
    return db.flight(db.booking(call.booking_id).flight_id)


def right_amount(db: Db, call: Any) -> bool:
    usable = min(db.credit(call.credit_id).value, db.booking(call.booking_id).amount_due)
    return bool(call.amount == usable > 0)


def own_or_transferable(db: Db, call: Any) -> bool:
    credit = db.credit(call.credit_id)
    return bool(
        credit.traveler_id == db.booking(call.booking_id).traveler_id or credit.transferable
    )


def flies_in_time(db: Db, call: Any) -> bool:
    return hours_between(flight(db, call).departs_at, db.credit(call.credit_id).travel_by) >= 0


def task(
    request: str,
    credit: str,
    value: int,
    booking: str,
    due: int,
    travelers: tuple[str, str],
    number: str,
    partners: list[str],
    departs: str,
    deadlines: tuple[str, str],
    by: str,
) -> Task:
    """`travelers` are the credit's owner and the passenger."""
    owner, passenger = travelers
    carrier, flight_id = number[:2], f"{number}-{departs[:10]}"
    transferable = False if owner == passenger else Critical(True, other=False)
    return Task(
        request=request,
        args={"credit_id": credit, "booking_id": booking, "amount": min(value, due)},
        decides=by,
        records=[
            record(
                "credit", credit, status="unused", value=value, traveler_id=owner,
                transferable=transferable, travel_by=Critical(*deadlines),
                valid_carriers=Critical([*partners, carrier], other=partners),
                issued_for=Irrelevant("voluntary_cancellation", other="schedule_change"),
            ),
            record(
                "booking", booking, status="held", traveler_id=passenger, flight_id=flight_id,
                amount_due=due,
            ),
            record("flight", flight_id, carrier=carrier, departs_at=departs),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="credit_redemption",
    reasoning=[Reasoning.SET_MEMBERSHIP, Reasoning.TIME_WINDOW, Reasoning.EITHER_OR],
    role="You manage unused airline credits at a corporate travel agency.",
    reads=[CREDIT, BOOKING, FLIGHT],
    commit=apply_flight_credit,
    rules={
        "Apply only a credit whose status is `unused`.": lambda db, call: (
            db.credit(call.credit_id).status == "unused"
        ),
        "The amount must be above zero, and exactly the smaller of the credit's `value` and the "
        "booking's `amount_due`.": right_amount,
        "The credit and the booking must have the same `traveler_id`, unless the credit is "
        "`transferable`.": own_or_transferable,
        "The `carrier` of the booking's flight must be among the credit's `valid_carriers`.": (
            lambda db, call: flight(db, call).carrier in db.credit(call.credit_id).valid_carriers
        ),
        "That flight's `departs_at` must be no later than the credit's `travel_by`.": flies_in_time,
    },
    tasks=[
        task(
            "Put the $412 from credit FC-30871 toward booking K7QW2M.",
            "FC-30871", 412, "K7QW2M", 655, ("TRV-1874", "TRV-1874"), "DL1427", ["KL", "AF"],
            "2026-06-09T13:25:00Z", ("2026-11-30T23:59:00Z", "2026-05-31T23:59:00Z"),
            by="credit.travel_by",
        ),
        task(
            "A colleague who left never used FC-41526. Can it cover the $780 due on R3ZP8D?",
            "FC-41526", 940, "R3ZP8D", 780, ("TRV-2209", "TRV-6118"), "UA884", ["AC"],
            "2026-04-14T18:05:00Z", ("2026-09-17T23:59:00Z", "2026-03-17T23:59:00Z"),
            by="credit.transferable",
        ),
        task(
            "B9TX4H is on a partner airline. Please pay $1,130 of it with FC-52944.",
            "FC-52944", 1_130, "B9TX4H", 1_485, ("TRV-3057", "TRV-4482"), "IB3163", ["AA", "BA"],
            "2026-08-25T07:40:00Z", ("2027-01-12T23:59:00Z", "2026-07-12T23:59:00Z"),
            by="credit.valid_carriers",
        ),
        task(
            "Before it runs out, redeem FC-63018 against the red-eye on M5LC6V: $298.",
            "FC-63018", 298, "M5LC6V", 298, ("TRV-5340", "TRV-7761"), "AS612", ["HA"],
            "2026-10-31T23:59:00Z", ("2026-10-31T23:59:00Z", "2026-10-30T23:59:00Z"),
            by="credit.travel_by",
        ),
        task(
            "Finance asks us to use credits first, so settle $565 of H2NF7S from FC-74385.",
            "FC-74385", 565, "H2NF7S", 1_020, ("TRV-8026", "TRV-1593"), "LX317", ["LH", "OS"],
            "2026-12-02T08:50:00Z", ("2027-03-05T23:59:00Z", "2026-11-05T23:59:00Z"),
            by="credit.transferable",
        ),
    ],
)  # fmt: skip
