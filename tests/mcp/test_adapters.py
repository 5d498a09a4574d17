"""`EvidenceGuard` on the tools of a real MCP server."""

from langchain.agents import create_agent

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call
from tests.mcp.adapters import langchain_tools, script

POLICY = """
version: 1
name: mcp
facts:
  limit:
    schema: {type: number}
    from: [{tool: broken, value: result}, {tool: get_limit, value: result}]
  frozen:
    schema: {type: array}
    from: [{tool: list_frozen, value: result, complete: true}]
  account:
    schema: {type: object}
    from: [{tool: get_account, value: result}]
commits:
  pay:
    rules:
      all: args.amount * 2.0 <= limit() && !(args.to in frozen()) && account().open
"""


async def test_scalars_lists_objects_defaults_and_errors_are_read():
    calls = [call("pay", amount=50), call("pay", amount=51), call("pay", amount=1, to="x")]
    calls += [call("pay", amount=14)]
    guard = EvidenceGuard(Policy.parse(POLICY))
    async with langchain_tools(script("forms_server.py")) as tools:
        agent = create_agent(ScriptedModel(calls), tools, middleware=[guard])
        await agent.ainvoke({"messages": [("user", "Pay.")]})
    assert [(r.verdict, r.outcome) for r in guard.receipts()] == [
        ("allow", "executed"),
        ("deny", "withheld"),
        ("deny", "withheld"),
        ("allow", "in_doubt"),
    ]
