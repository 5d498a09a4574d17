"""An MCP server over stdio, with and without read-only hints."""

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("bank", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def balance(account: str) -> dict[str, float]:
    """An account's balance."""
    return {"available": 5.0}


@server.tool(annotations=ToolAnnotations(read_only_hint=False))
def get_cash(account: str, amount: float) -> str:
    """Withdraw money."""
    return "done"


if __name__ == "__main__":
    server.run("stdio")
