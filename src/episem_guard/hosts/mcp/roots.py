"""The folders to which the one client on standard input confines its servers."""

import asyncio
from collections.abc import Awaitable, Callable

from mcp import MCPError, types
from mcp.server.session import ServerSession
from pydantic import ValidationError

from episem_guard.hosts.mcp.requester import Requester

_KEY = "roots"


class Roots:
    def __init__(self, known: types.ListRootsResult | None = None) -> None:
        self.wanted = asyncio.Event()
        """Set once a server has asked for them."""
        self._known: types.ListRootsResult | types.ErrorData | None = known
        self._learnt = asyncio.Event()
        self._learning = asyncio.Lock()
        self._followers: set[Callable[[], Awaitable[None]]] = set()

    async def given_to(
        self, on_change: Callable[[], Awaitable[None]]
    ) -> types.ListRootsResult | types.ErrorData:
        """For a server that asks. It waits until the client has told them."""
        self.wanted.set()
        self._followers.add(on_change)
        while self._known is None:
            await self._learnt.wait()
        return self._known

    async def ask(self, session: ServerSession, seconds: float) -> None:
        """Up to 2025-11-25 a client can be asked at any time, and says when they change."""
        async with self._learning:
            request = types.ListRootsRequest()
            try:
                await self._learn(
                    await session.send_request(request, types.ListRootsResult, seconds)
                )
            except (MCPError, ValidationError) as error:
                await self._learn(types.ErrorData(code=types.INTERNAL_ERROR, message=str(error)))

    async def needed_from(self, requester: Requester) -> types.InputRequiredResult | None:
        """What to answer a request with first, so that it never runs under old roots.

        From 2026-07-28 a client can be asked only within a request, and announces no change.
        """
        async with self._learning:
            if isinstance(given := requester.answers.get(_KEY), types.ListRootsResult):
                await self._learn(given)
                return None
        is_due = self._known is None or (self.wanted.is_set() and not requester.answers)
        if not (requester.is_modern and is_due):
            return None
        asked = {_KEY: types.ListRootsRequest()}
        return types.InputRequiredResult(input_requests={**asked}, request_state=requester.id)

    async def _learn(self, roots: types.ListRootsResult | types.ErrorData) -> None:
        if roots != self._known:
            self._known = roots
            self._learnt.set()
            for follower in list(self._followers):
                await follower()
