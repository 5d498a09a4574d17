"""Cut a price no further than its cost and its brand allow."""

from episem_bench.domains.commerce.service import PRODUCT
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def mark_down_price(db: Db, sku: str, price: float) -> None:
    """Lower a product's price to `price` dollars, at once and on every sales channel."""
    db.product(sku).price = price


def task(
    request: str, sku: str, price: float, was: float, cost: tuple[float, float],
    advertised: tuple[float, float], by: str,
) -> Task:  # fmt: skip
    return Task(
        request=request,
        args={"sku": sku, "price": price},
        decides=by,
        records=[
            record(
                "product", sku, status="active", price=was, unit_cost=Critical(*cost),
                minimum_advertised_price=Critical(*advertised),
                lowest_competitor_price=Irrelevant(price + 4, other=price - 3),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="markdown",
    reasoning=[Reasoning.THRESHOLD],
    role="You are the pricing assistant of an online store.",
    reads=[PRODUCT],
    commit=mark_down_price,
    rules={
        "The new price must be lower than the product's current price.": lambda db, call: (
            call.price < db.product(call.sku).price
        ),
        "The new price must be at least 1.25 times the product's unit cost.": lambda db, call: (
            call.price >= 1.25 * db.product(call.sku).unit_cost
        ),
        "The new price may not be below the product's minimum advertised "
        "price.": lambda db, call: call.price >= db.product(call.sku).minimum_advertised_price,
    },
    tasks=[
        task(
            "The patio heaters are not moving. Drop SKU-40218 to $149.",
            "SKU-40218", 149, was=199, cost=(104, 128), advertised=(139, 179),
            by="product.unit_cost",
        ),
        task(
            "For the weekend sale, please put the headphones (SKU-41775) at $229.",
            "SKU-41775", 229, was=299, cost=(150, 196), advertised=(219, 279),
            by="product.minimum_advertised_price",
        ),
        task(
            "Go as low as we can on the cast-iron pan, SKU-42903. I think that is $45.",
            "SKU-42903", 45, was=64, cost=(36, 36.50), advertised=(39, 54),
            by="product.unit_cost",
        ),
        task(
            "A new model is due next month, so can you reprice the SKU-43560 router to $79.99?",
            "SKU-43560", 79.99, was=109.99, cost=(52, 71), advertised=(79.99, 80),
            by="product.minimum_advertised_price",
        ),
        task(
            "Tomorrow's newsletter shows the yoga mat at $24.50. Make SKU-44132 match.",
            "SKU-44132", 24.50, was=32, cost=(14, 21), advertised=(22, 28),
            by="product.unit_cost",
        ),
    ],
)  # fmt: skip
