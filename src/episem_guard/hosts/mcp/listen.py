"""Runs a proxy for a team, over streamable HTTP."""

import asyncio
import logging
import socket
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from mcp import types
from mcp.server.auth.settings import AuthSettings
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from episem_guard.hosts.mcp.config import ServerError
from episem_guard.hosts.mcp.connection import Standing
from episem_guard.hosts.mcp.proxy import Proxy, Setup
from episem_guard.hosts.mcp.tokens import KeysError, Verifier

logger = logging.getLogger(__name__)

PATH = "/mcp"
MAX_BODY = 4 * 2**20
MAX_SESSIONS, MAX_IDLE_SESSIONS = 10_000, 500
MAX_REQUESTS_EACH, MAX_IDLE_SESSIONS_EACH = 256, 100
MAX_USERS = 1_000
"""Whose replies are held in memory. The journal has the logins and the model's reads of all."""

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_METADATA = "/.well-known/oauth-protected-resource"
_SESSION = "mcp-session-id"
_TIME_TO_CHECK = 2.0
_FLUSH = 5.0
"""Seconds for the last results to be written."""


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    url: str | None = None
    """Where clients reach the proxy, if that is elsewhere."""

    @classmethod
    def parse(cls, text: str, url: str | None) -> "Address":
        host, _, port = text.rpartition(":")
        if not (host and port.isascii() and port.isdigit() and int(port) < 2**16):
            raise ServerError(f"--listen takes HOST:PORT, such as 127.0.0.1:8000, not '{text}'")
        return cls(host.strip("[]"), int(port), url)


def is_loopback(host: str | None) -> bool:
    try:
        return ip_address(host or "").is_loopback
    except ValueError:
        return (host or "").lower() == "localhost"


async def serve(setup: Setup, address: Address, verifier: Verifier | None) -> None:
    """Until a signal says to stop."""
    setup.shared.threads.limit = MAX_USERS
    proxy = Proxy(setup)
    signals = asyncio.create_task(proxy.obey_signals())
    if verifier is not None:
        await _try_keys(verifier)
    # A server cannot tell users apart, so nobody is sent to a page that would log it in.
    forms = types.ElicitationCapability(form=types.FormElicitationCapability())
    with _bound(address) as listener:
        async with proxy.running(Standing(is_modern=True, elicitation=forms, is_shared=True)):
            host = f"[{address.host}]" if ":" in address.host else address.host
            here = f"http://{host}:{listener.getsockname()[1]}{PATH}"
            admission = _Admission(proxy)
            app = _application(proxy, admission, here, address.url or here, verifier)
            web = _Web(
                uvicorn.Config(
                    app,
                    log_config=None,
                    access_log=False,
                    proxy_headers=False,
                    ws="none",
                    timeout_keep_alive=75,
                    timeout_graceful_shutdown=1,
                )
            )
            serving = asyncio.create_task(web.serve([listener]))
            logger.info("listening on %s", here)
            await asyncio.wait([signals, serving], return_when=asyncio.FIRST_COMPLETED)
            logger.info("stopping, once the calls under way have ended")
            await proxy.finish()
            await admission.close()
            web.should_exit = True
            await serving


async def _try_keys(verifier: Verifier) -> None:
    """An issuer that is away may come back. A file will not mend itself."""
    try:
        await verifier.read_keys()
    except KeysError as error:
        if not verifier.is_remote:
            raise
        logger.error("%s. Nobody is let in until it can", error)


