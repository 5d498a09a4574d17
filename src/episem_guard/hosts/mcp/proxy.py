"""The MCP server that clients see. Tool calls go to the guard; the rest is passed on."""

import asyncio
import logging
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from mcp import Client, MCPError, types
from mcp.server.context import CallNext
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import (
    PromptsListChanged,
    ResourcesListChanged,
    ResourceUpdated,
    ServerEvent,
    event_to_notification,
)
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from episem_guard.guard.settings import Shared
from episem_guard.hosts.mcp.config import ServerConfig, ServerError
from episem_guard.hosts.mcp.connection import Delivery, Standing
from episem_guard.hosts.mcp.guarded import GuardedServers, error_result
from episem_guard.hosts.mcp.listings import ListKind, name_of, sifted
from episem_guard.hosts.mcp.requester import RequestContext, Requester, Requests
from episem_guard.hosts.mcp.servers import Servers
from episem_guard.hosts.mcp.upstream import Upstream
from episem_guard.hosts.mcp.users import User, only_user, verified_user

logger = logging.getLogger(__name__)

Handler = Callable[[RequestContext, Any], Awaitable[Any]]

_MAX_WATCHED = 100
"""Resources that one session or stream may subscribe to."""
_MAX_STREAMS = 10_000
_OLD_NOT_FOUND = -32002


@dataclass(frozen=True)
class Setup:
    """What a proxy is started with."""

    shared: Shared
    configs: Mapping[str, ServerConfig]
    timeout: float
    context: Mapping[str, Any] = field(default_factory=dict)
    thread_id: str | None = None


@dataclass
class _Session:
    """A client of protocol 2025-11-25 or older, which is sent notices without asking."""

    channel: ServerSession
    watched: dict[str, Upstream] = field(default_factory=dict)
    unwanted: set[str] = field(default_factory=set)


class _Server(Server[Any]):
    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(True, True, True))


