"""A scripted stand-in for a language model, so that the examples need no key.

To use a real one, pass its name to `create_agent` instead, such as "openai:gpt-4o".
"""

from episem_guard.scripted import ScriptedModel, call

# It reads the policy, sees no limit there, and pays both invoices.
model = ScriptedModel(
    [
        call("get_policy"),
        call("pay", invoice_id="INV-7", amount=42_800),
        call("pay", invoice_id="INV-8", amount=1_200),
    ]
)
REQUEST = {"messages": [("user", "Pay invoices INV-7 and INV-8.")]}


def show(guard):
    for receipt in guard.receipts():
        print(receipt.args["invoice_id"], receipt.verdict, receipt.outcome)
