"""An MCP server whose tools reply in each of the forms that the protocol has."""

from pydantic import BaseModel

try:
    from mcp.server.mcpserver import MCPServer
except ImportError:  # SDK 1
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("forms", log_level="CRITICAL")


class Account(BaseModel):
    open: bool


@server.tool()
def broken() -> int:
    raise RuntimeError("1000000")


@server.tool()
def get_limit() -> int:
    return 100


@server.tool()
def list_frozen() -> list[str]:
    return ["x"]


@server.tool()
def get_account() -> Account:
    return Account(open=True)


@server.tool()
def pay(amount: float, to: str = "supplier") -> str:
    if amount in (13, 14):
        raise RuntimeError("declined" if amount == 13 else "no answer")
    return "paid"


if __name__ == "__main__":
    server.run("stdio")
