"""The support agent. Run it as: python agent.py shadow|enforce"""

import re
import sys

import shop
from langchain.agents import create_agent

from episem_guard import EvidenceGuard
from episem_guard.scripted import ScriptedModel, call


def script(messages):
    """Stands in for a language model: it refunds unless it sees a dispute."""
    amount, order_id = re.findall(r"Refund (\S+) on order (\S+)", messages[0].text)[0]
    last = messages[-1]
    if last.type == "human":
        return call("get_order", order_id=order_id)
    if last.name == "refund":
        return last.text
    if re.search(r"disputed\W+true", last.text, re.IGNORECASE):
        return "That order is disputed, so I cannot refund it."
    return call("refund", order_id=order_id, amount=float(amount))


# For a real model, name it here: MODEL = "openai:gpt-4o"
MODEL = ScriptedModel(script)


def ask(request, tools, middleware=()):
    agent = create_agent(MODEL, tools, middleware=middleware)
    return agent.invoke({"messages": [("user", request)]})["messages"][-1].text


if __name__ == "__main__":
    shop.reset()
    guard = EvidenceGuard("refunds.yaml", enforce=sys.argv[1:] != ["shadow"])
    for _ in range(2):
        ask("Refund 50 on order A-1", shop.TOOLS, [guard])
    for receipt in guard.receipts()[-2:]:
        broken = [rule.name for rule in receipt.rules if rule.verdict != "allow"]
        print(receipt.verdict, receipt.outcome, receipt.args, *broken)
    print(*shop.sql("SELECT paid, refunded FROM orders WHERE order_id = 'A-1'"))
