"""Tools from an MCP server over stdio. Needs `langchain-mcp-adapters`."""

import asyncio
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from payment_tools import POLICY
from scripted_clerk import REQUEST, model, show

from episem_guard import EvidenceGuard

SERVER = str(Path(__file__).with_name("mcp_server.py"))


async def main():
    connection = {"transport": "stdio", "command": sys.executable, "args": [SERVER]}
    guard = EvidenceGuard(POLICY)
    async with MultiServerMCPClient({"payments": connection}).session("payments") as session:
        agent = create_agent(model, await load_mcp_tools(session), middleware=[guard])
        await agent.ainvoke(REQUEST)  # MCP tools are async only
    show(guard)


asyncio.run(main())
