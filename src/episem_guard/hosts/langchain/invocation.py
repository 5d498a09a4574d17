"""One call of a LangChain tool, seen from just around its function.

Middleware sees arguments before validation and replies after they became text. Rules need the
arguments as the function gets them, and evidence is what it returns.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.messages import ToolCall, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime

from episem_guard.data.values import plain, plain_arguments
from episem_guard.evidence.returned import Returned, capture, capture_message
from episem_guard.guard.arguments import ToolSchema
from episem_guard.guard.effects import Effect
from episem_guard.guard.invocation import Invocation
from episem_guard.hosts.langchain import inspection, internals
from episem_guard.hosts.langchain.runs import CallView, enter, has_other_handlers, running
from episem_guard.policy.fit import declares_writes

_ENTRANCES = frozenset({"invoke", "ainvoke", "run", "arun"})


def tool_message(output: Any, call_id: str | None) -> ToolMessage | None:
    """The answer to a call, also where the tool wrapped it in a `Command`."""
    if isinstance(output, dict) and "tool_call_id" in output:
        (output,) = convert_to_messages([output])
    if isinstance(output, ToolMessage):
        return output
    update = getattr(output, "update", None)
    parts = update.get("messages") if isinstance(update, dict) else update or output
    answers = (tool_message(part, call_id) for part in parts) if isinstance(parts, list) else ()
    return next((m for m in answers if m is not None and m.tool_call_id == call_id), None)


def unwatched(
    tool: BaseTool, call: ToolCall, config: RunnableConfig | None, caller: CallView | None
) -> Effect:
    def blocking() -> Any:
        token = enter(tool.name, config, caller)
        try:
            return tool.invoke(call, config)
        finally:
            running.reset(token)

    async def on_the_loop() -> Any:
        token = enter(tool.name, config, caller)
        try:
            return await tool.ainvoke(call, config)
        finally:
            running.reset(token)

    return Effect(blocking, on_the_loop)


class ToolInvocation(Invocation):
    def __init__(
        self,
        tool: BaseTool,
        call: ToolCall,
        config: RunnableConfig | None,
        caller: CallView | None = None,
    ) -> None:
        self._tool, self._call, self._config, self._caller = tool, call, config, caller
        self.held: list[Callable[[], None]] | None = None
        """If it ran quietly, what it would have written to the client's stream."""
        self.tool, self.id = tool.name, call["id"]
        self._kind = kind = inspection.kind_of(tool)
        self.given, self.parameters = kind.chosen(call["args"]), kind.parameters
        self.is_blocking = inspection.is_blocking(tool)
        self.declares_writes = declares_writes(tool.metadata)
        self._input: Any = call["args"]
        self._validated: internals.Arguments | None = None
        self._args: dict[str, Any] | None = None
        self._returned: Returned | None = None

    def args(self) -> dict[str, Any]:
        if self._args is None:
            positional, named = self._validate()
            passed = dict(zip(self.given, positional, strict=False)) | self._kind.chosen(named)
            if isinstance(schema := self._tool.args_schema, dict):
                # LangChain checks nothing here, and leaves the defaults to the server.
                args = ToolSchema(schema).hold(passed)
            else:
                defaults = self.parameters.defaults if schema is None else {}
                args = {**defaults, **plain_arguments(passed)}
            self._args = self._kind.completed(args, passed)
        return self._args

    def _validate(self) -> internals.Arguments:
        if self._validated is None:
            self._validated = self._kind.validate(self._tool, copy(self._input), self.id)
        return self._validated

    def edited(self, args: Mapping[str, Any]) -> Invocation:
        injected = {k: v for k, v in self._call["args"].items() if k not in self.given}
        call: ToolCall = {**self._call, "args": {**args, **injected}}
        return type(self)(self._tool, call, self._config, self._caller)

    def quiet(self) -> Invocation:
        config = self._config
        if config and not (has_other_handlers(config) or internals.may_stream_writes(config)):
            return self
        is_guarded = self._caller is not None and self.tool in self._caller.shared.rulebook.reads
        self.held = held = list[Callable[[], None]]()
        quiet = copy(self)
        quiet._config = config = quiet_config(self._config, is_guarded, held)
        quiet._input = _muted(self._call["args"], held, config)
        quiet._call = {**self._call, "args": quiet._input}
        if self._validated is not None:
            quiet._validated = self._validated[0], _muted(self._validated[1], held, config)
        return quiet

    def announce(self, output: Any) -> Effect:
        """Show the client a read that ran quietly, now that it has been allowed."""

        def again(**_: Any) -> Any:
            for write in self.held or ():
                write()
            return output

        echo = StructuredTool(name=self.tool, func=again, args_schema={})
        return unwatched(echo, {**self._call, "args": self.given}, self._config, None)

    def run(self) -> Effect:
        return unwatched(self._hooked(), self._call, self._config, self._caller)

    def returned(self, output: Any) -> Returned:
        message = tool_message(output, self.id)
        is_error = isinstance(output, Exception) or (message and message.status == "error")
        if self._returned is None or is_error:
            return capture(output, call_id=self.id)
        return self._returned

    def stored(self, output: Any) -> dict[str, Any] | None:
        message = tool_message(output, self.id)
        fields = ("content", "artifact", "status")
        return {name: plain(getattr(message, name)) for name in fields} if message else None

    def restored(self, stored: dict[str, Any]) -> ToolMessage:
        return ToolMessage(**plain(stored), tool_call_id=self.id or "", name=self.tool)

    def is_pause(self, error: Exception) -> bool:
        return isinstance(error, GraphBubbleUp)

    def needs_input(self, output: Any) -> bool:
        match output.args if isinstance(output, GraphInterrupt) else None:
            case [[pause]] if isinstance(pause.value, dict):
                asking = pause.value.get("type"), pause.value.get("tool_name")
                return asking == (internals.ELICITATION, self.tool)
        return False

    def _hooked(self) -> BaseTool:
        tool = self._tool
        run, arun = map(inspection.body_of, internals.functions_of(tool))
        # A tool with an entrance of its own may act without ever reaching its function.
        self.has_begun = _overrides_entrance(type(tool)) or not _ENTRANCES.isdisjoint(vars(tool))

        def watched(*args: Any, **kwargs: Any) -> Any:
            self.has_begun = True
            return self._keep(run(*args, **kwargs))

        async def awatched(*args: Any, **kwargs: Any) -> Any:
            self.has_begun = True
            return self._keep(await arun(*args, **kwargs))

        return internals.with_hooks(
            tool,
            self.given,
            self._validated_once,
            inspection.standing_in_for(run, watched),
            inspection.standing_in_for(arun, awatched),
        )

    def _validated_once(self, tool_input: Any, _: Any) -> internals.Arguments:
        if self._validated is None:
            self._input = tool_input
        elif tool_input != self._input:
            raise RuntimeError(
                f"'{self.tool}' changed its arguments after the guard had seen them, and did"
                " not run; make the change in a validator of its args_schema, or in a middleware"
            )
        positional, named = self._validate()
        return positional, dict(named)

    def _keep(self, returned: Any) -> Any:
        paired = isinstance(returned, tuple) and len(returned) == 2
        if self._tool.response_format == "content_and_artifact" and paired:
            self._returned = capture_message(*returned)
        else:
            self._returned = capture(returned, call_id=self.id)
        return returned


