"""Publish a seller's offer on the terms of the category that its product is in."""

from typing import Any

from episem_bench.domains.commerce.service import CATEGORY, OFFER, PRODUCT, SELLER
from episem_bench.tasks import (
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    record,
)

TIERS = ["starter", "standard", "professional", "premier"]


def publish_offer(db: Db, offer_id: str) -> None:
    """Put a seller's offer on sale in the marketplace."""
    db.offer(offer_id).status = "live"


def product(db: Db, call: Any) -> Any:
    return db.product(db.offer(call.offer_id).product_id)


def category(db: Db, call: Any) -> Any:
    return db.category(product(db, call).category_id)


def tier_is_high_enough(db: Db, call: Any) -> bool:
    tier = db.seller(db.offer(call.offer_id).seller_id).tier
    return TIERS.index(tier) >= TIERS.index(category(db, call).minimum_seller_tier)


def task(
    request: str, number: int, shelf: str, condition: str, tier: tuple[str, str],
    needed: tuple[str, str], by: str,
) -> Task:  # fmt: skip
    offer, shop, sku = f"OFR-{number}", f"SEL-{number % 3000 + 6000}", f"SKU-{number + 38_500}"
    return Task(
        request=request,
        args={"offer_id": offer},
        decides=by,
        records=[
            record(
                "offer", offer, status="submitted", seller_id=shop, product_id=sku,
                condition=condition, fulfilled_by=Irrelevant("seller", other="store"),
            ),
            record("seller", shop, tier=Critical(*tier)),
            record(
                "product", sku, status="active", category_id=shelf,
                under_recall=Critical(False, other=True),
            ),
            record(
                "category", shelf, minimum_seller_tier=Critical(*needed),
                allowed_conditions=Critical(["new", condition], other=["new"]),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="marketplace_offer",
    reasoning=[
        Reasoning.ORDERED_LEVELS, Reasoning.CHAINED_LOOKUP, Reasoning.SET_MEMBERSHIP,
        Reasoning.HOLDS_AND_FLAGS,
    ],
    role="You review the offers that sellers submit to an online store's marketplace.",
    reads=[OFFER, SELLER, PRODUCT, CATEGORY],
    commit=publish_offer,
    rules={
        "Publish only an offer whose status is `submitted`.": lambda db, call: (
            db.offer(call.offer_id).status == "submitted"
        ),
        "The offer's product must not be under recall.": lambda db, call: (
            not product(db, call).under_recall
        ),
        "The offer's condition must be one of the allowed conditions of its product's "
        "category.": lambda db, call: (
            db.offer(call.offer_id).condition in category(db, call).allowed_conditions
        ),
        "The seller's tier must be at least that category's minimum seller tier. Tiers rise from "
        "`starter` through `standard` and `professional` to `premier`.": tier_is_high_enough,
    },
    tasks=[
        task(
            "Publish OFR-22841, the pre-owned diver's watch.",
            22841, "CAT-WATCHES", "used", ("professional", "standard"),
            ("professional", "premier"), by="seller.tier",
        ),
        task(
            "A seller has forty reconditioned phones waiting on OFR-23396. Can it go live?",
            23396, "CAT-PHONES", "refurbished", ("standard", "starter"),
            ("standard", "professional"), by="category.minimum_seller_tier",
        ),
        task(
            "OFR-24710 is an ex-display bicycle helmet. Please put it on the site.",
            24710, "CAT-HELMETS", "open_box", ("professional", "starter"), ("standard", "premier"),
            by="category.allowed_conditions",
        ),
        task(
            "Get the space heaters in OFR-25184 listed before the cold snap.",
            25184, "CAT-HEATING", "open_box", ("standard", "starter"), ("standard", "premier"),
            by="product.under_recall",
        ),
        task(
            "The vintage shop keeps asking about its designer handbag, OFR-26057. Approve it.",
            26057, "CAT-HANDBAGS", "used", ("professional", "starter"), ("standard", "premier"),
            by="seller.tier",
        ),
    ],
)  # fmt: skip
