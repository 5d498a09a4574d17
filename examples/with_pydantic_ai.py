"""Pydantic AI: three parallel payments of 60, on a limit of 100. Needs the extra `pydantic-ai`."""

from uuid import uuid4

from budget_tools import PAID, POLICY, TOOLS
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from episem_guard.pydantic_ai import GuardCapability


def scripted(messages, info):
    """Stands in for a language model. To use a real one, give `Agent` its name."""
    if len(messages) > 1:
        return ModelResponse([TextPart("Done.")])
    payees = ["Ada", "Bo", "Cy"]
    return ModelResponse([ToolCallPart("pay", {"payee": each, "amount": 60}) for each in payees])


guard = GuardCapability(POLICY)
agent = Agent(FunctionModel(scripted), tools=TOOLS, capabilities=[guard])

thread_id = str(uuid4())
agent.run_sync("Pay Ada, Bo and Cy 60 each.", conversation_id=thread_id)

print("paid:", PAID)
print("receipts:", [receipt.outcome for receipt in guard.receipts(thread_id)])
