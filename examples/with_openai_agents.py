"""OpenAI Agents SDK: three payments of 60, on a limit of 100. Needs the extra `openai-agents`."""

from uuid import uuid4

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from budget_tools import PAID, POLICY, TOOLS

from episem_guard.openai_agents import guard_agent

set_tracing_disabled(True)  # or the SDK would send traces to OpenAI

# A scripted stand-in for a language model. To use a real one, give `Agent` its name.
payments = [
    function_call("pay", {"payee": payee, "amount": 60}, call_id=f"call-{payee}")
    for payee in ["Ada", "Bo", "Cy"]
]
model = ScriptedModel([payments, [assistant_message("Done.")]])

agent = Agent(name="clerk", model=model, tools=[function_tool(each) for each in TOOLS])
agent = guard_agent(agent, POLICY, thread=lambda context: context["thread_id"])

thread_id = str(uuid4())
Runner.run_sync(agent, "Pay Ada, Bo and Cy 60 each.", context={"thread_id": thread_id})

print("paid:", PAID)
print("receipts:", [receipt.outcome for receipt in agent.guard.receipts(thread_id)])
