"""`guard_agent`: a guarded copy of an agent, and of every agent that it can reach."""

import inspect
import weakref
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cache
from os import PathLike
from typing import Any, Unpack, cast

from agents import (
    Agent,
    AgentHooks,
    CodeInterpreterTool,
    FileSearchTool,
    FunctionTool,
    FunctionToolResult,
    Handoff,
    HostedMCPTool,
    ImageGenerationTool,
    ModelResponse,
    ProgrammaticToolCallingTool,
    RunContextWrapper,
    Tool,
    ToolSearchTool,
    ToolsToFinalOutputResult,
    WebSearchTool,
)
from agents.run_internal.turn_resolution import check_for_final_output_from_tools
from agents.tool_context import ToolContext

from episem_guard.api import Policy
from episem_guard.guard.effects import run_async
from episem_guard.guard.settings import GuardOptions
from episem_guard.hosts.adapter import NOT_TEXT, Adapter, Inventory, enclosing
from episem_guard.hosts.openai_agents import internals
from episem_guard.hosts.openai_agents.run import Run
from episem_guard.hosts.openai_agents.tools import AgentTool

_HOSTED = (WebSearchTool, FileSearchTool, CodeInterpreterTool, ImageGenerationTool)
# These only find or call other tools, whose calls come back to the agent.
_INDIRECT = (ToolSearchTool, ProgrammaticToolCallingTool)
_OUR_HOOKS = ("on_llm_start", "on_llm_end")

_inputs: weakref.WeakKeyDictionary[RunContextWrapper[Any], tuple[list[Any], set[str]]]
_inputs = weakref.WeakKeyDictionary()
"""The input of each run that a guard saw start, and the policies that have heard it."""


class AgentGuard(Adapter):
    """The guard of a guarded agent, as `agent.guard`. It has the methods that every guard has.

    Example:
        ```python
        for question in agent.guard.questions():
            print(question.id, question.text)
        ```
    """

    def __init__(self, thread: Callable[[Any], str], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._thread = thread
        self._copies: dict[int, tuple[Agent[Any], GuardedAgent]] = {}
        self._runs = weakref.WeakKeyDictionary[RunContextWrapper[Any], Run]()

    def _run_of(self, context: RunContextWrapper[Any]) -> Run:
        if (run := self._runs.get(context)) is None:
            run = self._runs[context] = Run(self, self._thread)
        if run.turn is None:
            # A saved run has its tools listed as it loads, which is not where it will run.
            run.outer = enclosing.get()
            is_a_tool = isinstance(context, ToolContext) or run.outer is not None
            run.is_nested = is_a_tool or internals.is_in_another_run()
        return run

    def _cover(self, agent: Agent[Any]) -> "GuardedAgent":
        """The guarded copy of an agent. One that has a guard of its own keeps it."""
        if isinstance(agent, GuardedAgent):
            if agent.guard._shared.rulebook.name != self._shared.rulebook.name:
                for name in _inventory_of([agent]):
                    if name in self._shared.rulebook.commits or name in self._shared.rulebook.reads:
                        self._check_unseen(name, f"a tool of '{agent.name}', under another policy")
            return agent
        if id(agent) not in self._copies:
            own: Any = object.__new__(_guarded_kind(cast(Any, type(agent))))
            lists = {name: list(getattr(agent, name)) for name in ("tools", "handoffs")}
            vars(own).update(vars(agent.clone()) | lists | {"guard": self})
            self._copies[id(agent)] = agent, own
        return self._copies[id(agent)][1]

    def _cover_handoff(self, given: Any) -> Any:
        if isinstance(given, Agent):
            return self._cover(given)
        if not isinstance(given, Handoff) or hasattr(given.on_invoke_handoff, "is_covered"):
            return given

        async def hand_over(context: RunContextWrapper[Any], text: str) -> Agent[Any]:
            return self._cover(await given.on_invoke_handoff(context, text))

        hand_over.__dict__["is_covered"] = True
        changed = copy(given)
        changed.on_invoke_handoff = hand_over
        if (target := internals.agent_of(given)) is not None:
            internals.set_target(changed, weakref.ref(self._cover(target)))
        return changed

    def _cover_tool(self, tool: Any) -> Any:
        target = internals.agent_of(tool)
        if target is None or (covered := self._cover(target)) is target:
            return tool
        if (changed := internals.running(tool, covered)) is None:
            self._refuse(
                tool.name,
                f"'{tool.name}' runs the agent '{target.name}' without the guard. Give that agent"
                " to guard_agent before you call its `as_tool`",
            )
        return changed or tool

    def _check_ways_around(self, agent: "GuardedAgent", tools: Sequence[Any]) -> None:
        rulebook = self._shared.rulebook
        for tool in tools:
            if isinstance(tool, FunctionTool):
                if tool.qualified_name in rulebook.commits and AgentTool(tool).is_retried:
                    self._refuse(
                        tool.qualified_name,
                        f"the SDK would send '{tool.name}' to its server again after a timeout,"
                        " and it might run twice. Set the server's `max_retry_attempts` to 0",
                    )
            elif isinstance(tool, HostedMCPTool):
                allowed: Any = tool.tool_config.get("allowed_tools")
                names = allowed.get("tool_names") if isinstance(allowed, dict) else allowed
                self._check_offer(tool.tool_config["server_label"], names or None)
            elif isinstance(tool, _HOSTED):
                self._check_offer(tool.name, [tool.name])
            elif not isinstance(tool, _INDIRECT):
                self._check_unseen(tool.name, f"a {type(tool).__name__}, and not a function tool")
        for each in agent.handoffs:
            name = each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each)
            if name in rulebook.commits or name in rulebook.reads:
                self._check_unseen(name, "a handoff")


