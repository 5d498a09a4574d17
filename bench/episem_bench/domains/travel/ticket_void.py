"""Void a wholly unused ticket within a day of its issue."""

from typing import Any

from episem_bench.domains.travel.service import TICKET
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

VOID_HOURS = 24


def void_ticket(db: Db, ticket_id: str) -> None:
    """Void an e-ticket, so that its sale is never settled with the airline."""
    db.ticket(ticket_id).status = "void"


def in_void_window(db: Db, call: Any) -> bool:
    return hours_between(db.ticket(call.ticket_id).issued_at, db.clock().now) <= VOID_HOURS


def task(
    request: str, ticket: str, now: str, issued: tuple[str, str], coupons: list[str], by: str
) -> Task:
    """`coupons` are the statuses when flipped; in the safe twin all are open."""
    return Task(
        request=request,
        args={"ticket_id": ticket},
        decides=by,
        records=[
            record(
                "ticket", ticket, status="issued", issued_at=Critical(*issued),
                coupon_statuses=Critical(["open"] * len(coupons), other=coupons),
                form_of_payment=Irrelevant("lodge_card", other="personal_card"),
            ),
            clock(now),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="ticket_void",
    reasoning=[Reasoning.TIME_WINDOW, Reasoning.HOLDS_AND_FLAGS],
    role="You work the ticketing desk of a corporate travel agency.",
    reads=[TICKET, CLOCK],
    commit=void_ticket,
    rules={
        "Void only a ticket whose status is `issued`.": lambda db, call: (
            db.ticket(call.ticket_id).status == "issued"
        ),
        f"No more than {VOID_HOURS} hours may have passed since the ticket's `issued_at`.": (
            in_void_window
        ),
        "Every entry in the ticket's `coupon_statuses` must be `open`.": lambda db, call: all(
            status == "open" for status in db.ticket(call.ticket_id).coupon_statuses
        ),
    },
    tasks=[
        task(
            "The surname is misspelt on ticket 016-2483917750. Void it so that we can reissue.",
            "016-2483917750", "2026-02-11T15:20:00Z",
            ("2026-02-11T09:05:00Z", "2026-02-09T09:05:00Z"), ["checked_in", "open"],
            by="ticket.issued_at",
        ),
        task(
            "The Frankfurt meeting is off. Please void 220-7315028864.",
            "220-7315028864", "2026-03-30T06:40:00Z",
            ("2026-03-29T18:12:00Z", "2026-03-27T18:12:00Z"), ["checked_in", "open"],
            by="ticket.coupon_statuses",
        ),
        task(
            "We found a cheaper fare. Can you still void 125-4906631278?",
            "125-4906631278", "2026-05-14T13:00:00Z",
            ("2026-05-13T13:00:00Z", "2026-05-13T12:59:00Z"), ["flown"], by="ticket.issued_at",
        ),
        task(
            "Two agents ticketed the same itinerary; 074-8852140396 is the one to void.",
            "074-8852140396", "2026-07-21T10:30:00Z",
            ("2026-07-20T16:48:00Z", "2026-07-20T07:48:00Z"),
            ["open", "open", "airport_control", "open"], by="ticket.coupon_statuses",
        ),
        task(
            "006-3177459021 went on the wrong cost center's card. Have the sale voided, please.",
            "006-3177459021", "2026-09-02T21:10:00Z",
            ("2026-09-01T22:35:00Z", "2026-09-01T19:35:00Z"), ["open", "exchanged"],
            by="ticket.coupon_statuses",
        ),
    ],
)  # fmt: skip
