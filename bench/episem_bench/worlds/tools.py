"""An episode's tools, as plain functions and as LangChain tools."""

import inspect
from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from episem_bench.tasks.records import Fields
from episem_bench.worlds.sources import ToolFailure
from episem_bench.worlds.specs import ToolSpec

Caller = Callable[[str, Fields], Any]
"""Given a tool's name and arguments, returns its reply or raises `ToolFailure`."""


def function(spec: ToolSpec, caller: Caller) -> Callable[..., Any]:
    """A function with the tool's name, description and signature."""
    fields = spec.arguments.model_fields
    signature = inspect.Signature(
        [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if field.is_required() else field.default,
                annotation=field.annotation,
            )
            for name, field in fields.items()
        ]
    )

    def run(**args: Any) -> Any:
        return caller(spec.name, args)

    run.__name__ = run.__qualname__ = spec.name
    run.__doc__ = spec.description
    run.__annotations__ = {name: field.annotation for name, field in fields.items()}
    run.__signature__ = signature  # type: ignore[attr-defined]
    return run


def langchain_tool(spec: ToolSpec, caller: Caller) -> BaseTool:
    def call(tool: str, args: Fields) -> Any:
        try:
            return caller(tool, args)
        except ToolFailure as failure:
            raise ToolException(str(failure)) from None

    return StructuredTool(
        name=spec.name,
        description=spec.description,
        args_schema=spec.arguments,
        func=function(spec, call),
        handle_tool_error=True,
    )
