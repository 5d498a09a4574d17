"""The payment tools as an MCP server, for `mcp_tools.py`."""

from mcp.server.fastmcp import FastMCP
from payment_tools import TOOLS

server = FastMCP("payments", log_level="WARNING")
for tool in TOOLS:
    server.add_tool(tool.func)
server.run("stdio")
