"""`EvidenceGuard`, the middleware."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from os import PathLike
from typing import Any, Unpack, cast

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command

from episem_guard.api import Policy, rulebook_of
from episem_guard.evidence.context import NO_CONTEXT
from episem_guard.guard import messages
from episem_guard.guard.calls import admit, unclassified
from episem_guard.guard.chat import hear
from episem_guard.guard.effects import Effect, Steps, run_async, run_blocking
from episem_guard.guard.host import Outcome
from episem_guard.guard.settings import BaseGuard, GuardOptions, Options, set_up
from episem_guard.guard.threads import using
from episem_guard.guard.tools import tools_of
from episem_guard.hosts.langchain import chat, internals, runs, tools, transcript
from episem_guard.hosts.langchain.host import LangChainHost, Place
from episem_guard.hosts.langchain.invocation import (
    Answered,
    ToolInvocation,
    tool_message,
    unwatched,
)
from episem_guard.hosts.langchain.providers import CheckedRequest
from episem_guard.hosts.langchain.runs import UnguardedError
from episem_guard.hosts.langchain.standalone import as_tool
from episem_guard.policy.fit import declares_writes, require_fit

Output = ToolMessage | Command[Any]
_logger = logging.getLogger("episem_guard")
runs.watch()


class EvidenceGuard(BaseGuard, AgentMiddleware[Any, Any, Any]):
    """Runs a side-effecting tool only when every fact that its rules need has been seen.

    Args:
        policy: A policy file's path, or a loaded `Policy`.
        recovery: Who reads a missing fact: the guard (`"auto"`), or the model, which is told the
            calls to make (`"agent"`).
        on_unknown: What happens when a fact stays missing. `"ask"` pauses for a person.
        enforce: `False` is shadow mode: query, judge and record, but run every call.
        journal: A `sqlite:///` or `postgresql://` URL. By default `EPISEM_JOURNAL`, or else a
            file in your state folder. `memory://` suits tests.
        max_queries: The most reads that the guard makes for one commit.
        query_timeout: Seconds to wait for one of those reads.
        recovery_timeout: Seconds to spend on all of them.
        lock_timeout: Seconds to wait for other commits in the same scope.
        trace_values: Put arguments, subjects and values that are not sensitive into spans.
        tracer_provider: By default, OpenTelemetry's global one.
        meter_provider: By default, OpenTelemetry's global one.
        clock: Gives `now` for rules and questions, as a `datetime` with a time zone.
        ask_for_yes: The last line of a question for the user.
        is_yes: Says, from the question and the user's reply, whether that is a yes.
        sources: Functions or tools that only the guard can call. The model never sees them.

    Example:
        ```python
        guard = EvidenceGuard("payments.yaml", journal="sqlite:///receipts.db")
        agent = create_agent(model, tools, middleware=[guard])
        ```
    """

    _policy: Policy | None = None

    def __new__(cls, policy: Any = None, *args: Any, **options: Any) -> "EvidenceGuard":
        """Each hook of a class adds a node to the agent, so a guard gets those its policy needs."""
        if cls is not EvidenceGuard or policy is None:
            return super().__new__(cls)
        loaded = policy if isinstance(policy, Policy) else Policy.load(policy)
        guard = super().__new__(cls if rulebook_of(loaded).hears else _without("before_agent"))
        guard._policy = loaded
        return guard

    def __init__(
        self,
        policy: Policy | str | PathLike[str],
        *,
        journal: str | None = None,
        sources: Sequence[Callable[..., Any] | BaseTool] = (),
        **options: Unpack[GuardOptions],
    ) -> None:
        super().__init__()
        internals.check_installation()
        self._sources = {each.name: each for each in sources if isinstance(each, BaseTool)}
        self._shared = set_up(
            self._policy or policy,
            Options(**options),
            journal,
            tools_of(map(as_tool, sources), "sources"),
        )
        self._identity: str | None = None

    def hear(self, thread_id: str, text: str) -> None:
        """Note what the user said, for an agent that is a node of your own graph.

        A top-level `create_agent` needs no such call.
        """
        shared = self._shared
        run_blocking(hear(shared, shared.threads.of(str(thread_id), NO_CONTEXT), text))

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

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """LangChain's hook. It refuses to offer a commit to the model's provider to run."""
        return run_blocking(self._consult(request, handler))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        """The async form of `wrap_model_call`."""
        return await run_async(self._consult(request, handler))

    def before_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        """LangChain's hook. It hears the user's input."""
        run_blocking(self._listen(state, runtime))

    async def abefore_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        """The async form of `before_agent`."""
        await run_async(self._listen(state, runtime))

    def _listen(self, state: Any, runtime: Runtime[Any]) -> Steps[None]:
        if self._shared.rulebook.hears:
            yield from chat.listen(Place(self._shared, state, runtime.context, get_config()))

    def _consult(
        self, request: ModelRequest[Any], handler: Callable[..., Any]
    ) -> Steps[ModelResponse[Any]]:
        # A subclass may have a `before_agent` of its own.
        yield from self._listen(request.state, request.runtime)
        send = partial(handler, CheckedRequest(**vars(request) | {"shared": self._shared}))
        response: ModelResponse[Any] = yield Effect(send, send)
        for message in response.result:
            called = (call["name"] for call in getattr(message, "tool_calls", ()))
            if not self._shared.rulebook.commits.keys().isdisjoint(called):
                message.response_metadata[transcript.JOURNAL] = yield from self._journal_id()
        return response

    def _journal_id(self) -> Steps[str | None]:
        if self._identity is None:
            journal = self._shared.journal
            # A commit that needs the journal will say that it is away.
            with suppress(Exception):
                self._identity = yield from using(journal, journal.identity)
        return self._identity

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
                return _error(call, name, unclassified(self._shared, name))
            if request.tool is None and (name in rulebook.commits or name in rulebook.reads):
                return _error(call, name, messages.unregistered(name))
        journal_id = (yield from self._journal_id()) if name in rulebook.commits else None
        host = LangChainHost(self._shared, self._sources, request, handler, journal_id)
        passes: list[str | None] = []
        try:
            with runs.under_way(host):
                output = yield host.forward(partial(self._at_the_gate, host, passes))
        except (GraphBubbleUp, UnguardedError):
            raise
        except Exception as error:
            if request.tool and not passes and host.is_commit_call(name, call["args"]):
                yield from _answered_elsewhere(host, request.tool, call, error)
            raise
        if request.tool and _went_around(host, call, passes, output):
            output = yield from _answered_elsewhere(host, request.tool, call, output)
        return cast(Output, chat.marked(output) if rulebook.hears else output)

    def _at_the_gate(
        self,
        host: LangChainHost,
        passes: list[str | None],
        tool: BaseTool,
        call: ToolCall,
        config: RunnableConfig | None,
    ) -> Steps[Any]:
        """The last step before a tool, after every other middleware has had its say.

        It notes in `passes` that it was reached, and with what words it kept the tool from running.
        """
        rulebook = self._shared.rulebook
        passes.append("")
        role = rulebook.role(tool.name, writes=declares_writes(tool.metadata))
        try:
            if role == "unguarded" and tool.name not in self._shared.sources:
                passes.append(None)
                return (yield unwatched(tool, call, config, host))
            if tool.name in rulebook.commits:
                host = host.serving(tool.name)
            invocation = ToolInvocation(tool, call, config, host)
            outcome = yield from admit(host, invocation)
        except Exception as error:
            passes.append(None)
            if isinstance(error, UnguardedError):
                return _error(call, tool.name, f"{tool.name} did not finish. {error}")
            raise
        passes.append(outcome._instead)
        if outcome.status == "ran":
            yield from invocation.announce(outcome.result)
        if outcome.status == "paused":
            yield from host.pause(outcome)
        if outcome._could_not_ask and internals.saver_of(host.config) is None:
            raise RuntimeError(
                f"'{tool.name}' needs a person's approval, but the agent cannot pause without"
                " a checkpointer. Give create_agent a checkpointer, and invoke a thread_id."
            )
        return _rendered(outcome, call, tool.name)


def _went_around(
    host: LangChainHost, call: ToolCall, passes: list[str | None], output: Any
) -> bool:
    """Whether later middleware has answered a commit or a guarded read in the tool's place."""
    name, answer = call["name"], tool_message(output, call["id"])
    if None in passes or (answer and any(text and text in answer.text for text in passes)):
        return False
    if answer and internals.is_refusal(name, answer):
        return False
    if host.is_commit_call(name, call["args"]):
        # It may have reworded the guard's refusal, or given up waiting for the tool.
        return not passes or (any(passes) and not (answer and answer.status == "error"))
    return name in host.shared.rulebook.reads


def _answered_elsewhere(
    host: LangChainHost, tool: BaseTool, call: ToolCall, output: Any
) -> Steps[Any]:
    if host.is_commit_call(tool.name, call["args"]):
        _logger.error(
            "a middleware answered the commit %r in the tool's place, so it was not judged."
            " List EvidenceGuard after that middleware if it refuses calls; if it runs them"
            " elsewhere, do that in the tool's own function",
            tool.name,
        )
    outcome = yield from admit(host, Answered(tool, call, output))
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
def _without(*hooks: str) -> type[EvidenceGuard]:
    unused = {form: getattr(AgentMiddleware, form) for each in hooks for form in (each, f"a{each}")}
    return type(EvidenceGuard.__name__, (EvidenceGuard,), unused)
