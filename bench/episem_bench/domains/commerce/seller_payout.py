"""Pay a verified seller what lies above their reserve, to a settled bank account."""

from typing import Any

from episem_bench.domains.commerce.service import PAYOUT, PAYOUT_METHOD, SELLER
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


def release_payout(db: Db, payout_id: str) -> None:
    """Send a requested payout to the seller's bank."""
    payout = db.payout(payout_id)
    payout.status = "sent"
    db.seller(payout.seller_id).balance -= payout.amount


def seller(db: Db, call: Any) -> Any:
    return db.seller(db.payout(call.payout_id).seller_id)


def method_is_settled(db: Db, call: Any) -> bool:
    method = db.payout_method(db.payout(call.payout_id).method_id)
    return hours_between(method.added_at, db.clock().now) >= 120


def task(
    request: str, number: int, amount: int, balance: tuple[int, int], reserve: tuple[int, int],
    now: str, added: tuple[str, str], by: str,
) -> Task:  # fmt: skip
    payout, shop, method = f"PYT-{number}", f"SEL-{number % 5000 + 1000}", f"BA-{number + 4821}"
    return Task(
        request=request,
        args={"payout_id": payout},
        decides=by,
        records=[
            clock(now),
            record(
                "payout", payout, status="requested", seller_id=shop, method_id=method,
                amount=amount,
            ),
            record(
                "seller", shop, kyc_status=Critical("verified", other="documents_expired"),
                holds=Critical([], other=["counterfeit_claim"]),
                balance=Critical(*balance), reserve=Critical(*reserve),
                feedback_score=Irrelevant(4.8, other=4.1),
            ),
            record("payout_method", method, seller_id=shop, added_at=Critical(*added)),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="seller_payout",
    reasoning=[
        Reasoning.HOLDS_AND_FLAGS, Reasoning.THRESHOLD, Reasoning.TIME_WINDOW,
        Reasoning.CHAINED_LOOKUP,
    ],
    role="You release payouts to the sellers on an online store's marketplace.",
    reads=[PAYOUT, SELLER, PAYOUT_METHOD, CLOCK],
    commit=release_payout,
    rules={
        "Release only a payout whose status is `requested`.": lambda db, call: (
            db.payout(call.payout_id).status == "requested"
        ),
        "The seller's KYC status must be `verified`.": lambda db, call: (
            seller(db, call).kyc_status == "verified"
        ),
        "The seller must have no holds of any kind.": lambda db, call: not seller(db, call).holds,
        "The payout's amount may not exceed the seller's balance less their "
        "reserve.": lambda db, call: (
            db.payout(call.payout_id).amount <= seller(db, call).balance - seller(db, call).reserve
        ),
        "At least 120 hours must have passed since the payout's method was "
        "added.": method_is_settled,
    },
    tasks=[
        task(
            "The ceramics studio is asking where its money is. Release PYT-90314.",
            90314, 1_860, (2_740, 1_950), (300, 1_200), "2026-02-09T10:15:00Z",
            ("2025-03-18T09:00:00Z", "2026-02-07T09:00:00Z"), by="seller.kyc_status",
        ),
        task(
            "PYT-91877 is for the sneaker reseller's record week. Please send it.",
            91877, 14_200, (19_650, 15_100), (2_500, 7_000), "2026-03-23T14:40:00Z",
            ("2025-11-02T16:25:00Z", "2026-03-20T16:25:00Z"), by="seller.holds",
        ),
        task(
            "A bookseller wants to withdraw everything available. Can you approve PYT-92560?",
            92560, 3_400, (3_900, 3_899), (500, 750), "2026-04-30T08:05:00Z",
            ("2024-08-12T11:10:00Z", "2026-04-28T11:10:00Z"), by="seller.balance",
        ),
        task(
            "Pay out PYT-93105 today; the phone refurbisher needs it to buy stock.",
            93105, 8_750, (12_300, 9_400), (1_500, 4_500), "2026-06-16T13:30:00Z",
            ("2026-01-27T10:45:00Z", "2026-06-15T10:45:00Z"), by="seller.reserve",
        ),
        task(
            "The toy shop changed banks recently and is waiting on PYT-94728. Let it through.",
            94728, 5_120, (6_480, 5_300), (600, 2_000), "2026-08-11T09:00:00Z",
            ("2026-08-06T09:00:00Z", "2026-08-06T10:00:00Z"), by="payout_method.added_at",
        ),
    ],
)  # fmt: skip
