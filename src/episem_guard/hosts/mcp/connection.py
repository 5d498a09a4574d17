"""One run of a local server, or one session with a remote one. It may end, hang, or ask."""

import asyncio
import json
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from functools import partial
from http.client import responses
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client import advertise
from mcp.shared.dispatcher import coerce_request_id
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.subscriptions import ServerEvent, ToolsListChanged, event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from episem_guard.hosts.mcp import transports
from episem_guard.hosts.mcp.config import ServerConfig, ServerError
from episem_guard.hosts.mcp.listings import sifted
from episem_guard.hosts.mcp.requester import PATIENCE, Requester
from episem_guard.hosts.mcp.roots import Roots

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

LEAST_LINGER = 5.0
"""Seconds for which an abandoned request may still act. MCP has no word for "I have stopped"."""
APPS = "io.modelcontextprotocol/ui"

_TURNED_AWAY = frozenset({401, 402, 403, 404, 405, 406, 407, 410, 413, 414, 415, 421, 429, 431})
"""HTTP statuses that are given before a tool is reached."""
_DECLINED = frozenset(
    {
        types.METHOD_NOT_FOUND,
        types.URL_ELICITATION_REQUIRED,
        types.MISSING_REQUIRED_CLIENT_CAPABILITY,
        types.UNSUPPORTED_PROTOCOL_VERSION,
        types.HEADER_MISMATCH,
    }
)
"""Errors that the protocol defines as "this request was not processed"."""
_UNSENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_ROOTS_TAKE = 0.25
"""Seconds that a server gets to apply new roots. It never says that it has."""
_LISTEN_AGAIN = 5.0


class SessionLostError(ServerError):
    """The server has forgotten the session, and did not process the request."""


@dataclass(frozen=True)
class Standing:
    """What kind of client the proxy is to its servers, which behave differently for each."""

    is_modern: bool = False
    elicitation: types.ElicitationCapability | None = None
    roots: Roots | None = None
    apps: dict[str, Any] | None = None
    """The client's settings for the extension `APPS`."""
    is_shared: bool = False
    """It stands for several users."""


@dataclass(eq=False)
class Delivery:
    """What becomes of one request to a server."""

    requester: Requester | None = None
    """Who gets its progress and its questions."""
    may_ask: bool = True
    """False for a request that never leads to a question, such as a listing."""
    has_begun: bool = False
    """Whether the server may have acted. False is a promise."""
    lingering: Future[None] | None = None
    """Set if it was given up with no reply. Done once the server is known to have ended it."""
    sent: int = 0
    method: str = ""
    awaited: types.RequestId | None = None
    status: int | None = None
    """The HTTP status with which it was refused."""
    silence: anyio.CancelScope = field(init=False)
    open_questions: int = 0


_DELIVERY: ContextVar[Delivery | None] = ContextVar("delivery", default=None)


def detached(work: Any) -> asyncio.Task[Any]:
    """A task that inherits nothing from the request, and so the user, that happened to start it."""
    return asyncio.create_task(work, context=Context())


