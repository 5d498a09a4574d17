"""Undeclared lists and errors, from a real server through a real adapter."""

from langchain.agents import create_agent

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call
from tests.mcp.adapters import langchain_tools, script

POLICY = """
version: 2
name: loose
facts:
  holds:
    of: {table: string}
    schema: {type: array, items: {required: [id]}}
    from:
      - tool: list_holds
        value: result
        complete: true
        on_error: {when: "error.message.endsWith('no such table')", value: "[]"}
commits:
  clear:
    rules: {few: size(holds(args.table)) < 2}
  pay:
    failed_when: result.startsWith('Error')
    failed_on_error: error.type == 'tool_error' && error.message.endsWith('declined')
    rules: {once: size(history.pay) == 0}
"""
EXPECTED = [
    (call("clear", table="none"), "unknown", "withheld", ["omitted"]),
    (call("clear", table="one"), "allow", "executed", []),
    (call("clear", table="two"), "deny", "withheld", []),
    (call("clear", table="absent"), "allow", "executed", []),
    (call("clear", table="broken"), "unknown", "withheld", ["failed"]),
    (call("pay", amount=500), "allow", "failed", []),
    (call("pay", amount=5), "allow", "in_doubt", []),
    (call("pay", amount=5), "deny", "withheld", []),
]


async def test_nothing_is_no_list_and_an_error_is_only_what_the_policy_says():
    guard, calls = EvidenceGuard(Policy.parse(POLICY)), [row[0] for row in EXPECTED]
    async with langchain_tools(script("loose_server.py")) as tools:
        agent = create_agent(ScriptedModel(calls), tools, middleware=[guard])
        await agent.ainvoke({"messages": [("user", "Go on.")]})
    seen = [(r.verdict, r.outcome, [m.reason for m in r.missing]) for r in guard.receipts()]
    assert seen == [row[1:] for row in EXPECTED]
