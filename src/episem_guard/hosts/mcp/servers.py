"""Several servers as one: their lists joined, and each request sent to the server it is for."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcp import MCPError, types
from mcp.shared.subscriptions import ServerEvent, ToolsListChanged
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate

from episem_guard.guard.arguments import ToolSchema
from episem_guard.hosts.mcp.config import ServerConfig, ServerError
from episem_guard.hosts.mcp.connection import Standing
from episem_guard.hosts.mcp.listings import ListKind
from episem_guard.hosts.mcp.upstream import Upstream

logger = logging.getLogger(__name__)

DEFAULT_TIMEOUT = 60.0


@dataclass(frozen=True)
class ServerTool:
    server: Upstream
    listed: types.Tool

    @cached_property
    def schema(self) -> ToolSchema:
        return ToolSchema(self.listed.input_schema, self.listed.output_schema)

    def shows(self, uri: str) -> bool:
        """Whether this is its app, a resource that a server need not list."""
        meta = self.listed.meta or {}
        app = meta.get("ui")
        return uri in (meta.get("ui/resourceUri"), isinstance(app, dict) and app.get("resourceUri"))


class Servers:
    """A server hangs if it says nothing for `timeout` seconds."""

    def __init__(
        self, configs: Mapping[str, ServerConfig], timeout: float, standing: Standing
    ) -> None:
        self.timeout, self.standing = timeout, standing
        self.all = [Upstream(n, c, timeout, standing, self._changed) for n, c in configs.items()]
        self.tools: dict[str, ServerTool] = {}
        self.left_out: dict[str, str] = {}
        """The tools that cannot be called, each with the reason."""
        self.listeners: list[Callable[[ServerEvent], Awaitable[None]]] = []
        self._clashes: list[str] = []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Starts every server, or raises `ServerError`."""
        starts = [asyncio.create_task(server.start()) for server in self.all]
        try:
            await asyncio.gather(*starts)
            yield
        finally:
            await asyncio.gather(*(server.stop() for server in self.all))
            await asyncio.gather(*starts, return_exceptions=True)

    async def read_tools(self) -> None:
        """At the start. Raises `ServerError` unless every server lists tools of its own."""
        for server in self.all:
            try:
                await server.read_tools()
            except MCPError as error:
                cause = f"the MCP server '{server.name}' cannot list its tools: {error}"
                raise ServerError(cause) from None
        for clash in self._clashes:
            raise ServerError(clash)

    async def refresh_tools(self) -> None:
        """A server that does not answer keeps its tools, so that a call can say what is wrong."""
        readings = (server.read_tools() for server in self.all)
        for error in await asyncio.gather(*readings, return_exceptions=True):
            if error is not None:
                logger.warning("%s", error)

    def offering(self, capability: str) -> list[Upstream]:
        return [s for s in self.all if getattr(s.connection.capabilities, capability) is not None]

    async def listing(self, kind: ListKind) -> list[Any]:
        """The `prompts`, `resources` or `resource_templates` of every server that answers."""
        servers = self.offering("prompts" if kind == "prompts" else "resources")
        joined = []
        for server in servers:
            try:
                joined += await server.listing(kind)
            except (ServerError, MCPError) as error:
                if len(servers) == 1:
                    raise
                logger.warning("%s", error)
        return joined

    async def owner_of_prompt(self, name: str) -> Upstream:
        if owner := await self._lister("prompts", {"prompts": lambda each: each.name == name}):
            return owner
        raise MCPError(types.INVALID_PARAMS, f"No server that answers has '{name}'.")

    async def owners_of_resource(self, uri: str) -> list[Upstream]:
        """All that may have it, if none says so: a link in a result need not be listed."""
        tests: dict[ListKind, Callable[[Any], bool]] = {
            "resources": lambda each: each.uri == uri,
            "resource_templates": lambda each: _fits(uri, each.uri_template),
        }
        shower = next((tool.server for tool in self.tools.values() if tool.shows(uri)), None)
        owner = shower or await self._lister("resources", tests)
        return [owner] if owner else self.offering("resources") or self.all

    async def _lister(
        self, capability: str, tests: Mapping[ListKind, Callable[[Any], bool]]
    ) -> Upstream | None:
        servers = self.offering(capability)
        if len(servers) == 1:
            return servers[0]
        for kind, is_wanted in tests.items():
            for server in servers:
                with suppress(ServerError, MCPError):
                    if any(map(is_wanted, await server.listing(kind))):
                        return server
        return None

    async def _changed(self, event: ServerEvent) -> None:
        if isinstance(event, ToolsListChanged):
            self._join_tools()
        for listener in self.listeners:
            await listener(event)

    def _join_tools(self) -> None:
        """A name keeps its first owner."""
        offered = [ServerTool(server, tool) for server in self.all for tool in server.tools]
        owners = {name: tool.server for name, tool in self.tools.items()}
        kept = {t.listed.name: t for t in offered if owners.get(t.listed.name) is t.server}
        tools: dict[str, ServerTool] = {}
        self._clashes = []
        for tool in offered:
            name, server = tool.listed.name, tool.server.name
            if (first := tools.setdefault(name, kept.get(name, tool))) is not tool:
                self._clashes.append(
                    f"the MCP servers '{first.server.name}' and '{server}' both have a tool"
                    f' \'{name}\'. Add "prefix": "{server}_" to one'
                )
        if self.listeners and self._clashes:
            logger.warning("%s", self._clashes[0])
        self.tools = tools
        self.left_out = {
            n: why for s in self.all for n, why in s.left_out.items() if n not in tools
        }


@asynccontextmanager
async def connect(
    configs: Mapping[str, ServerConfig],
    silence: float = DEFAULT_TIMEOUT,
    standing: Standing | None = None,
) -> AsyncIterator[Servers]:
    """Starts every server and reads its tools, or raises `ServerError`."""
    servers = Servers(configs, silence, standing or Standing())
    async with servers.running():
        await servers.read_tools()
        yield servers


def _fits(uri: str, template: str) -> bool:
    try:
        return uri == template or UriTemplate.parse(template).match(uri) is not None
    except InvalidUriTemplate:
        return False
