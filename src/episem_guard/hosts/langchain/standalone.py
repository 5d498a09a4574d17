"""A LangChain tool outside an agent, as `Guard` and `explain` call it."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import isfunction
from typing import Any, get_origin

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolRuntime

from episem_guard.guard.effects import Effect, on_a_loop
from episem_guard.guard.invocation import Invocation
from episem_guard.guard.tools import Tool, resolved_signature
from episem_guard.hosts.langchain import inspection
from episem_guard.hosts.langchain.invocation import ToolInvocation


def as_tool(given: Any, context: Callable[[], Any] = lambda: None) -> Any:
    """A LangChain tool becomes one that the guard can call. Anything else is left as it is."""
    if not isinstance(given, BaseTool):
        return given
    return Tool(given.name, inspection.parameters(given), partial(_invocation, given, context))


def _invocation(
    tool: BaseTool, context: Callable[[], Any], args: Mapping[str, Any], call_id: str | None
) -> Invocation:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    declared = resolved_signature(function).parameters if isfunction(function) else {}
    hints = {name: parameter.annotation for name, parameter in declared.items()}
    runtime: Any = ToolRuntime({}, context(), {}, lambda _: None, call_id, None)
    injected = {
        k: runtime for k, hint in hints.items() if (get_origin(hint) or hint) is ToolRuntime
    }
    call = ToolCall(name=tool.name, args={**args, **injected}, id=call_id, type="tool_call")
    return _Standalone(tool, call, None)


class _Standalone(ToolInvocation):
    """Its output is a `ToolMessage`, and it has both forms whichever the tool has."""

    def run(self) -> Effect:
        effect = super().run()
        return effect if self.is_blocking else on_a_loop(effect.arun)


def content_of(output: Any) -> Any:
    return output.content if isinstance(output, ToolMessage) else output
