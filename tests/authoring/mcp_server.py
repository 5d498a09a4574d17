"""An MCP server over stdio, with and without read-only hints."""

from mcp.server.fastmcp import FastMCP
from mcp.types import ToolAnnotations

server = FastMCP("bank", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def balance(account: str) -> dict[str, float]:
    """An account's balance."""
    return {"available": 5.0}


@server.tool(annotations=ToolAnnotations(readOnlyHint=False))
def get_cash(account: str, amount: float) -> str:
    """Withdraw money."""
    return "done"


if __name__ == "__main__":
    server.run()
