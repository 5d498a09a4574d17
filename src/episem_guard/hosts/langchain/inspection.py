"""What the guard needs to know of a LangChain tool."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import get_fields

from episem_guard.data.values import is_usable, plain_arguments
from episem_guard.guard.arguments import parameters_of
from episem_guard.guard.invocation import Parameters
from episem_guard.guard.tools import declared_signature
from episem_guard.hosts.langchain import internals

_MAX_KINDS = 1024


class _Kind(NamedTuple):
    parameters: Parameters
    injected: frozenset[str]
    """The arguments that LangGraph supplies, and not the caller."""


_kinds: dict[Any, _Kind] = {}


def is_blocking(tool: BaseTool) -> bool:
    return getattr(tool, "coroutine", True) is None or not internals.has_async_form(type(tool))


def parameters(tool: BaseTool) -> Parameters:
    if isinstance(tool.args_schema, dict):
        return parameters_of(tool.args_schema)
    return _kind(tool).parameters


def without_injected(tool: BaseTool, args: Mapping[str, Any]) -> dict[str, Any]:
    injected = _kind(tool).injected
    return {name: value for name, value in args.items() if name not in injected}


def _kind(tool: BaseTool) -> _Kind:
    """Worked out once: LangChain takes longer over it than the guard over a whole read."""
    schema = tool.args_schema if isinstance(tool.args_schema, type) else None
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    key = type(tool), schema, function if isinstance(function, Hashable) else id(function)
    if (kind := _kinds.get(key)) is None:
        if len(_kinds) >= _MAX_KINDS:
            _kinds.clear()
        kind = _kinds[key] = _examine(tool, schema, function)
    return kind


def _examine(tool: BaseTool, schema: Any, function: Any) -> _Kind:
    declared = _named_parameters(internals.functions_of(tool)[0])
    required = {p.name for p in declared if p.default is p.empty}
    defaults = {p.name: p.default for p in declared if p.default is not p.empty}
    names = {p.name for p in declared} - {"run_manager", "callbacks", "config"}
    if schema is not None:
        fields = getattr(schema, "model_fields", {})
        names = set(get_fields(schema))
        required = {n for n, f in fields.items() if f.is_required() and not f.validation_alias}
        static = {n: f for n, f in fields.items() if not f.is_required() and not f.default_factory}
        defaults = {name: field.default for name, field in static.items()}
    injected = internals.injected(tool, names | {p.name for p in _named_parameters(function)})
    chosen = frozenset(names - injected)
    plain = plain_arguments({name: defaults[name] for name in defaults.keys() & chosen})
    usable = {name: value for name, value in plain.items() if is_usable(value)}
    # Without a schema, a single-input tool takes its argument under any name.
    takes_any = schema is None and len(chosen) < 2
    takes_any |= getattr(schema, "model_config", {}).get("extra") == "allow"
    return _Kind(Parameters(chosen, chosen & required, usable, takes_any), injected)


def _named_parameters(function: Any) -> list[inspect.Parameter]:
    declared = declared_signature(function).parameters.values() if function else ()
    return [p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def standing_in_for(method: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
    """LangChain reads a tool method's signature to see what to pass it, on every call."""
    signature, hints = _declaration(getattr(method, "__func__", method))
    replacement.__dict__["__signature__"], replacement.__annotations__ = signature, hints
    return replacement


@lru_cache(maxsize=_MAX_KINDS)
def _declaration(function: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, Any]]:
    try:
        hints = get_type_hints(function)
    except Exception:
        # LangChain passes no config to such a method either.
        hints = {}
    return declared_signature(function), {k: v for k, v in hints.items() if v is RunnableConfig}