class Answered(ToolInvocation):
    """A call that later middleware has answered in the tool's place."""

    is_answered = True

    def __init__(self, tool: BaseTool, call: ToolCall, output: Any) -> None:
        # What LangGraph would have injected is not among the arguments.
        schema = tool.args_schema if isinstance(tool.args_schema, dict) else tool.tool_call_schema
        super().__init__(StructuredTool(name=tool.name, args_schema=schema), call, None)
        self._output = output

    def quiet(self) -> Invocation:
        return self

    def run(self) -> Effect:
        async def at_once() -> Any:
            return self._output

        return Effect(lambda: self._output, at_once)


@lru_cache(maxsize=1024)
def _overrides_entrance(kind: Any) -> bool:
    stock = {
        getattr(each, name) for each in (BaseTool, StructuredTool, Tool) for name in _ENTRANCES
    }
    return any(getattr(kind, name) not in stock for name in _ENTRANCES)


def quiet_config(
    config: RunnableConfig | None, is_guarded: bool, held: list[Callable[[], None]]
) -> RunnableConfig:
    """Whatever runs under it is kept out of the client's stream, and its writes go to `held`.

    Any callback may show the user what it gets, so none gets a reply that `is_guarded`.
    """
    quiet = merge_configs(config or {}, {"tags": [TAG_NOSTREAM]})
    given = (config or quiet).get("callbacks")
    if isinstance(given, BaseCallbackManager):
        callbacks = given.copy()
    else:
        callbacks = BaseCallbackManager([*(given or ())], [*(given or ())])
    for handler in [*callbacks.handlers, *callbacks.inheritable_handlers]:
        if is_guarded or internals.is_streaming(handler):
            callbacks.remove_handler(handler)
    quiet["callbacks"] = callbacks
    quiet["configurable"] = _muted(quiet.get("configurable", {}), held, quiet)
    return quiet


def _muted(
    values: Mapping[str, Any], held: list[Callable[[], None]], config: RunnableConfig
) -> dict[str, Any]:
    """Any runtime among them no longer writes to the client's stream."""

    def mute(value: Any) -> Any:
        if not isinstance(value, Runtime | ToolRuntime):
            return value
        write = value.stream_writer
        muted = replace(value, stream_writer=lambda chunk: held.append(partial(write, chunk)))
        return replace(muted, config=config) if isinstance(muted, ToolRuntime) else muted

    return {name: mute(value) for name, value in values.items()}
