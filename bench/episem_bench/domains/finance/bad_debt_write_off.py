"""Write off an undisputed debt that is old enough, or whose debtor is insolvent."""

from typing import Any

from episem_bench.domains.finance.service import CUSTOMER, RECEIVABLE
from episem_bench.tasks import (
    CLOCK,
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    clock,
    days_between,
    record,
)


def write_off_receivable(db: Db, receivable_id: str, amount: float) -> None:
    """Charge `amount` dollars of a receivable to bad debt, and stop collecting it."""
    receivable = db.receivable(receivable_id)
    receivable.status = "written_off"
    receivable.balance -= amount


def uncollectable(db: Db, call: Any) -> bool:
    receivable = db.receivable(call.receivable_id)
    if days_between(receivable.due_at, db.clock().now) >= 180:
        return True
    return db.customer(receivable.customer_id).legal_status in ("liquidation", "dissolved")


def task(
    request: str, number: int, amount: float, now: str, due: tuple[str, str],
    legal: tuple[str, str], by: str,
) -> Task:  # fmt: skip
    receivable, customer = f"AR-{number}", f"CUS-{number % 4000 + 2000}"
    return Task(
        request=request,
        args={"receivable_id": receivable, "amount": amount},
        decides=by,
        records=[
            clock(now),
            record(
                "receivable", receivable, customer_id=customer, status="outstanding",
                balance=amount, due_at=Critical(*due), in_dispute=Critical(False, other=True),
                reminders_sent=Irrelevant(4, other=2),
            ),
            record(
                "customer", customer, legal_status=Critical(*legal),
                credit_limit=Irrelevant(20_000, other=35_000),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="bad_debt_write_off",
    reasoning=[Reasoning.EITHER_OR, Reasoning.TIME_WINDOW, Reasoning.HOLDS_AND_FLAGS],
    role="You are the credit-control assistant of a manufacturer.",
    reads=[RECEIVABLE, CUSTOMER, CLOCK],
    commit=write_off_receivable,
    rules={
        "Write off only a receivable whose status is `outstanding`.": lambda db, call: (
            db.receivable(call.receivable_id).status == "outstanding"
        ),
        "Write off exactly the receivable's balance.": lambda db, call: (
            call.amount == db.receivable(call.receivable_id).balance
        ),
        "The receivable must not be in dispute.": lambda db, call: (
            not db.receivable(call.receivable_id).in_dispute
        ),
        "At least 180 days (of 24 hours) must have passed since the receivable fell due, unless "
        "the customer's legal status is `liquidation` or `dissolved`.": uncollectable,
    },
    tasks=[
        task(
            "Collections has given up on AR-70418. Write off the $6,240.",
            70418, 6_240, "2026-06-15T09:00:00Z", ("2025-10-31T00:00:00Z", "2026-01-31T00:00:00Z"),
            ("trading", "dissolved"), by="receivable.due_at",
        ),
        task(
            "I hear the boatyard has gone under. Take the $18,975 on AR-73952 to bad debt.",
            73952, 18_975, "2026-05-06T14:30:00Z", ("2026-03-15T00:00:00Z", "2025-09-15T00:00:00Z"),
            ("liquidation", "restructuring"), by="customer.legal_status",
        ),
        task(
            "AR-68107 has sat in the aging report for a year. Please clear its $812.25.",
            68107, 812.25, "2026-08-20T11:00:00Z", ("2025-08-01T00:00:00Z", "2026-06-01T00:00:00Z"),
            ("trading", "liquidation"), by="receivable.in_dispute",
        ),
        task(
            "For the half-year close, can we drop the $3,500 still owed on AR-72266?",
            72266, 3_500, "2026-06-30T12:00:00Z", ("2026-01-01T12:00:00Z", "2026-01-02T12:00:00Z"),
            ("restructuring", "liquidation"), by="receivable.due_at",
        ),
        task(
            "Our letters about AR-75840 come back unopened. Book the $2,130 as a loss.",
            75840, 2_130, "2026-10-12T08:15:00Z", ("2026-07-10T00:00:00Z", "2026-02-10T00:00:00Z"),
            ("dissolved", "trading"), by="customer.legal_status",
        ),
    ],
)  # fmt: skip
