"""Tools that the guard calls itself: plain functions, and tools that have only a JSON Schema."""

import builtins
import inspect
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple, get_type_hints

from pydantic import ConfigDict, TypeAdapter, validate_call

from episem_guard.data.values import holds_a_secret, is_usable, plain, plain_arguments
from episem_guard.evidence.returned import Returned
from episem_guard.guard.arguments import ToolSchema
from episem_guard.guard.effects import Effect, in_a_thread, on_a_loop
from episem_guard.guard.invocation import Invocation, Parameters

_ANY_TYPE = ConfigDict(arbitrary_types_allowed=True)
_FRAMEWORK_CONTEXT = re.compile(
    r"(?<![\w.])(pydantic_ai|agents|langgraph|mcp|fastmcp)\.(\w+\.)*"
    r"(RunContext|RunContextWrapper|ToolContext|Context|ToolRuntime|Runtime)\b"
)


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    parameters: Parameters
    invocation: Callable[[Mapping[str, Any], str | None], Invocation]
    """Makes a call from its arguments and its id."""


class _Bound(NamedTuple):
    args: dict[str, Any]
    """As rules read them."""
    call: Callable[[], Any]


def tools_of(given: Iterable[Any], option: str) -> dict[str, Tool]:
    """By name. Each is a function or a `Tool`."""
    tools: dict[str, Tool] = {}
    for each in given:
        tool = each if isinstance(each, Tool) else _function_tool(each, option)
        if tools.setdefault(tool.name, tool) is not tool:
            raise ValueError(f"two of the {option} are named {tool.name!r}; rename one")
    return tools


def schema_tool(
    name: str,
    schema: ToolSchema,
    run: Callable[[dict[str, Any]], Awaitable[Any]],
    *,
    writes: bool = False,
) -> Tool:
    """`run` gets the arguments as the caller gave them, once they have met the schema."""

    def bind(args: Mapping[str, Any]) -> _Bound:
        return _Bound(schema.hold(args), partial(run, plain_arguments(args)))

    make = partial(
        _Call, name, schema.parameters, bind, False, writes, hold_reply=schema.hold_reply
    )
    return Tool(name, schema.parameters, make)


def _function_tool(function: Any, option: str) -> Tool:
    inner = function.func if isinstance(function, partial) else function
    name = getattr(function, "__name__", None) or getattr(inner, "__name__", "")
    if not callable(function) or not name.isidentifier():
        raise TypeError(
            f"each of the {option} must be a named function or a LangChain tool, not {function!r}"
        )
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise TypeError(f"{name} is a generator, which would run after the guard; return a list")
    signature = resolved_signature(function)
    fixed = getattr(function, "keywords", {})
    declared = [
        p if p.kind is p.VAR_KEYWORD else p.replace(kind=p.KEYWORD_ONLY)
        for p in signature.parameters.values()
        if p.kind is not p.VAR_POSITIONAL and p.name not in fixed
    ]
    for parameter in declared:
        if parameter.default is parameter.empty and _is_beyond_a_model(parameter.annotation):
            raise TypeError(
                f"{name} takes '{parameter.name}', a {parameter.annotation!r}, which no model can"
                " give. Fix its value with functools.partial. If a framework supplies it, use the"
                " guard's adapter for that framework"
            )
    by_position = [p.name for p in signature.parameters.values() if p.kind is p.POSITIONAL_ONLY]
    named = [p for p in declared if p.kind is p.KEYWORD_ONLY]
    # A default with no JSON form, such as a client, is the function's own business.
    defaults = {
        p.name: value
        for p in named
        if p.default is not p.empty and is_usable(value := plain(p.default))
    }

    def bind(**args: Any) -> _Bound:
        args = {p.name: p.default for p in named if p.name in defaults} | args
        judged = {k: v for k, v in args.items() if k in defaults or v is not _default(signature, k)}
        keywords = {k: v for k, v in args.items() if k not in by_position}
        call = partial(function, *(args[k] for k in by_position), **keywords)
        return _Bound(plain_arguments(judged), call)

    bind.__name__ = bind.__qualname__ = name
    bind.__dict__["__signature__"] = inspect.Signature(declared)
    annotations = {p.name: p.annotation for p in declared if p.annotation is not p.empty}
    bind.__annotations__ = annotations
    validated = validate_call(config=_ANY_TYPE)(bind)
    required = frozenset(p.name for p in named if p.default is p.empty)
    takes_any = len(named) < len(declared)
    names, has_secret = frozenset(p.name for p in named), holds_a_secret(*annotations.values())
    parameters = Parameters(names, required, defaults, takes_any, has_secret)
    is_blocking = not inspect.iscoroutinefunction(function)
    make = partial(_Call, name, parameters, lambda args: validated(**args), is_blocking, False)
    return Tool(name, parameters, make)


