"""One call of a LangChain tool, seen from just around its function.

Middleware sees arguments before validation and replies after they became text. Rules need the
arguments as the function gets them, and evidence is what it returns.
"""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool

from episem_guard.data.schemas import with_number_types
from episem_guard.data.values import frozen, plain, plain_arguments
from episem_guard.evidence.returned import Returned, capture, capture_message
from episem_guard.guard.effects import Effect
from episem_guard.hosts.langchain.tools import (
    default_arguments,
    function_of,
    standing_in_for,
    with_methods,
    without_injected,
)


def tool_message(output: Any, call_id: str | None) -> ToolMessage | None:
    """The answer to a call, also where the tool wrapped it in a `Command`."""
    if isinstance(output, ToolMessage):
        return output
    update = getattr(output, "update", None)
    parts = update.get("messages") if isinstance(update, dict) else update or output
    answers = (tool_message(part, call_id) for part in parts) if isinstance(parts, list) else ()
    return next((m for m in answers if m is not None and m.tool_call_id == call_id), None)


class Invocation:
    """Arguments are validated once, and the function gets exactly those that `args` reported."""

    def __init__(self, tool: BaseTool, call: ToolCall, config: RunnableConfig | None) -> None:
        self.tool, self.call, self._config = tool, call, config
        self._input: Any = call["args"]
        self._validated: tuple[tuple[Any, ...], dict[str, Any]] | None = None
        self._args: dict[str, Any] | None = None
        self._returned: Returned | None = None
        self._failed_validation = False
        self.given = without_injected(tool, call["args"])
        """The arguments that the caller chose, before validation."""

    def args(self) -> dict[str, Any]:
        """As plain values, without those that LangGraph injects. Raises if they are not valid."""
        if self._args is None:
            positional, named = self._validated = self.tool._to_args_and_kwargs(
                copy(self._input), self.call["id"]
            )
            injected = self.call["args"].keys() - self.given.keys()
            chosen = {name: value for name, value in named.items() if name not in injected}
            if not chosen.keys() <= self.given.keys():
                chosen = without_injected(self.tool, chosen)
            args = plain_arguments({**dict(zip(self.given, positional, strict=False)), **chosen})
            if not isinstance(schema := self.tool.args_schema, type):
                # The tool's function or server fills in these defaults; LangChain does not.
                args = with_number_types({**default_arguments(self.tool), **args}, schema)
            self._args = args
        return self._args

    def received(self) -> tuple[dict[str, Any], dict[str, Any] | None]:
        """After the call: the arguments it was made with, and their spelling before validation.

        There is no such spelling if the tool ignored an argument: its reply is not about that.
        """
        asked = plain(self.given)
        if self._args is None:
            return asked, None
        dropped = asked.keys() - self._args.keys()
        return self._args, None if dropped and not dropped <= self.tool.args.keys() else asked

    @property
    def was_rejected(self) -> bool:
        """After the call: whether its arguments failed validation, so that nothing ran."""
        return self._failed_validation and self._validated is None

    def edited(self, args: Mapping[str, Any]) -> "Invocation":
        injected = {k: v for k, v in self.call["args"].items() if k not in self.given}
        return Invocation(self.tool, {**self.call, "args": {**args, **injected}}, self._config)

    def tagged(self, tag: str) -> "Invocation":
        return Invocation(self.tool, self.call, merge_configs(self._config, {"tags": [tag]}))

    def as_shown(self, shown: Mapping[str, Any]) -> "Invocation":
        """A generated default, such as an id or a time, keeps the value that a person saw."""
        fields = getattr(self.tool.args_schema, "model_fields", {})
        generated = {name for name in fields.keys() - self.given if fields[name].default_factory}
        try:
            args = self.args()
        except Exception:
            return self
        changed = {k: v for k, v in shown.items() if frozen(v) != frozen(args.get(k))}
        return self.edited(self.given | changed) if changed and generated >= set(changed) else self

    def effect(self) -> Effect:
        def run() -> Any:
            return self._watched(_run=self._watch()).invoke(self.call, self._config)

        async def arun() -> Any:
            tool = self._watched(_run=self._watch(), _arun=self._awatch())
            return await tool.ainvoke(self.call, self._config)

        return Effect(run, arun)

    def unwatched(self) -> Effect:
        """For a tool that the policy has no interest in."""
        tool, call, config = self.tool, self.call, self._config
        return Effect(lambda: tool.invoke(call, config), lambda: tool.ainvoke(call, config))

    def reply(self, output: Any) -> Returned:
        message = tool_message(output, self.call["id"])
        if self._returned is None or (message is not None and message.status == "error"):
            return capture(output, call_id=self.call["id"])
        return self._returned

    def _watched(self, **methods: Any) -> BaseTool:
        return with_methods(
            self.tool,
            _to_args_and_kwargs=self._validated_once,
            _filter_injected_args=lambda _: self.given,
            **methods,
        )

    def _validated_once(self, tool_input: Any, _: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self._validated is None:
            self._input = tool_input
            try:
                self.args()
            except Exception:
                # Arguments past the guard's limits are still the tool's to take.
                if self._validated is None:
                    self._failed_validation = True
                    raise
        elif tool_input != self._input:
            raise RuntimeError(
                f"'{self.tool.name}' changed its arguments after the guard had seen them, and did"
                " not run; make the change in a validator of its args_schema, or in a middleware"
            )
        assert self._validated is not None
        return self._validated[0], dict(self._validated[1])

    def _watch(self) -> Callable[..., Any]:
        function = function_of(self.tool)

        def watched(*args: Any, **kwargs: Any) -> Any:
            return self._keep(function(*args, **kwargs))

        return standing_in_for(function, watched)

    def _awatch(self) -> Callable[..., Any]:
        async def watched(*args: Any, **kwargs: Any) -> Any:
            return self._keep(await self.tool._arun(*args, **kwargs))

        return standing_in_for(self.tool._arun, watched)

    def _keep(self, returned: Any) -> Any:
        paired = isinstance(returned, tuple) and len(returned) == 2
        if self.tool.response_format == "content_and_artifact" and paired:
            self._returned = capture_message(*returned)
        else:
            self._returned = capture(returned, call_id=self.call["id"])
        return returned
