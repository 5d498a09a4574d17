"""What the guard needs to know of a LangChain tool, worked out once for each kind."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from inspect import Signature, isfunction
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools.base import (
    FILTERED_ARGS,
    _get_runnable_config_param,
    _is_injected_arg_type,
    get_all_basemodel_annotations,
)
from langchain_core.utils._signature import _signature_parameters
from pydantic import BaseModel

from episem_guard.data.values import is_usable, plain_arguments


def with_methods(tool: BaseTool, /, **methods: Any) -> BaseTool:
    """A copy of a tool of any class, with some of its methods replaced."""
    # Not `model_copy`, which would part the copy from the tool's private state, and takes longer.
    changed = object.__new__(type(tool))
    object.__setattr__(changed, "__dict__", tool.__dict__ | methods)
    for slot in ("__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__"):
        object.__setattr__(changed, slot, getattr(tool, slot))
    return changed


def is_sync_only(tool: BaseTool) -> bool:
    return getattr(tool, "coroutine", True) is None or all(
        getattr(type(tool), name) is getattr(BaseTool, name)
        for name in ("ainvoke", "arun", "_arun")
    )


def default_arguments(tool: BaseTool) -> Mapping[str, Any]:
    schema = tool.args_schema
    if isinstance(schema, dict):
        described = schema.get("properties", {}).items()
        return {k: v["default"] for k, v in described if isinstance(v, dict) and "default" in v}
    if schema is None:
        return _function_defaults(type(tool)._run)
    return _model_defaults(schema)


@lru_cache(maxsize=1024)
def _function_defaults(function: Callable[..., Any]) -> Mapping[str, Any]:
    declared = _declaration(function)
    skipped = {*FILTERED_ARGS, *declared[1]}
    return {
        name: default
        for name, parameter in declared[0].parameters.items()
        if name not in skipped and parameter.default is not parameter.empty
        if is_usable(default := plain_arguments({name: parameter.default})[name])
    }


@lru_cache(maxsize=1024)
def _model_defaults(schema: type) -> Mapping[str, Any]:
    if not issubclass(schema, BaseModel):
        return {}
    return plain_arguments(
        {
            name: field.default
            for name, field in schema.model_fields.items()
            if not field.is_required() and field.default_factory is None
        }
    )


def without_injected(tool: BaseTool, args: dict[str, Any]) -> dict[str, Any]:
    """The arguments that a caller chose, and not LangGraph."""
    schema = tool.args_schema if isinstance(tool.args_schema, type) else None
    injected = tool._injected_args_keys | _injected_fields(schema)
    return {name: value for name, value in args.items() if name not in injected}


@lru_cache(maxsize=1024)
def _injected_fields(schema: type[BaseModel] | None) -> frozenset[str]:
    fields = {} if schema is None else get_all_basemodel_annotations(schema)
    return frozenset(name for name, kind in fields.items() if _is_injected_arg_type(kind))


def function_of(tool: BaseTool) -> Callable[..., Any]:
    """What a blocking call runs. `@tool` adds only a step that inspects the function again."""
    if type(tool) is StructuredTool and "_run" not in tool.__dict__ and isfunction(tool.func):
        parameters = _declaration(tool.func)[0].parameters
        if "callbacks" not in parameters and "run_manager" not in parameters:
            return tool.func
    return tool._run


def standing_in_for(method: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
    """LangChain reads a tool method's signature to see what to pass it, on every call."""
    signature, hints = _declaration(getattr(method, "__func__", method))
    replacement.__dict__["__signature__"], replacement.__annotations__ = signature, hints
    return replacement


@lru_cache(maxsize=1024)
def _declaration(function: Callable[..., Any]) -> tuple[Signature, dict[str, Any]]:
    names = _signature_parameters(function).values()
    config = _get_runnable_config_param(function)
    return Signature(list(names)), {} if config is None else {config: RunnableConfig}
