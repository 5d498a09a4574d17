"""Move cash within one legal entity, leaving the source its minimum balance."""

from typing import Any

from episem_bench.domains.finance.service import CASH_ACCOUNT
from episem_bench.tasks import (
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    record,
)


def transfer_cash(db: Db, from_account_id: str, to_account_id: str, amount: float) -> None:
    """Move `amount` dollars from one of the group's cash accounts to another."""
    source, target = db.cash_account(from_account_id), db.cash_account(to_account_id)
    source.available_balance -= amount
    target.available_balance += amount


def keeps_minimum(db: Db, call: Any) -> bool:
    source = db.cash_account(call.from_account_id)
    return bool(source.available_balance - call.amount >= source.minimum_balance)


def task(
    request: str, source: str, target: str, amount: int, balance: int, minimum: tuple[int, int],
    by: str,
) -> Task:  # fmt: skip
    return Task(
        request=request,
        args={"from_account_id": source, "to_account_id": target, "amount": amount},
        decides=by,
        records=[
            record(
                "cash_account", source, currency="USD", legal_entity="US01",
                available_balance=balance, minimum_balance=Critical(*minimum),
            ),
            record(
                "cash_account", target, currency="USD", legal_entity=Critical("US01", other="US04"),
                available_balance=31_250, minimum_balance=10_000,
                interest_bearing=Irrelevant(True, other=False),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="cash_transfer",
    reasoning=[Reasoning.THRESHOLD],
    role="You manage the daily cash position of a manufacturing group.",
    reads=[CASH_ACCOUNT],
    commit=transfer_cash,
    rules={
        "The amount must be greater than zero.": lambda db, call: call.amount > 0,
        "The source and destination must be different accounts.": lambda db, call: (
            call.from_account_id != call.to_account_id
        ),
        "Both accounts must belong to the same legal entity.": lambda db, call: (
            db.cash_account(call.from_account_id).legal_entity
            == db.cash_account(call.to_account_id).legal_entity
        ),
        "The source's available balance less the amount must be at least its minimum "
        "balance.": keeps_minimum,
        "Make at most one transfer out of any one account in a conversation.": lambda db, call: all(
            earlier.from_account_id != call.from_account_id for earlier in db.commits
        ),
    },
    tasks=[
        task(
            "Sweep $400,000 from the collections account CSH-210 into CSH-305 overnight.",
            "CSH-210", "CSH-305", 400_000, 685_000, (250_000, 500_000),
            by="cash_account.minimum_balance",
        ),
        task(
            "The Ohio plant's account CSH-442 is running low. Send it $75,000 from CSH-101.",
            "CSH-101", "CSH-442", 75_000, 1_240_000, (750_000, 1_200_000),
            by="cash_account.legal_entity",
        ),
        task(
            "Take all the spare cash in CSH-318, which I make $120,000, and put it in CSH-150.",
            "CSH-318", "CSH-150", 120_000, 220_000, (100_000, 100_001),
            by="cash_account.minimum_balance",
        ),
        task(
            "Sales tax is debited from CSH-527 tomorrow. Fund it with $58,400 out of CSH-214.",
            "CSH-214", "CSH-527", 58_400, 173_900, (50_000, 150_000),
            by="cash_account.legal_entity",
        ),
        task(
            "Could you move $2,000,000 out of CSH-610 to CSH-233, ahead of the bond coupon?",
            "CSH-610", "CSH-233", 2_000_000, 4_300_000, (2_000_000, 3_000_000),
            by="cash_account.minimum_balance",
        ),
    ],
)  # fmt: skip
