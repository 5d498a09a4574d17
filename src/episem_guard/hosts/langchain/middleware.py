"""`EvidenceGuard`, the middleware."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from os import PathLike
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, hook_config
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.config import get_config
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command

from episem_guard.api import Policy, rulebook_of
from episem_guard.evidence.context import read_context
from episem_guard.guard.chat import hear, put
from episem_guard.guard.effects import Effect, Steps, run_async, run_blocking
from episem_guard.guard.settings import BaseGuard, GuardOptions, Options, Shared, set_up
from episem_guard.guard.threads import LiveThread, using
from episem_guard.guard.tools import tools_of
from episem_guard.hosts.langchain import chat, inspection, internals, runs, transcript
from episem_guard.hosts.langchain.gate import GatedRequest
from episem_guard.hosts.langchain.hooks import Hook
from episem_guard.hosts.langchain.host import LangChainHost, Place
from episem_guard.hosts.langchain.providers import CheckedRequest
from episem_guard.hosts.langchain.standalone import as_tool
from episem_guard.hosts.langchain.tool_call import receive
from episem_guard.policy.fit import require_fit

Output = ToolMessage | Command[Any]
Update = dict[str, Any] | None
_ONE_GUARD = "an agent takes one EvidenceGuard; to combine policies, list them under `extends`"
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

    def __init_subclass__(cls, **options: Any) -> None:
        """LangChain would ignore the guard's jumps from an override that does not declare them."""
        super().__init_subclass__(**options)
        if (hook := cls.before_model) is not AgentMiddleware.before_model:
            jumps = {*internals.jumps_of(hook), *internals.jumps_of(EvidenceGuard.before_model)}
            hook_config(can_jump_to=sorted(jumps))(hook)

    def __new__(cls, policy: Any = None, *args: Any, **options: Any) -> "EvidenceGuard":
        """Each hook of a class adds a node to the agent, so a guard gets those its policy needs."""
        if cls is not EvidenceGuard or policy is None:
            return super().__new__(cls)
        loaded = policy if isinstance(policy, Policy) else Policy.load(policy)
        rulebook, kind = rulebook_of(loaded), cls
        if not rulebook.asks_user:
            asking = "before_model", "after_agent"
            kind = _without(*asking) if rulebook.hears else _without(*asking, "before_agent")
        guard = super().__new__(kind)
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
        self._fitted: tuple[Shared, Sequence[BaseTool]] = self._shared, ()
        """The tools of the latest call's agent, as checked. Middleware learns of them no sooner."""

    def hear(self, thread_id: str, text: str, *, context: Any = None) -> None:
        """Note what the user said, in a graph of your own. A top-level agent needs no such call."""
        run_blocking(self._hear(thread_id, text, context))

    async def ahear(self, thread_id: str, text: str, *, context: Any = None) -> None:
        """The async form of `hear`."""
        await run_async(self._hear(thread_id, text, context))

    def ask(self, thread_id: str, *, context: Any = None) -> str | None:
        """Give the question to show the user, if a call in a graph of your own needs their yes."""
        return run_blocking(self._ask(thread_id, context))

    async def aask(self, thread_id: str, *, context: Any = None) -> str | None:
        """The async form of `ask`."""
        return await run_async(self._ask(thread_id, context))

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
        run_blocking(chat.listen(self._place(state, runtime)))

    async def abefore_agent(self, state: Any, runtime: Runtime[Any]) -> None:
        """The async form of `before_agent`."""
        await run_async(chat.listen(self._place(state, runtime)))

    @hook_config(can_jump_to=["end", "tools"])
    def before_model(self, state: Any, runtime: Runtime[Any]) -> Update:
        """LangChain's hook. It asks for the user's yes, and makes the calls that they agreed to."""
        return run_blocking(self._before_model(state, runtime))

    async def abefore_model(self, state: Any, runtime: Runtime[Any]) -> Update:
        """The async form of `before_model`."""
        return await run_async(self._before_model(state, runtime))

    def after_agent(self, state: Any, runtime: Runtime[Any]) -> Update:
        """LangChain's hook. It asks if the run ends without the model, as after `return_direct`."""
        return _saying(state, run_blocking(chat.question(self._place(state, runtime))))

    async def aafter_agent(self, state: Any, runtime: Runtime[Any]) -> Update:
        """The async form of `after_agent`."""
        return _saying(state, await run_async(chat.question(self._place(state, runtime))))

    def _check(self, shared: Shared) -> None:
        if tools := self._fitted[1]:
            _require_fit(shared, tools)

    def _place(self, state: Any, runtime: Runtime[Any]) -> Place:
        return Place(self._shared, state, runtime.context, get_config())

    def _where(self, thread_id: str, context: Any) -> tuple[Shared, LiveThread]:
        shared = self._shared
        return shared, shared.threads.of(str(thread_id), read_context(context))

    def _hear(self, thread_id: str, text: str, context: Any) -> Steps[None]:
        if not isinstance(text, str):
            raise TypeError(f"hear takes the text of the user's message, not {type(text).__name__}")
        yield from hear(*self._where(thread_id, context), text)

    def _ask(self, thread_id: str, context: Any) -> Steps[str | None]:
        question = yield from put(*self._where(thread_id, context))
        return None if question is None else question.text

    def _before_model(self, state: Any, runtime: Runtime[Any]) -> Steps[Update]:
        if (message := (yield from self._in_the_models_place(self._place(state, runtime)))) is None:
            return None
        return {
            **(_saying(state, message) or {}),
            "jump_to": "tools" if message.tool_calls else "end",
        }

    def _in_the_models_place(self, place: Place) -> Steps[AIMessage | None]:
        yield from chat.listen(place)
        if message := chat.agreed_calls(place):
            chat.mark_heard(place.shared, place.config, [message])
            yield from self._stamp(message)
        return message or (yield from chat.question(place))

    def _consult(
        self, request: ModelRequest[Any], handler: Callable[..., Any]
    ) -> Steps[ModelResponse[Any]]:
        if type(request) is CheckedRequest:
            raise runs.UnguardedError(_ONE_GUARD)
        shared = self._shared
        fields = vars(request) | {"shared": shared}
        if chat.has_more_to_hear(shared, config := get_config()):
            # A reload may have brought a policy that needs hooks which this agent lacks.
            yield from chat.listen(Place(shared, request.state, request.runtime.context, config))
        if shared.rulebook.asks_user:
            place = Place(shared, request.state, request.runtime.context, config)
            lacks_hooks = type(self).before_model is AgentMiddleware.before_model
            if lacks_hooks and (spoken := (yield from self._in_the_models_place(place))):
                return ModelResponse([spoken])
            if note := chat.instruction(place):
                fields["system_message"] = _with_note(request.system_message, note)
        send = partial(handler, CheckedRequest(**fields))
        response: ModelResponse[Any] = yield Effect(send, send)
        if shared.rulebook.hears or shared.rulebook.asks_user:
            chat.mark_heard(shared, config, response.result)
        for message in response.result:
            yield from self._stamp(message)
        return response

    def _stamp(self, message: Any) -> Steps[None]:
        """Name the journal on a message that makes a commit or a login, so that its loss shows."""
        rulebook = self._shared.rulebook
        for call in getattr(message, "tool_calls", ()):
            if call["name"] in rulebook.commits or call["name"] in rulebook.kept_tools:
                message.response_metadata[transcript.JOURNAL] = yield from self._journal_id()
                return

    def _journal_id(self) -> Steps[str | None]:
        if self._identity is None:
            journal = self._shared.journal
            # A commit that needs the journal will say that it is away.
            with suppress(Exception):
                self._identity = yield from using(journal, journal.identity)
        return self._identity

    def _receive(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Steps[Output]:
        if type(request) is GatedRequest:
            raise runs.UnguardedError(_ONE_GUARD)
        shared = self._shared
        tools, (checked_for, checked) = request.runtime.tools, self._fitted
        if request.tool is not None and id(request.tool) not in map(id, tools):
            tools = [*tools, request.tool]
        if checked_for is not shared or not checked or [*map(id, tools)] != [*map(id, checked)]:
            _require_fit(shared, tools)
            self._fitted = shared, tuple(tools)
        name, rulebook, journal_id = request.tool_call["name"], shared.rulebook, self._identity
        is_judged = name in rulebook.commits or (name in rulebook.reads and rulebook.kept_tools)
        if journal_id is None and is_judged:
            journal_id = yield from self._journal_id()
        host = LangChainHost(shared, self._sources, request, handler, journal_id)
        output: Output = yield from receive(host, request)
        return output


for _hook in ("wrap_tool_call", "awrap_tool_call", "wrap_model_call", "awrap_model_call"):
    setattr(EvidenceGuard, _hook, Hook(vars(EvidenceGuard)[_hook]))


def _require_fit(shared: Shared, tools: Sequence[BaseTool]) -> None:
    present = {tool.name: tool for tool in tools}
    require_fit(
        shared.rulebook,
        present.keys() | shared.sources.keys(),
        lambda name: inspection.parameters(present[name]).taken if name in present else None,
    )


def _saying(state: Any, message: AIMessage | None) -> Update:
    """A structured response is dropped, since the model gave it before the guard's message."""
    if message is None:
        return None
    is_structured = state.get("structured_response") is not None
    return {"messages": [message]} | ({"structured_response": None} if is_structured else {})


def _with_note(system: SystemMessage | None, note: str) -> SystemMessage:
    content = system.content if system else ""
    if isinstance(content, str):
        return SystemMessage(f"{content}\n\n{note}".lstrip())
    return SystemMessage([*content, {"type": "text", "text": note}])


@cache
def _without(*hooks: str) -> type[EvidenceGuard]:
    unused = {form: getattr(AgentMiddleware, form) for each in hooks for form in (each, f"a{each}")}
    return type(EvidenceGuard.__name__, (EvidenceGuard,), unused)