class Connection:
    def __init__(
        self,
        name: str,
        config: ServerConfig,
        timeout: float,
        standing: Standing,
        announce: Callable[[ServerEvent], Awaitable[None]],
    ) -> None:
        self.client: Client
        self.capabilities = types.ServerCapabilities()
        self.instructions: str | None = None
        self.is_open = self.is_modern = False
        self.malformed: dict[str, str] = {}
        """The tools that it lists in a form that the protocol forbids, each with the fault."""
        self._name, self._config, self._timeout = name, config, timeout
        self._standing, self._announce = standing, announce
        self._under_way: set[Delivery] = set()
        self._awaited: dict[types.RequestId, Delivery] = {}
        """The requests that have had no reply, until some time after they were given up."""
        self._watches: dict[str | None, asyncio.Task[None]] = {}
        self._running = anyio.CancelScope()
        self._task: asyncio.Task[None]
        self._version = ""
        self._quiet_until = 0.0
        self._last_status: int | None = None

    async def open(self) -> None:
        ready = asyncio.Future[None]()
        self._task = detached(self._run(ready))
        await asyncio.shield(ready)

    async def close(self) -> None:
        self._running.cancel()
        await self.closed()

    @property
    def is_closed(self) -> bool:
        return self._task.done()

    async def closed(self) -> None:
        await asyncio.wait([self._task])

    def retire(self) -> None:
        """Take no more requests, and close once those under way have ended."""
        self.is_open = False
        if not self._under_way:
            self._running.cancel()

    async def _run(self, ready: asyncio.Future[None]) -> None:
        cause = "was stopped as it started"
        try:
            with self._running, anyio.fail_after(self._timeout) as starting:
                async with AsyncExitStack() as stack:
                    self.client = client = await self._connect(stack, self._standing.is_modern)
                    self.capabilities = client.server_capabilities
                    self.instructions = client.instructions
                    self._version = client.protocol_version
                    self.is_modern = self._version in MODERN_PROTOCOL_VERSIONS
                    self.is_open = True
                    await self._watch_lists()
                    starting.deadline = math.inf
                    ready.set_result(None)
                    await anyio.sleep_forever()
        except Exception as error:
            cause = self._cause(error)
            if ready.done():
                logger.error("the MCP server '%s' %s", self._name, cause)
        finally:
            self.is_open = False
            for watch in self._watches.values():
                watch.cancel()
            if not ready.done():
                ready.set_exception(ServerError(f"the MCP server '{self._name}' {cause}"))
            if self._config.command:
                await self._end_lingering()

    async def _end_lingering(self) -> None:
        """The server's process is gone, so nothing that it was asked to do can still happen."""
        for request_id in list(self._awaited):
            if (delivery := self._awaited.pop(request_id, None)) and delivery.lingering:
                await asyncio.to_thread(delivery.lingering.set_result, None)
            elif delivery:
                delivery.awaited = None

    async def _connect(self, stack: AsyncExitStack, is_modern: bool) -> Client:
        standing = self._standing
        client = Client(
            self._transport(),
            mode="auto" if is_modern else "legacy",
            elicitation_callback=self._ask if standing.elicitation else None,
            elicitation_capabilities=standing.elicitation,
            list_roots_callback=self._give_roots if standing.roots else None,
            extensions=None if standing.apps is None else [advertise(APPS, standing.apps)],
            message_handler=self._hear,
            # The guard's reads must be fresh, and it checks replies for itself.
            cache=None,
            validate_tool_results=False,
        )
        try:
            return await stack.enter_async_context(client)
        except Exception as error:
            if is_modern or type(_innermost(error)) is not MCPError:
                raise
        return await self._connect(stack, is_modern=True)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        async with transports.opened(self._config, self._timeout, self._see_response) as streams:
            incoming, outgoing = streams
            yield transports.Tap(incoming, self._see_in), transports.Tap(outgoing, self._see_out)

    async def request(
        self, send: Callable[[Client], Awaitable[Result]], delivery: Delivery
    ) -> Result:
        """Raises the server's own `MCPError`, or a `ServerError` that says what went wrong."""
        self._under_way.add(delivery)
        token, delivery.status = _DELIVERY.set(delivery), None
        try:
            with anyio.CancelScope() as delivery.silence:
                while (pause := self._quiet_until - anyio.current_time()) > 0:  # noqa: ASYNC110
                    await anyio.sleep(pause)
                self.expect_word(delivery)
                if not self.is_open:
                    raise SessionLostError(self._said("has stopped, so the request was not sent"))
                return await send(self.client)
            raise self._failure(None, delivery)
        except MCPError as error:
            if isinstance(error, ConnectionClosedError) and self._config.command:
                await self.closed()
            raise self._failure(error, delivery) from None
        except (ValidationError, RuntimeError):
            raise ServerError(self._said("sent a malformed reply")) from None
        finally:
            _DELIVERY.reset(token)
            self._leave(delivery)

    def expect_word(self, delivery: Delivery) -> None:
        """Start its time afresh. A server that waits for a person is not hanging."""
        patience = PATIENCE if delivery.open_questions else self._timeout
        delivery.silence.deadline = anyio.current_time() + patience

    def _failure(self, error: MCPError | None, delivery: Delivery) -> Exception:
        """Explains a request that has no result, and notes whether it can have acted."""
        status, code = delivery.status, error and error.code
        has_session = not (self.is_modern or self._config.is_sse)
        # Servers on the TypeScript SDK answer 400 for a session that they do not know.
        is_lost = isinstance(error, SessionNotFoundError) or (status == 400 and has_session)
        is_unsent = error is not None and isinstance(error.__cause__, _UNSENT)
        is_declined = type(error) is MCPError and code in _DECLINED and (status or 0) < 500
        if is_lost or is_unsent or is_declined or status in _TURNED_AWAY:
            delivery.sent -= 1
            delivery.has_begun = delivery.sent > 0
            self._stop_awaiting(delivery)
        elif type(error) is MCPError and (status or 0) < 500:
            self._stop_awaiting(delivery)
        effect = "It may have acted" if delivery.has_begun else "It did not act"
        if is_lost:
            self.retire()
            return SessionLostError(self._said(f"refused the session (HTTP {status}). {effect}"))
        if is_unsent:
            return ServerError(self._said("cannot be reached, so the request was not sent"))
        if status and not (self.is_modern and status in (400, 404)):
            fix = ". Check the token in its 'headers'" if status in (401, 403) else ""
            return ServerError(self._said(f"answered {_http(status)}. {effect}{fix}"))
        if isinstance(error, ConnectionClosedError):
            return ServerError(self._said(f"stopped or was cut off before it answered. {effect}"))
        return error or ServerError(
            self._said(
                f"gave no answer and no progress for {self._timeout:g} s, so the request was"
                f" cancelled. {effect}. If it needs longer, raise the proxy's --timeout"
            )
        )

    def _said(self, what: str) -> str:
        return f"The MCP server '{self._name}' {what}."

    def _leave(self, delivery: Delivery) -> None:
        self._under_way.discard(delivery)
        if delivery.awaited is not None:
            delivery.lingering = Future()
            linger = max(self._timeout, LEAST_LINGER)
            asyncio.get_running_loop().call_later(linger, self._stop_awaiting, delivery)
        if not self.is_open:
            self.retire()

    def _stop_awaiting(self, delivery: Delivery) -> None:
        if delivery.awaited is not None:
            self._awaited.pop(delivery.awaited, None)
        delivery.awaited = None

    def _see_out(self, item: Any) -> None:
        delivery = _DELIVERY.get()
        if delivery in self._under_way and isinstance(item.message, types.JSONRPCRequest):
            assert delivery is not None
            self._stop_awaiting(delivery)
            delivery.sent, delivery.has_begun = delivery.sent + 1, True
            delivery.method = item.message.method
            delivery.awaited, delivery.status = item.message.id, None
            self._awaited[item.message.id] = delivery

    def _see_in(self, item: Any) -> None:
        if item is None and self.is_open:
            logger.warning("the MCP server '%s' has stopped. Its log may say why", self._name)
            self.retire()
            if self._config.command:
                self._running.cancel()
        # An error does not count: servers answer a cancellation with one, and go on working.
        message = getattr(item, "message", None)
        if not isinstance(message, types.JSONRPCResponse):
            return
        if delivery := self._awaited.get(coerce_request_id(message.id)):
            self._stop_awaiting(delivery)
            if delivery.lingering:
                loop = asyncio.get_running_loop()
                loop.run_in_executor(None, delivery.lingering.set_result, None)
            # Not in a middleware of the client, which would slow every call.
            message.result = sifted(
                delivery.method, self._version, message.result, partial(self._leave_out, delivery)
            )

    def _leave_out(self, delivery: Delivery, name: str, fault: str) -> None:
        logger.warning("'%s' of the MCP server '%s' is left out: %s", name, self._name, fault)
        if delivery.method == "tools/list":
            self.malformed[name] = fault

    async def _see_response(self, response: httpx2.Response) -> None:
        """The SDK does not say which status a request was refused with."""
        if not response.is_error or response.request.method != "POST":
            return
        self._last_status, delivery = response.status_code, _DELIVERY.get()
        sent = json.loads(response.request.content)
        if delivery and "method" in sent and sent.get("id") == delivery.awaited is not None:
            delivery.status = response.status_code
        if self._config.is_sse and self.is_open:
            # That transport sends nothing more, and would leave the request waiting.
            self.retire()
            if delivery:
                delivery.silence.cancel()

    async def watch(self, uri: str) -> None:
        """From now on, changes to this resource are announced."""
        if self.is_modern:
            await self._listen(uri, resource_subscriptions=[uri])
        else:
            await self._tell(types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri)))

    async def unwatch(self, uri: str) -> None:
        if watch := self._watches.pop(uri, None):
            watch.cancel()
        elif self.is_open and not self.is_modern:
            with suppress(ServerError, MCPError):
                about = types.UnsubscribeRequestParams(uri=uri)
                await self._tell(types.UnsubscribeRequest(params=about))

    async def _tell(self, request: types.ClientRequest) -> None:
        await self.request(
            lambda c: c.session.send_request(request, types.EmptyResult), Delivery(may_ask=False)
        )

    async def _watch_lists(self) -> None:
        """From 2026-07-28 a server announces changes only when it is asked to."""
        kinds = (self.capabilities.tools, self.capabilities.prompts, self.capabilities.resources)
        if self.is_modern and any(kind and kind.list_changed for kind in kinds):
            await self._listen(
                None,
                tools_list_changed=True,
                prompts_list_changed=True,
                resources_list_changed=True,
            )

    async def _listen(self, key: str | None, **wanted: Any) -> None:
        """Returns once the server has answered. A stream that breaks is opened again."""
        answered = asyncio.Event()

        async def relay() -> None:
            while True:
                try:
                    async with self.client.listen(**wanted) as changes:
                        if answered.is_set() and key is None:
                            await self._announce(ToolsListChanged())
                        answered.set()
                        async for event in changes:
                            await self._announce(event)
                except Exception as error:
                    logger.debug("the MCP server '%s' announces no changes: %s", self._name, error)
                answered.set()
                await asyncio.sleep(_LISTEN_AGAIN)

        if key not in self._watches:
            self._watches[key] = detached(relay())
            with anyio.move_on_after(min(self._timeout / 2, _LISTEN_AGAIN)):
                await answered.wait()

    async def _hear(self, message: types.ServerNotification | Exception) -> None:
        if isinstance(message, types.LoggingMessageNotification):
            logger.info("%s: %s", self._name, message.params.data)
        elif not (isinstance(message, Exception) or self.is_modern):
            params = message.params and message.params.model_dump()
            if event := event_from_wire(message.method, params or None):
                await self._announce(event)

    async def _ask(self, context: Any, params: types.ElicitRequestParams) -> types.ElicitResult:
        askers = self._askers()
        requesters = [
            each.requester for each in askers if each.requester and each in self._under_way
        ]
        is_clear = (
            len(requesters) == len(askers) and len({c.user.thread_id for c in requesters}) == 1
        )
        if not (is_clear and requesters[-1].can_ask(params.mode)):
            logger.warning(
                "the MCP server '%s' asked a question that nobody can answer, or that could be"
                " meant for more than one user",
                self._name,
            )
            return types.ElicitResult(action="cancel")
        self._count_question(askers, +1)
        try:
            return await requesters[-1].ask(params)
        finally:
            self._count_question(askers, -1)

    def _askers(self) -> list[Delivery]:
        """The requests that a question may belong to. Over stdio an older server does not say."""
        if delivery := _DELIVERY.get():
            return [delivery]
        return [
            each
            for each in self._awaited.values()
            if each.may_ask and (self._standing.is_shared or each in self._under_way)
        ]

    def _count_question(self, deliveries: list[Delivery], change: int) -> None:
        for delivery in deliveries:
            delivery.open_questions += change
            self.expect_word(delivery)

    async def _give_roots(self, context: Any) -> types.ListRootsResult | types.ErrorData:
        assert self._standing.roots is not None
        roots = await self._standing.roots.given_to(self._roots_changed)
        if _DELIVERY.get() is None:
            self._quiet_until = anyio.current_time() + _ROOTS_TAKE
        return roots

    async def _roots_changed(self) -> None:
        if self.is_open and not self.is_modern:
            self._quiet_until = anyio.current_time() + _ROOTS_TAKE
            await self.client.session.send_notification(types.RootsListChangedNotification())

    def _cause(self, error: BaseException) -> str:
        error = _innermost(error)
        if isinstance(error, TimeoutError):
            return f"did not answer within {self._timeout:g} s. Check it, or raise --timeout"
        if self._config.url:
            # An HTTP library's message may hold the address, and so a token.
            refusal = getattr(error, "response", None)
            status = getattr(refusal, "status_code", self._last_status)
            said = error if isinstance(error, MCPError) else type(error).__name__
            fix = "Check its 'url', 'type' and 'headers'"
            return f"cannot be reached ({_http(status) if status else said}). {fix}"
        if isinstance(error, OSError):
            return f"cannot be started ({error}). Give the full path of its command"
        return f"stopped ({error}). Run its command by hand to see why"


def _http(status: int) -> str:
    return f"HTTP {status} {responses.get(status, '')}".strip()


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
