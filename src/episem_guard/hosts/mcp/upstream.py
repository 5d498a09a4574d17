"""One server, through all of its restarts and lost sessions."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from mcp import Client, MCPError, types
from mcp.shared.subscriptions import ServerEvent, ToolsListChanged

from episem_guard.hosts.mcp.config import ServerConfig, ServerError
from episem_guard.hosts.mcp.connection import (
    Connection,
    Delivery,
    SessionLostError,
    Standing,
    detached,
)
from episem_guard.hosts.mcp.listings import ListKind, every_page

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

_MAX_RESTARTS, _WITHIN = 5, 300.0


class Upstream:
    def __init__(
        self,
        name: str,
        config: ServerConfig,
        timeout: float,
        standing: Standing,
        announce: Callable[[ServerEvent], Awaitable[None]],
    ) -> None:
        self.name, self.config, self._announce = name, config, announce
        self._new = partial(Connection, name, config, timeout, standing, self._hear)
        self.connection = self._new()
        self.tools: list[types.Tool] = []
        """As the proxy lists them: with the server's prefix, if it has one."""
        self.left_out: dict[str, str] = {}
        """The tools that it has but that cannot be called, each with the reason."""
        self._unclosed: set[Connection] = set()
        self._restarting: asyncio.Task[None] | None = None
        self._restarts: deque[float] = deque(maxlen=_MAX_RESTARTS)
        self._watchers = Counter[str]()
        self._reading = asyncio.Lock()
        self._readings = 0
        self._is_stopped = False

    async def start(self) -> None:
        await self._open(self.connection)

    async def stop(self) -> None:
        self._is_stopped = True
        await asyncio.gather(*(connection.close() for connection in self._unclosed))
        if self._restarting:
            await asyncio.gather(self._restarting, return_exceptions=True)

    @property
    def can_watch(self) -> bool:
        resources = self.connection.capabilities.resources
        return bool(resources and resources.subscribe)

    async def request(
        self, send: Callable[[Client], Awaitable[Result]], delivery: Delivery | None = None
    ) -> Result:
        """A request is sent again only if the server is known not to have processed it."""
        delivery = delivery or Delivery(may_ask=False)
        try:
            return await (await self._connected()).request(send, delivery)
        except SessionLostError:
            if delivery.has_begun:
                raise
        return await (await self._connected()).request(send, delivery)

    async def call_tool(
        self, name: str, arguments: dict[str, Any], delivery: Delivery
    ) -> types.CallToolResult:
        async def progress(progress: float, total: float | None, message: str | None) -> None:
            self.connection.expect_word(delivery)
            if delivery.requester:
                await delivery.requester.progress(progress, total, message)

        own = name.removeprefix(self.config.prefix)
        return await self.request(
            lambda client: client.call_tool(own, arguments, progress_callback=progress), delivery
        )

    async def listing(self, kind: ListKind) -> list[Any]:
        items = await every_page(self.name, kind, self.request)
        return self._prefixed(items) if kind == "prompts" else items

    async def read_tools(self) -> None:
        """Callers that arrive during one reading share the next. A change is announced."""
        begun = self._readings
        async with self._reading:
            if self._readings == begun:
                self._readings += 1
                await self._take_tools(self.request)

    async def _take_tools(self, request: Callable[[Any], Awaitable[Any]]) -> None:
        if self.connection.capabilities.tools is None:
            return
        found, config = await every_page(self.name, "tools", request), self.config
        left_out = {
            name: f"the MCP server '{self.name}' describes it wrongly ({fault})"
            for name, fault in self.connection.malformed.items()
            if all(tool.name != name for tool in found)
        }
        left_out |= {t.name: "it is disabled" for t in found if not config.enables(t.name)}
        tools = self._prefixed([tool for tool in found if tool.name not in left_out])
        left_out = {config.prefix + name: cause for name, cause in left_out.items()}
        if (tools, left_out) != (self.tools, self.left_out):
            self.tools, self.left_out = tools, left_out
            await self._announce(ToolsListChanged())

    def _prefixed(self, items: list[Any]) -> list[Any]:
        return [item.model_copy(update={"name": self.config.prefix + item.name}) for item in items]

    async def watch(self, uri: str) -> None:
        """Changes to this resource are announced, until `unwatch` is called as often."""
        self._watchers[uri] += 1
        try:
            if self.can_watch and self._watchers[uri] == 1:
                await (await self._connected()).watch(uri)
        except BaseException:
            self.unwatch(uri)
            raise

    def unwatch(self, uri: str) -> None:
        self._watchers -= Counter([uri])
        if self.can_watch and not self._watchers[uri]:
            self._ending = detached(self.connection.unwatch(uri))

    async def _hear(self, event: ServerEvent) -> None:
        if not isinstance(event, ToolsListChanged):
            await self._announce(event)
            return
        try:
            await self.read_tools()
        except (ServerError, MCPError) as error:
            logger.warning("%s", error)

    async def _connected(self) -> Connection:
        if self._restarting is None or self._restarting.done():
            if self.connection.is_open:
                return self.connection
            self._restarting = detached(self._restart())
        try:
            await asyncio.shield(self._restarting)
        except (ServerError, MCPError) as error:
            raise ServerError(f"The request was not sent: {error}.") from None
        return self.connection

    async def _restart(self) -> None:
        if self.config.command:
            await self.connection.closed()
            self._count_restart()
        if self._is_stopped:
            raise ServerError("the proxy is stopping")
        logger.info("connecting to the MCP server '%s' again", self.name)
        await self._open(connection := self._new())
        self.connection = connection
        await self._take_tools(lambda send: connection.request(send, Delivery(may_ask=False)))
        for uri in list(self._watchers) if self.can_watch else ():
            with suppress(ServerError, MCPError):
                await connection.watch(uri)

    def _count_restart(self) -> None:
        now = asyncio.get_running_loop().time()
        if len(self._restarts) == _MAX_RESTARTS and (wait := self._restarts[0] + _WITHIN - now) > 0:
            raise ServerError(
                f"the MCP server '{self.name}' has stopped again after {_MAX_RESTARTS} restarts."
                f" Its log may say why. It can be restarted in {wait:.0f} s"
            )
        self._restarts.append(now)

    async def _open(self, connection: Connection) -> None:
        self._unclosed = {each for each in self._unclosed if not each.is_closed} | {connection}
        await connection.open()
