"""Pydantic AI: three parallel payments of 60, on a limit of 100. Needs `pydantic-ai-slim`."""

from budget_tools import PAID, POLICY, TOOLS
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset, WrapperToolset

from episem_guard import Guard

guard = Guard(POLICY, tools=TOOLS)


class Guarded(WrapperToolset):
    """Pydantic AI describes the tools to the model, and the guard runs them."""

    async def call_tool(self, name, tool_args, ctx, tool):
        chat = guard.conversation(ctx.conversation_id, context=ctx.deps)
        outcome = await chat.acall(name, tool_args, call_id=ctx.tool_call_id)
        return outcome.message


def scripted(messages, info):
    """Stands in for a language model. To use a real one, give `Agent` its name."""
    if len(messages) > 1:
        return ModelResponse([TextPart("Done.")])
    payees = ["Ada", "Bo", "Cy"]
    return ModelResponse([ToolCallPart("pay", {"payee": each, "amount": 60}) for each in payees])


agent = Agent(FunctionModel(scripted), toolsets=[Guarded(FunctionToolset(TOOLS))])
agent.run_sync("Pay Ada, Bo and Cy 60 each.", conversation_id="thread-1")

print("paid:", PAID)
print("receipts:", [receipt.outcome for receipt in guard.receipts()])