class GuardedAgent(Agent[Any]):
    """What `guard_agent` gives: an `Agent` with a `guard`. Its clones are guarded too.

    Example:
        ```python
        receipts = agent.guard.receipts("thread-1")
        ```
    """

    guard: AgentGuard

    def __getattribute__(self, name: str) -> Any:
        """Guard other agents as the SDK looks for them, so that none is added too late."""
        value = super().__getattribute__(name)
        if name in ("tools", "handoffs", "tool_use_behavior", "hooks") and "guard" in vars(self):
            guard = self.guard
            if name == "tools":
                value[:] = map(guard._cover_tool, value)
            elif name == "handoffs":
                value[:] = map(guard._cover_handoff, value)
            elif isinstance(value, _Asking | _Listening):
                return value
            elif name == "hooks":
                return _Listening(guard, value or AgentHooks())
            elif guard._shared.rulebook.asks_user:
                return _Asking(guard, value)
        return value

    def clone(self, **changes: Any) -> "GuardedAgent":
        cloned = cast(GuardedAgent, super().clone(**changes))
        vars(cloned).update(tools=[*cloned.tools], handoffs=[*cloned.handoffs], guard=self.guard)
        return cloned

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        tools, run = await super().get_all_tools(run_context), self.guard._run_of(run_context)
        self.guard._check_ways_around(self, tools)
        await run_async(run.take_answers(run_context))
        own = {id(tool): AgentTool(tool) for tool in tools if isinstance(tool, FunctionTool)}
        every = list(own.values())
        return [run.guarded(own[id(t)], every) if id(t) in own else t for t in tools]

    async def get_system_prompt(self, run_context: RunContextWrapper[Any]) -> str | None:
        """The SDK calls this once before each turn of the model's, and only then."""
        run, given = self.guard._run_of(run_context), None
        run.cannot_ask_user = None if self.output_type in (None, str) else NOT_TEXT
        if run.turn is None:
            if not run_context.usage.requests and not run.is_nested:
                _inputs.setdefault(run_context, (run_context.turn_input, set()))
                await self._check_at_start(run_context)
            if run_context in _inputs:
                items, heard = _inputs[run_context]
                given = [] if (name := self.guard._shared.rulebook.name) in heard else items
                heard.add(name)
        await run_async(run.begin_turn(run_context, given))
        return await super().get_system_prompt(run_context)

    async def _check_at_start(self, context: RunContextWrapper[Any]) -> None:
        """`guard_agent` has checked the policy, unless it had to wait for MCP servers."""
        if self.guard._inventory is None:
            agents = list(_reach(self))
            served = [tool for each in agents for tool in await each.get_mcp_tools(context)]
            self.guard._fit(_inventory_of(agents, served))