def _bound(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family, backlog=2048)
    except OSError as error:
        raise ServerError(f"cannot listen on {address.host}:{address.port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Web(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Its own handler would cut every stream at once, even that of a commit's result."""
        yield


def _application(
    proxy: Proxy, admission: "_Admission", here: str, url: str, verifier: Verifier | None
) -> ASGIApp:
    async def health(request: Request) -> Response:
        return PlainTextResponse(*(("stopping", 503) if proxy.is_stopping else ("ok", 200)))

    routes, auth = [Route("/healthz", health)], None
    if verifier is not None:
        given = {"issuer_url": verifier.issuer, "resource_server_url": url}
        auth = AuthSettings.model_validate(given | {"validate_token_resource": False})
        about = JSONResponse({"resource": url, "authorization_servers": [verifier.issuer]})
        # Clients that do not follow the address in the 401 try these two.
        routes += [Route(_METADATA, about), Route(_METADATA + PATH, about)]
    app = proxy.server.streamable_http_app(
        streamable_http_path=PATH,
        max_request_body_size=MAX_BODY,
        max_sessions=MAX_SESSIONS,
        transport_security=_own_names(here, url),
        auth=auth,
        token_verifier=verifier,
        custom_starlette_routes=routes,
    )
    app.user_middleware.append(Middleware(admission.around))
    return app


def _own_names(here: str, url: str) -> TransportSecuritySettings:
    """A page that a user visits must not reach the proxy by another name, or from its own."""
    places = [urlsplit(here), urlsplit(url)]
    names = [f"[{p.hostname}]" if ":" in str(p.hostname) else str(p.hostname) for p in places]
    return TransportSecuritySettings(
        allowed_hosts=[form for name in (*names, *_LOOPBACK) for form in (name, f"{name}:*")],
        allowed_origins=[
            *(f"{place.scheme}://{place.netloc}" for place in places),
            *(f"http://{name}:{places[0].port}" for name in _LOOPBACK),
        ],
    )


@dataclass
class _Owned:
    """A session."""

    owner: Any
    """The SDK's user who opened it, or None if there are no tokens."""
    requests: int = 0
    is_new: bool = False

    @property
    def subject(self) -> str | None:
        return _subject_of(self.owner)


def _subject_of(user: Any) -> str | None:
    return user.access_token.subject if user is not None else None


class _Admission:
    """Bounds what each user holds. Many clients never close a session, so idle ones make room."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._requests = Counter[str | None]()
        self._posts = 0
        self._sessions: OrderedDict[str, _Owned] = OrderedDict()
        """The least recently used first."""
        self._awaited: set[str | None] = set()
        """Who got a reply while the proxy was stopping. A client may list tools to check it."""

    def around(self, app: ASGIApp) -> ASGIApp:
        async def admit(scope: Scope, receive: Receive, send: Send) -> None:
            user = scope.get("user")
            if scope.get("path") != PATH or (user is not None and not user.is_authenticated):
                await app(scope, receive, send)
            elif self._proxy.is_stopping and _subject_of(user) not in self._awaited:
                await _refusal(503, "The proxy is stopping.")(scope, receive, send)
            elif user is not None and self._requests[_subject_of(user)] >= MAX_REQUESTS_EACH:
                await _refusal(429, "You have too many open requests.")(scope, receive, send)
            else:
                await self._serve(app, user, scope, receive, send)

        return admit

    async def _serve(
        self, app: ASGIApp, user: Any, scope: Scope, receive: Receive, send: Send
    ) -> None:
        subject, name = _subject_of(user), Headers(scope=scope).get(_SESSION)
        session = self._sessions.get(name or "")
        if name and session and session.subject == subject:
            self._sessions.move_to_end(name)
        else:
            session = _Owned(user)

        async def watched(message: Message) -> None:
            if self._proxy.is_stopping and scope["method"] == "POST":
                self._awaited.add(subject)
            if message["type"] == "http.response.start":
                given, status = Headers(raw=message["headers"]).get(_SESSION), message["status"]
                if given and not name and status < 400:
                    self._sessions[given], session.is_new = session, True
                elif name and self._sessions.get(name) is session:
                    is_over = status == 404 or (scope["method"] == "DELETE" and status < 300)
                    if is_over:
                        del self._sessions[name]
            await send(message)

        self._count(session, scope, +1)
        try:
            await app(scope, receive, watched)
        finally:
            self._count(session, scope, -1)
        if session.is_new:
            session.is_new = False
            await self._make_room(subject)

    def _count(self, session: _Owned, scope: Scope, change: int) -> None:
        session.requests += change
        self._posts += change * (scope["method"] == "POST")
        self._requests[session.subject] += change
        if not self._requests[session.subject]:
            del self._requests[session.subject]

    async def _make_room(self, subject: str | None) -> None:
        idle = [name for name, session in self._sessions.items() if not session.requests]
        own = [name for name in idle if subject and self._sessions[name].subject == subject]
        for name in own[:-MAX_IDLE_SESSIONS_EACH] or idle[:-MAX_IDLE_SESSIONS]:
            await self._end(name)

    async def close(self) -> None:
        """Ends every session, and so its stream, once the last results are written."""
        end = asyncio.get_running_loop().time() + _FLUSH
        while self._posts and asyncio.get_running_loop().time() < end:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        if self._awaited:
            await asyncio.sleep(_TIME_TO_CHECK)
        for name in list(self._sessions):
            await self._end(name)

    async def _end(self, name: str) -> None:
        """As its client would. The SDK has no other way."""

        async def nothing() -> Message:
            return {"type": "http.request"}

        async def ignore(message: Message) -> None:
            pass

        if session := self._sessions.pop(name, None):
            headers = [(b"host", b"localhost"), (_SESSION.encode(), name.encode())]
            scope = {"type": "http", "method": "DELETE", "headers": headers, "user": session.owner}
            await self._proxy.server.session_manager.handle_request(scope, nothing, ignore)


def _refusal(status: int, cause: str) -> Response:
    error = {"code": types.INTERNAL_ERROR, "message": f"{cause} Nothing was done. Try again."}
    return JSONResponse(
        {"jsonrpc": "2.0", "id": None, "error": error}, status, {"Retry-After": "1"}
    )
