"""CEL's functions of text, times and single numbers, run by Google's implementation."""

from collections.abc import Callable
from datetime import datetime, timedelta
from fractions import Fraction
from functools import cache
from typing import Any

from cel_expr_python import cel
from google.protobuf import any_pb2
from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from episem_guard.data.patterns import linear
from episem_guard.expression import texts
from episem_guard.expression.kinds import EXACT, UNREADABLE, Maybe, TypeValue, Uint, mismatch
from episem_guard.expression.numbers import in_range
from episem_guard.expression.operators import elements, index
from episem_guard.expression.syntax import environment, message_type
from episem_guard.expression.times import duration_of, nanoseconds
from episem_guard.expression.unknown import Unknown, may_hide_keys, unknown_among

_MAX_OPERANDS = 8
_OPERAND_NAMES = [f"operand{position}" for position in range(_MAX_OPERANDS)]
_FOREIGN = UNREADABLE | EXACT | {Maybe, TypeValue}


@cache
def _environment() -> cel.Env:
    return environment(dict.fromkeys(_OPERAND_NAMES, cel.Type.DYN))


@cache
def _program(name: str, is_method: bool, unsigned: tuple[bool, ...]) -> cel.Expression:
    """One call, with an operand for each of `unsigned`. Python cannot hand over a uint as such."""
    tree = message_type("ParsedExpr")()
    call = tree.expr.call
    tree.expr.id, call.function = 1, name
    for position, is_unsigned in enumerate(unsigned):
        operand = call.target if is_method and position == 0 else call.args.add()
        if is_unsigned:
            operand.id, operand.call.function = position + 2 + _MAX_OPERANDS, "uint"
            operand = operand.call.args.add()
        operand.id, operand.name.name = position + 2, _OPERAND_NAMES[position]
    packed = any_pb2.Any(
        type_url="type.googleapis.com/cel.expr.ParsedExpr", value=tree.SerializeToString()
    )
    return _environment().deserialize(packed.SerializeToString())


@cache
def _duration_text() -> cel.Expression:
    return _environment().compile("string(duration(operand0))")


def library_function(name: str, *, is_method: bool) -> Callable[..., Any]:
    def run(*operands: Any) -> Any:
        value = unknown_among(_unfit(name, operand) for operand in operands) or evaluate(operands)
        respelt = tuple(map(texts.composed, operands)) if type(value) is bool else operands
        return value if respelt == operands or evaluate(respelt) is value else texts.ACCENTS

    def evaluate(operands: tuple[Any, ...]) -> Any:
        try:
            if name == "matches" and all(type(operand) is str for operand in operands):
                # The library runs the same RE2, but compiles the pattern again for every text.
                text, pattern = operands
                return linear(pattern).search(text) is not None
            program = _program(name, is_method, tuple(type(part) is Uint for part in operands))
            data = dict(zip(_OPERAND_NAMES, map(_native, operands), strict=False))
            result = program.eval(data=data)
            if (kind := result.type()) == cel.Type.ERROR:
                return mismatch(name, *operands) if "overload" in result.value() else failed(name)
            if kind == cel.Type.DURATION:
                # Handed to Python it would lose its nanoseconds. Its text, in seconds, has them.
                seconds = _duration_text().eval(data=data).plain_value().removesuffix("s")
                return duration_of(int(Fraction(seconds) * 10**9))
            value = result.plain_value()
        except Exception:
            return failed(name)
        if type(value) is bytearray:
            return bytes(value)
        return in_range(Uint(value) if kind == cel.Type.UINT else value)

    return run


def _native(value: Any) -> Any:
    """The library takes no subclass of a built-in type, and times only as protobuf messages."""
    if isinstance(value, list):
        return list(map(_native, value))
    if isinstance(value, dict):
        return {_native(key): _native(item) for key, item in value.items()}
    if isinstance(value, datetime | timedelta):
        message = Timestamp() if isinstance(value, datetime) else Duration()
        message.FromNanoseconds(nanoseconds(value))
        return message
    return int(value) if type(value) is Uint else value


def failed(name: str) -> Unknown:
    return Unknown(f"{name} does not accept the value that it was given")


def _unfit(name: str, value: Any) -> Unknown | None:
    """Why the library would not see this value as it is."""
    if type(value) is str:
        # The library would cut the string there, and judge only its start.
        return Unknown(f"{name} was given text with a NUL character") if "\0" in value else None
    if isinstance(value, list):
        return unknown_among(_unfit(name, item) for item in elements(value))
    if isinstance(value, dict):
        parts = (_unfit(name, index(value, key)) for key in value)
        return may_hide_keys(value) or unknown_among(parts)
    return mismatch(name, value) if type(value) in _FOREIGN else None
