"""An MCP server over stdio, with and without read-only hints."""

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("bank", log_level="CRITICAL")


class Balance(BaseModel):
    available: float


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def balance(account: str) -> Balance:
    """An account's balance."""
    if account == "closed":
        raise ValueError("no such account")
    return Balance(available=5.0)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def owner(account: str) -> str:
    """Whose account it is."""
    return "Ada"


@server.tool(annotations=ToolAnnotations(read_only_hint=False))
def get_cash(account: str, amount: float) -> str:
    """Withdraw money."""
    raise SystemExit("no test may run this")


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def freeze(account: str) -> str:
    """Freeze an account."""
    return "frozen"


if __name__ == "__main__":
    server.run("stdio")
