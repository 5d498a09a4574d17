"""Without `audit`, no tool supplies the limit, so the guard pauses for a person."""

from uuid import uuid4

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from payment_tools import POLICY, TOOLS, audit
from scripted_clerk import REQUEST, model, show

from episem_guard import EvidenceGuard

guard = EvidenceGuard(POLICY, on_unknown="ask")
tools = [tool for tool in TOOLS if tool is not audit]
agent = create_agent(model, tools, middleware=[guard], checkpointer=InMemorySaver())
config = {"configurable": {"thread_id": uuid4().hex}}

state = agent.invoke(REQUEST, config)
for answer in ("reject", "approve"):  # your approval UI goes here
    (action,) = state["__interrupt__"][0].value["action_requests"]
    print(action["args"], action["description"], f"> {answer}\n", sep="\n")
    state = agent.invoke(Command(resume={"decisions": [{"type": answer}]}), config)

show(guard)
