"""The client, during one request: who it is, telling it of progress, and asking its user.

Up to protocol 2025-11-25 a server asks in the middle of a request. From 2026-07-28 it ends the
request with the question, and the client sends the request again with the answer. `Requests`
keeps the work waiting in between, so that the rest of the proxy can simply `await requester.ask()`.
"""

import asyncio
import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import uuid4

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from episem_guard.hosts.mcp.users import User

RequestContext = ServerRequestContext[Any, Any]
Result = TypeVar("Result")

CALL_ID = "episem-guard/call-id"
"""The key in a request's `_meta` by which a client marks a retry."""

PATIENCE = 600.0
"""Seconds that work waits for a person's answer to a server's question."""

_ASKED = re.compile(r"asked:(\w+):(.+)", re.DOTALL)
_MAX_WAITING = 256
"""Of one user's requests, how many may be under way or wait for an answer."""


@dataclass
class _Elicitation:
    params: types.ElicitRequestParams
    key: str = field(default_factory=lambda: uuid4().hex)
    answer: asyncio.Future[types.ElicitResult] = field(default_factory=asyncio.Future)


class Requester:
    def __init__(
        self, user: User, context: RequestContext, params: types.InputResponseRequestParams
    ) -> None:
        self.user, self.context = user, context
        asked = _ASKED.fullmatch(params.request_state or "")
        self.question_id = asked[1] if asked else None
        """The guard's question that the request comes back to."""
        given = asked[2] if asked else params.request_state or (params.meta or {}).get(CALL_ID)
        self.is_new = given in (None, "")
        self.id = uuid4().hex if self.is_new else str(given)
        self.answers = params.input_responses or {}
        self.is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.questions: list[_Elicitation] = []
        """Those that wait for the client to come back."""
        self.is_asked = 0
        self.woken = asyncio.Event()

    def state(self, question_id: str | None) -> str:
        """For the client to send back. It only names things in the user's own thread."""
        return f"asked:{question_id}:{self.id}"

    def can_ask(self, mode: str = "form") -> bool:
        declared = self.context.session.client_capabilities
        modes = declared and declared.elicitation
        if not modes:
            return False
        # A client that names no mode has forms.
        return modes.url is not None if mode == "url" else modes.form is not None or not modes.url

    async def ask(self, params: types.ElicitRequestParams) -> types.ElicitResult:
        self.is_asked += 1
        try:
            return await (self._ask_later if self.is_modern else self._ask_now)(params)
        finally:
            self.is_asked -= 1

    async def _ask_now(self, params: types.ElicitRequestParams) -> types.ElicitResult:
        if isinstance(params, types.ElicitRequestURLParams) and params.elicitation_id is None:
            params = params.model_copy(update={"elicitation_id": uuid4().hex})
        # Over HTTP it goes on this request's own stream, the only one that is sure to be open.
        within = ServerMessageMetadata(related_request_id=self.context.request_id)
        return await self.context.session.send_request(
            types.ElicitRequest(params=params), types.ElicitResult, metadata=within
        )

    async def _ask_later(self, params: types.ElicitRequestParams) -> types.ElicitResult:
        self.questions.append(question := _Elicitation(params))
        self.woken.set()
        try:
            return await question.answer
        finally:
            self.questions.remove(question)

    async def progress(self, done: float, total: float | None, message: str | None) -> None:
        await self.context.session.report_progress(done, total, message)

    def open_questions(self) -> list[_Elicitation]:
        return [question for question in self.questions if not question.answer.done()]


@dataclass(eq=False)
class _Work:
    request: object
    requester: Requester
    task: asyncio.Task[Any]
    tickets: set[str] = field(default_factory=set)
    """While it waits: the ids under which a request may come back to it. The first one does."""
    expiry: asyncio.TimerHandle | None = None


