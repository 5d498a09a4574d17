"""`episem-guard proxy` against a proxy that does nothing, and its memory as users come and go."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import sub
from pathlib import Path
from subprocess import DEVNULL

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer
from timing import Row, compare

from episem_guard.policy.shipped import shipped_policy

sys.path.append(str(Path(__file__).parents[1] / "faults"))
from listening import PROXY, Issuer, Listener, client_of, http_client, listening_proxy

SERVER = [sys.executable, __file__]
POLICY = str(shipped_policy("payments"))
GUARDED = [*PROXY, POLICY, "--journal", "memory://", "--", *SERVER]
BARE = [sys.executable, str(Path(__file__).with_name("pass_through.py"))]


def measure() -> Iterator[Row]:
    yield from on_standard_input()
    yield from listening()
    yield from memory()


def on_standard_input() -> Iterator[Row]:
    for mode in ("legacy", "auto"):
        commands = GUARDED, [*BARE, mode, *SERVER]
        with start_blocking_portal() as loop, ExitStack() as stack:
            clients = [
                stack.enter_context(loop.wrap_async_context_manager(_client(command, mode)))
                for command in commands
            ]
            name = f"25 proxied reads, against a pass-through ({clients[0].protocol_version})"
            sides = (partial(loop.call, _read, client) for client in clients)
            row = compare(name, *sides, rounds=41, goal=1.25)
        yield row


def listening() -> Iterator[Row]:
    """Only the guarded proxy checks a token with each request."""
    with _team_server() as (issuer, guarded), Listener(*BARE, "{port}", *SERVER) as bare:
        for mode in ("legacy", "auto"):
            with start_blocking_portal() as loop, ExitStack() as stack:
                opened = (client_of(p.url, issuer.token("al"), mode=mode) for p in (guarded, bare))
                clients = [stack.enter_context(loop.wrap_async_context_manager(c)) for c in opened]
                name = (
                    f"25 reads, listening, against a pass-through ({clients[0].protocol_version})"
                )
                sides = (partial(loop.call, _read, client) for client in clients)
                before = _processor_times(guarded, bare)
                row = compare(name, *sides, rounds=41, goal=1.25)
                spent = map(sub, _processor_times(guarded, bare), before)
                both_clients, ours, theirs, our_server, their_server = spent
            yield row
            whole = ours + our_server + both_clients / 2, theirs + their_server + both_clients / 2
            yield _in_seconds("Processor time of client, proxy and server", *whole, 1.25)
            yield _in_seconds("Processor time of the proxy alone", ours, theirs)


def memory(users: int = 10_000) -> Iterator[Row]:
    """Each user reads, and is refused a payment. One in ten leaves an older session open."""

    async def visit(number: int) -> None:
        token = issuer.token(f"user-{number}")
        if number % 10 == 0:
            await _abandon_a_session(proxy.url, token)
        async with client_of(proxy.url, token, mode="2026-07-28") as client:
            await client.call_tool("get_invoice", {"invoice_id": f"INV-{number}"})
            await client.call_tool("pay", {"invoice_id": f"INV-{number}", "amount": 1})

    async def crowd(numbers: range) -> None:
        async def one_by_one() -> None:
            for number in waiting:
                await visit(number)

        waiting = iter(numbers)
        await asyncio.gather(*(one_by_one() for _ in range(8)))

    sizes = []
    with _team_server() as (issuer, proxy):
        for numbers in (range(users // 10), range(users // 10, users)):
            asyncio.run(crowd(numbers))
            pages = int(Path(f"/proc/{proxy.process.pid}/statm").read_text().split()[1])
            sizes.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
    name = f"A listening proxy's memory after {users:,} users, against {users // 10:,}"
    yield Row(name, f"{sizes[1]:.0f} MiB against {sizes[0]:.0f} MiB", sizes[1] / sizes[0], 1.2)


@contextmanager
def _team_server() -> Iterator[tuple[Issuer, Listener]]:
    with tempfile.TemporaryDirectory() as folder:
        issuer = Issuer(Path(folder, "keys.json"))
        words = POLICY, "--journal", f"sqlite:///{folder}/journal.db", *issuer.options
        with listening_proxy(*words, "--", *SERVER, stderr=DEVNULL) as proxy:
            yield issuer, proxy


async def _abandon_a_session(url: str, token: str) -> None:
    opening = {"protocolVersion": "2025-11-25", "capabilities": {}}
    opening["clientInfo"] = {"name": "bench", "version": "1"}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": opening}
    async with http_client(token) as http:
        (await http.post(url, json=request)).raise_for_status()


def _processor_times(*proxies: Listener) -> list[float]:
    """Of this process, of each proxy, and of each proxy's server."""
    ids = [proxy.process.pid for proxy in proxies]
    servers = [int(Path(f"/proc/{each}/task/{each}/children").read_text()) for each in ids]
    stats = (Path(f"/proc/{each}/stat").read_text() for each in (os.getpid(), *ids, *servers))
    ticks = (sum(map(int, stat.rpartition(")")[2].split()[11:13])) for stat in stats)
    return [each / os.sysconf("SC_CLK_TCK") for each in ticks]


def _in_seconds(name: str, ours: float, theirs: float, goal: float | None = None) -> Row:
    return Row(name, f"{ours:.2f} s against {theirs:.2f} s", ours / theirs, goal)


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
