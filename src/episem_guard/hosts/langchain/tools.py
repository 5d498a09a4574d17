"""What the guard needs to know of a LangChain tool."""

import inspect
from typing import Any

from langchain_core.tools import BaseTool

from episem_guard.data.values import is_usable, plain_arguments
from episem_guard.guard.arguments import parameters_of
from episem_guard.guard.host import Parameters
from episem_guard.hosts.langchain import internals

_MAX_KINDS = 1024
_known: dict[Any, Parameters] = {}


def is_blocking(tool: BaseTool) -> bool:
    return getattr(tool, "coroutine", True) is None or not internals.has_async_form(type(tool))


def parameters(tool: BaseTool) -> Parameters:
    """Without those that LangGraph injects. Worked out once for each kind of tool."""
    if isinstance(tool.args_schema, dict):
        return parameters_of(tool.args_schema)
    kind = type(tool), tool.args_schema, getattr(tool, "func", None) is None
    if (known := _known.get(kind)) is None:
        if len(_known) >= _MAX_KINDS:
            _known.clear()
        known = _known[kind] = _parameters(tool)
    return known


def _parameters(tool: BaseTool) -> Parameters:
    fields = getattr(tool.args_schema, "model_fields", None)
    if fields is None:
        declared = inspect.signature(internals.functions_of(tool)[0]).parameters.values()
        named = [p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        own = [p for p in named if p.name not in ("run_manager", "callbacks", "config")]
        names, required = [p.name for p in own], {p.name for p in own if p.default is p.empty}
        defaults = {p.name: p.default for p in own if p.default is not p.empty}
    else:
        names = list(fields)
        required = {n for n, f in fields.items() if f.is_required() and not f.validation_alias}
        static = {n: f for n, f in fields.items() if not f.is_required() and not f.default_factory}
        defaults = {name: field.default for name, field in static.items()}
    chosen = frozenset(internals.without_injected(tool, dict.fromkeys(names)))
    usable = {k: v for k, v in plain_arguments(defaults).items() if k in chosen and is_usable(v)}
    return Parameters(chosen, chosen & required, usable)
