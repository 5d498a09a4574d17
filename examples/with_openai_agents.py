"""OpenAI Agents SDK: three parallel payments of 60, on a limit of 100. Needs `openai-agents`."""

import json

from agents import Agent, FunctionTool, RunConfig, Runner
from agents.function_schema import function_schema
from agents.testing import ScriptedModel, assistant_message, function_call
from budget_tools import PAID, POLICY, TOOLS

from episem_guard import Guard

guard = Guard(POLICY, tools=TOOLS)


async def through_the_guard(ctx, arguments):
    chat = ctx.context  # the conversation that was given to the runner
    outcome = await chat.acall(ctx.tool_name, json.loads(arguments), call_id=ctx.tool_call_id)
    return outcome.message


def guarded(function):
    """The SDK describes the function to the model, and the guard runs it."""
    schema = function_schema(function)
    return FunctionTool(
        schema.name, schema.description, schema.params_json_schema, through_the_guard
    )


# A scripted stand-in for a language model. To use a real one, give `Agent` its name.
payments = [
    function_call("pay", {"payee": payee, "amount": 60}, call_id=f"call-{payee}")
    for payee in ["Ada", "Bo", "Cy"]
]
model = ScriptedModel([payments, [assistant_message("Done.")]])

agent = Agent(name="clerk", model=model, tools=[guarded(function) for function in TOOLS])
Runner.run_sync(
    agent,
    "Pay Ada, Bo and Cy 60 each.",
    context=guard.conversation("thread-1"),
    run_config=RunConfig(tracing_disabled=True),  # or the SDK would send traces to OpenAI
)

print("paid:", PAID)
print("receipts:", [receipt.outcome for receipt in guard.receipts()])
