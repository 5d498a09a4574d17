"""The client, during one request: telling it of progress, and asking its user.

Up to protocol 2025-11-25 a server asks in the middle of a request. From 2026-07-28 it ends the
request with the question, and the client sends the request again with the answer. `Requests`
keeps the work waiting in between, so that the rest of the proxy can simply `await caller.ask()`.
"""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import uuid4

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

Context = ServerRequestContext[Any, Any]
Result = TypeVar("Result")

CALL_ID = "episem-guard/call-id"
"""The key in a request's `_meta` by which a client marks a retry."""

PATIENCE = 600.0
"""Seconds that work waits for a client to come back with an answer."""


@dataclass
class _Question:
    key: str
    params: types.ElicitRequestParams
    answer: asyncio.Future[types.ElicitResult] = field(default_factory=asyncio.Future)


class Caller:
    def __init__(self, context: Context, params: types.InputResponseRequestParams) -> None:
        self.context = context
        self.id = params.request_state or str((params.meta or {}).get(CALL_ID) or uuid4().hex)
        self.answers = params.input_responses or {}
        self.is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        self.questions: list[_Question] = []
        self.woken = asyncio.Event()

    def can_ask(self, mode: str = "form") -> bool:
        declared = self.context.session.client_capabilities
        modes = declared and declared.elicitation
        if not modes:
            return False
        # A client that names no mode has forms.
        return modes.url is not None if mode == "url" else modes.form is not None or not modes.url

    async def ask(self, key: str, params: types.ElicitRequestParams) -> types.ElicitResult:
        if not self.is_modern:
            request = types.ElicitRequest(params=params)
            return await self.context.session.send_request(request, types.ElicitResult)
        self.questions.append(question := _Question(key, params))
        self.woken.set()
        return await question.answer

    async def progress(self, done: float, total: float | None, message: str | None) -> None:
        await self.context.session.report_progress(done, total, message)

    def open_questions(self) -> list[_Question]:
        return [question for question in self.questions if not question.answer.done()]


@dataclass
class _Work:
    request: object
    caller: Caller
    task: asyncio.Task[Any]
    expiry: asyncio.TimerHandle | None = None


class Requests:
    """Runs the client's requests, each through as many questions as it takes."""

    def __init__(self) -> None:
        self._waiting: list[_Work] = []
        self._tasks: set[asyncio.Task[Any]] = set()

    async def run(
        self,
        context: Context,
        params: types.InputResponseRequestParams,
        do: Callable[[Caller], Coroutine[Any, Any, Result]],
    ) -> Result | types.InputRequiredResult:
        caller = Caller(context, params)
        if not (caller.is_modern and (caller.can_ask() or caller.can_ask("url"))):
            return await do(caller)
        request = context.method, params.model_dump(include={"name", "uri", "arguments"})
        work = self._resume(request, caller, params) or self._start(request, caller, do(caller))
        try:
            while not (work.task.done() or work.caller.open_questions()):
                work.caller.woken.clear()
                await work.caller.woken.wait()
        except asyncio.CancelledError:
            work.task.cancel()
            raise
        if work.task.done():
            result: Result = work.task.result()
            return result
        self._waiting.append(work)
        work.expiry = asyncio.get_running_loop().call_later(PATIENCE, self._give_up, work)
        asked = {q.key: types.ElicitRequest(params=q.params) for q in work.caller.open_questions()}
        return types.InputRequiredResult(input_requests={**asked}, request_state=work.caller.id)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, request: object, caller: Caller, steps: Coroutine[Any, Any, Any]) -> _Work:
        self._tasks.add(task := asyncio.create_task(steps))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: caller.woken.set())
        return _Work(request, caller, task)

    def _resume(
        self, request: object, caller: Caller, params: types.InputResponseRequestParams
    ) -> _Work | None:
        # `langchain.mcp` sends the bare request again before it answers. That gets the same
        # question, so that the person's answer goes to the question that they saw.
        is_bare = params.request_state is None and CALL_ID not in (params.meta or {})
        for work in self._waiting:
            is_same = not work.task.done() if is_bare else work.caller.id == caller.id
            if is_same and work.request == request:
                break
        else:
            return None
        self._waiting.remove(work)
        if work.expiry:
            work.expiry.cancel()
        work.caller.context = caller.context
        for question in work.caller.open_questions():
            if not is_bare and isinstance(
                a := caller.answers.get(question.key), types.ElicitResult
            ):
                question.answer.set_result(a)
        return work

    def _give_up(self, work: _Work) -> None:
        self._waiting.remove(work)
        work.task.cancel()
