"""An MCP server whose tools declare no return type, and whose commit acts before it raises."""

try:
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
except ImportError:  # SDK 1
    from mcp.server.fastmcp import FastMCP as MCPServer
    from mcp.server.fastmcp.exceptions import ToolError

server = MCPServer("loose", log_level="CRITICAL")
HOLDS = {"none": None, "one": [{"id": 1}], "two": [{"id": 1}, {"id": 2}]}


@server.tool()
def list_holds(table: str):
    if table not in HOLDS:
        raise ToolError("no such table" if table == "absent" else "the disk is full")
    return HOLDS[table]


@server.tool()
def clear(table: str):
    return "cleared"


@server.tool()
def pay(amount: int):
    raise ToolError("declined" if amount > 100 else "paid, and then lost the connection")


if __name__ == "__main__":
    server.run("stdio")
