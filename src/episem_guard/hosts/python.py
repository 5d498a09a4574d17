"""`Guard`: the guard around plain functions, for any agent loop."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from os import PathLike
from typing import Any, Literal
from uuid import uuid4

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from episem_guard.api import Policy
from episem_guard.evidence.context import read_context
from episem_guard.guard.direct import DirectHost
from episem_guard.guard.effects import Steps, run_async, run_blocking
from episem_guard.guard.outcome import Outcome
from episem_guard.guard.settings import Options, Shared, set_up
from episem_guard.guard.tools import Tool, tools_of
from episem_guard.hosts.langchain.standalone import as_tool, content_of
from episem_guard.journal.receipt import Receipt
from episem_guard.policy.fit import require_fit

current_context: ContextVar[Any] = ContextVar("episem_context", default=None)
"""For a LangChain tool that takes a `ToolRuntime`."""


def any_tools(given: Sequence[Any], option: str) -> dict[str, Tool]:
    return tools_of((as_tool(each, current_context.get) for each in given), option)


class Guard:
    """Runs your functions only as the policy allows, in any agent framework or none.

    Args:
        policy: A policy file's path, or a loaded `Policy`.
        tools: The functions that the model can call, sync or async. Each is known by its name.

    The other arguments are those of `EvidenceGuard`.

    Example:
        ```python
        guard = Guard("payments.yaml", tools=[get_policy, audit, pay])
        chat = guard.conversation("thread-1", context={"org": "acme"})
        outcome = chat.call("pay", {"invoice_id": "INV-7", "amount": 42800}, call_id="c1")
        ```
    """

    def __init__(
        self,
        policy: Policy | str | PathLike[str],
        tools: Sequence[Any],
        *,
        recovery: Literal["auto", "agent"] = "auto",
        on_unknown: Literal["withhold", "ask"] = "withhold",
        enforce: bool = True,
        journal: str | None = None,
        max_queries: int = 200,
        query_timeout: float = 10.0,
        recovery_timeout: float = 30.0,
        lock_timeout: float = 60.0,
        trace_values: bool = False,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
        sources: Sequence[Any] = (),
    ) -> None:
        options = Options(
            recovery,
            on_unknown,
            enforce,
            max_queries,
            query_timeout,
            recovery_timeout,
            lock_timeout,
            trace_values,
            tracer_provider,
            meter_provider,
        )
        self._tools, hidden = any_tools(tools, "tools"), any_tools(sources, "sources")
        for name in sorted(self._tools.keys() & hidden.keys()):
            raise ValueError(f"{name!r} is among both the tools and the sources; keep one")
        self._shared = set_up(policy, options, journal, hidden)
        known = self._tools | hidden
        require_fit(self._shared.rulebook, known, lambda name: known[name].parameters.taken)

    def conversation(self, thread_id: str, *, context: Any = None) -> "Conversation":
        """The conversation with this id, new or not. Rules can read `context`."""
        if thread_id in (None, ""):
            raise ValueError("a conversation needs an id, which is the same on every turn")
        return Conversation(self._shared, self._tools, str(thread_id), context)

    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        """One for each attempted commit and each withheld read, oldest first."""
        return self._shared.journal.receipts(None if thread_id is None else str(thread_id))

    def close(self) -> None:
        """Give back the journal's connections."""
        self._shared.journal.close()


class Conversation:
    """One thread of a `Guard`. It holds no state of its own, so make one whenever you need it.

    Example:
        ```python
        chat = guard.conversation("thread-1")
        chat.hear("Yes, pay it.")
        print(chat.call("pay", {"invoice_id": "INV-7", "amount": 42800}).message)
        ```
    """

    def __init__(
        self, shared: Shared, tools: Mapping[str, Tool], thread_id: str, context: Any
    ) -> None:
        self._shared, self._tools, self._thread_id, self._context = (
            shared,
            tools,
            thread_id,
            context,
        )

    def call(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        call_id: str | None = None,
        answer: Any = None,
    ) -> Outcome:
        """Make a call of the model's, a read or a commit. The tool's exception is raised as usual.

        Args:
            tool: The function's name.
            args: Its arguments, which are validated against its signature.
            call_id: The same id, tool and arguments in a thread are one call, and run once.
            answer: A person's answer to this call's question, such as `{"type": "approve"}`.

        Example:
            ```python
            outcome = chat.call("pay", args, call_id="c1")
            if outcome.status == "paused" and input(outcome.question) == "yes":
                outcome = chat.call("pay", args, call_id="c1", answer={"type": "approve"})
            ```
        """
        return run_blocking(self._call(tool, args, call_id, answer))

    async def acall(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        call_id: str | None = None,
        answer: Any = None,
    ) -> Outcome:
        """The async form of `call`. A plain function runs in a thread."""
        return await run_async(self._call(tool, args, call_id, answer))

    def hear(self, text: str) -> None:
        """Note what the user said, for the policy's `user` sources. Call it for every message."""
        run_blocking(self._hear(text))

    async def ahear(self, text: str) -> None:
        """The async form of `hear`."""
        await run_async(self._hear(text))

    def _hear(self, text: str) -> Steps[None]:
        if not isinstance(text, str):
            raise TypeError(f"hear takes the text of the user's message, not {type(text).__name__}")
        if self._shared.rulebook.hears:
            memos = self._host().thread.memos
            yield from memos.hear(self._shared.journal, text, uuid4().hex)

    def _host(self) -> DirectHost:
        thread = self._shared.threads.of(self._thread_id, read_context(self._context))
        return DirectHost(self._shared, thread, self._tools, hears=True)

    def _call(
        self, tool: str, args: Mapping[str, Any] | None, call_id: str | None, answer: Any
    ) -> Steps[Outcome]:
        if not isinstance(args, Mapping | None):
            raise TypeError(f"args must be a mapping by name, not {type(args).__name__}")
        token = current_context.set(self._context)
        try:
            outcome = yield from self._host().call(tool, args or {}, call_id, answer)
        finally:
            current_context.reset(token)
        return replace(outcome, result=content_of(outcome.result))
