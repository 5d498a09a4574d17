"""Several servers as one: their lists joined, and each request sent to the server it is for."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcp import Client, MCPError, types
from mcp.shared.subscriptions import ServerEvent, ToolsListChanged
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

from episem_guard.guard.arguments import ToolSchema
from episem_guard.hosts.mcp.caller import Caller
from episem_guard.hosts.mcp.config import ServerConfig, ServerError
from episem_guard.hosts.mcp.upstream import Upstream

logger = logging.getLogger(__name__)

DEFAULT_TIMEOUT = 60.0


@dataclass(frozen=True)
class ServerTool:
    server: Upstream
    listed: types.Tool
    """As the proxy lists it: with the server's prefix, if it has one."""

    @cached_property
    def schema(self) -> ToolSchema:
        return ToolSchema(self.listed.input_schema, self.listed.output_schema)

    async def call(
        self, arguments: dict[str, Any], caller: Caller | None = None
    ) -> types.CallToolResult:
        name = self.listed.name.removeprefix(self.server.config.prefix)
        return await self.server.call_tool(name, arguments, caller)


class Servers:
    def __init__(self, configs: Mapping[str, ServerConfig], timeout: float) -> None:
        self.all = [Upstream(name, c, timeout, self._changed) for name, c in configs.items()]
        self.tools: dict[str, ServerTool] = {}
        self.listeners: list[Callable[[ServerEvent], Awaitable[None]]] = []

    def offering(self, capability: str) -> list[Upstream]:
        return [each for each in self.all if getattr(each.capabilities, capability) is not None]

    async def refresh_tools(self, only: Upstream | None = None) -> None:
        """A server that does not answer keeps its tools, so that a call can say what is wrong."""
        for server in [only] if only else self.offering("tools"):
            try:
                await self.read_tools(server)
            except (ServerError, MCPError) as error:
                logger.warning("%s", error)

    async def read_tools(self, server: Upstream) -> None:
        listed = await _listing(server, "tools")
        # In place, so that a server's tools keep their order and a name keeps its first owner.
        names = {tool.name for tool in listed}
        tools = {n: t for n, t in self.tools.items() if t.server is not server or n in names}
        clash = None
        for tool in listed:
            if (owner := tools.get(tool.name)) and owner.server is not server:
                clash = f"'{owner.server.name}' and '{server.name}' both have a tool '{tool.name}'"
            else:
                tools[tool.name] = ServerTool(server, tool)
        self.tools = tools
        if clash:
            raise ServerError(f'the MCP servers {clash}. Add "prefix": "{server.name}_" to one')

    async def listing(self, kind: str) -> list[Any]:
        """The `prompts`, `resources` or `resource_templates` of every server that answers."""
        servers = self.offering("prompts" if kind == "prompts" else "resources")
        joined = []
        for server in servers:
            try:
                joined += await _listing(server, kind)
            except (ServerError, MCPError) as error:
                if len(servers) == 1:
                    raise
                logger.warning("%s", error)
        return joined

    async def owner_of_prompt(self, name: str) -> Upstream:
        return await self._owner("prompts", name, {"prompts": lambda each: each.name == name})

    async def owner_of_resource(self, uri: str) -> Upstream:
        tests: dict[str, Callable[[Any], bool]] = {
            "resources": lambda each: each.uri == uri,
            "resource_templates": lambda each: _fits(uri, each.uri_template),
        }
        return await self._owner("resources", uri, tests)

    async def _owner(
        self, capability: str, wanted: str, tests: Mapping[str, Callable[[Any], bool]]
    ) -> Upstream:
        servers = self.offering(capability)
        if len(servers) == 1:
            return servers[0]
        for kind, is_wanted in tests.items():
            for server in servers:
                with suppress(ServerError, MCPError):
                    if any(map(is_wanted, await _listing(server, kind))):
                        return server
        raise MCPError(types.INVALID_PARAMS, f"No server that answers has '{wanted}'.")

    async def _changed(self, server: Upstream, event: ServerEvent) -> None:
        if not self.listeners:
            return
        if isinstance(event, ToolsListChanged):
            await self.refresh_tools(server)
        for listener in self.listeners:
            await listener(event)


@asynccontextmanager
async def connect(
    configs: Mapping[str, ServerConfig],
    silence: float = DEFAULT_TIMEOUT,
    *,
    handshake: bool = True,
    can_ask: bool = False,
) -> AsyncIterator[Servers]:
    """Starts every server and reads its tools, or raises `ServerError`.

    A server hangs if it says nothing for `silence` seconds.
    With `handshake`, a server that speaks both is given protocol 2025-11-25 and not 2026-07-28.
    """
    servers = Servers(configs, silence)
    ready = [asyncio.Future[None]() for _ in servers.all]
    running = [
        asyncio.create_task(server.run(future, handshake, can_ask))
        for server, future in zip(servers.all, ready, strict=True)
    ]
    try:
        await asyncio.gather(*ready)
        for server in servers.offering("tools"):
            try:
                await servers.read_tools(server)
            except (MCPError, ValueError) as error:
                cause = f"the MCP server '{server.name}' cannot list its tools: {error}"
                raise ServerError(cause) from None
        yield servers
    finally:
        for server in servers.all:
            server.stop()
        await asyncio.gather(*running, return_exceptions=True)


async def _listing(server: Upstream, kind: str) -> list[Any]:
    async def every_page(client: Client) -> list[Any]:
        items, cursor = [], None
        while True:
            page = await getattr(client, f"list_{kind}")(cursor=cursor)
            items += getattr(page, kind)
            if not (cursor := page.next_cursor):
                return items

    try:
        items = await server.request(every_page)
    except MCPError as error:
        if error.code != types.METHOD_NOT_FOUND:
            raise
        return []
    if kind in ("tools", "prompts"):
        return [i.model_copy(update={"name": server.config.prefix + i.name}) for i in items]
    return items


def _fits(uri: str, template: str) -> bool:
    try:
        return uri == template or UriTemplate.parse(template).match(uri) is not None
    except InvalidUriTemplate:
        return False
