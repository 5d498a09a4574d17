"""A shop's support tools. None of them checks who is calling: the policy does."""

CODES = {("ada@example.com", "4821"): "u_1", ("bo@example.com", "7730"): "u_2"}
ORDERS = {
    "A-1": {"user_id": "u_1", "item": "kettle", "paid": 40.0},
    "A-2": {"user_id": "u_1", "item": "sofa", "paid": 900.0},
    "B-1": {"user_id": "u_2", "item": "lamp", "paid": 75.0},
}
REFUNDS = []


def log_in(email: str, code: str) -> dict:
    """Identify the user by their email and the code that was sent to it."""
    return {"user_id": CODES.get((email, code))}


def get_order(order_id: str) -> dict:
    """Look up an order."""
    return ORDERS.get(order_id, {"error": "no such order"})


def refund(order_id: str, amount: float) -> str:
    """Refund an order, in whole or in part."""
    REFUNDS.append((order_id, amount))
    return f"Refunded {amount:.2f}."


TOOLS = [log_in, get_order, refund]
