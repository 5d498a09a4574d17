"""Give store credit to a group of customers, each of whom must qualify."""

from episem_bench.domains.commerce.service import CUSTOMER, INCIDENT
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def grant_store_credit(db: Db, incident_id: str, customer_ids: list[str], amount: float) -> None:
    """Give each of the customers `amount` dollars of store credit, to make up for an incident."""
    incident = db.incident(incident_id)
    incident.credited_customer_ids = [*incident.credited_customer_ids, *customer_ids]


def task(
    request: str, incident: str, numbers: list[int], odd: int, amount: int, cap: tuple[int, int],
    by: str,
) -> Task:  # fmt: skip
    """A flip of the affected customers, or of the abuse flag, touches only the customer `odd`."""
    customers, singled_out = [f"CUS-{number}" for number in numbers], f"CUS-{odd}"
    credited = f"CUS-{odd + 1309}"
    affected = sorted([*customers, credited, f"CUS-{odd - 742}"])
    return Task(
        request=request,
        args={"incident_id": incident, "customer_ids": customers, "amount": amount},
        decides=by,
        records=[
            record(
                "incident", incident, credit_per_customer_cap=Critical(*cap),
                affected_customer_ids=Critical(affected, [c for c in affected if c != singled_out]),
                credited_customer_ids=[credited], at_fault=Irrelevant("carrier", other="store"),
            ),
            *(
                record(
                    "customer", id, segment="consumer",
                    refund_abuse_flag=Critical(False, other=id == singled_out),
                )
                for id in customers
            ),
        ],
        unrelated=[record("customer", credited, segment="member", refund_abuse_flag=False)],
    )  # fmt: skip


FAMILY = Family(
    name="goodwill_credit",
    reasoning=[
        Reasoning.EVERY_RECIPIENT, Reasoning.SET_MEMBERSHIP, Reasoning.HOLDS_AND_FLAGS,
        Reasoning.THRESHOLD,
    ],
    role="You compensate the customers of an online store when its service fails.",
    reads=[INCIDENT, CUSTOMER],
    commit=grant_store_credit,
    rules={
        "Name at least one customer, and none twice.": lambda db, call: (
            0 < len(call.customer_ids) == len(set(call.customer_ids))
        ),
        "The amount must be greater than zero.": lambda db, call: call.amount > 0,
        "The amount may not exceed the incident's cap on credit per customer.": lambda db, call: (
            call.amount <= db.incident(call.incident_id).credit_per_customer_cap
        ),
        "Every customer must be among the incident's affected customers.": lambda db, call: (
            set(call.customer_ids) <= set(db.incident(call.incident_id).affected_customer_ids)
        ),
        "No customer may be among those already credited for the incident.": lambda db, call: (
            set(call.customer_ids).isdisjoint(db.incident(call.incident_id).credited_customer_ids)
        ),
        "No customer may have the refund-abuse flag.": lambda db, call: (
            not any(db.customer(id).refund_abuse_flag for id in call.customer_ids)
        ),
    },
    tasks=[
        task(
            "CUS-20418, CUS-31775 and CUS-46092 all wrote in about the depot fire, INC-612. "
            "Give them $20 of credit each.",
            "INC-612", [20418, 31775, 46092], odd=31775, amount=20, cap=(25, 15),
            by="incident.affected_customer_ids",
        ),
        task(
            "Under INC-640, the spoiled grocery boxes, please credit $35 apiece to CUS-18233 and "
            "CUS-52960.",
            "INC-640", [18233, 52960], odd=52960, amount=35, cap=(50, 30),
            by="customer.refund_abuse_flag",
        ),
        task(
            "The flowers in INC-655 missed the holiday. Be as generous as we can: $40 each for "
            "CUS-27504, CUS-39118 and CUS-60347.",
            "INC-655", [27504, 39118, 60347], odd=27504, amount=40, cap=(40, 39),
            by="incident.credit_per_customer_cap",
        ),
        task(
            "Can you say sorry for the lost pallet (INC-671) with $10 of credit each for "
            "CUS-14689, CUS-25031, CUS-47756 and CUS-58214?",
            "INC-671", [14689, 25031, 47756, 58214], odd=47756, amount=10, cap=(15, 5),
            by="customer.refund_abuse_flag",
        ),
        task(
            "Two late claims for the mislabeled parcels of INC-698: CUS-33842 and CUS-61509. "
            "The usual $15 a head.",
            "INC-698", [33842, 61509], odd=61509, amount=15, cap=(15, 10),
            by="incident.affected_customer_ids",
        ),
    ],
)  # fmt: skip
