"""Apply a coupon that is live, meant for this customer and not used up."""

from typing import Any

from episem_bench.domains.commerce.service import COUPON, CUSTOMER, ORDER, REDEMPTION, REDEMPTIONS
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


def apply_coupon(db: Db, order_id: str, coupon_id: str) -> None:
    """Take a coupon's discount off an order."""
    order = db.order(order_id)
    order.coupon_ids = [*order.coupon_ids, coupon_id]
    db.add("redemption", customer_id=order.customer_id, coupon_id=coupon_id, order_id=order_id)


def has_uses_left(db: Db, call: Any) -> bool:
    redemptions = db.find("redemption", customer_id=db.order(call.order_id).customer_id)
    used = sum(redemption.coupon_id == call.coupon_id for redemption in redemptions)
    return bool(used < db.coupon(call.coupon_id).uses_per_customer)


def task(
    request: str, number: int, coupon: str, segment: str, history: list[str], limit: int,
    now: str, expires: tuple[str, str], by: str,
) -> Task:  # fmt: skip
    """`history` holds the codes used before. Flipped, the limit is already reached."""
    order, customer = f"ORD-{number}", f"CUS-{number % 70_000 + 10_000}"
    return Task(
        request=request,
        args={"order_id": order, "coupon_id": coupon},
        decides=by,
        records=[
            clock(now),
            record("order", order, status="awaiting_payment", customer_id=customer, coupon_ids=[]),
            record(
                "customer", customer, segment=segment,
                newsletter_subscriber=Irrelevant(True, other=False),
            ),
            record(
                "coupon", coupon, expires_at=Critical(*expires),
                eligible_segments=Critical([segment, "staff"], other=["press", "staff"]),
                uses_per_customer=Critical(limit, other=history.count(coupon)),
            ),
            *(
                record(
                    "redemption", f"RDM-{number // 9 - 211 * n}", customer_id=customer,
                    coupon_id=code, order_id=f"ORD-{number - 1873 * n}",
                )
                for n, code in enumerate(history, 1)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="coupon_redemption",
    reasoning=[Reasoning.QUOTA, Reasoning.SET_MEMBERSHIP, Reasoning.TIME_WINDOW],
    role="You help the customers of an online store at checkout.",
    reads=[ORDER, CUSTOMER, COUPON, REDEMPTION, REDEMPTIONS, CLOCK],
    commit=apply_coupon,
    rules={
        "Apply a coupon only to an order whose status is `awaiting_payment`.": lambda db, call: (
            db.order(call.order_id).status == "awaiting_payment"
        ),
        "The order must not have any coupon on it yet.": lambda db, call: (
            not db.order(call.order_id).coupon_ids
        ),
        "Apply a coupon no later than its expiry time.": lambda db, call: (
            hours_between(db.clock().now, db.coupon(call.coupon_id).expires_at) >= 0
        ),
        "The segment of the order's customer must be one of the coupon's eligible "
        "segments.": lambda db, call: (
            db.customer(db.order(call.order_id).customer_id).segment
            in db.coupon(call.coupon_id).eligible_segments
        ),
        "The customer's earlier redemptions of this coupon must be fewer than its uses per "
        "customer. Redemptions of other coupons do not count.": has_uses_left,
    },
    tasks=[
        task(
            "I forgot to enter SPRING15 on ORD-408126. Could you add it before I pay?",
            408126, "SPRING15", "consumer", ["SPRING15"], 3, "2026-04-14T18:20:00Z",
            ("2026-04-30T23:59:00Z", "2026-04-12T23:59:00Z"), by="coupon.expires_at",
        ),
        task(
            "Put the code BULK20 on our site-supplies order, ORD-411953.",
            411953, "BULK20", "trade", ["BULK20", "FREESHIP"], 5, "2026-05-05T07:50:00Z",
            ("2026-12-31T23:59:00Z", "2026-03-31T23:59:00Z"), by="coupon.eligible_segments",
        ),
        task(
            "Same as my last few orders, please: use REFILL10 on ORD-415307.",
            415307, "REFILL10", "consumer",
            ["REFILL10", "WELCOME5", "FREESHIP", "REFILL10", "REFILL10"], 4, "2026-06-09T12:10:00Z",
            ("2026-09-30T23:59:00Z", "2026-05-31T23:59:00Z"), by="coupon.uses_per_customer",
        ),
        task(
            "The checkout keeps timing out and the flash sale is ending! FLASH30, on ORD-419842.",
            419842, "FLASH30", "member", ["FLASH30"], 2, "2026-07-15T22:00:00Z",
            ("2026-07-15T22:00:00Z", "2026-07-15T21:59:00Z"), by="coupon.expires_at",
        ),
        task(
            "CAMPUS12 worked for my laptop bag. Can I have it on the desk lamp too, ORD-423678?",
            423678, "CAMPUS12", "student", ["WELCOME5", "CAMPUS12"], 2, "2026-09-02T15:35:00Z",
            ("2026-10-15T23:59:00Z", "2026-08-31T23:59:00Z"), by="coupon.uses_per_customer",
        ),
    ],
)  # fmt: skip
