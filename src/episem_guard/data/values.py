"""Python values as the JSON-like data that rules read."""

import dataclasses
import json
import math
import sqlite3
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal, InvalidOperation
from enum import Enum
from fractions import Fraction
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

MAX_DEPTH = 64
MAX_VALUES = 1_000_000
MAX_TEXT = 16 * 2**20
MAX_DIGITS = 400
BYTES_PER_VALUE = 100
"""Roughly what one entry of a list or an object takes in memory, besides its text."""


class UnreadableError(ValueError):
    """A value is past a limit, or not in the form it should have. The message quotes no value."""


class Unusable(str):
    """Stands for NaN, an infinity or an object with no JSON form. No operator accepts it."""

    __slots__ = ()


class Hidden(Unusable):
    """Stands for a pydantic secret. It may be passed along, but no rule can read it."""

    __slots__ = ()


class Blank(Unusable):
    """Stands for a part of a reply that has no value. The parts around it can still be read."""

    __slots__ = ()


class NotStored(Unusable):
    """Stands for a secret that the journal was not given, or for a text that held one."""

    __slots__ = ()


# A union in `isinstance` would be built anew for every value.
_HOLDERS, _APART = (dict, list), (bool, Unusable)
_SECRETS = SecretStr, SecretBytes, Secret
HIDDEN = Hidden("**********")
NOT_STORED = NotStored("<not stored>")
PLACEHOLDER = Blank("<placeholder>")
DISPUTED = Blank("<disputed>")
UNSET = Blank("<unset>")


def plain(value: Any) -> Any:
    """Copy `value` into dicts, lists, strings, numbers, booleans, None and `Unusable`."""
    return _Copier(_dumped).copy(value, MAX_DEPTH)


def plain_with_size(value: Any) -> tuple[Any, int]:
    """Like `plain`, for a tool's reply, with roughly the bytes that the copy takes."""
    copier = _Copier(lambda model: _as_set(model, _dumped(model)))
    copied = copier.copy(value, MAX_DEPTH)
    return copied, copier.characters + (MAX_VALUES - copier.room) * BYTES_PER_VALUE


def plain_arguments(args: Mapping[str, Any]) -> dict[str, Any]:
    """Like `plain`. A tool gets a model's attributes, whatever the model would serialize as."""
    copied: dict[str, Any] = _Copier(_attributes).copy(args, MAX_DEPTH)
    return copied


def holds_a_secret(*annotations: Any) -> bool:
    """Whether a value of one of these types may be a pydantic secret, or have one inside."""
    waiting, seen = list(annotations), set()
    while waiting:
        kind = get_origin(annotation := waiting.pop()) or annotation
        waiting += get_args(annotation)
        if id(kind) in seen:
            continue
        seen.add(id(kind))
        if isinstance(kind, type) and issubclass(kind, _SECRETS):
            return True
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            waiting += (field.annotation for field in kind.model_fields.values())
        elif isinstance(kind, type):
            try:
                waiting += get_type_hints(kind).values()
            except Exception:
                # A field whose type cannot be read may be one.
                return True
        elif hasattr(kind, "__value__"):
            # A name that a `type` statement gave.
            waiting.append(kind.__value__)
    return False


def exact(number: Decimal | str) -> float | Decimal | Unusable:
    """A double if one prints as this very number, and otherwise the `Decimal`."""
    try:
        number = Decimal(number)
    except InvalidOperation:
        return Unusable("<huge number>")
    if not number.is_finite():
        return Unusable(number)
    double = float(number)
    # From 2**53 on, a double stands for several integers.
    if abs(double) < 2**53 and Decimal(repr(double)) == number:
        return double
    digits = max(len(number.as_tuple().digits), -number.adjusted())
    return number if math.isfinite(double) and digits <= MAX_DIGITS else Unusable("<huge number>")


def _dumped(model: BaseModel) -> Any:
    return model.model_dump()


def _as_set(value: Any, dumped: Any) -> Any:
    """A model's dump without its defaults: `frozen: bool = False` does not say "not frozen"."""
    if isinstance(value, RootModel):
        return _as_set(value.root, dumped)
    if isinstance(value, BaseModel) and type(dumped) is dict:
        for name, field in type(value).model_fields.items():
            if (key := name if name in dumped else field.serialization_alias) not in dumped:
                continue
            held = getattr(value, name, None)
            if name in value.model_fields_set or not _is_assumed(field, held):
                dumped[key] = _as_set(held, dumped[key])
            elif held is None:
                del dumped[key]
            else:
                dumped[key] = UNSET
    elif isinstance(value, dict) and type(dumped) is dict:
        return {key: _as_set(value.get(key), item) for key, item in dumped.items()}
    elif isinstance(value, list | tuple) and type(dumped) in (list, tuple):
        return list(map(_as_set, value, dumped)) if len(value) == len(dumped) else dumped
    elif dataclasses.is_dataclass(value) and type(dumped) is dict:
        return {key: _as_set(getattr(value, key, None), item) for key, item in dumped.items()}
    return dumped


