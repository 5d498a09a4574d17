"""`Guard`: the guard around plain functions, for any agent loop."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Unpack, cast

from episem_guard.api import Policy
from episem_guard.data.values import plain_arguments
from episem_guard.evidence.context import read_context
from episem_guard.guard import chat
from episem_guard.guard.arguments import parameters_of
from episem_guard.guard.direct import DirectHost
from episem_guard.guard.effects import Steps, run_async, run_blocking
from episem_guard.guard.framework import ANY_PARAMETERS, Bound, FrameworkCall, binding_for
from episem_guard.guard.host import Outcome
from episem_guard.guard.invocation import Parameters
from episem_guard.guard.settings import BaseGuard, GuardOptions, Options, Shared, set_up
from episem_guard.guard.threads import LiveThread
from episem_guard.guard.tools import Tool, tools_of
from episem_guard.hosts.langchain.standalone import as_tool, content_of
from episem_guard.policy.fit import require_fit

Query = Callable[[str, dict[str, Any]], Any]

current_context: ContextVar[Any] = ContextVar("episem_context", default=None)
"""For a LangChain tool that takes a `ToolRuntime`."""


def any_tools(given: Sequence[Any], option: str) -> dict[str, Tool]:
    return tools_of((as_tool(each, current_context.get) for each in given), option)


def _declaration(given: str | Mapping[str, Any]) -> tuple[str, Parameters]:
    """A tool's name, or its definition in the format of OpenAI, Anthropic or MCP."""
    if isinstance(given, str):
        return given, ANY_PARAMETERS
    spec = given.get("function", given)
    if not isinstance(spec, Mapping) or not isinstance(spec.get("name"), str):
        raise TypeError(f"a tool's definition needs a `name`, and this has {sorted(given)}")
    schemas = (spec.get(key) for key in ("parameters", "input_schema", "inputSchema"))
    schema = next((each for each in schemas if isinstance(each, Mapping)), None)
    return spec["name"], ANY_PARAMETERS if schema is None else parameters_of(schema)


