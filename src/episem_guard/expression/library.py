"""CEL's functions (strings, lists, math, time, conversions), run by Google's implementation."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from cel_expr_python import cel
from google.protobuf import any_pb2
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from episem_guard.data.values import Unusable, leaves
from episem_guard.expression import texts
from episem_guard.expression.operators import Maybe, in_range, mismatch
from episem_guard.expression.syntax import environment, message_type
from episem_guard.expression.unknown import (
    Items,
    Need,
    Record,
    Unknown,
    absent,
    as_evidence,
    unknown_among,
)

_MAX_OPERANDS = 8
_OPERAND_NAMES = [f"operand{position}" for position in range(_MAX_OPERANDS)]


@cache
def _environment() -> cel.Env:
    return environment(dict.fromkeys(_OPERAND_NAMES, cel.Type.DYN))


def builtin_constant(name: str) -> Any:
    """The value of a name that CEL itself defines, such as the type `string`."""
    return _environment().compile(name).eval(data={}).plain_value()


@cache
def library_function(name: str, count: int, *, is_method: bool) -> Callable[..., Any]:
    # Built as a tree, since macros call functions such as `math.@max` that have no spelling.
    tree = message_type("ParsedExpr")()
    tree.expr.id, tree.expr.call.function = 1, name
    for position, operand_name in enumerate(_OPERAND_NAMES[:count]):
        call = tree.expr.call
        operand = call.target if is_method and position == 0 else call.args.add()
        operand.id, operand.name.name = position + 2, operand_name
    packed = any_pb2.Any(
        type_url="type.googleapis.com/cel.expr.ParsedExpr", value=tree.SerializeToString()
    )
    program = _environment().deserialize(packed.SerializeToString())
    shown = name.replace("@", "")

    def run(*operands: Any) -> Any:
        value = evaluate(operands)
        respelt = tuple(map(texts.composed, operands)) if type(value) is bool else operands
        return value if respelt == operands or evaluate(respelt) is value else texts.ACCENTS

    def evaluate(operands: tuple[Any, ...]) -> Any:
        if name != "type" and (problem := _unfit(shown, operands)):
            return problem
        if name == "type":
            operands = (_sample(operands[0]),)
        try:
            data = dict(zip(_OPERAND_NAMES, map(_native, operands), strict=False))
            result = program.eval(data=data)
            if result.type() == cel.Type.ERROR:
                return (
                    mismatch(shown, *operands) if "overload" in result.value() else _failed(shown)
                )
            value = result.plain_value()
        except Exception:
            return _failed(shown)
        if type(value) is bytearray:
            return bytes(value)
        if isinstance(value, list | dict) and (need := _origin(operands)):
            return as_evidence(value, need)
        return in_range(value)

    return run


def _native(value: Any) -> Any:
    """The library takes no subclass of `list` or `dict`, and times only as protobuf messages."""
    if isinstance(value, list):
        return list(map(_native, value))
    if isinstance(value, dict):
        return {key: _native(item) for key, item in value.items()}
    if isinstance(value, datetime):
        moment = Timestamp()
        moment.FromDatetime(value)
        return moment
    if isinstance(value, timedelta):
        span = Duration()
        span.FromTimedelta(value)
        return span
    return value


def _failed(name: str) -> Unknown:
    return Unknown(f"{name} does not accept the value that it was given")


def _origin(values: Iterable[Any]) -> Need | None:
    """The fact that some of the values came from. What is made of them can have its gaps."""
    for value in values:
        if isinstance(value, Record | Items):
            return value.need
        if isinstance(value, list | dict) and (
            need := _origin(value.values() if isinstance(value, dict) else value)
        ):
            return need
    return None


def _sample(value: Any) -> Any:
    """Something small of the same type."""
    return {} if isinstance(value, dict) else [] if isinstance(value, list) else value


def _unfit(name: str, operands: tuple[Any, ...]) -> Unknown | None:
    problems = []
    for operand in operands:
        if isinstance(operand, list) and None in operand:
            problems.append(absent(operand))
        for leaf in leaves(operand):
            if isinstance(leaf, Unknown):
                problems.append(leaf)
            elif isinstance(leaf, Unusable | Maybe):
                problems.append(mismatch(name, leaf))
            elif isinstance(leaf, str) and "\0" in leaf:
                # The library would cut the string there, and judge only its start.
                problems.append(Unknown(f"{name} was given text with a NUL character"))
    return unknown_among(problems)
