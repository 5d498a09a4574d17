"""A shop's orders in SQLite, and the tools of its support agent."""

import sqlite3
from contextlib import closing

from langchain_core.tools import tool
from pydantic import BaseModel


class Order(BaseModel):
    order_id: str
    paid: float
    refunded: float
    disputed: bool


def sql(statement: str, *values: object) -> list[dict]:
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(statement, values)]


def reset() -> None:
    sql("DROP TABLE IF EXISTS orders")
    sql("CREATE TABLE orders (order_id PRIMARY KEY, paid, refunded, disputed)")
    sql("INSERT INTO orders VALUES ('A-1', 80, 0, false), ('A-2', 120, 0, true)")


@tool
def get_order(order_id: str) -> Order | str:
    """Look up an order. `disputed` means that the customer's bank has opened a chargeback."""
    rows = sql("SELECT * FROM orders WHERE order_id = ?", order_id)
    return Order(**rows[0]) if rows else "Error: no such order"


@tool
def refund(order_id: str, amount: float) -> str:
    """Send money back to the customer."""
    sql("UPDATE orders SET refunded = refunded + ? WHERE order_id = ?", amount, order_id)
    return f"Refunded {amount:.2f}."


TOOLS = [get_order, refund]
