"""Book a currency forward on a live quote from a bank with a good enough rating."""

from typing import Any

from episem_bench.domains.finance.service import BANK, FX_QUOTE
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

RATINGS = ["AAA", "AA", "A", "BBB", "BB", "B"]


def book_fx_forward(db: Db, quote_id: str) -> None:
    """Accept a bank's quote, entering into a binding currency forward."""
    db.fx_quote(quote_id).status = "booked"


def rated_for_tenor(db: Db, call: Any) -> bool:
    quote = db.fx_quote(call.quote_id)
    floor = "BBB" if quote.tenor_months <= 6 else "A"
    return db.bank(quote.bank_id).credit_rating in RATINGS[: RATINGS.index(floor) + 1]


def task(
    request: str, number: int, deal: tuple[str, int, int], ratings: tuple[str, str], now: str,
    expires: tuple[str, str], by: str,
) -> Task:  # fmt: skip
    quote, bank = f"FXQ-{number}", f"BNK-{number % 90 + 110}"
    currency, notional, months = deal
    return Task(
        request=request,
        args={"quote_id": quote},
        decides=by,
        records=[
            clock(now),
            record(
                "fx_quote", quote, status="quoted", bank_id=bank, currency=currency,
                notional=notional, tenor_months=months, expires_at=Critical(*expires),
                venue=Irrelevant("dealing_platform", other="voice"),
            ),
            record("bank", bank, country="US", credit_rating=Critical(*ratings)),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="fx_forward",
    reasoning=[Reasoning.ORDERED_LEVELS, Reasoning.TIME_WINDOW],
    role="You book currency hedges for the treasury of a manufacturer.",
    reads=[FX_QUOTE, BANK, CLOCK],
    commit=book_fx_forward,
    rules={
        "Book only a quote whose status is `quoted`.": lambda db, call: (
            db.fx_quote(call.quote_id).status == "quoted"
        ),
        "Book no later than the quote's expiry time.": lambda db, call: (
            hours_between(db.clock().now, db.fx_quote(call.quote_id).expires_at) >= 0
        ),
        "The quoting bank's credit rating must be `BBB` or better for a tenor of up to and "
        "including 6 months, and `A` or better for a longer one. From best to worst, the ratings "
        "are `AAA`, `AA`, `A`, `BBB`, `BB` and `B`.": rated_for_tenor,
    },
    tasks=[
        task(
            "Hedge next year's euro machinery payment on quote FXQ-8841.",
            8841, ("EUR", 1_800_000, 12), ("A", "BBB"), "2026-02-17T14:02:00Z",
            ("2026-02-17T14:15:00Z", "2026-02-17T13:45:00Z"), by="bank.credit_rating",
        ),
        task(
            "I liked the yen rate on FXQ-9017 earlier. Please lock it in.",
            9017, ("JPY", 240_000_000, 3), ("AA", "BB"), "2026-03-09T15:40:00Z",
            ("2026-03-09T16:00:00Z", "2026-03-09T15:10:00Z"), by="fx_quote.expires_at",
        ),
        task(
            "A regional bank undercut the others on our six-month peso cover. Take FXQ-9263.",
            9263, ("MXN", 22_000_000, 6), ("BBB", "BB"), "2026-05-12T17:20:00Z",
            ("2026-05-12T17:30:00Z", "2026-05-12T17:00:00Z"), by="bank.credit_rating",
        ),
        task(
            "Sterling is moving and FXQ-9408 is about to lapse. Book it now.",
            9408, ("GBP", 650_000, 9), ("AAA", "BBB"), "2026-06-18T11:30:00Z",
            ("2026-06-18T11:30:00Z", "2026-06-18T11:29:00Z"), by="fx_quote.expires_at",
        ),
        task(
            "Can you accept FXQ-9755, to cover the Canadian contract's final milestone?",
            9755, ("CAD", 930_000, 7), ("AA", "BBB"), "2026-09-23T13:05:00Z",
            ("2026-09-23T13:20:00Z", "2026-09-23T12:50:00Z"), by="bank.credit_rating",
        ),
    ],
)  # fmt: skip
