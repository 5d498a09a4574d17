"""Tools from an MCP server over stdio. Needs the extra `mcp`."""

import asyncio
from pathlib import Path

from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from payment_tools import POLICY
from scripted_clerk import REQUEST, model, show

from episem_guard import EvidenceGuard


async def main():
    guard = EvidenceGuard(POLICY)
    async with MCPAdapter(Path(__file__).with_name("mcp_server.py")) as server:
        agent = create_agent(model, await server.list_tools(), middleware=[guard])
        await agent.ainvoke(REQUEST)  # MCP tools are async only
    show(guard)


asyncio.run(main())
