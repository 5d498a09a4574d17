"""Plain functions, shared by the examples for other agent frameworks."""

import asyncio
from pathlib import Path

POLICY = Path(__file__).with_name("budget.yaml")
PAID = []


def get_limit() -> dict:
    """Read your spending limit."""
    return {"limit": 100}


async def pay(payee: str, amount: float) -> str:
    """Pay someone."""
    await asyncio.sleep(0.01)  # the bank takes a moment, so parallel calls overlap
    PAID.append(amount)
    return f"Paid {amount:.2f} to {payee}."


TOOLS = [get_limit, pay]
