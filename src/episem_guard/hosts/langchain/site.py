"""Where a tool call arrived: its request, its conversation, and the way on to the tool."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from langchain_core.messages import AIMessage, ToolCall
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.prebuilt.tool_node import ToolCallRequest

from episem_guard.guard.effects import Effect
from episem_guard.hosts.langchain import transcript
from episem_guard.hosts.langchain.gate import GatedRequest, Keeper
from episem_guard.hosts.langchain.settings import Shared
from episem_guard.hosts.langchain.threads import Thread, invocation_of


@dataclass
class Site:
    shared: Shared
    request: ToolCallRequest
    handler: Callable[[ToolCallRequest], Any]
    """The middleware further in, and then the tool. It is a coroutine function in an async run."""

    @cached_property
    def thread(self) -> Thread:
        return self.shared.threads.of(self.request.runtime)

    @cached_property
    def tools(self) -> Mapping[str, BaseTool]:
        return {tool.name: tool for tool in self.request.runtime.tools}

    @cached_property
    def caller(self) -> AIMessage | None:
        messages = transcript.messages_of(self.request.state)
        return transcript.caller(messages, self.request.tool_call)

    @property
    def configurable(self) -> Mapping[str, Any]:
        return self.request.runtime.config.get("configurable", {})

    @property
    def checkpointer(self) -> BaseCheckpointSaver[Any] | None:
        saver = self.configurable.get(CONFIG_KEY_CHECKPOINTER)
        return saver if isinstance(saver, BaseCheckpointSaver) else None

    @cached_property
    def run_key(self) -> str:
        runtime = self.request.runtime
        # Without a checkpointer nothing is resumed, so another invocation is another call.
        origin = self.thread.scope if self.checkpointer else invocation_of(runtime).token
        task = runtime.execution_info.task_id if runtime.execution_info else ""
        return transcript.run_key(origin, self.caller, self.request.tool_call, task)

    @property
    def shares_its_task(self) -> bool:
        """Whether LangGraph runs it in one task with other calls, as a plain `ToolNode` does."""
        if self.caller is not None and len(self.caller.tool_calls) == 1:
            return False
        match self.request.runtime.config.get("metadata", {}).get("langgraph_path"):
            case ("__pregel_push", int(position), *_):
                # A `Send` may carry one call, or a whole message of them.
                match self.configurable["__pregel_read"]("__pregel_tasks")[position].arg:
                    case [{"type": "tool_call"}] | {"type": "tool_call"} | {"tool_call": _}:
                        return False
        return True

    def forward(self, keeper: Keeper) -> Effect:
        return self._onward(keeper=keeper)

    def query(self, tool: BaseTool, call: ToolCall, keeper: Keeper) -> Effect:
        """A call of the guard's own, through the handler so that the tool gets its runtime."""
        runtime = replace(self.request.runtime, tool_call_id=call["id"])
        return self._onward(keeper=keeper, tool=tool, tool_call=call, runtime=runtime)

    def _onward(self, **changes: Any) -> Effect:
        send = partial(self.handler, GatedRequest(**vars(self.request) | changes))
        return Effect(send, send)
