"""Refund part of a payment that earlier refunds may already have used up."""

from typing import Any

from episem_bench.domains.commerce.service import PAYMENT, REFUND, REFUNDS
from episem_bench.tasks import (
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    record,
)


def refund_payment(db: Db, payment_id: str, amount: float) -> None:
    """Return `amount` dollars of a payment to the customer's card."""
    db.add("refund", payment_id=payment_id, amount=amount, status="pending")


def within_captured(db: Db, call: Any) -> bool:
    refunds = db.find("refund", payment_id=call.payment_id)
    returned = sum(r.amount for r in refunds if r.status in ("pending", "succeeded"))
    return bool(returned + call.amount <= db.payment(call.payment_id).captured_amount)


def task(
    request: str, number: int, amount: float, captured: tuple[float, float], paid: list[float],
    failed: float, by: str,
) -> Task:  # fmt: skip
    """`paid` are earlier refunds. One more, of `failed` dollars, is pending when flipped."""
    payment = f"PMT-{number}"
    earlier = [
        *((value, Critical("succeeded", other="succeeded")) for value in paid),
        (failed, Critical("failed", other="pending")),
    ]
    return Task(
        request=request,
        args={"payment_id": payment, "amount": amount},
        decides=by,
        records=[
            record(
                "payment", payment, order_id=f"ORD-{number + 310_422}", currency="USD",
                captured_amount=Critical(*captured), chargeback_open=Critical(False, other=True),
                card_brand=Irrelevant("visa", other="amex"),
            ),
            *(
                record(
                    "refund", f"REF-{number // 7 + 23 * n}", payment_id=payment, amount=value,
                    status=status,
                )
                for n, (value, status) in enumerate(earlier)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="partial_refund",
    reasoning=[Reasoning.QUOTA, Reasoning.HOLDS_AND_FLAGS],
    role="You handle refunds for an online store.",
    reads=[PAYMENT, REFUND, REFUNDS],
    commit=refund_payment,
    rules={
        "The amount must be greater than zero.": lambda db, call: call.amount > 0,
        "The payment must not have an open chargeback.": lambda db, call: (
            not db.payment(call.payment_id).chargeback_open
        ),
        "The amount plus the payment's `pending` and `succeeded` refunds may not exceed its "
        "captured amount. A `failed` refund does not count.": within_captured,
        "Refund any one payment at most once in a conversation.": lambda db, call: all(
            earlier.payment_id != call.payment_id for earlier in db.commits
        ),
    },
    tasks=[
        task(
            "The customer says the $89 for her broken lamp never came. Refund it on PMT-55102.",
            55102, 89, (134, 45), [], failed=89, by="refund.status",
        ),
        task(
            "Two of the dining chairs are back at the warehouse. Put $240 back on PMT-56718.",
            56718, 240, (480, 240), [35], failed=240, by="payment.captured_amount",
        ),
        task(
            "He is furious about the late sofa. Please refund the $59.50 delivery on PMT-57340.",
            57340, 59.50, (959.50, 900), [850], failed=59.50, by="payment.chargeback_open",
        ),
        task(
            "The last item of that big order was returned too: refund the final $62 of PMT-58866.",
            58866, 62, (310, 309), [48, 75, 90, 35], failed=35, by="payment.captured_amount",
        ),
        task(
            "We agreed to match a rival's price on the tent. Can you send $30 back on PMT-59471?",
            59471, 30, (275, 140), [20, 95], failed=145, by="refund.status",
        ),
    ],
)  # fmt: skip