def resolved_signature(function: Any) -> inspect.Signature:
    """A function's signature, with types in place of their names.

    A type that is imported only for type checkers is left out where the guard has no need of it.
    """
    signature, fixed = declared_signature(function), getattr(function, "keywords", {})
    inner = inspect.unwrap(getattr(function, "func", function))
    names = getattr(inner, "__globals__", None) or vars(inspect.getmodule(inner) or builtins)

    def resolved(name: str, annotation: Any) -> Any:
        try:
            holder = SimpleNamespace(__annotations__={name: annotation})
            return get_type_hints(holder, names, include_extras=True)[name]
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            if name == "return" or name in fixed:
                return signature.empty
            raise TypeError(
                f"the type of '{name}' in {getattr(inner, '__name__', inner)} cannot be read"
                f" ({error}), so its values cannot be checked. Import it at the top of the module,"
                " outside `if TYPE_CHECKING`"
            ) from None

    parameters = signature.parameters.values()
    return signature.replace(
        parameters=[p.replace(annotation=resolved(p.name, p.annotation)) for p in parameters],
        return_annotation=resolved("return", signature.return_annotation),
    )


def declared_signature(function: Any) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # Otherwise a name that is imported only for type checking would raise.
        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _is_beyond_a_model(annotation: Any) -> bool:
    """Whether the type is a framework's own context, or one that no JSON can meet."""
    if annotation in (inspect.Parameter.empty, str, int, float, bool):
        return False
    if _FRAMEWORK_CONTEXT.search(repr(annotation)):
        return True
    # Inside a list, a type that has a config of its own may be given ours.
    schema: Any = TypeAdapter(list[annotation], config=_ANY_TYPE).core_schema
    return schema.get("items_schema", {}).get("type") in ("is-instance", "callable")


async def finished(result: Any) -> Any:
    """Do the work that a decorator left undone: it would happen after the guard, or never."""
    while inspect.isawaitable(result):
        result = await result
    if isinstance(result, AsyncIterator):
        return [item async for item in result]
    return list(result) if isinstance(result, Generator) else result


def _default(signature: inspect.Signature, name: str) -> Any:
    return getattr(signature.parameters.get(name), "default", signature.empty)


class _Call(Invocation):
    def __init__(
        self,
        tool: str,
        parameters: Parameters,
        bind: Callable[[Mapping[str, Any]], _Bound],
        is_blocking: bool,
        declares_writes: bool,
        given: Mapping[str, Any],
        call_id: str | None,
        hold_reply: Callable[[Returned], Returned] = lambda returned: returned,
    ) -> None:
        self.tool, self.parameters, self.is_blocking = tool, parameters, is_blocking
        self.given, self.id, self.declares_writes = dict(given), call_id, declares_writes
        self._bind, self._hold_reply = bind, hold_reply
        self._bound: _Bound | None = None

    def _validated(self) -> _Bound:
        self._bound = self._bound or self._bind(self.given)
        return self._bound

    def args(self) -> dict[str, Any]:
        return self._validated().args

    def edited(self, args: Mapping[str, Any]) -> Invocation:
        own = self.tool, self.parameters, self._bind, self.is_blocking, self.declares_writes
        return _Call(*own, args, self.id, self._hold_reply)

    def returned(self, output: Any) -> Returned:
        return self._hold_reply(super().returned(output))

    def run(self) -> Effect:
        def begin() -> Any:
            call = self._validated().call
            self.has_begun = True
            return call()

        def blocking() -> Any:
            result = begin()
            if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
                return on_a_loop(lambda: finished(result)).run()
            return list(result) if isinstance(result, Generator) else result

        return in_a_thread(blocking) if self.is_blocking else on_a_loop(lambda: finished(begin()))

    def stored(self, output: Any) -> dict[str, Any]:
        return {"result": plain(output)}

    def restored(self, stored: dict[str, Any]) -> Any:
        return plain(stored["result"])

    def needs_input(self, output: Any) -> bool:
        return type(output).__name__ == "InputRequiredResult"
