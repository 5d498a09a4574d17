"""A client, the proxy and perhaps a server in one process, joined by memory streams. SDK 2 only."""

import asyncio
from contextlib import asynccontextmanager, nullcontext
from unittest.mock import patch

from mcp import Client, types
from mcp.client._memory import InMemoryTransport
from mcp.server.runner import serve_dual_era_loop
from mcp.shared.memory import create_client_server_memory_streams

from episem_guard.hosts.mcp import stdio, transports
from episem_guard.hosts.mcp.config import ServerConfig
from episem_guard.hosts.mcp.connection import Standing
from episem_guard.hosts.mcp.proxy import Proxy, Setup


@asynccontextmanager
async def proxied(servers, shared, *, kind=Proxy, **client_options):
    """`servers` are `MCPServer`s by name. They speak the older protocol to any client."""
    configs = {name: ServerConfig(command=name) for name in servers}
    proxy = kind(Setup(shared, configs, 60, thread_id="t"))
    running = proxy.running(Standing(elicitation=types.ElicitationCapability()))
    with patch.object(transports, "opened", lambda c, *_: InMemoryTransport(servers[c.command])):
        await running.__aenter__()
    try:
        async with _client_of(proxy, lambda talking: talking, client_options) as client:
            yield client
    finally:
        await running.__aexit__(None, None, None)


def fronting(setup, **client_options):
    """A client of a proxy that starts its servers as it would on standard input."""
    proxy = Proxy(setup)
    return _client_of(proxy, lambda talking: stdio.attend(proxy, setup, talking), client_options)


@asynccontextmanager
async def _client_of(proxy, attend, options):
    async with create_client_server_memory_streams() as (near, far):
        talking = asyncio.create_task(serve_dual_era_loop(proxy.server, *far, lifespan_state=None))
        attending = asyncio.ensure_future(attend(talking))
        attending.add_done_callback(lambda _: talking.cancel())
        try:
            async with Client(nullcontext(near), cache=None, **options) as client:
                yield client
        finally:
            await attending
