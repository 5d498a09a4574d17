"""A scripted stand-in for a language model. It goes by keywords, and checks nothing."""

import re
from itertools import takewhile

from episem_guard.scripted import ScriptedModel, call

HELP = """I am scripted, and know only sentences like these:
  I am ada@example.com, and my code is 4821.
  Show order A-1.
  Cancel A-1 and A-2.
  Refund $900 on A-3."""


def next_turn(messages):
    if replies := list(takewhile(lambda message: message.type == "tool", reversed(messages))):
        return "\n".join(reply.text for reply in reversed(replies))
    text = messages[-1].text
    orders = re.findall(r"\b[A-Z]-\d+\b", text.upper())
    if login := re.search(r"(\S+@\S+\w).*\b(\d{4})\b", text):
        return call("log_in", email=login[1], code=login[2])
    if "cancel" in text.lower() and orders:
        return [call("cancel_order", order_id=order) for order in orders]
    if orders and (amount := re.search(r"\$(\d+(\.\d+)?)", text)):
        return call("refund", order_id=orders[0], amount=float(amount[1]))
    return [call("get_order", order_id=order) for order in orders] or HELP


model = ScriptedModel(next_turn)
