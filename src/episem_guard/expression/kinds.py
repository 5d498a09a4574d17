"""The types of the values that expressions handle, by the names that CEL gives them."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from episem_guard.data.values import Blank, Hidden, NotStored, Unusable
from episem_guard.expression.times import FineDuration, FineTime
from episem_guard.expression.unknown import Items, Record, Unknown


class Uint(int):
    """CEL's unsigned integer."""

    __slots__ = ()


class MapWithNulls(dict[Any, Any]):
    """A map that an expression spells out with a null, where null and absent may be meant apart."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Maybe:
    """CEL's optional value. Null is the empty one."""

    held: Any = None


class TypeValue:
    """What `type(x)` gives. There is one for each type, so they are equal by identity."""

    __slots__ = ()


KINDS: dict[type, str] = {
    bool: "bool",
    int: "int",
    Uint: "uint",
    float: "double",
    Decimal: "double",
    Fraction: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    Items: "list",
    dict: "map",
    Record: "map",
    MapWithNulls: "map",
    datetime: "timestamp",
    FineTime: "timestamp",
    timedelta: "duration",
    FineDuration: "duration",
    type(None): "null",
    Maybe: "optional",
    TypeValue: "type",
}
NUMBERS = frozenset({int, Uint, float, Decimal, Fraction})
EXACT = frozenset({Decimal, Fraction})
UNREADABLE = frozenset({Unknown, Unusable, *Unusable.__subclasses__()})
"""What can stand inside a list or an object, in place of a value."""

_SPELT = {
    "timestamp": "google.protobuf.Timestamp",
    "duration": "google.protobuf.Duration",
    "null": "null_type",
    "optional": "optional_type",
}
TYPES = {_SPELT.get(kind, kind): TypeValue() for kind in KINDS.values()}
_DESCRIBED = KINDS | {
    Decimal: "decimal",
    Fraction: "decimal",
    Blank: "a placeholder, or a value that is unset or disputed",
    Hidden: "a secret",
    NotStored: "a sensitive argument that was not stored, since no rule read it at the time",
    Unusable: "a value that is not finite or not JSON",
}


def type_of(value: Any) -> TypeValue | Unknown:
    kind = KINDS.get(type(value))
    return TYPES[_SPELT.get(kind, kind)] if kind else mismatch("type", value)


def mismatch(operation: str, *operands: Any) -> Unknown:
    """Why an operation has no result. An operand that is itself unknown is the better reason."""
    for operand in operands:
        if type(operand) is Unknown:
            return operand
    types = " and ".join(_DESCRIBED.get(type(operand), "an object") for operand in operands)
    return Unknown(f"{operation} cannot be applied to {types}")
