"""The wire to one server: a process of its own, streamable HTTP, or the older SSE."""

import codecs
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Self

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from episem_guard.hosts.mcp.config import ServerConfig

_ESCAPE = re.compile(
    rb"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<half>\\u[dD][89a-fA-F][0-9a-fA-F]{2})"
)
_MENDED_UTF_8 = "episem_mended_utf_8"


@asynccontextmanager
async def opened(
    config: ServerConfig, seconds: float, on_response: Callable[[httpx2.Response], Awaitable[None]]
) -> AsyncIterator[tuple[Any, Any]]:
    """The streams of messages from and to the server. It has `seconds` to accept a connection."""

    def http_client(*_: Any, **__: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={"Accept-Encoding": "identity", **config.headers},
            timeout=httpx2.Timeout(seconds, read=None),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            event_hooks={"response": [on_response, _mend_response]},
        )

    async with AsyncExitStack() as stack:
        transport: Any
        if config.url is None:
            given = config.model_dump(include={"command", "args", "env", "cwd"})
            process = StdioServerParameters(**given, encoding=_MENDED_UTF_8)
            transport = stdio_client(process, sys.__stderr__ or sys.stderr)
        elif config.is_sse:
            transport = sse_client(
                config.url, httpx_client_factory=http_client, max_sse_event_size=None
            )
        else:
            transport = streamable_http_client(
                config.url,
                http_client=await stack.enter_async_context(http_client()),
                keep_open_on_network_error=True,
                max_sse_event_size=None,
            )
        yield await stack.enter_async_context(transport)


class Tap:
    """One of the SDK's streams, which shows each message to `see`, and None at its end."""

    def __init__(self, stream: Any, see: Callable[[Any], None]) -> None:
        self._stream, self._see = stream, see

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def send(self, item: Any) -> None:
        self._see(item)
        await self._stream.send(item)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        item = await anext(self._stream, None)
        self._see(item)
        if item is None:
            raise StopAsyncIteration
        return item

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()


class _Mender:
    """Turns half of a surrogate pair into U+FFFD, a line at a time.

    A JavaScript server that cuts text inside an emoji sends one. That is valid JSON, but the SDK
    would lose the whole message.
    """

    def __init__(self) -> None:
        self._pending: list[bytes] = []

    def feed(self, chunk: bytes, is_last: bool = False) -> bytes:
        end = len(chunk) if is_last else max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if not (end or is_last):
            self._pending.append(chunk)
            return b""
        lines, self._pending = b"".join([*self._pending, chunk[:end]]), [chunk[end:]]
        return _ESCAPE.sub(lambda found: rb"\ufffd" if found["half"] else found[0], lines)


class _MendingDecoder(codecs.IncrementalDecoder):
    def __init__(self, errors: str = "strict") -> None:
        super().__init__(errors)
        self._mender = _Mender()

    def decode(self, input: Any, final: bool = False) -> str:
        return self._mender.feed(bytes(input), final).decode("utf-8", self.errors)


class _MendedBody(httpx2.AsyncByteStream):
    def __init__(self, body: Any) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        mender = _Mender()
        async for chunk in self._body:
            yield mender.feed(chunk)
        yield mender.feed(b"", is_last=True)

    async def aclose(self) -> None:
        await self._body.aclose()


async def _mend_response(response: httpx2.Response) -> None:
    if response.headers.get("content-encoding", "identity") == "identity":
        response.stream = _MendedBody(response.stream)


# An encoding is the one place where the SDK lets us see a local server's bytes.
_UTF_8 = codecs.lookup("utf-8")
_CODEC = codecs.CodecInfo(_UTF_8.encode, _UTF_8.decode, incrementaldecoder=_MendingDecoder)
codecs.register({_MENDED_UTF_8: _CODEC}.get)
