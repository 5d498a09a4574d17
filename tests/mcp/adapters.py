"""LangChain tools from an MCP server, through the adapter that this environment has.

The two adapters need different versions of the MCP SDK, so `.ci/run` runs this folder twice.
"""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

SDK = int(version("mcp").split(".")[0])


def script(name, *words):
    """The command that starts one of this folder's servers."""
    return [sys.executable, str(Path(__file__).with_name(name)), *map(str, words)]


@asynccontextmanager
async def langchain_tools(command, **options):
    server = {"transport": "stdio", "command": command[0], "args": command[1:]}
    server["env"] = dict(os.environ)
    if SDK == 1:
        from langchain_mcp_adapters.client import MultiServerMCPClient
        from langchain_mcp_adapters.tools import load_mcp_tools

        async with MultiServerMCPClient({"server": server}, **options).session("server") as session:
            yield await load_mcp_tools(session)
    else:
        from langchain.mcp import MCPAdapter

        async with MCPAdapter({"mcpServers": {"server": server}}) as adapter:
            yield await adapter.list_tools()


@asynccontextmanager
async def shared_langchain_tools(command):
    """For a fixture, which pytest enters in one task and leaves in another."""
    tools, done = asyncio.Future(), asyncio.Event()

    async def hold():
        async with langchain_tools(command) as loaded:
            tools.set_result(loaded)
            await done.wait()

    holding = asyncio.create_task(hold())
    await asyncio.wait([tools, holding], return_when=asyncio.FIRST_COMPLETED)
    yield (tools if tools.done() else holding).result()
    done.set()
    await holding
