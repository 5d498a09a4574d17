"""`EvidenceGuard`, the middleware."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from os import PathLike
from typing import Any, Literal

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolCall, ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from episem_guard.api import Policy, rulebook_of
from episem_guard.data.spelling import hint
from episem_guard.guard import messages
from episem_guard.guard.effects import Steps, run_async, run_blocking
from episem_guard.guard.telemetry import Telemetry
from episem_guard.hosts.langchain.attempt import Attempt
from episem_guard.hosts.langchain.execution import error_message
from episem_guard.hosts.langchain.invocation import Invocation
from episem_guard.hosts.langchain.reads import observe
from episem_guard.hosts.langchain.settings import Options, Shared
from episem_guard.hosts.langchain.site import Site
from episem_guard.hosts.langchain.threads import Threads
from episem_guard.journal.opening import open_journal
from episem_guard.journal.receipt import Receipt

Output = ToolMessage | Command[Any]
_logger = logging.getLogger("episem_guard")


class EvidenceGuard(AgentMiddleware[Any, Any, Any]):
    """Runs a side-effecting tool only when every fact that its rules need has been seen.

    Args:
        policy: A policy file's path, or a loaded `Policy`.
        recovery: Who reads a missing fact: the guard (`"auto"`), or the model, which is told the
            calls to make (`"agent"`).
        on_unknown: What happens when a fact stays missing. `"ask"` pauses for a person.
        enforce: `False` is shadow mode: query, judge and record, but run every call.
        journal: A `sqlite:///` or `postgresql://` URL. By default, receipts are kept in memory.
        max_queries: The most reads that the guard makes for one commit.
        query_timeout: Seconds to wait for one of those reads.
        recovery_timeout: Seconds to spend on all of them.
        lock_timeout: Seconds to wait for other commits in the same scope.
        trace_values: Put arguments, subjects and values that are not sensitive into spans.
        tracer_provider: By default, OpenTelemetry's global one.
        meter_provider: By default, OpenTelemetry's global one.
    """

    def __init__(
        self,
        policy: Policy | str | PathLike[str],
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
    ) -> None:
        super().__init__()
        options = Options(
            recovery,
            on_unknown,
            enforce,
            max_queries,
            query_timeout,
            recovery_timeout,
            lock_timeout,
        )
        rulebook = rulebook_of(policy)
        telemetry = Telemetry(rulebook, tracer_provider, meter_provider, with_values=trace_values)
        self._shared = Shared(
            rulebook, options, open_journal(journal), telemetry, Threads(rulebook)
        )
        self._required = {name for name, c in rulebook.commits.items() if not c.spec.optional}

    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        """One for each attempted commit, oldest first."""
        return self._shared.journal.receipts(None if thread_id is None else str(thread_id))

    def close(self) -> None:
        """Give back the journal's connections."""
        self._shared.journal.close()

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Output]
    ) -> Output:
        return run_blocking(self._receive(Site(self._shared, request, handler)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Output]]
    ) -> Output:
        return await run_async(self._receive(Site(self._shared, request, handler)))

    def _receive(self, site: Site) -> Steps[Output]:
        self._check_commits_exist(site)
        call, tool = site.request.tool_call, site.request.tool
        role = self._shared.rulebook.role(call["name"])
        if self._shared.options.enforce:
            if role == "unclassified":
                return self._unclassified(call, call["name"])
            if role == "commit" and tool is None:
                return error_message(call, call["name"], messages.unregistered(call["name"]))
        output: Output = yield site.forward(partial(self._admit, site))
        return output

    def _admit(self, site: Site, invocation: Invocation) -> Steps[Any]:
        """The last step before a tool, after every other middleware has had its say."""
        name = invocation.tool.name
        role = self._shared.rulebook.role(name)
        if role == "commit":
            return (yield from Attempt(site, invocation).run())
        if role == "source":
            evidence = site.thread.evidence
            return (yield from observe(invocation, evidence, evidence.add))
        if role == "unclassified":
            refusal = self._unclassified(invocation.call, name)
            if self._shared.options.enforce:
                return refusal
        return (yield invocation.unwatched())

    def _unclassified(self, call: ToolCall, tool: str) -> ToolMessage:
        rulebook = self._shared.rulebook
        _logger.warning("the policy %r does not classify the tool %r", rulebook.name, tool)
        return error_message(call, tool, messages.unclassified(rulebook, tool))

    def _check_commits_exist(self, site: Site) -> None:
        """A misspelt commit would leave the real tool to whatever else the policy says of it."""
        present = {tool.name for tool in (*site.request.runtime.tools, site.request.tool) if tool}
        for name in sorted(self._required - present):
            self._shared.rulebook.document.fail(
                ("commits", name),
                f"the agent has no tool '{name}'.{hint(name, present)}"
                " Correct the name, or write `optional: true` if this agent does without it",
            )
