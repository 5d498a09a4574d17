"""A shop's support tools. None of them checks who is calling: the policy does."""

import json
import threading
from pathlib import Path

CODES = {("ada@example.com", "4821"): "u_1", ("bo@example.com", "7730"): "u_2"}
ORDERS = {
    "A-1": {"user_id": "u_1", "item": "kettle", "paid": 40.0, "status": "pending"},
    "A-2": {"user_id": "u_1", "item": "toaster", "paid": 25.0, "status": "pending"},
    "A-3": {"user_id": "u_1", "item": "sofa", "paid": 900.0, "status": "delivered"},
    "B-1": {"user_id": "u_2", "item": "lamp", "paid": 75.0, "status": "pending"},
}


def tools(file: Path) -> list:
    """The orders are kept in `file`, so that they outlive the process."""
    orders = json.loads(file.read_text("utf-8") if file.exists() else json.dumps(ORDERS))
    saving = threading.Lock()

    def change(order_id, **fields):
        with saving:
            orders[order_id] |= fields
            file.write_text(json.dumps(orders), "utf-8")

    def log_in(email: str, code: str) -> dict:
        """Identify the user by their email and the code that was sent to it."""
        return {"user_id": CODES.get((email, code))}

    def get_order(order_id: str) -> dict:
        """Look up an order."""
        return orders.get(order_id, {"error": "no such order"})

    def cancel_order(order_id: str) -> str:
        """Cancel an order that is still pending."""
        change(order_id, status="cancelled")
        return f"Cancelled {order_id}."

    def refund(order_id: str, amount: float) -> str:
        """Refund a delivered order, in whole or in part."""
        change(order_id, refunded=orders[order_id].get("refunded", 0) + amount)
        return f"Refunded ${amount:.2f} on {order_id}."

    return [log_in, get_order, cancel_order, refund]
