"""One line stops the payment that is over the omitted limit, and lets the other through."""

from langchain.agents import create_agent
from payment_tools import POLICY, TOOLS
from scripted_clerk import REQUEST, model, show

from episem_guard import EvidenceGuard

guard = EvidenceGuard(POLICY)
agent = create_agent(model, TOOLS, middleware=[guard])
agent.invoke(REQUEST)

show(guard)
for fact in guard.receipts()[0].facts:
    print(f"  {fact.name} = {fact.value}, from {fact.tool}")
