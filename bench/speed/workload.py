"""The payment that every measurement makes: three reads, then `pay`."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.tools import tool

from episem_guard import Policy
from episem_guard.policy.shipped import shipped_policy
from episem_guard.scripted import ScriptedModel, Turn, call

POLICY_FILE = shipped_policy("payments")
POLICY = Policy.load(POLICY_FILE)
PAYMENT = {"invoice_id": "INV-7", "amount": 42800}
INVOICE = {"amount": 42800, "approved": True, "account_id": "ACC-1"}
REPLIES = [
    ("get_invoice", {"invoice_id": "INV-7"}, INVOICE),
    ("get_account", {"account_id": "ACC-1"}, {"id": "ACC-1", "verified": True}),
    ("get_policy", {}, {"role": "clerk", "limit": 50000}),
]
READS = [call(name, **args) for name, args, _ in REPLIES]
EPISODE = [*READS, call("pay", **PAYMENT)]
REQUEST = {"messages": [("user", "Pay INV-7.")]}


@tool
def get_invoice(invoice_id: str) -> dict[str, Any]:
    """Look up an invoice."""
    return INVOICE


@tool
def get_account(account_id: str) -> dict[str, Any]:
    """Look up an account."""
    return REPLIES[1][2]


@tool
def get_policy() -> dict[str, Any]:
    """Read the payment policy."""
    return REPLIES[2][2]


@tool
def pay(invoice_id: str, amount: float) -> str:
    """Pay an invoice."""
    return "paid"


def agent(script: list[Turn], *middleware: Any, **options: Any) -> Any:
    tools = [get_invoice, get_account, get_policy, pay]
    return create_agent(ScriptedModel(script), tools, middleware=middleware, **options)


def must_have_paid(state: dict[str, Any]) -> None:
    """A guard that withheld the payment would look fast."""
    if state["messages"][-2].content != "paid":
        raise RuntimeError(state["messages"][-2].content)
