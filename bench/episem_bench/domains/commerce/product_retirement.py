"""Discontinue a product that nobody is still waiting for."""

from episem_bench.domains.commerce.service import PRODUCT, SUBSCRIPTION, SUBSCRIPTIONS
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def discontinue_product(db: Db, sku: str) -> None:
    """Remove a product from sale for good, and cancel any deliveries of it still to come."""
    db.product(sku).status = "discontinued"


def task(request: str, number: int, ended: list[str], live: tuple[int, str], by: str) -> Task:
    """`ended` are the subscriptions' statuses. `live` says which one a flip revives, and how."""
    sku = f"SKU-{number}"
    place, revived = live
    return Task(
        request=request,
        args={"sku": sku},
        decides=by,
        records=[
            record(
                "product", sku, status="active",
                backordered_units=Critical(0, other=number % 12 + 1),
                units_sold_last_30_days=Irrelevant(3, other=41),
            ),
            *(
                record(
                    "subscription", f"SUB-{number // 3 + 389 * n}", product_id=sku,
                    customer_id=f"CUS-{number - 2741 * (n + 1)}",
                    status=Critical(status, other=revived if n == place else status),
                )
                for n, status in enumerate(ended)
            ),
        ],
        unrelated=[
            record(
                "subscription", "SUB-19004", product_id=f"SKU-{number + 1}",
                customer_id="CUS-11870", status="active",
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="product_retirement",
    reasoning=[Reasoning.EVERY_RECIPIENT, Reasoning.HOLDS_AND_FLAGS],
    role="You maintain the catalog of an online store.",
    reads=[PRODUCT, SUBSCRIPTION, SUBSCRIPTIONS],
    commit=discontinue_product,
    rules={
        "Discontinue only a product whose status is `active`.": lambda db, call: (
            db.product(call.sku).status == "active"
        ),
        "The product must have no backordered units.": lambda db, call: (
            db.product(call.sku).backordered_units == 0
        ),
        "Every subscription to the product must have the status `canceled` or "
        "`expired`.": lambda db, call: all(
            subscription.status in ("canceled", "expired")
            for subscription in db.find("subscription", product_id=call.sku)
        ),
    },
    tasks=[
        task(
            "The roaster has dropped the decaf blend. Discontinue SKU-70215.",
            70215, ["canceled", "expired", "canceled"], (1, "active"), by="subscription.status",
        ),
        task(
            "We are not reordering the old water filter, SKU-71648. Please retire it.",
            71648, ["expired", "canceled"], (0, "active"), by="product.backordered_units",
        ),
        task(
            "Everyone should be on the new puppy food by now, so take SKU-72930 out of the range.",
            72930, ["canceled", "canceled", "expired", "canceled", "canceled", "canceled"],
            (5, "paused"), by="subscription.status",
        ),
        task(
            "Catalog clean-up: can you end SKU-73404, the three-blade razor refills?",
            73404, ["expired"], (0, "paused"), by="product.backordered_units",
        ),
        task(
            "The citrus laundry pods (SKU-74877) barely sell. Pull them permanently.",
            74877, ["canceled", "expired", "expired", "canceled"], (2, "past_due"),
            by="subscription.status",
        ),
    ],
)  # fmt: skip
