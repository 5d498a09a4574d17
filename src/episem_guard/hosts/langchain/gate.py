"""Puts the guard directly in front of the tool, wherever it stands among the middleware.

Inner middleware may edit a call, swap its tool or repeat it. Each of those still ends at the gate.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest

from episem_guard.guard.effects import Steps, run_async, run_blocking
from episem_guard.hosts.langchain.internals import with_methods
from episem_guard.hosts.langchain.runs import UnguardedError

Admit = Callable[[BaseTool, ToolCall, RunnableConfig | None], Steps[Any]]
"""Takes the place of the tool's `invoke`."""
_OURS = ("_episem_gate", "invoke", "ainvoke", "run", "arun")


@dataclass(init=False)
class GatedRequest(ToolCallRequest):
    """`override` keeps a request's class, so any tool that is put into it gets a gate."""

    admit: Admit | None = field(default=None, repr=False)

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)
        self.tool = fields["tool"]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "tool" and value is not None and self.admit is not None:
            value = _gated(value, self.admit, self.tool_call["id"])
        self.__dict__[name] = value


def _gated(tool: BaseTool, admit: Admit, call_id: str | None) -> BaseTool:
    earlier = tool.__dict__.get("_episem_gate")
    if earlier is not None and earlier.admit is admit:
        # It may be somebody's changed copy of our gate: keep their changes, under a new one.
        fields = {k: v for k, v in tool.__dict__.items() if k not in _OURS}
        tool = with_methods(earlier.tool, fields)
    gate = _Gate(tool, admit, call_id)
    ours = gate, gate.invoke, gate.ainvoke, gate.run, gate.run
    return with_methods(tool, dict(zip(_OURS, ours, strict=True)))


@dataclass(slots=True)
class _Gate:
    tool: BaseTool
    admit: Admit
    call_id: str | None

    def invoke(self, input: Any, config: RunnableConfig | None = None) -> Any:
        return run_blocking(self._pass(input, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None) -> Any:
        return await run_async(self._pass(input, config))

    def run(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnguardedError(
            f"a middleware ran '{self.tool.name}' past the guard; have it call its handler or"
            " `invoke`, or list EvidenceGuard after it"
        )

    def _pass(self, given: Any, config: RunnableConfig | None) -> Steps[Any]:
        is_call = isinstance(given, dict) and given.get("type") == "tool_call"
        return self.admit(self.tool, given, config) if is_call else self._pass_bare(given, config)

    def _pass_bare(self, args: Any, config: RunnableConfig | None) -> Steps[Any]:
        call = ToolCall(name=self.tool.name, args=args, id=self.call_id, type="tool_call")
        output = yield from self.admit(self.tool, call, config)
        return output.content if isinstance(output, ToolMessage) else output
