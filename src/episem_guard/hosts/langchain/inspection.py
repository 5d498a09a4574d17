"""What the guard needs to know of a LangChain tool."""

import inspect
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import get_fields
from pydantic import BaseModel

from episem_guard.data.values import frozen, holds_a_secret, is_usable, plain_arguments
from episem_guard.guard.arguments import ArgumentsError, parameters_of
from episem_guard.guard.invocation import Parameters
from episem_guard.guard.tools import declared_signature
from episem_guard.hosts.langchain import internals

_MAX_KINDS = 1024
_SUPPLIED = {"run_manager", "callbacks", "config"}


class _Kind(NamedTuple):
    parameters: Parameters
    injected: frozenset[str]
    """The arguments that LangGraph supplies, and not the caller."""
    own_defaults: Sequence[tuple[str, Any]]
    """Those that its functions declare, whatever its schema says."""
    model: Any = None
    """Its schema, if the function gets each of that model's fields and nothing else."""

    def validate(self, tool: BaseTool, given: Any, call_id: str | None) -> internals.Arguments:
        """For such a schema, LangChain would search on every call for something to inject."""
        if self.model and type(given) is dict and internals.validates_as_usual(tool):
            fields = vars(self.model.model_validate(given))
            return (), {name: fields[name] for name in fields if name in self.parameters.names}
        return internals.validate(tool, given, call_id)

    def completed(self, args: dict[str, Any], passed: Container[str]) -> dict[str, Any]:
        """Add what the function takes for each argument that is not `passed` to it."""
        for name, declared in self.own_defaults:
            if name in passed or name not in self.parameters.names:
                continue
            default = plain_arguments({name: declared})[name]
            if is_usable(default) and frozen(args.setdefault(name, default)) != frozen(default):
                raise ArgumentsError(f"it declares two defaults for {name}; give a value")
        return args

    def chosen(self, args: Mapping[str, Any]) -> dict[str, Any]:
        if not self.injected:
            return dict(args)
        return {name: value for name, value in args.items() if name not in self.injected}


_kinds: dict[Any, _Kind] = {}


def is_blocking(tool: BaseTool) -> bool:
    return getattr(tool, "coroutine", True) is None or not internals.has_async_form(type(tool))


def parameters(tool: BaseTool) -> Parameters:
    return kind_of(tool).parameters


def kind_of(tool: BaseTool) -> _Kind:
    """Worked out once: LangChain takes longer over it than the guard over a whole read."""
    schema = tool.args_schema if isinstance(tool.args_schema, type) else None
    func, coroutine = getattr(tool, "func", None), getattr(tool, "coroutine", None)
    key = type(tool), schema, _as_key(func), _as_key(coroutine)
    if (kind := _kinds.get(key)) is None:
        if len(_kinds) >= _MAX_KINDS:
            _kinds.clear()
        kind = _kinds[key] = _examine(tool, schema, func or coroutine)
    if isinstance(tool.args_schema, dict):
        return kind._replace(parameters=parameters_of(tool.args_schema))
    return kind


def _as_key(function: Any) -> Hashable:
    return function if isinstance(function, Hashable) else id(function)


def _examine(tool: BaseTool, schema: Any, function: Any) -> _Kind:
    declared = _named_parameters(internals.functions_of(tool)[0])
    required = {p.name for p in declared if p.default is p.empty}
    defaults = {p.name: p.default for p in declared if p.default is not p.empty}
    names = {p.name for p in declared} - _SUPPLIED
    fields = getattr(schema, "model_fields", {})
    if schema is not None:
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
    has_secret = holds_a_secret(*(fields[name].annotation for name in chosen & fields.keys()))
    parameters = Parameters(chosen, chosen & required, usable, takes_any, has_secret)
    is_direct = not (injected or takes_any) and _is_dumped_whole(schema)
    is_direct = is_direct and names == {p.name for p in _named_parameters(function)}
    return _Kind(parameters, injected, _own_defaults(tool), schema if is_direct else None)


def _own_defaults(tool: BaseTool) -> list[tuple[str, Any]]:
    """Without None, which may stand for a default that the function works out."""
    given = getattr(tool, "func", None), getattr(tool, "coroutine", None)
    bodies = *given, *internals.functions_of(tool)
    declared = (p for body in bodies for p in _named_parameters(body) if p.default is not None)
    return [(p.name, p.default) for p in declared if p.default is not p.empty]


def _is_dumped_whole(schema: Any) -> bool:
    """LangChain passes on only the fields that a model's dump has."""
    if not (schema and issubclass(schema, BaseModel) and schema.model_fields):
        return False
    is_left_out = any(f.exclude or f.exclude_if for f in schema.model_fields.values())
    return not (is_left_out or schema.__pydantic_decorators__.model_serializers)


def _named_parameters(function: Any) -> list[inspect.Parameter]:
    declared = declared_signature(function).parameters.values() if function else ()
    return [p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def body_of(method: Callable[..., Any]) -> Callable[..., Any]:
    """A tool's method, or the function that it would only inspect and then call."""
    function = internals.function_behind(method)
    return function if type(function) is FunctionType and _is_plain(function) else method


@lru_cache(maxsize=_MAX_KINDS)
def _is_plain(function: Callable[..., Any]) -> bool:
    """Whether it takes nothing that LangChain would add to the arguments, or keep back."""
    signature, hints = _declaration(function)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    return not (hints or takes_any or _SUPPLIED & signature.parameters.keys())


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