def _is_assumed(field: FieldInfo, held: Any) -> bool:
    """Not so for a default that was since changed in place, or is the only value there can be."""
    if field.default_factory:
        return isinstance(held, list | dict | set | tuple | str | int | float) and not held
    return (held == field.default) is True and get_args(field.annotation) != (held,)


def _attributes(model: BaseModel) -> Any:
    return model.root if isinstance(model, RootModel) else dict(model)


class _Copier:
    __slots__ = ("characters", "read_model", "room")

    def __init__(self, read_model: Callable[[BaseModel], Any]) -> None:
        self.read_model, self.room, self.characters = read_model, MAX_VALUES, 0

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            self.characters += len(value)
            return value
        if kind is int:
            # Past the largest double it is as good as infinite, and Python may refuse to print it.
            return value if value.bit_length() <= 1024 else Unusable("<huge number>")
        if kind is float:
            return value if math.isfinite(value) else Unusable(value)
        if kind is bool or value is None or isinstance(value, Unusable):
            return value
        if isinstance(value, Decimal):
            return exact(value)
        if not depth:
            raise UnreadableError(_TOO_DEEP)
        depth -= 1
        if kind is dict or isinstance(value, Mapping):
            self._spend(value)
            copied = {
                key if type(key) is str else str(self.copy(key, depth)): self.copy(item, depth)
                for key, item in value.items()
            }
            if len(copied) != len(value):
                raise UnreadableError("two of its keys have the same text")
            return copied
        if kind is not list and (columns := _columns(value)):
            return self.copy(without_repeats(list(zip(columns, value, strict=True))), depth)
        if isinstance(value, list | tuple | set | frozenset) or (_is_numpy(value) and value.ndim):
            self._spend(value)
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            return [self.copy(item, depth) for item in items]
        is_model = isinstance(value, BaseModel)
        return self.copy(self.read_model(value) if is_model else _simpler(value), depth)

    def _spend(self, entries: Collection[Any]) -> None:
        self.room -= len(entries)
        if self.room < 0:
            raise UnreadableError(f"it holds more than the limit of {MAX_VALUES:,} values")


_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels"


def _columns(value: Any) -> Collection[str]:
    """The names in a named tuple or a database's row."""
    if isinstance(value, sqlite3.Row):
        return value.keys()
    return value._fields if hasattr(type(value), "_asdict") and hasattr(value, "_fields") else ()


def _is_numpy(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "numpy" and hasattr(value, "ndim")


def _simpler(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, _SECRETS):
        return HIDDEN
    if isinstance(value, Enum):
        return value.value
    # pandas' NaT passes for a datetime, but is not equal to itself.
    if isinstance(value, date | time):
        return value.isoformat() if value == value else Unusable("NaT")
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    if _is_numpy(value):
        return _numpy_scalar(value)
    # Reading an iterator would use it up before its owner does. A fraction would become text.
    if not isinstance(value, Iterator | Fraction):
        try:
            return to_jsonable_python(value)
        except ValueError:
            pass
    return Unusable(f"<{type(value).__name__}>")


def _numpy_scalar(value: Any) -> Any:
    # `item` makes 0.0 of a masked entry, 0.10000000149 of a float32's 0.1, and a count of a time.
    text, kind = str(value), value.dtype.kind
    if text in ("--", "NaT") or kind not in "biufUM":
        return Unusable(f"<{type(value).__name__}>")
    return exact(text) if kind == "f" else text if kind == "M" else value.item()


def read_json(text: str) -> Any:
    """Plain data with exact numbers. Raises `ValueError`: `UnreadableError` if it is JSON."""
    if len(text) > MAX_TEXT:
        raise UnreadableError(f"it is longer than the limit of {MAX_TEXT:,} characters")
    try:
        return plain(_JSON.decode(text.removeprefix("\ufeff")))
    except RecursionError:
        raise UnreadableError(_TOO_DEEP) from None


def _integer(digits: str) -> int | Unusable:
    return int(digits) if len(digits) <= MAX_DIGITS else Unusable("<huge number>")


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise UnreadableError("one of its objects repeats a key")
    return mapping


_JSON = json.JSONDecoder(object_pairs_hook=without_repeats, parse_float=exact, parse_int=_integer)


def leaves(value: Any) -> Iterator[Any]:
    """Every scalar in a plain value."""
    if not isinstance(value, _HOLDERS):
        yield value
        return
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, _HOLDERS):
            yield from leaves(item)
        else:
            yield item


def is_usable(value: Any) -> bool:
    return Unusable not in map(type, leaves(value))


def has_secret(value: Any) -> bool:
    return Hidden in map(type, leaves(value))


def frozen(value: Any) -> Hashable:
    """A key that is equal for equal plain values. Unlike in Python, `true` is not `1`."""
    if type(value) is str:
        return value
    if isinstance(value, dict):
        return frozenset(zip(value, map(frozen, value.values()), strict=True))
    if isinstance(value, list):
        return tuple(map(frozen, value))
    key: Hashable = (id(type(value)), value) if isinstance(value, _APART) else value
    return key


def with_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a plain value, with each scalar changed."""
    if isinstance(value, dict):
        return {key: with_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_leaves(item, change) for item in value]
    return change(value)
