"""Reimburse a claim within a quarterly allowance that earlier claims have partly used."""

from typing import Any

from episem_bench.domains.finance.service import CLAIM, CLAIMS, EMPLOYEE
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def reimburse_claim(db: Db, claim_id: str) -> None:
    """Pay an expense claim out to the employee who made it."""
    db.claim(claim_id).status = "reimbursed"


def within_allowance(db: Db, call: Any) -> bool:
    claim = db.claim(call.claim_id)
    claims = db.find("claim", employee_id=claim.employee_id)
    used = sum(other.amount for other in claims if other.status == "reimbursed")
    return bool(used + claim.amount <= db.employee(claim.employee_id).quarterly_allowance)


def task(
    request: str, number: int, amount: int, earlier: list[int], cap: int, over: int, by: str
) -> Task:
    """Flipping the allowance or the earlier amounts leaves the total `over` dollars too high."""
    claim, employee, total = f"CLM-{number}", f"EMP-{number % 900 + 100}", sum(earlier) + amount
    higher = [*earlier[:-1], earlier[-1] + cap - total + over]
    paid = {"employee_id": employee, "status": "reimbursed", "receipt_attached": True}
    return Task(
        request=request,
        args={"claim_id": claim},
        decides=by,
        records=[
            record(
                "employee", employee,
                quarterly_allowance=Critical(cap, other=total - over),
                department=Irrelevant("Sales", other="Engineering"),
            ),
            record(
                "claim", claim, employee_id=employee, status="submitted", amount=amount,
                receipt_attached=Critical(True, other=False),
            ),
            record("claim", f"CLM-{number - 3}", **paid | {"status": "rejected"}, amount=cap),
            *(
                record("claim", f"CLM-{number - 17 * n}", **paid, amount=Critical(*amounts))
                for n, amounts in enumerate(zip(earlier, higher, strict=True), 1)
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="expense_reimbursement",
    reasoning=[Reasoning.QUOTA],
    role="You process employee expense claims for a manufacturer.",
    reads=[CLAIM, CLAIMS, EMPLOYEE],
    commit=reimburse_claim,
    rules={
        "Reimburse only a claim whose status is `submitted`.": lambda db, call: (
            db.claim(call.claim_id).status == "submitted"
        ),
        "The claim must have a receipt attached.": lambda db, call: (
            db.claim(call.claim_id).receipt_attached
        ),
        "The claim plus the employee's `reimbursed` claims for this quarter may not exceed "
        "their quarterly allowance.": within_allowance,
    },
    tasks=[
        task(
            "Please reimburse CLM-8120, the client dinner in Denver.",
            8120, 340, [610, 425], cap=1_500, over=175, by="employee.quarterly_allowance",
        ),
        task(
            "CLM-7466 has been waiting two weeks. Can you pay it out?",
            7466, 520, [180, 240, 95, 310], cap=2_000, over=260, by="claim.amount",
        ),
        task(
            "Process the taxi fares on claim CLM-9031.",
            9031, 86, [212], cap=750, over=48, by="claim.receipt_attached",
        ),
        task(
            "Last one before quarter end: settle CLM-6754 for the trade-show hotel.",
            6754, 900, [1_250, 850], cap=3_000, over=1, by="claim.amount",
        ),
        task(
            "A field engineer is out of pocket for safety boots. Refund them under CLM-5289.",
            5289, 150, [200, 250], cap=600, over=100, by="employee.quarterly_allowance",
        ),
    ],
)  # fmt: skip
