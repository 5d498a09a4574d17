"""The MCP server that the client sees. Tool calls go to `call_tool`; the rest is passed on."""

from collections.abc import Awaitable, Callable, Coroutine
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, event_to_notification

from episem_guard.hosts.mcp.caller import Caller, Context, Requests
from episem_guard.hosts.mcp.config import ServerError
from episem_guard.hosts.mcp.servers import Servers, ServerTool

CallTool = Callable[[ServerTool, dict[str, Any], Caller], Coroutine[Any, Any, types.CallToolResult]]


def error_result(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


class Proxy:
    def __init__(self, servers: Servers, call_tool: CallTool) -> None:
        self._servers = servers
        self._call_tool = call_tool
        self._requests = Requests()
        self._bus = InMemorySubscriptionBus()
        self._listen = ListenHandler(self._bus)
        self._handshaken: ServerSession | None = None
        self._unsubscribed: set[str] = set()
        servers.listeners.append(self._announce)

    async def serve(self, incoming: Any, outgoing: Any) -> None:
        """Serves one client until it hangs up."""
        server = self._server()
        options = server.create_initialization_options(NotificationOptions(True, True, True))
        try:
            await server.run(incoming, outgoing, options)
        finally:
            await self._requests.close()

    def _server(self) -> Server[Any]:
        told = [text for each in self._servers.all if (text := each.client.instructions)]
        server: Server[Any] = Server(
            "episem-guard", version=version("episem-guard"), instructions="\n\n".join(told) or None
        )
        page = types.PaginatedRequestParams
        handlers: dict[str, tuple[type[Any], Callable[[Context, Any], Awaitable[Any]]]] = {
            "tools/list": (page, self._list_tools),
            "tools/call": (types.CallToolRequestParams, self._call),
            "subscriptions/listen": (types.SubscriptionsListenRequestParams, self._subscribe_all),
        }
        if self._servers.offering("prompts"):
            handlers["prompts/list"] = page, self._list_prompts
            handlers["prompts/get"] = types.GetPromptRequestParams, self._get_prompt
        if self._servers.offering("resources"):
            handlers["resources/list"] = page, self._list_resources
            handlers["resources/templates/list"] = page, self._list_templates
            handlers["resources/read"] = types.ReadResourceRequestParams, self._read_resource
        if any(each.can_watch for each in self._servers.all):
            handlers["resources/subscribe"] = types.SubscribeRequestParams, self._subscribe
            handlers["resources/unsubscribe"] = types.UnsubscribeRequestParams, self._unsubscribe
        if self._servers.offering("completions"):
            handlers["completion/complete"] = types.CompleteRequestParams, self._complete
        for method, (params, handler) in handlers.items():
            server.add_request_handler(method, params, _explaining(handler))
        server.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._remember_session
        )
        return server

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        await self._servers.refresh_tools()
        return types.ListToolsResult(tools=[tool.listed for tool in self._servers.tools.values()])

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> object:
        if params.name not in self._servers.tools:
            await self._servers.refresh_tools()
        if not (tool := self._servers.tools.get(params.name)):
            return error_result(f"Unknown tool: {params.name}")
        try:
            return await self._requests.run(
                context,
                params,
                lambda caller: self._call_tool(tool, params.arguments or {}, caller),
            )
        except ServerError as error:
            return error_result(str(error))

    async def _list_prompts(self, context: Context, params: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=await self._servers.listing("prompts"))

    async def _get_prompt(self, context: Context, params: types.GetPromptRequestParams) -> object:
        server = await self._servers.owner_of_prompt(params.name)
        name = params.name.removeprefix(server.config.prefix)
        return await self._requests.run(
            context,
            params,
            lambda caller: server.request(lambda c: c.get_prompt(name, params.arguments), caller),
        )

    async def _list_resources(self, context: Context, params: object) -> types.ListResourcesResult:
        return types.ListResourcesResult(resources=await self._servers.listing("resources"))

    async def _list_templates(self, context: Context, params: object) -> object:
        templates = await self._servers.listing("resource_templates")
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def _read_resource(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> object:
        server = await self._servers.owner_of_resource(params.uri)
        return await self._requests.run(
            context,
            params,
            lambda caller: server.request(lambda c: c.read_resource(params.uri), caller),
        )

    async def _complete(self, context: Context, params: types.CompleteRequestParams) -> object:
        if isinstance(about := params.ref, types.PromptReference):
            server = await self._servers.owner_of_prompt(about.name)
            about = about.model_copy(update={"name": about.name.removeprefix(server.config.prefix)})
        else:
            server = await self._servers.owner_of_resource(about.uri)
        others = params.context and params.context.arguments
        argument = params.argument.model_dump()
        return await server.request(lambda c: c.complete(about, argument, others or None))

    async def _subscribe(self, context: Context, params: types.SubscribeRequestParams) -> object:
        await (await self._servers.owner_of_resource(params.uri)).watch(params.uri)
        self._unsubscribed.discard(params.uri)
        return types.EmptyResult()

    async def _unsubscribe(
        self, context: Context, params: types.UnsubscribeRequestParams
    ) -> object:
        self._unsubscribed.add(params.uri)
        return types.EmptyResult()

    async def _subscribe_all(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> object:
        for uri in params.notifications.resource_subscriptions or ():
            await (await self._servers.owner_of_resource(uri)).watch(uri)
        return await self._listen(context, params)

    async def _remember_session(self, context: Context, params: object) -> None:
        self._handshaken = context.session

    async def _announce(self, event: ServerEvent) -> None:
        if self._handshaken is None:
            await self._bus.publish(event)
        elif not (isinstance(event, ResourceUpdated) and event.uri in self._unsubscribed):
            await self._handshaken.send_notification(event_to_notification(event, {}))


def _explaining(
    handler: Callable[[Context, Any], Awaitable[Any]],
) -> Callable[[Context, Any], Awaitable[Any]]:
    """The SDK would replace the message with "Internal server error"."""

    async def explained(context: Context, params: Any) -> Any:
        try:
            return await handler(context, params)
        except ServerError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None

    return explained
