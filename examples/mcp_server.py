"""The payment tools as an MCP server, for `mcp_tools.py`."""

from mcp.server.mcpserver import MCPServer
from payment_tools import TOOLS

server = MCPServer("payments", log_level="WARNING")
for tool in TOOLS:
    server.add_tool(tool.func)
server.run("stdio")
