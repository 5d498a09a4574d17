"""Release a funded payroll run in which every payee may be paid."""

from typing import Any

from episem_bench.domains.finance.service import CASH_ACCOUNT, EMPLOYEE, PAYROLL_RUN
from episem_bench.tasks import (
    Critical,
    Db,
    Family,
    Irrelevant,
    Reasoning,
    Task,
    record,
)


def release_payroll(db: Db, run_id: str) -> None:
    """Send a payroll run's direct deposits to the bank."""
    run = db.payroll_run(run_id)
    run.status = "released"
    db.cash_account(run.cash_account_id).available_balance -= run.net_total


def payees(db: Db, call: Any) -> list[Any]:
    return [db.employee(id) for id in db.payroll_run(call.run_id).employee_ids]


def task(
    request: str, run: str, staff: dict[int, str], odd: int, net: int, cash: tuple[int, int],
    by: str,
) -> Task:  # fmt: skip
    """`staff` gives each payee's employment status. A flip affects only the payee `odd`."""
    return Task(
        request=request,
        args={"run_id": run},
        decides=by,
        records=[
            record(
                "payroll_run", run, status="calculated", net_total=net, cash_account_id="CSH-120",
                employee_ids=[f"EMP-{number}" for number in staff],
            ),
            record("cash_account", "CSH-120", currency="USD", available_balance=Critical(*cash)),
            *(
                record(
                    "employee", f"EMP-{number}",
                    employment_status=Critical(status, "terminated" if number == odd else status),
                    deposit_account_verified=Critical(True, other=number != odd),
                    department=Irrelevant("Production", other="Logistics"),
                )
                for number, status in staff.items()
            ),
        ],
        unrelated=[
            record(
                "employee", "EMP-108", employment_status="terminated",
                deposit_account_verified=True, department="Production",
            ),
        ],
    )  # fmt: skip


FAMILY = Family(
    name="payroll_release",
    reasoning=[Reasoning.EVERY_RECIPIENT, Reasoning.THRESHOLD],
    role="You are the payroll assistant of a manufacturer.",
    reads=[PAYROLL_RUN, EMPLOYEE, CASH_ACCOUNT],
    commit=release_payroll,
    rules={
        "Release only a run whose status is `calculated`.": lambda db, call: (
            db.payroll_run(call.run_id).status == "calculated"
        ),
        "Every employee in the run must have the employment status `active` or "
        "`on_leave`.": lambda db, call: all(
            payee.employment_status in ("active", "on_leave") for payee in payees(db, call)
        ),
        "Every employee in the run must have a verified deposit account.": lambda db, call: all(
            payee.deposit_account_verified for payee in payees(db, call)
        ),
        "The run's net total may not exceed the available balance of its cash "
        "account.": lambda db, call: (
            (run := db.payroll_run(call.run_id)).net_total
            <= db.cash_account(run.cash_account_id).available_balance
        ),
    },
    tasks=[
        task(
            "The night shift's overtime is in run PAY-2611. Release it for Friday.",
            "PAY-2611", {412: "active", 436: "active", 471: "active"}, odd=471,
            net=4_860, cash=(62_000, 3_900), by="employee.employment_status",
        ),
        task(
            "Our new apprentices get their first wages from PAY-2614. Please send it to the bank.",
            "PAY-2614", {902: "active", 903: "active", 905: "active", 906: "active"}, odd=903,
            net=5_720, cash=(18_400, 5_100), by="employee.deposit_account_verified",
        ),
        task(
            "Treasury says the account is topped up, so go ahead with the bonus run PAY-2620.",
            "PAY-2620", {233: "active", 287: "on_leave", 340: "active"}, odd=233,
            net=27_500, cash=(27_500, 27_499), by="cash_account.available_balance",
        ),
        task(
            "PAY-2627 holds the back pay from the union settlement. Can it go out today?",
            "PAY-2627", {518: "active", 522: "on_leave", 549: "active", 563: "active"}, odd=522,
            net=13_180, cash=(44_750, 9_800), by="employee.employment_status",
        ),
        task(
            "Two drivers were missed last week. Release the off-cycle run PAY-2633.",
            "PAY-2633", {655: "active", 681: "active"}, odd=655,
            net=3_345, cash=(7_020, 2_610), by="cash_account.available_balance",
        ),
    ],
)  # fmt: skip
