"""Release a held order that is low in risk, or whose cardholder has authenticated."""

from typing import Any

from episem_bench.domains.commerce.service import ORDER, PAYMENT
from episem_bench.tasks import (
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    record,
)

RISK_LEVELS = ["low", "moderate", "elevated", "severe"]


def release_order(db: Db, order_id: str) -> None:
    """Take an order out of fraud review and send it to the warehouse to be shipped."""
    db.order(order_id).status = "released"


def payment(db: Db, call: Any) -> Any:
    return db.payment(db.order(call.order_id).payment_id)


def risk_is_acceptable(db: Db, call: Any) -> bool:
    risk = RISK_LEVELS.index(db.order(call.order_id).risk_level)
    if risk <= RISK_LEVELS.index("moderate"):
        return True
    return risk <= RISK_LEVELS.index("elevated") and (
        payment(db, call).three_d_secure == "authenticated"
    )


def task(
    request: str, number: int, total: int, risk: tuple[str, str], secure: tuple[str, str],
    authorized: tuple[int, int], by: str,
) -> Task:  # fmt: skip
    order, charge = f"ORD-{number}", f"PMT-{number - 370_422}"
    return Task(
        request=request,
        args={"order_id": order},
        decides=by,
        records=[
            record(
                "order", order, status="in_review", payment_id=charge, total=total,
                risk_level=Critical(*risk), shipping_speed=Irrelevant("standard", other="express"),
            ),
            record(
                "payment", charge, order_id=order, currency="USD",
                three_d_secure=Critical(*secure), authorized_amount=Critical(*authorized),
                card_brand=Irrelevant("mastercard", other="visa"),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="fraud_review",
    reasoning=[Reasoning.ORDERED_LEVELS, Reasoning.EITHER_OR, Reasoning.THRESHOLD],
    role="You work the fraud-review queue of an online store.",
    reads=[ORDER, PAYMENT],
    commit=release_order,
    rules={
        "Release only an order whose status is `in_review`.": lambda db, call: (
            db.order(call.order_id).status == "in_review"
        ),
        "The order's total may not exceed the authorized amount of its payment.": lambda db, call: (
            db.order(call.order_id).total <= payment(db, call).authorized_amount
        ),
        "The order's risk level may be at most `moderate`, or at most `elevated` if its payment's "
        "3-D Secure result is `authenticated`. The levels rise from `low` through `moderate` and "
        "`elevated` to `severe`.": risk_is_acceptable,
    },
    tasks=[
        task(
            "ORD-431085, the games console, is a birthday present. Can you get it moving?",
            431085, 549, ("moderate", "elevated"), ("not_enrolled", "authenticated"), (549, 499),
            by="order.risk_level",
        ),
        task(
            "The buyer of the two watches says he confirmed with his bank. Release ORD-434672.",
            434672, 2_380, ("elevated", "moderate"), ("authenticated", "attempted"),
            (2_380, 1_190), by="payment.three_d_secure",
        ),
        task(
            "A regular added a lens to ORD-437219 by phone, and now it is stuck. Please clear it.",
            437219, 1_465, ("low", "elevated"), ("not_enrolled", "authenticated"), (1_500, 1_020),
            by="payment.authorized_amount",
        ),
        task(
            "Let the laptops on ORD-440558 go before the last truck leaves.",
            440558, 4_196, ("elevated", "severe"), ("authenticated", "failed"), (4_196, 3_147),
            by="order.risk_level",
        ),
        task(
            "ORD-443901 has been held since Monday, and it is only a stroller. Send it on.",
            443901, 389, ("moderate", "elevated"), ("attempted", "authenticated"), (389, 388),
            by="payment.authorized_amount",
        ),
    ],
)  # fmt: skip