class Requests:
    """Runs the clients' requests, each through as many of a server's questions as it takes."""

    def __init__(self) -> None:
        self._works: dict[str, list[_Work]] = {}
        """By thread, so that nobody can come back to another user's."""

    async def run(
        self,
        requester: Requester,
        params: types.InputResponseRequestParams,
        do: Callable[[], Coroutine[Any, Any, Result]],
    ) -> Result | types.InputRequiredResult:
        named = (getattr(params, key, None) for key in ("name", "uri", "arguments"))
        request = requester.context.method, *named
        work = self._waiting_for(request, requester)
        if work and requester.is_new:
            # `langchain.mcp` sends the bare request again before it answers. A second, equal call
            # looks the same. Both get the question, and whichever answers later starts anew.
            return self._question_of(work, requester)
        work = self._resume(work, requester) if work else self._start(request, requester, do)
        try:
            while not (work.task.done() or work.requester.open_questions()):
                work.requester.woken.clear()
                await work.requester.woken.wait()
        except asyncio.CancelledError:
            work.task.cancel()
            raise
        if work.task.done():
            self._forget(work)
            if work.task.cancelled():
                raise MCPError(types.INTERNAL_ERROR, "The proxy stopped before the call ended.")
            result: Result = work.task.result()
            return result
        work.expiry = asyncio.get_running_loop().call_later(PATIENCE, self._give_up, work)
        return self._question_of(work, requester)

    async def finish(self, seconds: float) -> None:
        """Lets what is under way go on for so long, unless it waits for a person."""
        end = asyncio.get_running_loop().time() + seconds
        while works := [w for each in self._works.values() for w in each if not w.task.done()]:
            is_late = asyncio.get_running_loop().time() >= end
            for work in works:
                if (is_late or work.requester.is_asked) and not work.task.cancelling():
                    work.task.cancel()
            await asyncio.wait([work.task for work in works], timeout=0.1)

    def _waiting_for(self, request: object, requester: Requester) -> _Work | None:
        for work in self._works.get(requester.user.thread_id, ()):
            if work.tickets and work.request == request and requester.is_modern:
                asked = work.requester.open_questions()
                can_join = asked and all(requester.can_ask(q.params.mode) for q in asked)
                if requester.id in work.tickets or (requester.is_new and can_join):
                    return work
        return None

    def _start(
        self, request: object, requester: Requester, do: Callable[[], Coroutine[Any, Any, Any]]
    ) -> _Work:
        works = self._works.setdefault(requester.user.thread_id, [])
        if requester.user.subject is not None and len(works) >= _MAX_WAITING:
            cause = f"You have {_MAX_WAITING} calls under way, so this one was not made."
            raise MCPError(types.INTERNAL_ERROR, cause)
        works.append(work := _Work(request, requester, asyncio.create_task(do())))

        def end(task: asyncio.Task[Any]) -> None:
            requester.woken.set()
            if not work.tickets:
                self._forget(work)

        work.task.add_done_callback(end)
        return work

    def _resume(self, work: _Work, requester: Requester) -> _Work:
        work.tickets.clear()
        if work.expiry:
            work.expiry.cancel()
        work.requester.context = requester.context
        for question in work.requester.open_questions():
            if isinstance(answer := requester.answers.get(question.key), types.ElicitResult):
                question.answer.set_result(answer)
        return work

    def _question_of(self, work: _Work, requester: Requester) -> types.InputRequiredResult:
        if len(work.tickets) < _MAX_WAITING:
            work.tickets.add(requester.id)
        asked = {
            q.key: types.ElicitRequest(params=q.params) for q in work.requester.open_questions()
        }
        return types.InputRequiredResult(input_requests={**asked}, request_state=requester.id)

    def _give_up(self, work: _Work) -> None:
        work.tickets.clear()
        if not work.task.cancel():
            self._forget(work)

    def _forget(self, work: _Work) -> None:
        thread_id = work.requester.user.thread_id
        if left := [each for each in self._works.pop(thread_id, ()) if each is not work]:
            self._works[thread_id] = left
