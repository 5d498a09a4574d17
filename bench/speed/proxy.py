"""A read through `episem-guard proxy`, against the same read through a proxy that does nothing."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer
from timing import Row, compare

from episem_guard.policy.shipped import shipped_policy

SERVER = [sys.executable, __file__]
GUARDED = [str(Path(sys.executable).with_name("episem-guard")), "proxy", "--journal", "memory://"]
BARE = [sys.executable, str(Path(__file__).with_name("pass_through.py"))]


def measure() -> Iterator[Row]:
    for mode in ("legacy", "auto"):
        commands = (
            [*GUARDED, str(shipped_policy("payments")), "--", *SERVER],
            [*BARE, mode, *SERVER],
        )
        with start_blocking_portal() as loop, ExitStack() as stack:
            clients = [
                stack.enter_context(loop.wrap_async_context_manager(_client(command, mode)))
                for command in commands
            ]
            name = f"25 proxied reads, against a pass-through ({clients[0].protocol_version})"
            sides = (partial(loop.call, _read, client) for client in clients)
            row = compare(name, *sides, rounds=41, goal=1.25)
        yield row


def _client(command: list[str], mode: str) -> Client:
    environment = {"PYTHONPATH": os.pathsep.join(sys.path)}
    server = StdioServerParameters(command=command[0], args=command[1:], env=environment)
    return Client(server, mode=mode)


async def _read(client: Client) -> None:
    for number in range(25):
        result = await client.call_tool("get_invoice", {"invoice_id": f"INV-{number}"})
        assert not result.is_error, result


def _serve() -> None:
    """Its read takes no time, which is the worst case for a proxy."""
    server = MCPServer("payments", log_level="ERROR")

    @server.tool()
    async def get_invoice(invoice_id: str) -> dict[str, object]:
        return {"amount": 42_800, "approved": True, "account_id": "ACC-1"}

    @server.tool()
    async def pay(invoice_id: str, amount: float) -> str:
        return "paid"

    server.run()


if __name__ == "__main__":
    _serve()