class Guard(BaseGuard):
    """Runs your functions only as the policy allows, in any agent framework or none.

    Args:
        policy: A policy file's path, or a loaded `Policy`.
        tools: The functions that the model can call, sync or async. Each is known by its name.
            A tool that your framework runs, through `run=`, may be its name or its definition.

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
        journal: str | None = None,
        sources: Sequence[Any] = (),
        **options: Unpack[GuardOptions],
    ) -> None:
        if isinstance(tools, str):
            raise TypeError(f"tools must be a list, such as [{tools!r}]")
        tools = list(tools)
        declared = [each for each in tools if isinstance(each, str | Mapping)]
        functions = [each for each in tools if not isinstance(each, str | Mapping)]
        self._tools, hidden = any_tools(functions, "tools"), any_tools(sources, "sources")
        self._parameters = {name: tool.parameters for name, tool in self._tools.items()}
        for name, parameters in map(_declaration, declared):
            if name in self._parameters:
                raise ValueError(f"two of the tools are named {name!r}; rename one")
            self._parameters[name] = parameters
        for name in sorted(self._parameters.keys() & hidden.keys()):
            raise ValueError(f"{name!r} is among both the tools and the sources; keep one")
        self._shared = set_up(policy, Options(**options), journal, hidden)
        self._check(self._shared)

    def conversation(
        self, thread_id: str, *, context: Any = None, query: Query | None = None
    ) -> "Conversation":
        """The conversation with this id, new or not. Rules can read `context`.

        `query(tool, args)` makes a read of the guard's own, through your framework. Without it,
        the model is told to call a source that the guard knows only by its name or definition.
        """
        if query is not None and not callable(query):
            raise TypeError(f"query must be a function of a tool and its arguments, not {query!r}")
        if thread_id in (None, ""):
            raise ValueError("a conversation needs an id, which is the same on every turn")
        return Conversation(self, str(thread_id), context, query)

    def _check(self, shared: Shared) -> None:
        known = self._parameters | {name: tool.parameters for name, tool in shared.sources.items()}
        require_fit(shared.rulebook, known, lambda name: known[name].taken)


class Conversation:
    """One thread of a `Guard`. It holds no state of its own, so make one whenever you need it.

    Example:
        ```python
        chat = guard.conversation("thread-1")
        chat.hear("Please pay INV-7.")
        print(chat.call("pay", {"invoice_id": "INV-7", "amount": 42800}).message)
        ```
    """

    def __init__(self, guard: Guard, thread_id: str, context: Any, query: Query | None) -> None:
        self._guard, self._thread_id, self._context = guard, thread_id, context
        self._query = query

    def call(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        call_id: str | None = None,
        answer: Any = None,
        run: Callable[..., Any] | None = None,
        turn: Any = None,
    ) -> Outcome:
        """Make a call of the model's, a read or a commit. The tool's exception is raised as usual.

        Args:
            tool: The function's name.
            args: Its arguments, which are validated against its signature.
            call_id: The same id, tool and arguments in a thread are one call, and run once.
            answer: A reviewer's answer to this call's question, such as `Approve()`.
            run: For a framework that runs the tool itself. The guard judges `args` as they are
                given, and calls `run()` once in place of the function. If it requires one
                argument, it gets the arguments to run, which may be a reviewer's edit.
            turn: Names the model's message. Calls with one turn had not seen each other's replies.

        Example:
            ```python
            outcome = chat.call("pay", args, call_id="c1")
            if outcome.status == "paused" and input(outcome.question) == "yes":
                outcome = chat.call("pay", args, call_id="c1", answer=Approve())
            ```
        """
        return run_blocking(self._call(tool, args, call_id, answer, run, turn))

    async def acall(
        self,
        tool: str,
        args: Mapping[str, Any] | None = None,
        *,
        call_id: str | None = None,
        answer: Any = None,
        run: Callable[..., Any] | None = None,
        turn: Any = None,
    ) -> Outcome:
        """The async form of `call`. A plain function runs in a thread."""
        return await run_async(self._call(tool, args, call_id, answer, run, turn))

    def hear(self, text: str) -> None:
        """Note what the user said. Call it for every message of theirs, and for nothing else."""
        run_blocking(self._hear(text))

    async def ahear(self, text: str) -> None:
        """The async form of `hear`."""
        await run_async(self._hear(text))

    def ask(self) -> str | None:
        """Give the question to show the user, if any call has paused for their yes.

        Example:
            ```python
            if question := chat.ask():
                chat.hear(input(question))
            ```
        """
        return run_blocking(self._ask())

    async def aask(self) -> str | None:
        """The async form of `ask`."""
        return await run_async(self._ask())

    def _where(self) -> tuple[Shared, LiveThread]:
        shared = self._guard._shared
        return shared, shared.threads.of(self._thread_id, read_context(self._context))

    def _hear(self, text: str) -> Steps[None]:
        if not isinstance(text, str):
            raise TypeError(f"hear takes the text of the user's message, not {type(text).__name__}")
        yield from chat.hear(*self._where(), text)

    def _ask(self) -> Steps[str | None]:
        question = yield from chat.put(*self._where())
        return None if question is None else question.text

    def _call(
        self,
        tool: str,
        args: Mapping[str, Any] | None,
        call_id: str | None,
        answer: Any,
        run: Callable[..., Any] | None,
        turn: Any,
    ) -> Steps[Outcome]:
        if not isinstance(args, Mapping | None):
            raise TypeError(f"args must be a mapping by name, not {type(args).__name__}")
        shared, thread = self._where()
        known, called = self._guard._parameters, cast(str | Tool, tool)
        if run is not None:
            is_unstoppable = tool in shared.rulebook.commits and not inspect.iscoroutinefunction(
                run
            )
            parameters, bind = known.get(tool, ANY_PARAMETERS), binding_for(run, args or {})
            called = _by_framework(tool, parameters, bind, is_unstoppable)
        elif tool in known and tool not in self._guard._tools:
            raise TypeError(f"the guard has no function for {tool!r}, so its call needs `run=`")
        host = DirectHost(shared, thread, self._for_queries(), hears=True, turn=turn)
        token = current_context.set(self._context)
        try:
            outcome = yield from host.call(called, args or {}, call_id, answer)
        finally:
            current_context.reset(token)
        return outcome if run else replace(outcome, result=content_of(outcome.result))

    def _for_queries(self) -> Mapping[str, Tool]:
        tools, query = self._guard._tools, self._query
        if query is None:
            return tools

        def bind(name: str, args: dict[str, Any]) -> Bound:
            return Bound(plain_arguments(args), partial(query, name, args))

        declared = self._guard._parameters.items()
        return {name: _by_framework(name, p, partial(bind, name)) for name, p in declared} | tools


def _by_framework(
    name: str, parameters: Parameters, bind: Callable[..., Bound], is_unstoppable: bool = False
) -> Tool:
    def invocation(args: Mapping[str, Any], call_id: str | None) -> FrameworkCall:
        return FrameworkCall(name, parameters, bind, dict(args), call_id, False, is_unstoppable)

    return Tool(name, parameters, invocation)
