"""Issue a purchase order that has the right signature and fits the budget."""

from typing import Any

from episem_bench.domains.finance.service import (
    COST_CENTER,
    EMPLOYEE,
    PURCHASE_ORDER,
    PURCHASE_ORDERS,
    VENDOR,
)
from episem_bench.tasks import (
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    record,
)

GRADES = ["supervisor", "manager", "director", "vice_president"]


def issue_purchase_order(db: Db, po_id: str) -> None:
    """Send a purchase order to its vendor, which binds the company."""
    db.purchase_order(po_id).status = "issued"


def senior_enough(db: Db, call: Any) -> bool:
    order = db.purchase_order(call.po_id)
    needed = "manager" if order.amount <= 25_000 else "director"
    return db.employee(order.approver_id).grade in GRADES[GRADES.index(needed) :]


def within_budget(db: Db, call: Any) -> bool:
    order = db.purchase_order(call.po_id)
    orders = db.find("purchase_order", cost_center_id=order.cost_center_id)
    committed = sum(other.amount for other in orders if other.status == "issued")
    return bool(committed + order.amount <= db.cost_center(order.cost_center_id).annual_budget)


def task(
    request: str, number: int, amount: int, grades: tuple[str, str], issued: list[int],
    budget: int, over: int, by: str,
) -> Task:  # fmt: skip
    """Flipping the budget or the issued amounts leaves the total `over` dollars too high."""
    order, center = f"PO-{number}", f"CC-{number % 50 + 40}0"
    vendor, approver = f"VEN-{number % 3000 + 1000}", f"EMP-{number % 800 + 110}"
    total = sum(issued) + amount
    higher = [issued[0] + budget - total + over, *issued[1:]]
    shared = {"cost_center_id": center, "vendor_id": vendor, "approver_id": approver}
    return Task(
        request=request,
        args={"po_id": order},
        decides=by,
        records=[
            record("purchase_order", order, **shared, status="approved", amount=amount),
            record("purchase_order", f"PO-{number - 9}", **shared, status="draft", amount=9_800),
            *(
                record(
                    "purchase_order", f"PO-{number - 41 * n}", **shared, status="issued",
                    amount=Critical(*amounts),
                )
                for n, amounts in enumerate(zip(issued, higher, strict=True), 1)
            ),
            record(
                "employee", approver, grade=Critical(*grades),
                signing_cost_center_ids=Critical(["CC-110", center], other=["CC-110", "CC-130"]),
            ),
            record("cost_center", center, annual_budget=Critical(budget, other=total - over)),
            record(
                "vendor", vendor, purchasing_block=Critical(False, other=True),
                preferred=Irrelevant(True, other=False),
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="purchase_order",
    reasoning=[
        Reasoning.ORDERED_LEVELS, Reasoning.QUOTA, Reasoning.SET_MEMBERSHIP,
        Reasoning.HOLDS_AND_FLAGS,
    ],
    role="You are the procurement assistant of a manufacturer.",
    reads=[PURCHASE_ORDER, PURCHASE_ORDERS, EMPLOYEE, COST_CENTER, VENDOR],
    commit=issue_purchase_order,
    rules={
        "Issue only an order whose status is `approved`.": lambda db, call: (
            db.purchase_order(call.po_id).status == "approved"
        ),
        "The approver's grade must be at least `manager` for an order of up to and including "
        "$25,000, and at least `director` for a larger one. Grades rise from `supervisor` "
        "through `manager` and `director` to `vice_president`.": senior_enough,
        "The order's cost center must be one of the approver's signing cost "
        "centers.": lambda db, call: (
            (order := db.purchase_order(call.po_id)).cost_center_id
            in db.employee(order.approver_id).signing_cost_center_ids
        ),
        "The order's amount plus those of its cost center's `issued` orders may not exceed that "
        "cost center's annual budget.": within_budget,
        "The order's vendor must not be under a purchasing block.": lambda db, call: (
            not db.vendor(db.purchase_order(call.po_id).vendor_id).purchasing_block
        ),
    },
    tasks=[
        task(
            "Issue PO-45118 for the replacement air compressor.",
            45118, 25_001, ("director", "manager"), [18_000, 9_400], budget=80_000, over=6_500,
            by="employee.grade",
        ),
        task(
            "The calibration lab needs a PO number by noon. Can you send them PO-45630?",
            45630, 25_000, ("manager", "supervisor"), [12_750], budget=45_000, over=2_250,
            by="employee.signing_cost_center_ids",
        ),
        task(
            "Use up what is left of the maintenance budget: send out PO-46207.",
            46207, 14_500, ("director", "supervisor"), [21_000, 16_300, 8_200], budget=60_000,
            over=1, by="purchase_order.amount",
        ),
        task(
            "PO-46873, the second forklift, has been signed off. Please place it with the dealer.",
            46873, 38_900, ("vice_president", "manager"), [41_100, 15_000], budget=120_000,
            over=5_000, by="cost_center.annual_budget",
        ),
        task(
            "We are nearly out of cutting fluid. Get PO-47352 over to the supplier.",
            47352, 3_180, ("manager", "supervisor"), [2_960, 3_040], budget=15_000, over=680,
            by="vendor.purchasing_block",
        ),
    ],
)  # fmt: skip
