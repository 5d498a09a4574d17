"""Runs a proxy on this process's standard input and output."""

import json
import os
import signal
from collections.abc import Callable, Mapping
from io import BufferedReader, TextIOWrapper
from threading import Thread
from typing import Any, TextIO

import anyio
from mcp.server.stdio import stdio_server
from mcp.types import CLIENT_CAPABILITIES_META_KEY

from episem_guard.hosts.mcp.config import ServerConfig
from episem_guard.hosts.mcp.proxy import CallTool, Proxy
from episem_guard.hosts.mcp.servers import Servers, connect


def _claim_stdout() -> TextIO:
    """The only way left to standard output. Whatever else is printed goes to standard error."""
    protocol = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    return protocol


async def serve(
    configs: Mapping[str, ServerConfig],
    silence: float,
    tool_caller: Callable[[Servers], CallTool],
) -> None:
    stdin, stdout = os.fdopen(0, "rb", closefd=False), _claim_stdout()
    # A server behaves differently for each protocol, and for a client that cannot ask its user.
    # So the servers start once the client has shown which kind it is.
    handshake, can_ask = _kind_of_client(_opening(stdin))
    async with connect(configs, silence, handshake=handshake, can_ask=can_ask) as servers:
        proxy = Proxy(servers, tool_caller(servers))
        lines = anyio.wrap_file(TextIOWrapper(stdin, encoding="utf-8", errors="replace"))
        async with stdio_server(lines, anyio.wrap_file(stdout)) as streams:
            await proxy.serve(*streams)
        # A client that has hung up soon insists, which would orphan a server that is slow to end.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _opening(stdin: BufferedReader) -> bytes:
    """The client's first bytes, left unread. A person who tries the command sends none."""
    seen: list[bytes] = []
    looking = Thread(target=lambda: seen.append(stdin.peek()), daemon=True)
    looking.start()
    looking.join(1)
    return b"".join(seen)


def _kind_of_client(opening: bytes) -> tuple[bool, bool]:
    try:
        request: Any = json.loads(opening.partition(b"\n")[0])
        if request["method"] == "initialize":
            return True, "elicitation" in request["params"]["capabilities"]
        return False, "elicitation" in request["params"]["_meta"][CLIENT_CAPABILITIES_META_KEY]
    except (ValueError, LookupError, TypeError):
        return True, True
