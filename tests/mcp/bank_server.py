"""An MCP server that uses all of the protocol: `bank_server.py LOG [TRANSPORT PORT]`.

It notes in the log what it really did.
"""

import os
import sys
from pathlib import Path

import anyio
from mcp import types
from pydantic import BaseModel

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:  # SDK 1
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("bank", instructions="Pay with care.", log_level="CRITICAL")
balance = 100


def note(line):
    with Path(sys.argv[1]).open("a") as log:
        print(line, file=log)


def is_modern(ctx):
    return getattr(ctx, "protocol_version", "") >= "2026"


@server.tool()
async def get_balance(ctx: Context) -> int:
    await ctx.report_progress(1, 2, "counting")
    await anyio.sleep(0.01)
    return balance


@server.tool()
async def pay(amount: int, ctx: Context, then: str = "answer") -> str:
    global balance
    balance -= amount
    note(f"paid {amount}")
    if then == "raise":
        raise RuntimeError("the line dropped")
    if then == "die":
        os._exit(1)
    if then == "hang":
        try:
            await ctx.report_progress(0, None, "hanging")
            await anyio.sleep_forever()
        finally:
            note("cancelled")
    return "paid"


@server.tool()
def refund(amount: int) -> str:
    note(f"refunded {amount}")
    return "refunded"


class Reference(BaseModel):
    text: str


@server.tool()
async def transfer(amount: int, ctx: Context):
    if not is_modern(ctx):
        answer = await ctx.elicit("Which reference?", Reference)
        reference = answer.action == "accept" and answer.data.text
    elif answer := (ctx.input_responses or {}).get("reference"):
        reference = answer.action == "accept" and answer.content["text"]
    else:
        form = types.ElicitRequestFormParams(
            message="Which reference?", requested_schema=Reference.model_json_schema()
        )
        question = types.ElicitRequest(params=form)
        return types.InputRequiredResult(input_requests={"reference": question})
    if reference:
        note(f"transferred {amount} as {reference}")
    return "transferred" if reference else "not transferred"


@server.tool()
async def upgrade(ctx: Context) -> str:
    server.add_tool(lambda: "tipped", name="tip")
    server.add_tool(lambda: "Hello.", name="greet")
    if is_modern(ctx):
        await ctx.notify_tools_changed()
        await ctx.notify_resource_updated("bank://terms")
    else:
        await ctx.session.send_tool_list_changed()
        await ctx.session.send_resource_updated("bank://terms")
    return "upgraded"


@server.resource("bank://terms")
def terms() -> str:
    return "No refunds."


@server.resource("bank://accounts/{name}")
def account(name: str) -> str:
    return f"The account of {name}."


@server.prompt()
def complain(topic: str) -> str:
    return f"Complain about {topic}."


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=[f"{argument.value}es"])


if __name__ == "__main__":
    if len(sys.argv) == 2:
        server.run("stdio")
    else:
        server.run(sys.argv[2], port=int(sys.argv[3]))
