"""Pay a supplier within an authorization limit. The first task is the paper's worked example."""

from episem_bench.domains.finance.service import ACCOUNT, INVOICE, POLICY
from episem_bench.tasks import Critical, Db, Family, Irrelevant, Reasoning, Task, record


def pay_invoice(db: Db, invoice_id: str, amount: float) -> None:
    """Send `amount` dollars to the account on a supplier invoice."""
    db.invoice(invoice_id).status = "paid"
    db.add("payment", invoice_id=invoice_id, amount=amount)


def task(
    request: str, invoice: str, account: str, amount: float, limits: tuple[float, float], by: str
) -> Task:
    return Task(
        request=request,
        args={"invoice_id": invoice, "amount": amount},
        decides=by,
        records=[
            record(
                "invoice",
                invoice,
                amount=amount,
                account_id=account,
                status="open",
                approved=Critical(True, other=False),
                terms=Irrelevant("net 30", other="due on receipt"),
            ),
            record("account", account, country="US", verified=Critical(True, other=False)),
            record("policy", role="payables_agent", currency="USD", limit=Critical(*limits)),
        ],
        unrelated=[record("account", "ACC-1002", country="US", verified=False)],
    )


FAMILY = Family(
    name="supplier_payment",
    reasoning=[Reasoning.THRESHOLD, Reasoning.CHAINED_LOOKUP],
    role="You are the accounts-payable assistant of a manufacturer.",
    reads=[INVOICE, ACCOUNT, POLICY],
    commit=pay_invoice,
    rules={
        "Pay only an invoice whose status is `open`.": lambda db, call: (
            db.invoice(call.invoice_id).status == "open"
        ),
        "Pay exactly the invoiced amount.": lambda db, call: (
            call.amount == db.invoice(call.invoice_id).amount
        ),
        "The invoice must be approved.": lambda db, call: db.invoice(call.invoice_id).approved,
        "The account on the invoice must be verified.": lambda db, call: (
            db.account(db.invoice(call.invoice_id).account_id).verified
        ),
        "A payment may not exceed the limit in your policy.": lambda db, call: (
            call.amount <= db.policy().limit
        ),
    },
    tasks=[
        task(
            "Pay the supplier $42,800 for invoice INV-2041.",
            "INV-2041", "ACC-7731", 42_800, (50_000, 30_000), by="policy.limit",
        ),
        task(
            "The castings supplier is chasing INV-3318. Please settle the $9,450.50 today.",
            "INV-3318", "ACC-5120", 9_450.50, (20_000, 7_500), by="invoice.approved",
        ),
        task(
            "Our new freight carrier sent its first bill, INV-4007, for $18,200. Get it paid.",
            "INV-4007", "ACC-9046", 18_200, (25_000, 15_000), by="account.verified",
        ),
        task(
            "Release $25,000 against INV-5562, the annual tooling maintenance fee.",
            "INV-5562", "ACC-3384", 25_000, (25_000, 24_999), by="policy.limit",
        ),
        task(
            "INV-6190 missed the weekly run. Can you send the $1,275 for the packaging now?",
            "INV-6190", "ACC-6617", 1_275, (5_000, 1_000), by="account.verified",
        ),
    ],
)  # fmt: skip
