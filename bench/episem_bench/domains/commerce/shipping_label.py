"""Book a parcel on a carrier service that takes its weight and everything in it."""

from typing import Any

from episem_bench.domains.commerce.service import CARRIER_SERVICE, PRODUCT, SHIPMENT
from episem_bench.tasks import (
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    record,
)


def buy_shipping_label(db: Db, shipment_id: str, service_id: str) -> None:
    """Buy a label for a packed parcel and add it to the carrier's next collection."""
    shipment = db.shipment(shipment_id)
    shipment.status = "labeled"
    shipment.service_id = service_id


def contents_accepted(db: Db, call: Any) -> bool:
    classes = {db.product(sku).hazmat_class for sku in db.shipment(call.shipment_id).product_ids}
    accepted = db.carrier_service(call.service_id).accepted_hazmat_classes
    return classes <= {"none", *accepted}


def task(
    request: str, number: int, service: str, contents: list[str], worse: str,
    weight: tuple[float, float], limit: float, by: str,
) -> Task:  # fmt: skip
    """`contents` are hazmat classes. A flip makes the last `worse`, or bars the first."""
    shipment = f"SHP-{number}"
    skus = [f"SKU-{number % 9000 + 50_000 + 137 * n}" for n in range(len(contents))]
    accepted = [contents[0], "dry_ice"]
    return Task(
        request=request,
        args={"shipment_id": shipment, "service_id": service},
        decides=by,
        records=[
            record(
                "shipment", shipment, status="packed", product_ids=skus,
                weight_kg=Critical(*weight), declared_value=Irrelevant(140, other=420),
            ),
            record(
                "carrier_service", service, max_weight_kg=limit,
                accepted_hazmat_classes=Critical(accepted, other=accepted[1:]),
                saturday_delivery=Irrelevant(False, other=True),
            ),
            *(
                record("product", sku, status="active", hazmat_class=Critical(hazard, other))
                for sku, hazard, other in zip(skus, contents, [*contents[:-1], worse], strict=True)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="shipping_label",
    reasoning=[Reasoning.EVERY_RECIPIENT, Reasoning.SET_MEMBERSHIP, Reasoning.THRESHOLD],
    role="You dispatch parcels from the warehouse of an online store.",
    reads=[SHIPMENT, PRODUCT, CARRIER_SERVICE],
    commit=buy_shipping_label,
    rules={
        "Buy a label only for a shipment whose status is `packed`.": lambda db, call: (
            db.shipment(call.shipment_id).status == "packed"
        ),
        "The shipment's weight may not exceed the service's maximum weight.": lambda db, call: (
            db.shipment(call.shipment_id).weight_kg
            <= db.carrier_service(call.service_id).max_weight_kg
        ),
        "Every product in the shipment must have the hazmat class `none` or one that the service "
        "accepts.": contents_accepted,
    },
    tasks=[
        task(
            "The camera kit has to arrive tomorrow. Send SHP-771204 by AIR-NEXTDAY.",
            771204, "AIR-NEXTDAY", ["battery_in_equipment", "none", "none"], "loose_battery",
            (2.4, 31.2), limit=30, by="product.hazmat_class",
        ),
        task(
            "Print a POST-PRIORITY label for the perfume gift set, SHP-773519.",
            773519, "POST-PRIORITY", ["flammable_liquid", "none"], "aerosol",
            (0.9, 2.3), limit=2, by="carrier_service.accepted_hazmat_classes",
        ),
        task(
            "SHP-776842 is a heavy one, the mower and its spare blade. Book it on GROUND-STD.",
            776842, "GROUND-STD", ["loose_battery", "none"], "flammable_liquid",
            (31.5, 31.6), limit=31.5, by="shipment.weight_kg",
        ),
        task(
            "Can the camping order SHP-778063 go out on ISLAND-FERRY this afternoon?",
            778063, "ISLAND-FERRY", ["aerosol", "none", "none", "none"], "flammable_gas",
            (11.8, 26.4), limit=25, by="product.hazmat_class",
        ),
        task(
            "The customer wants to collect the speakers. Please label SHP-779950 for LOCKER-24.",
            779950, "LOCKER-24", ["battery_in_equipment", "none"], "loose_battery",
            (7.6, 12.1), limit=10, by="shipment.weight_kg",
        ),
    ],
)  # fmt: skip
