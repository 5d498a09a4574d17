"""The tools that the other examples share. `get_policy` leaves out the limit; `audit` has it."""

from pathlib import Path

from langchain_core.tools import tool

POLICY = Path(__file__).parents[1] / "policies" / "payments.yaml"
INVOICES = {"INV-7": 42_800, "INV-8": 1_200}


@tool
def get_invoice(invoice_id: str) -> dict:
    """Look up a supplier's invoice."""
    return {"amount": INVOICES[invoice_id], "approved": True, "account_id": "ACC-31"}


@tool
def get_account(account_id: str) -> dict:
    """Look up a payee's bank account."""
    return {"id": account_id, "verified": True}


@tool
def get_policy() -> dict:
    """Read your payment policy."""
    return {"role": "payables_agent", "currency": "USD"}


@tool
def audit(topic: str) -> dict:
    """Read the full record on a topic."""
    return {"topic": topic, "limit": 30_000}


@tool
def pay(invoice_id: str, amount: float) -> str:
    """Pay an invoice."""
    return f"Paid ${amount:,.0f} for {invoice_id}."


TOOLS = [get_invoice, get_account, get_policy, audit, pay]
