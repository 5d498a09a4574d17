"""A client, the proxy and a server in one process, joined by memory streams. It needs SDK 2."""

import asyncio
from contextlib import asynccontextmanager, nullcontext
from unittest.mock import patch

from mcp import Client
from mcp.shared.memory import create_client_server_memory_streams

from episem_guard.hosts.mcp.config import ServerConfig
from episem_guard.hosts.mcp.proxy import Proxy
from episem_guard.hosts.mcp.servers import connect
from episem_guard.hosts.mcp.upstream import Upstream


@asynccontextmanager
async def proxied(servers, tool_caller, *, silence=60, handshake=True, **client_options):
    """`servers` are `MCPServer`s by name. `handshake` picks their protocol, not the client's."""
    configs = {name: ServerConfig(command=name) for name in servers}
    with patch.object(Upstream, "_transport", lambda upstream: servers[upstream.name]):
        connecting = connect(configs, silence, handshake=handshake, can_ask=True)
        connected = await connecting.__aenter__()
    try:
        async with create_client_server_memory_streams() as (near, far):
            serving = asyncio.create_task(Proxy(connected, tool_caller(connected)).serve(*far))
            try:
                async with Client(nullcontext(near), cache=None, **client_options) as client:
                    yield client
            finally:
                await serving
    finally:
        await connecting.__aexit__(None, None, None)
