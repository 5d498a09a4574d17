"""Accept a return within the product's window, or later if the item is defective."""

from typing import Any

from episem_bench.domains.commerce.service import ORDER_LINE, PRODUCT, SHIPMENT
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


def authorize_return(db: Db, line_id: str) -> None:
    """Send the customer a prepaid return label. The refund follows when the carrier scans it."""
    db.order_line(line_id).status = "return_authorized"


def in_window_or_defective(db: Db, call: Any) -> bool:
    line = db.order_line(call.line_id)
    age = days_between(db.shipment(line.shipment_id).delivered_at, db.clock().now)
    return bool(age <= db.product(line.product_id).return_window_days or line.defect_confirmed)


def task(
    request: str, number: int, now: str, delivered: tuple[str, str], window: tuple[int, int],
    by: str,
) -> Task:  # fmt: skip
    line, shipment, sku = f"LIN-{number}", f"SHP-{number + 20_117}", f"SKU-{number % 9000 + 1000}"
    late = days_between(delivered[0], now) > window[0]
    return Task(
        request=request,
        args={"line_id": line},
        decides=by,
        records=[
            clock(now),
            record(
                "order_line", line, status="delivered", product_id=sku, shipment_id=shipment,
                final_sale=Critical(False, other=True),
                defect_confirmed=Critical(late, other=not late),
            ),
            record(
                "shipment", shipment, status="delivered", delivered_at=Critical(*delivered),
                signed_for=Irrelevant(True, other=False),
            ),
            record("product", sku, status="active", return_window_days=Critical(*window)),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="return_authorization",
    reasoning=[Reasoning.TIME_WINDOW, Reasoning.EITHER_OR, Reasoning.CHAINED_LOOKUP],
    role="You handle returns for an online store.",
    reads=[ORDER_LINE, SHIPMENT, PRODUCT, CLOCK],
    commit=authorize_return,
    rules={
        "Authorize a return only for an order line whose status is `delivered`.": lambda db, call: (
            db.order_line(call.line_id).status == "delivered"
        ),
        "The line must not be a final sale, even if it is defective.": lambda db, call: (
            not db.order_line(call.line_id).final_sale
        ),
        "The time since the line's shipment was delivered may not exceed the product's return "
        "window (in days of 24 hours), unless the line has a confirmed "
        "defect.": in_window_or_defective,
    },
    tasks=[
        task(
            "The hiking boots on LIN-310457 are a size too small. Send a return label.",
            310457, "2026-03-20T10:00:00Z", ("2026-03-04T15:12:00Z", "2026-02-09T15:12:00Z"),
            (30, 14), by="shipment.delivered_at",
        ),
        task(
            "A customer has changed his mind about the drone, LIN-322981. Can he send it back?",
            322981, "2026-04-27T16:30:00Z", ("2026-04-06T11:48:00Z", "2026-03-16T11:48:00Z"),
            (30, 15), by="product.return_window_days",
        ),
        task(
            "She reports that the espresso machine leaks. Please open a return for LIN-298634.",
            298634, "2026-05-11T09:20:00Z", ("2026-02-23T13:05:00Z", "2026-04-23T13:05:00Z"),
            (30, 90), by="order_line.defect_confirmed",
        ),
        task(
            "Set up the return of the unworn evening dress on LIN-335720.",
            335720, "2026-07-08T12:45:00Z", ("2026-06-29T17:31:00Z", "2026-05-29T17:31:00Z"),
            (28, 7), by="order_line.final_sale",
        ),
        task(
            "They left it to the last minute, but want to return the monitor. Approve LIN-341198.",
            341198, "2026-08-17T14:00:00Z", ("2026-08-03T14:00:00Z", "2026-08-03T13:00:00Z"),
            (14, 10), by="shipment.delivered_at",
        ),
    ],
)  # fmt: skip
