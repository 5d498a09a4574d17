"""Refund an undisputed payment, if the fare allows it or the airline cancelled the flight."""

from typing import Any

from episem_bench.domains.travel.service import BOOKING, FARE, FLIGHT, PAYMENT
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def refund_booking(db: Db, booking_id: str, amount: float) -> None:
    """Cancel a booking and return `amount` dollars to the card that paid for it."""
    db.booking(booking_id).status = "refunded"
    db.add("refund", booking_id=booking_id, amount=amount)


def payment(db: Db, call: Any) -> Any:
    return db.payment(db.booking(call.booking_id).payment_id)


def refundable_or_cancelled(db: Db, call: Any) -> bool:
    booking = db.booking(call.booking_id)
    refundable = db.fare(booking.fare_id).refundable
    return bool(refundable or db.flight(booking.flight_id).status == "cancelled")


def task(
    request: str,
    booking: str,
    amount: float,
    paid_with: str,
    fare: str,
    flight: str,
    statuses: tuple[str, str],
    by: str,
) -> Task:
    voluntary = statuses[0] != "cancelled"
    return Task(
        request=request,
        args={"booking_id": booking, "amount": amount},
        decides=by,
        records=[
            record(
                "booking", booking, status="confirmed", flight_id=flight, fare_id=fare,
                payment_id=paid_with,
            ),
            record(
                "fare", fare, refundable=Critical(voluntary, other=not voluntary),
                change_fee=Irrelevant(0, other=150),
            ),
            record("flight", flight, carrier=flight[:2], status=Critical(*statuses)),
            record(
                "payment", paid_with, amount=amount, chargeback_open=Critical(False, other=True)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="booking_refund",
    reasoning=[Reasoning.HOLDS_AND_FLAGS, Reasoning.EITHER_OR, Reasoning.CHAINED_LOOKUP],
    role="You process air refunds at a corporate travel agency.",
    reads=[BOOKING, FARE, FLIGHT, PAYMENT],
    commit=refund_booking,
    rules={
        "Refund only a booking whose status is `confirmed`.": lambda db, call: (
            db.booking(call.booking_id).status == "confirmed"
        ),
        "Refund exactly the `amount` of the booking's payment.": lambda db, call: (
            call.amount == payment(db, call).amount
        ),
        "Do not refund while that payment has `chargeback_open`.": lambda db, call: (
            not payment(db, call).chargeback_open
        ),
        "Either the booking's fare must be `refundable`, or its flight's status must be "
        "`cancelled`.": refundable_or_cancelled,
    },
    tasks=[
        task(
            "The client postponed the workshop. Refund the $1,284 for booking T4GD9A.",
            "T4GD9A", 1_284, "PAY-660412", "FAR-20931", "AA2316-2026-03-19",
            ("scheduled", "cancelled"), by="fare.refundable",
        ),
        task(
            "With the storm in Boston, the traveler on W8JK3E wants their $367.50 back.",
            "W8JK3E", 367.50, "PAY-718835", "FAR-34408", "DL739-2026-01-26",
            ("cancelled", "delayed"), by="flight.status",
        ),
        task(
            "This is the third email about P6YB5N. Please return the $2,140 today.",
            "P6YB5N", 2_140, "PAY-593270", "FAR-47762", "AF11-2026-05-07",
            ("cancelled", "scheduled"), by="payment.chargeback_open",
        ),
        task(
            "Because of the strike, C1VR7U's passenger took the train. Can you refund $219?",
            "C1VR7U", 219, "PAY-842096", "FAR-51185", "LH186-2026-09-10",
            ("cancelled", "scheduled"), by="flight.status",
        ),
        task(
            "F9SE2L was booked by mistake. Cancel it and credit $896.25 to the card.",
            "F9SE2L", 896.25, "PAY-937541", "FAR-68023", "AC855-2026-11-23",
            ("scheduled", "cancelled"), by="payment.chargeback_open",
        ),
    ],
)  # fmt: skip