class _Asking:
    """A `tool_use_behavior` that ends the run with the user's question, if a call waits for one."""

    def __init__(self, guard: AgentGuard, behavior: Any) -> None:
        self._guard, self.tool_use_behavior = guard, behavior

    async def __call__(
        self, context: RunContextWrapper[Any], results: list[FunctionToolResult]
    ) -> ToolsToFinalOutputResult:
        run = self._guard._run_of(context)
        replies: list[Any] = [each.run_item.raw_item for each in results if each.run_item]
        after = [str(each.get("call_id")) for each in replies if isinstance(each, dict)]
        if not run.is_nested and (question := await run_async(run.place(context).put(after))):
            return ToolsToFinalOutputResult(is_final_output=True, final_output=question)
        return await check_for_final_output_from_tools(cast(Any, self), results, context)


class _Listening(AgentHooks[Any]):
    """An agent's hooks, and the guard's look at each request to the model and each response."""

    def __init__(self, guard: AgentGuard, hooks: Any) -> None:
        self._guard, self._hooks = guard, hooks

    def __getattribute__(self, name: str) -> Any:
        is_ours = name.startswith("__") or name in (*_OUR_HOOKS, "_guard", "_hooks")
        return super().__getattribute__(name) if is_ours else getattr(self._hooks, name)

    async def on_llm_start(
        self, context: Any, agent: Any, system_prompt: str | None, input_items: list[Any]
    ) -> None:
        await run_async(self._guard._run_of(context).notice(context, input_items))
        await self._hooks.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: ModelResponse) -> None:
        await self._hooks.on_llm_end(context, agent, response)
        await self._guard._run_of(context).decide_on_blanks(context, agent, response)


@cache
def _guarded_kind(kind: type[Agent[Any]]) -> type[GuardedAgent]:
    return GuardedAgent if kind is Agent else type(kind.__name__, (GuardedAgent, kind), {})


def _reach(first: Agent[Any]) -> Iterator[Agent[Any]]:
    found = [first]
    for agent in found:
        yield agent
        for other in filter(None, map(internals.agent_of, [*agent.handoffs, *agent.tools])):
            found += [] if any(other is each for each in found) else [other]


def _inventory_of(agents: Sequence[Agent[Any]], served: Sequence[Any] = ()) -> Inventory:
    tools = [*(tool for agent in agents for tool in agent.tools), *served]
    functions = (AgentTool(tool) for tool in tools if isinstance(tool, FunctionTool))
    return {tool.name: tool.judged for tool in functions}


def guard_agent(
    agent: Agent[Any],
    policy: Policy | str | PathLike[str],
    *,
    thread: Callable[[Any], str],
    journal: str | None = None,
    sources: Sequence[Any] = (),
    **options: Unpack[GuardOptions],
) -> GuardedAgent:
    """Give a copy of an OpenAI Agents SDK agent, whose tools run only as the policy allows.

    Its handoffs and the agents that it uses as tools are guarded too. Run the copy: the agent
    that you gave stays as it was.

    Args:
        agent: The agent with which runs start.
        policy: A policy file's path, or a loaded `Policy`.
        thread: Gives the conversation's id, from the `context` that you give to `Runner.run`.
            Rules read the same object as `context`.

    The other arguments are those of `EvidenceGuard`.

    Example:
        ```python
        agent = guard_agent(agent, "payments.yaml", thread=lambda context: context["thread"])
        result = await Runner.run(agent, "Pay INV-7.", context={"thread": "thread-1"})
        ```
    """
    if not isinstance(agent, Agent):
        raise TypeError(f"guard_agent takes an Agent of the SDK, not {type(agent).__name__}")
    if isinstance(agent, GuardedAgent):
        raise ValueError(f"'{agent.name}' has a guard; to add rules, give one policy `extends`")
    if not callable(thread) or inspect.iscoroutinefunction(thread):
        raise TypeError(f"thread must be a plain function of the run's context, not {thread!r}")
    guard = AgentGuard(thread, policy, journal, sources, options)
    agents = cast(list[GuardedAgent], list(_reach(guard._cover(agent))))
    for each in agents:
        each.guard._check_ways_around(each, each.tools)
    if not any(each.mcp_servers for each in agents):
        guard._fit(_inventory_of(agents))
    return agents[0]
