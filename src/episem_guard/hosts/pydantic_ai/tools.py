"""Pydantic AI's tools, as the guard judges and calls them."""

import inspect
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from pydantic_ai import ApprovalRequired, ModelRetry, RunContext, ToolReturn
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool

from episem_guard.data.values import plain, plain_arguments
from episem_guard.evidence.returned import NO_REPLY, Returned
from episem_guard.guard.arguments import ToolSchema
from episem_guard.guard.framework import Bound, FrameworkCall
from episem_guard.guard.invocation import Parameters
from episem_guard.guard.tools import Tool, declared_signature
from episem_guard.hosts.adapter import Inventory
from episem_guard.policy.fit import declares_writes

_CHECKS_NOTHING = ("any", "dict[str,any]")


class Call(FrameworkCall):
    """One call of a toolset's tool."""

    async def arun(self) -> Any:
        try:
            return await super().arun()
        except ApprovalRequired:
            # The framework will run it again from the top, so it has done nothing.
            self.has_begun = False
            raise
        except ModelRetry as error:
            if is_timeout(error) and self.is_unstoppable:
                self.lingering = Future()
            raise

    def is_pause(self, error: Exception) -> bool:
        return isinstance(error, ApprovalRequired)

    def returned(self, output: Any) -> Returned:
        return NO_REPLY if is_timeout(output) else super().returned(value_of(output))

    def stored(self, output: Any) -> dict[str, Any]:
        return super().stored(value_of(output))


def is_timeout(error: Any) -> bool:
    return isinstance(error, ModelRetry) and isinstance(error.__context__, TimeoutError)


def value_of(output: Any) -> Any:
    return output.return_value if isinstance(output, ToolReturn) else output


@dataclass
class AgentTool:
    """A tool, with the toolset that runs it and the context that it gets."""

    name: str
    tool: ToolsetTool[Any]
    toolset: AbstractToolset[Any]
    ctx: RunContext[Any]

    @cached_property
    def _source(self) -> Any:
        tool = self.tool
        while hasattr(tool, "source_tool"):
            tool = tool.source_tool
        return tool

    @cached_property
    def _schema(self) -> ToolSchema:
        return ToolSchema(self.tool.tool_def.parameters_json_schema)

    @property
    def _is_typed(self) -> bool:
        """False for an MCP tool and `Tool.from_schema`, whose arguments are passed on unchecked."""
        validator = self.tool.args_validator
        while hasattr(validator, "validator"):
            validator = validator.validator
        return getattr(validator, "title", "any") not in _CHECKS_NOTHING

    @cached_property
    def judged(self) -> Collection[str] | None:
        """Its arguments as rules name them: the function's own names, and not their aliases."""
        schema = getattr(getattr(self._source, "call_func", None), "__self__", None)
        if schema is None or not self._is_typed:
            return self._schema.parameters.taken
        declared = list(declared_signature(schema.function).parameters.values())[schema.takes_ctx :]
        is_open = any(each.kind is each.VAR_KEYWORD for each in declared)
        return None if is_open else [each.name for each in declared]

    @property
    def function_name(self) -> str | None:
        return getattr(self._source, "original_name", None)

    @property
    def is_blocking(self) -> bool:
        return not getattr(self._source, "is_async", True)

    @property
    def timeout(self) -> float | None:
        return self.tool.tool_def.timeout or getattr(self._source.toolset, "timeout", None)

    @cached_property
    def parameters(self) -> Parameters:
        shown = self._schema.parameters
        return shown._replace(names=shown.names | frozenset(self.judged or ()))

    def for_queries(self) -> Tool:
        return Tool(self.name, self.parameters, lambda args, name: self.call(dict(args), name))

    def call(
        self,
        given: dict[str, Any],
        call_id: str | None,
        validated: tuple[dict[str, Any], dict[str, Any]] | None = None,
        *,
        is_commit: bool = False,
    ) -> Call:
        """`validated` has arguments that the framework has been through, before and after."""
        definition, ctx = self.tool.tool_def, self.ctx
        if validated is None:
            ctx = replace(ctx, tool_name=self.name, tool_call_id=call_id, tool_call_approved=False)
        hints = definition.annotations
        writes = declares_writes((definition.metadata or {}).get("annotations")) or bool(
            hints and (hints.read_only is False or hints.destructive)
        )

        def bind(given: dict[str, Any]) -> Bound:
            if validated is not None and given == validated[0]:
                args, check = validated[1], None
            else:
                validate = self.tool.args_validator.validate_python
                args = validate(plain(given), context=ctx.validation_context)
                check = self.tool.args_validator_func
            judged = plain_arguments(args) if self._is_typed else self._schema.hold(args)
            return Bound(judged, partial(self._run, args, ctx, check))

        is_unstoppable = is_commit and self.is_blocking
        return Call(self.name, self.parameters, bind, given, call_id, writes, is_unstoppable)

    async def _run(self, args: dict[str, Any], ctx: RunContext[Any], check: Any) -> Any:
        if check is not None and inspect.isawaitable(checking := check(ctx, **args)):
            await checking
        return await self.toolset.call_tool(self.name, args, ctx, self.tool)


def inventory_of(tools: Collection[AgentTool], toolset: AbstractToolset[Any]) -> Inventory:
    """With the functions that a filter or `prepare` keeps from the model for now."""
    hidden: set[str] = set()
    toolset.apply(lambda t: hidden.update(t.tools if isinstance(t, FunctionToolset) else ()))
    hidden -= {tool.function_name for tool in tools}
    return dict.fromkeys(hidden) | {tool.name: tool.judged for tool in tools}
