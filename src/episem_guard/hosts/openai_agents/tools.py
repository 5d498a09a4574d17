"""The SDK's function tools and MCP tools, as the guard judges and calls them."""

import inspect
import json
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

from agents import FunctionTool, ModelBehaviorError
from agents.tool_context import ToolContext
from pydantic import BaseModel, ValidationError

from episem_guard.data.stored import for_display
from episem_guard.data.values import plain, plain_arguments
from episem_guard.evidence.returned import Returned
from episem_guard.guard.arguments import ArgumentsError, ToolSchema, parameters_of
from episem_guard.guard.framework import Bound, FrameworkCall
from episem_guard.guard.invocation import Parameters
from episem_guard.guard.tools import Tool
from episem_guard.hosts.openai_agents import internals
from episem_guard.policy.fit import declares_writes

_results: ContextVar[list[Any] | None] = ContextVar("episem_mcp_results", default=None)


class Call(FrameworkCall):
    """The SDK gives an MCP server's error as it gives any reply, so the guard looks behind it."""

    _result: Any = None

    async def arun(self) -> Any:
        outer, results = _results.get(), list[Any]()
        _results.set(results)
        try:
            return await super().arun()
        finally:
            _results.set(outer)
            self._result = results[-1] if results else None

    def returned(self, output: Any) -> Returned:
        is_behind = self._result is not None and not isinstance(output, BaseException)
        return super().returned(self._result if is_behind else output)


def _record_results(server: Any) -> None:
    if getattr(call_tool := server.call_tool, "is_recorded", False):
        return

    async def recorded(*args: Any, **options: Any) -> Any:
        result = await call_tool(*args, **options)
        if (results := _results.get()) is not None:
            results.append(result)
        return result

    recorded.__dict__["is_recorded"] = True
    server.call_tool = recorded


def arguments_in(text: str) -> dict[str, Any] | None:
    """None if they are not a JSON object. A model may send nothing for no arguments."""
    try:
        given = json.loads(text) if text else {}
    except (ValueError, RecursionError):
        return None
    return given if isinstance(given, dict) else None


@lru_cache(maxsize=1024)
def _parameters_of(model: type[BaseModel]) -> Parameters:
    """The schema that the model is shown is strict, and calls every argument required."""
    return parameters_of(model.model_json_schema())


@dataclass
class AgentTool:
    """One of an agent's function tools."""

    tool: FunctionTool

    @property
    def name(self) -> str:
        return self.tool.qualified_name

    @cached_property
    def _validator(self) -> Any:
        return internals.validator_of(self.tool)

    @cached_property
    def _served(self) -> Any:
        return internals.server_of(self.tool)

    @cached_property
    def _schema(self) -> ToolSchema:
        if self._served is None:
            return ToolSchema(self.tool.params_json_schema)
        return ToolSchema(self._served[1].model_dump(by_alias=True)["inputSchema"])

    @cached_property
    def _shown(self) -> Parameters:
        if self._validator is None:
            return self._schema.parameters
        return _parameters_of(self._validator[1].params_pydantic_model)

    @cached_property
    def judged(self) -> Collection[str] | None:
        """Its arguments as rules name them: the function's own names, and not their aliases."""
        if self._validator is None:
            return self._shown.taken
        return list(self._validator[1].params_pydantic_model.model_fields)

    @cached_property
    def parameters(self) -> Parameters:
        return self._shown._replace(names=self._shown.names | frozenset(self.judged or ()))

    @property
    def is_retried(self) -> bool:
        """Whether the SDK would send a failed call to its server again."""
        return bool(self._served and getattr(self._served[0], "max_retry_attempts", 0))

    @property
    def is_free(self) -> bool:
        """Whether the guard may call it itself, and so go around no check of the agent's."""
        return self.tool.needs_approval is False and not self.tool.tool_input_guardrails

    def for_queries(self, ctx: Any) -> Tool:
        def invocation(args: Any, call_id: str | None) -> Call:
            text = json.dumps(for_display(plain(args)))
            own = ToolContext.from_agent_context(
                ctx, str(call_id), tool_name=self.tool.name, tool_arguments=text
            )
            return self.call(own, text)

        return Tool(self.name, self.parameters, invocation)

    def call(self, ctx: ToolContext[Any], text: str, *, role: str = "source") -> Call:
        sent = arguments_in(text)

        def bind(given: dict[str, Any]) -> Bound:
            own = text if given == (sent or {}) else json.dumps(for_display(plain(given)))
            if role == "unguarded":
                return Bound({}, partial(self._run, ctx, own, None))
            if sent is None and own is text:
                raise ArgumentsError("they are not a JSON object")
            args, prepared = self._validate(own)
            return Bound(args, partial(self._run, ctx, own, prepared))

        hints = self.tool.mcp_annotations
        writes = declares_writes(hints.model_dump(by_alias=True) if hints else None)
        function = self._validator and self.tool.__wrapped__
        is_unstoppable = role == "commit" and function and not inspect.iscoroutinefunction(function)
        given, call_id = sent or {}, ctx.tool_call_id
        return Call(self.name, self.parameters, bind, given, call_id, writes, bool(is_unstoppable))

    def _validate(self, text: str) -> tuple[dict[str, Any], Any]:
        """The arguments as the function or the server will get them."""
        if self._validator is None:
            sent = self._served[2](text) if self._served else text
            return self._schema.hold(arguments_in(sent) or {}), None
        prepare, schema = self._validator
        try:
            prepared = prepare(text, self.tool.name)
        except ModelBehaviorError:
            raise self._fault_in(text) from None
        skipped = int(schema.takes_context)
        bound = schema.signature.bind(*[None] * skipped, *prepared.args, **prepared.kwargs)
        return plain_arguments(dict(list(bound.arguments.items())[skipped:])), prepared

    def _fault_in(self, text: str) -> Exception:
        """The SDK's error does not say which argument is wrong."""
        try:
            self._validator[1].params_pydantic_model(**arguments_in(text) or {})
        except ValidationError as error:
            return error
        return ArgumentsError("they do not fit its signature")

    async def _run(self, ctx: ToolContext[Any], text: str, prepared: Any) -> Any:
        if self._served:
            _record_results(self._served[0])
        else:
            # An MCP call that the tool makes itself is not its reply.
            _results.set(None)
        ctx.tool_arguments = text
        internals.give_arguments(ctx, prepared)
        return await internals.raising(self.tool)(ctx, text)
