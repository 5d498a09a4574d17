"""Tools and a policy with nothing wrong, in which tests plant mistakes."""

import sys
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

ROOT = Path(__file__).parents[2]
BANK = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
REFERENCE = "tests.authoring.store:TOOLS"


class Order(BaseModel):
    order_id: str
    paid: float
    items: int
    status: Literal["open", "closed"]
    flags: list[str]


def get_order(order_id: str) -> Order | str:
    """Look up an order."""


def list_blocked(region: str, cursor: str | None = None) -> dict:
    """List the blocked customers."""


def refund(order_id: str, amount: float, count: int = 1, card: str = "") -> str:
    """Send money back."""


def help_search(words: list[str]) -> str:
    """Search the manual."""


def help_delete_page(page: str) -> str:
    """Delete a page of the manual."""


TOOLS = [get_order, list_blocked, refund, help_search]
MORE_TOOLS = [*TOOLS, help_delete_page]

POLICY = """\
version: 1
name: store
facts:
  order:
    of: {order_id: string}
    schema:
      type: object
      properties:
        paid: {type: number}
        items: {type: integer}
        status: {type: string, enum: [open, closed]}
        flags: {type: array, items: {type: string}}
    from:
      - {tool: get_order, value: result}
  blocked:
    schema: {type: array, items: {type: string}}
    from:
      - tool: list_blocked
        args: {region: "'eu'"}
        value: result.ids
        complete: "!has(result.more)"
        next: {cursor: result.more}
commits:
  refund:
    sensitive: [card]
    let:
      bought: order(args.order_id)
    rules:
      positive: args.amount > 0
      within_paid: args.amount <= bought.paid
      not_blocked: "!(args.order_id in blocked())"
unguarded: ["help_*"]
"""


def planted(old, new, text=POLICY):
    assert old in text
    return text.replace(old, new, 1)


def codes(findings):
    return [(found["severity"], found["code"]) for found in findings]
