"""The connection to one server, which may die, hang, or ask the user something."""

import asyncio
import logging
import math
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar
from urllib.parse import urlsplit
from uuid import uuid4

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectSendStream
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.subscriptions import ServerEvent, event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from episem_guard.hosts.mcp.caller import Caller
from episem_guard.hosts.mcp.config import ServerConfig, ServerError

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

_CALLER: ContextVar[Caller | None] = ContextVar("caller")


class Upstream:
    def __init__(
        self,
        name: str,
        config: ServerConfig,
        timeout: float,
        announce: Callable[["Upstream", ServerEvent], Awaitable[None]],
    ) -> None:
        self.name = name
        self.config = config
        self.client: Client
        self.capabilities = types.ServerCapabilities()
        self._timeout = timeout
        self._announce = announce
        self._requests: dict[anyio.CancelScope, Caller | None] = {}
        """Those under way, each by the scope that ends it if the server stays silent."""
        self._open_questions = 0
        self._running = anyio.CancelScope()
        self._stack = AsyncExitStack()
        self._watched: set[str] = set()
        self._outgoing: object = None
        self._has_ended = False

    async def run(self, ready: asyncio.Future[None], handshake: bool, can_ask: bool) -> None:
        """Connects, and stays connected until `stop`. A failure ends this server alone."""
        try:
            with self._running, anyio.fail_after(self._timeout) as starting:
                async with self._stack:
                    self.client = await self._connect(handshake, can_ask)
                    self.capabilities = self.client.server_capabilities
                    self._relays = await self._stack.enter_async_context(anyio.create_task_group())
                    await self._watch_lists()
                    starting.deadline = math.inf
                    ready.set_result(None)
                    await anyio.sleep_forever()
        except Exception as error:
            failure = ServerError(f"the MCP server '{self.name}' {self._cause(error)}")
            if ready.done():
                logger.error("%s", failure)
            else:
                ready.set_exception(failure)
        finally:
            self._has_ended = True

    def stop(self) -> None:
        self._running.cancel()

    @property
    def can_watch(self) -> bool:
        return bool(self.capabilities.resources and self.capabilities.resources.subscribe)

    @property
    def is_modern(self) -> bool:
        return self.client.protocol_version in MODERN_PROTOCOL_VERSIONS

    def require_alive(self) -> None:
        """Tells a request that was never sent from one that may have run."""
        pipe = self._outgoing
        if self._has_ended or (
            isinstance(pipe, MemoryObjectSendStream) and not pipe.statistics().open_send_streams
        ):
            raise ServerError(
                f"The MCP server '{self.name}' has stopped, so the request was not sent. "
                "Its log may say why. Restart the proxy to start it again."
            )

    async def request(
        self, send: Callable[[Client], Awaitable[Result]], caller: Caller | None = None
    ) -> Result:
        self.require_alive()
        token = _CALLER.set(caller)
        try:
            with anyio.CancelScope(deadline=self._deadline()) as silence:
                self._requests[silence] = caller
                return await send(self.client)
        except (ConnectionClosedError, SessionNotFoundError):
            raise ServerError(
                f"The MCP server '{self.name}' stopped or was cut off before it answered."
            ) from None
        except ValidationError:
            raise ServerError(f"The MCP server '{self.name}' sent a malformed reply.") from None
        finally:
            del self._requests[silence]
            _CALLER.reset(token)
        raise ServerError(
            f"The MCP server '{self.name}' gave no answer and no progress for {self._timeout:g} s, "
            "so the request was cancelled. If it needs longer, raise the proxy's --timeout."
        )

    async def call_tool(
        self, name: str, arguments: dict[str, Any], caller: Caller | None
    ) -> types.CallToolResult:
        """Without a caller it is the guard's own read, of which the client learns nothing."""

        def send(client: Client) -> Awaitable[types.CallToolResult]:
            silence = next(reversed(self._requests))

            async def progress(progress: float, total: float | None, message: str | None) -> None:
                silence.deadline = self._deadline()
                if caller:
                    await caller.progress(progress, total, message)

            return client.call_tool(name, arguments, progress_callback=progress)

        return await self.request(send, caller)

    async def watch(self, uri: str) -> None:
        """From now on, changes to this resource are announced."""
        if uri in self._watched or not self.can_watch:
            return
        if self.is_modern:
            listening = self.client.listen(resource_subscriptions=[uri])
            changes = await self.request(lambda _: self._stack.enter_async_context(listening))
            self._relays.start_soon(self._relay, changes)
        else:
            wanted = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
            await self.request(lambda c: c.session.send_request(wanted, types.EmptyResult))
        self._watched.add(uri)

    def _deadline(self) -> float:
        # A server that waits for a person is not hanging.
        return math.inf if self._open_questions else anyio.current_time() + self._timeout

    async def _connect(self, handshake: bool, can_ask: bool) -> Client:
        client = Client(
            self._transport(),
            mode="legacy" if handshake else "auto",
            elicitation_callback=self._ask if can_ask else None,
            message_handler=self._hear,
            # The guard's reads must be fresh, and the client checks replies for itself.
            cache=None,
            validate_tool_results=False,
        )
        try:
            return await self._stack.enter_async_context(client)
        except Exception as error:
            refusal = _innermost(error)
            if not handshake or type(refusal) is not MCPError:
                raise
        return await self._connect(False, can_ask)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        config = self.config
        async with AsyncExitStack() as stack:
            transport: Any
            if config.url is None:
                given = config.model_dump(include={"command", "args", "env", "cwd"})
                transport = stdio_client(
                    StdioServerParameters(**given), sys.__stderr__ or sys.stderr
                )
            elif config.type == "sse" or urlsplit(config.url).path.rstrip("/").endswith("/sse"):
                transport = sse_client(
                    config.url, config.headers, sse_read_timeout=86400, max_sse_event_size=None
                )
            else:
                limits = httpx2.Timeout(self._timeout, read=None)
                http = httpx2.AsyncClient(headers=config.headers, timeout=limits)
                transport = streamable_http_client(
                    config.url,
                    http_client=await stack.enter_async_context(http),
                    keep_open_on_network_error=True,
                    max_sse_event_size=None,
                )
            incoming, self._outgoing = await stack.enter_async_context(transport)
            yield incoming, self._outgoing

    async def _watch_lists(self) -> None:
        """From 2026-07-28 a server announces changes only when it is asked to."""
        kinds = (self.capabilities.tools, self.capabilities.prompts, self.capabilities.resources)
        if self.is_modern and any(kind and kind.list_changed for kind in kinds):
            listening = self.client.listen(
                tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
            )
            with suppress(MCPError):
                changes = await self._stack.enter_async_context(listening)
                self._relays.start_soon(self._relay, changes)

    async def _relay(self, changes: AsyncIterator[ServerEvent]) -> None:
        try:
            async for event in changes:
                await self._announce(self, event)
        except Exception as error:
            logger.warning("the MCP server '%s' no longer announces changes: %s", self.name, error)

    async def _hear(self, message: types.ServerNotification | Exception) -> None:
        if isinstance(message, types.LoggingMessageNotification):
            logger.info("%s: %s", self.name, message.params.data)
        elif not (isinstance(message, Exception) or self.is_modern):
            params = message.params and message.params.model_dump()
            if event := event_from_wire(message.method, params or None):
                await self._announce(self, event)

    async def _ask(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        # Over stdio an older server does not say which request a question belongs to.
        caller = _CALLER.get(next(filter(None, reversed(self._requests.values())), None))
        if caller is None or not caller.can_ask(params.mode):
            logger.warning("the MCP server '%s' asked a question that nobody can answer", self.name)
            return types.ElicitResult(action="cancel")
        self._wait_for_person(+1)
        try:
            return await caller.ask(uuid4().hex, params)
        finally:
            self._wait_for_person(-1)

    def _wait_for_person(self, change: int) -> None:
        self._open_questions += change
        for silence in self._requests:
            silence.deadline = self._deadline()

    def _cause(self, error: BaseException) -> str:
        error = _innermost(error)
        if isinstance(error, TimeoutError):
            return f"did not answer within {self._timeout:g} s. Check it, or raise --timeout"
        if self.config.url:
            # An HTTP library's message may hold the address, and so a token.
            status = getattr(getattr(error, "response", None), "status_code", None)
            said = error if isinstance(error, MCPError) else status or type(error).__name__
            return f"cannot be reached ({said}). Check its 'url' and 'headers'"
        if isinstance(error, OSError):
            return f"cannot be started ({error}). Give the full path of its command"
        return f"stopped ({error}). Run its command by hand to see why"


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
