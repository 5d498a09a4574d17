"""An MCP server whose tools reply in each of the forms that the protocol has."""

from mcp import types
from pydantic import BaseModel

try:
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
except ImportError:  # SDK 1
    from mcp.server.fastmcp import FastMCP as MCPServer
    from mcp.server.fastmcp.exceptions import ToolError

server = MCPServer("forms", log_level="CRITICAL")
LIMIT = types.TextContent(type="text", text='{"limit": 100}')
BESIDE = {
    "notice": types.TextContent(type="text", text="This tool will be retired in May."),
    "link": types.ResourceLink(type="resource_link", name="terms", uri="bank://terms"),
    "image": types.ImageContent.model_validate(
        {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    ),
}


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
def get_nothing():
    return None


@server.tool()
def list_approvals(count: int):
    return [{"by": f"clerk {number}"} for number in range(count)]


@server.tool()
def get_terms(beside: str):
    return [LIMIT, BESIDE[beside]]


@server.tool()
def pay(amount: float, to: str = "supplier", approvers: list[str] = []) -> str:  # noqa: B006
    if amount in (13, 14):
        raise ToolError("declined" if amount == 13 else "no answer")
    return "paid"


if __name__ == "__main__":
    server.run("stdio")
