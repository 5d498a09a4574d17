"""Runs a proxy for one client, on this process's standard input and output."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from threading import Thread
from typing import Any, TextIO

import anyio
from mcp import types
from mcp.server.runner import serve_dual_era_loop
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from episem_guard.hosts.mcp.connection import APPS, Standing
from episem_guard.hosts.mcp.proxy import Proxy, Setup
from episem_guard.hosts.mcp.requester import RequestContext
from episem_guard.hosts.mcp.roots import Roots

_FLUSH = 0.2
"""Seconds for the last results to be written."""


async def serve(setup: Setup) -> None:
    """Until the client hangs up, or a signal says to stop."""
    proxy, lines = Proxy(setup), asyncio.Queue[str | None]()
    reading = Thread(target=_read, args=(asyncio.get_running_loop(), lines), daemon=True)
    reading.start()

    async def stop_when_told() -> None:
        await proxy.obey_signals()
        await proxy.finish()
        await asyncio.sleep(_FLUSH)
        lines.put_nowait(None)

    async def talk() -> None:
        incoming: Any = _until_none(lines)
        async with stdio_server(incoming, _Lines(_claim_stdout())) as streams:
            await serve_dual_era_loop(proxy.server, *streams, lifespan_state=None)

    stopping, talking = asyncio.create_task(stop_when_told()), asyncio.create_task(talk())
    try:
        await attend(proxy, setup, talking)
    finally:
        stopping.cancel()
        lines.put_nowait(None)
        await talking


async def attend(proxy: Proxy, setup: Setup, talking: asyncio.Task[None]) -> None:
    """Runs the servers for as long as the client is `talking`, as the kind of client that it is."""
    either: list[asyncio.Future[Any]] = [proxy.opening, talking]
    await asyncio.wait(either, timeout=1, return_when=asyncio.FIRST_COMPLETED)
    if not proxy.opening.done():
        # A person who tries the command sends nothing, and wants to know whether it works.
        able = Standing(
            False, types.ElicitationCapability(), Roots(types.ListRootsResult(roots=[]))
        )
        async with Proxy(setup).running(able):
            pass
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if proxy.opening.done():
        async with proxy.running(_standing_of(proxy.opening.result())):
            await asyncio.wait([talking])


def _standing_of(opening: RequestContext) -> Standing:
    declared = opening.session.client_capabilities
    is_modern = declared is not None
    with suppress(ValidationError):
        given = (opening.params or {}).get("capabilities")
        declared = declared or types.ClientCapabilities.model_validate(given)
    if declared is None:
        return Standing()
    roots = Roots() if declared.roots else None
    return Standing(is_modern, declared.elicitation, roots, (declared.extensions or {}).get(APPS))


class _Lines(anyio.AsyncFile[str]):
    async def flush(self) -> None:
        """Each line was flushed as it was written, which saves a second trip to a thread."""


def _claim_stdout() -> TextIO:
    """The only way left to standard output. Whatever else is printed goes to standard error."""
    protocol = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    return protocol


def _read(loop: asyncio.AbstractEventLoop, lines: asyncio.Queue[str | None]) -> None:
    """The SDK's own reader could not be left while it waits for a line."""
    with suppress(RuntimeError):  # The loop has closed.
        try:
            for line in os.fdopen(0, encoding="utf-8-sig", errors="replace", closefd=False):
                loop.call_soon_threadsafe(lines.put_nowait, line)
        finally:
            loop.call_soon_threadsafe(lines.put_nowait, None)


async def _until_none(lines: asyncio.Queue[str | None]) -> AsyncIterator[str]:
    while (line := await lines.get()) is not None:
        yield line
