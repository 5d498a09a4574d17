"""`EvidenceGuard` on the tools of a real MCP server, through LangChain's adapters."""

import pytest
import pytest_asyncio
from langchain.agents import create_agent

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call
from tests.mcp.adapters import script, shared_langchain_tools

pytestmark = pytest.mark.asyncio(loop_scope="module")

POLICY = """
version: 2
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
  holds:
    schema: {type: array}
    from: [{tool: get_nothing, value: result, complete: true}]
  approvals:
    of: {count: integer}
    schema: {type: array, items: {type: object}}
    from: [{tool: list_approvals, value: result, complete: true}]
  terms:
    of: {beside: string}
    schema: {type: number}
    from: [{tool: get_terms, value: result.limit}]
commits:
  pay:
    KEYS
    rules:
      only: >-
        RULE
"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def receipts_of():
    async def run(rule, *payments, keys=""):
        guard = EvidenceGuard(Policy.parse(POLICY.replace("RULE", rule).replace("KEYS", keys)))
        model = ScriptedModel([call("pay", **arguments) for arguments in payments])
        await create_agent(model, tools, middleware=[guard]).ainvoke({"messages": [("user", "Go")]})
        run.last = guard.receipts()[-1]
        return [(receipt.verdict, receipt.outcome) for receipt in guard.receipts()]

    async with shared_langchain_tools(script("forms_server.py")) as tools:
        yield run


PAID, DENIED, UNKNOWN = ("allow", "executed"), ("deny", "withheld"), ("unknown", "withheld")


async def test_scalars_lists_objects_and_defaults_are_read(receipts_of):
    rule = "args.amount * 2.0 <= limit() && !(args.to in frozen()) && account().open"
    payments = {"amount": 50}, {"amount": 51}, {"amount": 1, "to": "x"}
    assert await receipts_of(rule, *payments) == [PAID, DENIED, DENIED]


async def test_no_reply_is_not_an_empty_list(receipts_of):
    assert await receipts_of("size(holds()) == 0", {"amount": 1}) == [UNKNOWN]


@pytest.mark.parametrize("count", [1, 2])
async def test_a_list_without_an_annotation_is_read(receipts_of, count):
    assert await receipts_of(f"size(approvals({count})) == {count}", {"amount": 1}) == [PAID]


@pytest.mark.parametrize("beside", ["link", "image"])
async def test_json_is_read_beside_another_block(receipts_of, beside):
    rule = f"args.amount <= terms('{beside}')"
    assert await receipts_of(rule, {"amount": 100}, {"amount": 101}) == [PAID, DENIED]


async def test_a_second_text_block_is_named_as_the_cause(receipts_of):
    assert await receipts_of("args.amount <= terms('notice')", {"amount": 1}) == [UNKNOWN]
    assert "several text blocks" in receipts_of.last.missing[0].detail


async def test_text_that_the_server_would_parse_is_not_a_list(receipts_of):
    payments = [{"amount": 1, "approvers": given} for given in ('["ann"]', ["ann", "bo"])]
    assert await receipts_of("size(args.approvers) >= 2", *payments) == [DENIED, PAID]


async def test_an_error_is_in_doubt_whatever_failed_when_says(receipts_of):
    keys = "failed_when: result.startsWith('Error')"
    receipts = await receipts_of("size(history.pay) == 0", {"amount": 14}, {"amount": 1}, keys=keys)
    assert receipts == [("allow", "in_doubt"), DENIED]


async def test_failed_on_error_names_the_error_that_means_nothing_happened(receipts_of):
    keys = "failed_on_error: error.message.contains('declined')"
    receipts = await receipts_of("size(history.pay) == 0", {"amount": 13}, {"amount": 1}, keys=keys)
    assert receipts == [("allow", "failed"), PAID]