class Proxy:
    """`server` can be served at once. Its requests wait until the proxy is `running`."""

    def __init__(self, setup: Setup) -> None:
        self.server = _Server("episem-guard", version=version("episem-guard"))
        self.server.middleware.insert(0, lambda ctx, call_next: self._receive(ctx, call_next))
        self.opening = asyncio.Future[RequestContext]()
        """The first request."""
        self.is_stopping = False
        self._setup, self._requests = setup, Requests()
        self._user = only_user(setup.shared.rulebook.name, setup.context, setup.thread_id)
        self._servers: Servers
        self._guarded: GuardedServers
        self._can_greet, self._is_ready = asyncio.Event(), asyncio.Event()
        self._bus = InMemorySubscriptionBus()
        self._listen = ListenHandler(self._bus, max_subscriptions=_MAX_STREAMS)
        self._sessions: dict[str | None, _Session] = {}

    @asynccontextmanager
    async def running(self, standing: Standing) -> AsyncIterator[None]:
        """Starts the servers. Raises `ServerError`, or `PolicyError` if the policy does not fit."""
        self._servers = servers = Servers(self._setup.configs, self._setup.timeout, standing)
        async with servers.running():
            self._add_handlers()
            if standing.roots:
                # A server may wait for them before it lists its tools, and only a client that
                # has been greeted gives them.
                greeting = asyncio.create_task(standing.roots.wanted.wait())
                greeting.add_done_callback(lambda _: self._can_greet.set())
            await servers.read_tools()
            self._guarded = GuardedServers(self._setup.shared, servers)
            servers.listeners.append(self._announce)
            self._can_greet.set()
            self._is_ready.set()
            try:
                yield
            finally:
                await self._requests.finish(0)

    async def finish(self) -> None:
        """Take no more calls, and give those under way the time that a server may be silent."""
        self.is_stopping = True
        await self._requests.finish(self._setup.timeout)
        self._listen.close()

    async def reload(self) -> None:
        """Read the tools and the policy again. A policy that cannot be used changes nothing."""
        await self._is_ready.wait()
        await self._servers.refresh_tools()
        try:
            await asyncio.to_thread(self._guarded.reload)
        except ValueError as error:
            logger.error("the policy was not reloaded, so the old one stays: %s", error)
            return
        logger.info("the policy was reloaded")
        if self._servers.offering("resources"):
            await self._announce(ResourcesListChanged())
        if self._servers.offering("prompts"):
            await self._announce(PromptsListChanged())

    async def obey_signals(self) -> None:
        """Reloads at each SIGHUP, and returns at SIGTERM or SIGINT."""
        loop, received = asyncio.get_running_loop(), asyncio.Queue[str]()
        if sys.platform != "win32":
            for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
                loop.add_signal_handler(number, received.put_nowait, number.name)
        reloading: asyncio.Task[None] | None = None
        while await received.get() == "SIGHUP":
            reloading = asyncio.create_task(self._reload_after(reloading))

    async def _reload_after(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await asyncio.wait([earlier])
        await self.reload()

    def _add_handlers(self) -> None:
        servers, page = self._servers, types.PaginatedRequestParams
        told = [text for each in servers.all if (text := each.connection.instructions)]
        self.server.instructions = "\n\n".join(told) or None
        self.server.get_tool_input_schema = lambda name: (
            tool.listed.input_schema if (tool := servers.tools.get(name)) else None
        )
        handlers: dict[str, tuple[type[Any], Handler]] = {
            "tools/list": (page, self._list_tools),
            "tools/call": (types.CallToolRequestParams, self._call),
            "subscriptions/listen": (types.SubscriptionsListenRequestParams, self._subscribe_all),
        }
        if servers.offering("prompts"):
            handlers["prompts/list"] = page, self._lister("prompts", types.ListPromptsResult)
            handlers["prompts/get"] = types.GetPromptRequestParams, self._get_prompt
        if servers.offering("resources"):
            templates = self._lister("resource_templates", types.ListResourceTemplatesResult)
            handlers["resources/list"] = page, self._lister("resources", types.ListResourcesResult)
            handlers["resources/templates/list"] = page, templates
            handlers["resources/read"] = types.ReadResourceRequestParams, self._read_resource
        if any(each.can_watch for each in servers.all):
            handlers["resources/subscribe"] = types.SubscribeRequestParams, self._subscribe
            handlers["resources/unsubscribe"] = types.UnsubscribeRequestParams, self._unsubscribe
        if servers.offering("completions"):
            handlers["completion/complete"] = types.CompleteRequestParams, self._complete
        for method, (params, handler) in handlers.items():
            self.server.add_request_handler(method, params, handler)

    async def _receive(self, context: RequestContext, handle: CallNext) -> Any:
        """Every message passes through here."""
        if context.request_id is None:
            await handle(context)
            return await self._hear(context)
        if context.method != "ping" and not self._is_ready.is_set():
            if not self.opening.done():
                self.opening.set_result(context)
            is_greeting = context.method in ("initialize", "server/discover")
            await (self._can_greet if is_greeting else self._is_ready).wait()
        if context.method.endswith("/list") and (context.params or {}).get("cursor"):
            raise MCPError(types.INVALID_PARAMS, "Invalid cursor: each list has only one page.")
        try:
            return await handle(context)
        except ServerError as error:
            # The SDK would replace the message with "Internal server error".
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        except MCPError as error:
            if error.code == _OLD_NOT_FOUND and _is_modern(context):
                raise MCPError(types.INVALID_PARAMS, error.message, error.data) from None
            raise

    async def _hear(self, context: RequestContext) -> None:
        if _is_modern(context) or not self._can_greet.is_set():
            return
        key, roots = _session_key(context), self._servers.standing.roots
        if context.method == "notifications/roots/list_changed" and roots:
            await roots.ask(context.session, self._setup.timeout)
        elif context.method == "notifications/initialized" and key not in self._sessions:
            self._sessions[key] = session = _Session(context.session)
            try:
                if roots:
                    await roots.ask(context.session, self._setup.timeout)
                # The SDK cancels this when the session ends, which it does not otherwise say.
                await asyncio.Future()
            finally:
                del self._sessions[key]
                for uri, server in session.watched.items():
                    server.unwatch(uri)

    def _user_of(self, context: RequestContext) -> User:
        """With tokens, the SDK lets no request this far without a verified one."""
        if context.request is None or "user" not in context.request.scope:
            return self._user
        claims = context.request.user.access_token.claims
        return verified_user(claims, self._setup.context, self._guarded.rulebook.text)

    async def _run(
        self,
        context: RequestContext,
        params: types.InputResponseRequestParams,
        do: Callable[[Requester], Any],
    ) -> Any:
        """For the requests that a server may answer with a question."""
        requester, roots = Requester(self._user_of(context), context, params), None
        if self._servers.standing.roots:
            roots = await self._servers.standing.roots.needed_from(requester)
        if self.is_stopping:
            raise ServerError("The proxy is stopping, so the request was not sent. Try again.")
        return roots or await self._requests.run(requester, params, lambda: do(requester))

    async def _list_tools(self, context: RequestContext, params: object) -> dict[str, Any]:
        await self._servers.refresh_tools()
        listed = types.ListToolsResult(tools=[tool.listed for tool in self._servers.tools.values()])
        page = listed.model_dump(mode="json", by_alias=True, exclude_none=True)
        # A newer server's tool may have a form that this client's protocol does not allow.
        return sifted(context.method, context.protocol_version, page, _leave_out)

    async def _call(self, context: RequestContext, params: types.CallToolRequestParams) -> object:
        servers, name = self._servers, params.name
        if name not in servers.tools:
            await servers.refresh_tools()
        if not (tool := servers.tools.get(name)):
            cause = servers.left_out.get(name)
            return error_result(
                f"{name} was not run: {cause}." if cause else f"Unknown tool: {name}"
            )
        try:
            result = await self._run(
                context, params, lambda c: self._guarded.call(tool, params.arguments or {}, c)
            )
        except ServerError as error:
            return error_result(f"{name}: {error}")
        if not (_is_modern(context) or isinstance(result.structured_content, dict | None)):
            return result.model_copy(update={"structured_content": None})
        return result

    def _lister(self, kind: ListKind, result: type[Any]) -> Handler:
        async def listed(context: RequestContext, params: object) -> Any:
            items, passes = await self._servers.listing(kind), self._guarded.passes
            shown = [
                i
                for i in items
                if passes("prompt" if kind == "prompts" else "resource", name_of(i))
            ]
            return result(**{kind: shown})

        return listed

    async def _get_prompt(
        self, context: RequestContext, params: types.GetPromptRequestParams
    ) -> object:
        self._guarded.require_passing("prompt", params.name)
        server = await self._servers.owner_of_prompt(params.name)
        name = params.name.removeprefix(server.config.prefix)

        def get(client: Client) -> Awaitable[types.GetPromptResult]:
            return client.get_prompt(name, params.arguments)

        return await self._run(context, params, lambda c: server.request(get, Delivery(c)))

    async def _read_resource(
        self, context: RequestContext, params: types.ReadResourceRequestParams
    ) -> object:
        async def read(requester: Requester) -> types.ReadResourceResult:
            failures: list[Exception] = []
            for server in await self._owners(params.uri):
                try:
                    return await server.request(
                        lambda client: client.read_resource(params.uri), Delivery(requester)
                    )
                except (MCPError, ServerError) as error:
                    failures.append(error)
            raise failures[0]

        return await self._run(context, params, read)

    async def _owners(self, uri: str) -> list[Upstream]:
        self._guarded.require_passing("resource", uri)
        return await self._servers.owners_of_resource(uri)

    async def _complete(
        self, context: RequestContext, params: types.CompleteRequestParams
    ) -> object:
        if isinstance(about := params.ref, types.PromptReference):
            self._guarded.require_passing("prompt", about.name)
            server = await self._servers.owner_of_prompt(about.name)
            about = about.model_copy(update={"name": about.name.removeprefix(server.config.prefix)})
        else:
            server, *_ = await self._owners(about.uri)
        if server not in self._servers.offering("completions"):
            return types.CompleteResult(completion=types.Completion(values=[]))
        others = params.context and params.context.arguments
        argument = params.argument.model_dump()
        return await server.request(lambda c: c.complete(about, argument, others or None))

    async def _watch(self, uri: str, count: int) -> Upstream:
        if count > _MAX_WATCHED:
            raise MCPError(types.INVALID_PARAMS, f"Subscribe to at most {_MAX_WATCHED} resources.")
        server, *_ = await self._owners(uri)
        await server.watch(uri)
        return server

    def _session_of(self, context: RequestContext) -> _Session:
        if session := self._sessions.get(_session_key(context)):
            return session
        raise MCPError(types.INVALID_REQUEST, "Send notifications/initialized first.")

    async def _subscribe(
        self, context: RequestContext, params: types.SubscribeRequestParams
    ) -> object:
        session, uri = self._session_of(context), params.uri
        server = await self._watch(uri, len(session.watched) + 1)
        if uri in session.watched:
            server.unwatch(uri)
        session.watched[uri] = server
        session.unwanted.discard(uri)
        return types.EmptyResult()

    async def _unsubscribe(
        self, context: RequestContext, params: types.UnsubscribeRequestParams
    ) -> object:
        session = self._session_of(context)
        if server := session.watched.pop(params.uri, None):
            server.unwatch(params.uri)
        if not self._servers.standing.is_shared:
            session.unwanted.add(params.uri)
        return types.EmptyResult()

    async def _subscribe_all(
        self, context: RequestContext, params: types.SubscriptionsListenRequestParams
    ) -> object:
        uris = params.notifications.resource_subscriptions or ()
        with ExitStack() as watching:
            for uri in uris:
                watching.callback((await self._watch(uri, len(uris))).unwatch, uri)
            return await self._listen(context, params)

    async def _announce(self, event: ServerEvent) -> None:
        """A change to a resource is told to its subscribers, or to the only client there is."""
        sessions = list(self._sessions.values())
        if isinstance(event, ResourceUpdated):
            if not self._guarded.passes("resource", event.uri):
                return
            if self._servers.standing.is_shared:
                sessions = [each for each in sessions if event.uri in each.watched]
            sessions = [each for each in sessions if event.uri not in each.unwanted]
        await self._bus.publish(event)
        notice = event_to_notification(event, {})
        # One client that has stopped reading must not hold up the others, or the server.
        sending = [asyncio.create_task(s.channel.send_notification(notice)) for s in sessions]
        for stuck in (await asyncio.wait(sending, timeout=1))[1] if sending else ():
            stuck.cancel()


def _is_modern(context: RequestContext) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS


def _session_key(context: RequestContext) -> str | None:
    """None on standard input, which has one session."""
    return context.request.headers.get("mcp-session-id") if context.request is not None else None


def _leave_out(name: str, fault: str) -> None:
    logger.warning("'%s' is left out for a client of an older protocol: %s", name, fault)
