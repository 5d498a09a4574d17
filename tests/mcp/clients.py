"""Clients of a real `episem-guard proxy` process, from whichever MCP SDK this environment has."""

import os
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from mcp import ClientSession, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from tests.mcp.adapters import SDK

PROTOCOLS = ["2025-11-25", "2026-07-28"][:SDK]
# The proxy needs SDK 2, so the environment with SDK 1 is told where one is.
PROXY = [os.environ.get("EPISEM_TEST_PROXY") or str(Path(sys.executable).with_name("episem-guard"))]
PROXY += ["proxy"]


@asynccontextmanager
async def client_of(command, protocol=PROTOCOLS[-1], **callbacks):
    """`command` starts the proxy, or is the address of one that listens."""
    if isinstance(command, str):
        transport = streamable_http_client(command)
    else:
        words = list(map(str, command))
        server = StdioServerParameters(command=words[0], args=words[1:], env=dict(os.environ))
        transport = stdio_client(server, sys.__stderr__)
    if SDK == 1:
        async with transport as streams, ClientSession(*streams[:2], **callbacks) as session:
            await session.initialize()
            yield session
    else:
        from mcp import Client

        mode = "auto" if protocol >= "2026" else "legacy"
        async with Client(transport, mode=mode, cache=None, **callbacks) as client:
            assert client.protocol_version == protocol
            yield client


def wire(result):
    """The SDKs name their attributes differently, but agree on what is sent."""
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


async def said(client, tool, /, **arguments):
    """A tool's text, marked if it is an error result."""
    result = wire(await client.call_tool(tool, arguments))
    return "ERROR " * result["isError"] + "".join(block["text"] for block in result["content"])


YES = {"approve": True}


class Person:
    """Answers questions from a list: an action, or the content of an accepted form."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.asked = []

    async def __call__(self, context, params):
        self.asked.append(params.message)
        answer = self.answers.pop(0)
        if isinstance(answer, str):
            return types.ElicitResult(action=answer)
        return types.ElicitResult(action="accept", content=answer)


async def until(is_so):
    with anyio.fail_after(90):
        while not is_so():  # noqa: ASYNC110 (what is awaited happens in another process)
            await anyio.sleep(0.02)


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
