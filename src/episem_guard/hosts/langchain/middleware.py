"""`EvidenceGuard`, the middleware."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache, partial
from os import PathLike
from typing import Any, Literal, cast
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command
from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from episem_guard.api import Policy
from episem_guard.guard import messages
from episem_guard.guard.calls import admit, unclassified
from episem_guard.guard.effects import Steps, run_async, run_blocking
from episem_guard.guard.memory import Memos
from episem_guard.guard.outcome import Outcome
from episem_guard.guard.settings import Options, set_up
from episem_guard.guard.tools import tools_of
from episem_guard.hosts.langchain import hearing, internals, tools
from episem_guard.hosts.langchain.host import NO_CHECKPOINTER, LangChainHost
from episem_guard.hosts.langchain.invocation import ToolInvocation, unwatched
from episem_guard.hosts.langchain.nesting import Busy, Lookout
from episem_guard.hosts.langchain.standalone import as_tool
from episem_guard.journal.receipt import Receipt
from episem_guard.policy.fit import declares_writes, require_fit

Output = ToolMessage | Command[Any]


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
        sources: Functions or tools that only the guard can call. The model never sees them.

    Example:
        ```python
        guard = EvidenceGuard("payments.yaml", journal="sqlite:///receipts.db")
        agent = create_agent(model, tools, middleware=[guard])
        ```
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
        sources: Sequence[Callable[..., Any] | BaseTool] = (),
    ) -> None:
        super().__init__()
        internals.check_installation()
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
        self._sources = {each.name: each for each in sources if isinstance(each, BaseTool)}
        self._shared = set_up(policy, options, journal, tools_of(map(as_tool, sources), "sources"))
        self._busy = Busy()
        if self._shared.rulebook.hears:
            self.__class__ = _listening(cast(Any, type(self)))

    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        """One for each attempted commit and each withheld read, oldest first."""
        return self._shared.journal.receipts(None if thread_id is None else str(thread_id))

    def hear(self, thread_id: str, text: str) -> None:
        """Note what the user said, for an agent that is a node of your own graph.

        A top-level `create_agent` needs no such call.
        """
        run_blocking(Memos(str(thread_id)).hear(self._shared.journal, text, uuid4().hex))

    def close(self) -> None:
        """Give back the journal's connections."""
        self._shared.journal.close()

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Output]
    ) -> Output:
        """LangChain's hook. Give it to a `ToolNode` in a graph that you build yourself."""
        return run_blocking(self._receive(request, handler))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Output]]
    ) -> Output:
        """The async form of `wrap_tool_call`."""
        return await run_async(self._receive(request, handler))

    def _receive(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Steps[Output]:
        rulebook, call = self._shared.rulebook, request.tool_call
        name, present = call["name"], (*request.runtime.tools, request.tool)
        known, hidden = {tool.name: tool for tool in present if tool}, self._shared.sources
        require_fit(
            rulebook,
            known.keys() | hidden.keys(),
            lambda each: tools.parameters(known[each]).taken if each in known else None,
        )
        if name in self._shared.sources:
            return _error(call, name, messages.guard_only(name))
        if self._shared.options.enforce:
            if rulebook.role(name) == "unclassified":
                return _error(call, name, unclassified(rulebook, name))
            if request.tool is None and (name in rulebook.commits or name in rulebook.reads):
                return _error(call, name, messages.unregistered(name))
        host = LangChainHost(self._shared, self._sources, request, handler)
        with self._busy.during(host.thread.id):
            output: Output = yield host.forward(partial(self._at_the_gate, host))
        return hearing.marked(output) if rulebook.hears else output

    def _at_the_gate(
        self, host: LangChainHost, tool: BaseTool, call: ToolCall, config: RunnableConfig | None
    ) -> Steps[Any]:
        """The last step before a tool, after every other middleware has had its say."""
        rulebook = self._shared.rulebook
        role = rulebook.role(tool.name, writes=declares_writes(tool.metadata))
        if role == "unguarded" and tool.name not in self._shared.sources:
            config = merge_configs(config, {"callbacks": [Lookout(tool.name, rulebook.commits)]})
            return (yield unwatched(tool, call, config))
        if tool.name in rulebook.commits:
            host = host.serving(tool.name)
        outcome = yield from admit(host, ToolInvocation(tool, call, config))
        if outcome.status == "paused":
            yield from host.pause()
        if outcome._instead == messages.cannot_ask(tool.name, NO_CHECKPOINTER):
            raise RuntimeError(
                f"'{tool.name}' needs a person's approval, but the agent cannot pause without"
                " a checkpointer. Give create_agent a checkpointer, and invoke a thread_id."
            )
        return _rendered(outcome, call, tool.name)


def _error(call: ToolCall, tool: str, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"] or "", name=tool, status="error")


def _rendered(outcome: Outcome, call: ToolCall, tool: str) -> Any:
    output, notice = outcome.result, outcome._notice
    if outcome._instead is not None:
        return _error(call, tool, outcome._instead)
    if not notice or not isinstance(output, ToolMessage):
        return output
    content = output.content
    parts = (
        notice + content
        if isinstance(content, str)
        else [{"type": "text", "text": notice}, *content]
    )
    return output.model_copy(update={"content": parts})


@cache
def _listening(kind: Any) -> Any:
    """A hook adds a node to every agent, so only a policy with `user` sources gets this one."""

    def before_agent(self: EvidenceGuard, state: Any, runtime: Runtime[Any]) -> Any:
        run_blocking(hearing.hear_input(self._shared, state, runtime, self._busy))
        return kind.before_agent(self, state, runtime)

    async def abefore_agent(self: EvidenceGuard, state: Any, runtime: Runtime[Any]) -> Any:
        await run_async(hearing.hear_input(self._shared, state, runtime, self._busy))
        return await kind.abefore_agent(self, state, runtime)

    hooks = {"before_agent": before_agent, "abefore_agent": abefore_agent}
    return type(kind.__name__, (kind,), hooks)
