"""A deep agent that delegates payments. Needs `deepagents`.

Sub-agents do not inherit middleware, and the built-in general-purpose one gets all of the main
agent's tools. So give every sub-agent the same guard, and replace the built-in one by its name.
"""

from deepagents import create_deep_agent
from deepagents.middleware.subagents import GENERAL_PURPOSE_SUBAGENT
from payment_tools import POLICY, TOOLS
from scripted_clerk import REQUEST, model, show

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call

# `task` starts a sub-agent. Classify the built-in file tools too, if your agent uses them.
policy = Policy.parse(POLICY.read_text("utf-8").replace("unguarded: [", "unguarded: [task, "))
guard = EvidenceGuard(policy)

delegate = call("task", description="Pay INV-7 and INV-8.", subagent_type="general-purpose")
agent = create_deep_agent(
    ScriptedModel([delegate]),
    tools=TOOLS,
    middleware=[guard],
    subagents=[{**GENERAL_PURPOSE_SUBAGENT, "model": model, "tools": TOOLS, "middleware": [guard]}],
)
agent.invoke(REQUEST)

show(guard)
