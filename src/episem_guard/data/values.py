"""Python values as the JSON-like data that rules read."""

import dataclasses
import json
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

MAX_DEPTH = 64
MAX_VALUES = 1_000_000
MAX_TEXT = 16 * 2**20


class UnreadableError(ValueError):
    """A value is past a limit, or cannot be told from another."""


class Unusable(str):
    """Stands for NaN, an infinity or an object with no JSON form. No operator accepts it."""

    __slots__ = ()


class Hidden(Unusable):
    """Stands for a pydantic secret. It may be passed along, but no rule can read it."""

    __slots__ = ()


def plain(value: Any) -> Any:
    """Copy `value` into dicts, lists, strings, numbers, booleans and None."""
    return _Copier(_dumped).copy(value, MAX_DEPTH)


def plain_arguments(args: Mapping[str, Any]) -> dict[str, Any]:
    """Like `plain`. A tool gets a model's attributes, whatever the model would serialize as."""
    copied: dict[str, Any] = _Copier(_attributes).copy(args, MAX_DEPTH)
    return copied


def _dumped(model: BaseModel) -> Any:
    return model.model_dump()


def _attributes(model: BaseModel) -> Any:
    return model.root if isinstance(model, RootModel) else dict(model)


class _Copier:
    __slots__ = ("read_model", "room")

    def __init__(self, read_model: Callable[[BaseModel], Any]) -> None:
        self.read_model, self.room = read_model, MAX_VALUES

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str or kind is bool or value is None or kind is Unusable or kind is Hidden:
            return value
        if kind is int:
            # Past the largest double it is as good as infinite, and Python may refuse to print it.
            return value if value.bit_length() <= 1024 else Unusable("<huge integer>")
        if kind is float:
            return value if math.isfinite(value) else Unusable(value)
        if not depth:
            raise UnreadableError(f"it is nested more than {MAX_DEPTH} levels deep")
        depth -= 1
        if kind is dict or isinstance(value, Mapping):
            self._spend(len(value))
            copied = {
                key if type(key) is str else str(self.copy(key, depth)): self.copy(item, depth)
                for key, item in value.items()
            }
            if len(copied) != len(value):
                raise UnreadableError("two of its keys have the same text")
            return copied
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            return self.copy(value._asdict(), depth)
        if isinstance(value, list | tuple | set | frozenset):
            self._spend(len(value))
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            return [self.copy(item, depth) for item in items]
        is_model = isinstance(value, BaseModel)
        return self.copy(self.read_model(value) if is_model else _simpler(value), depth)

    def _spend(self, count: int) -> None:
        self.room -= count
        if self.room < 0:
            raise UnreadableError(f"it holds more than {MAX_VALUES:,} values")


def _simpler(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, SecretStr | SecretBytes | Secret):
        return Hidden("**********")
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal):
        return float(value) if value.is_finite() else Unusable(value)
    if isinstance(value, date | time):
        return value.isoformat()
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    # Reading an iterator would use it up before its owner does.
    if not isinstance(value, Iterator):
        try:
            return to_jsonable_python(value)
        except ValueError:
            pass
    return Unusable(f"<{type(value).__name__}>")


def read_reply(reply: Any) -> Any:
    """A tool's reply as data: JSON text is parsed, and any other text stays a string."""
    if _is_text_blocks(reply):
        parts = [read_reply(block["text"]) for block in reply]
        return parts[0] if len(parts) == 1 else parts
    if not isinstance(reply, str | bytes):
        return plain(reply)
    if len(reply) > MAX_TEXT:
        raise UnreadableError(f"it is longer than {MAX_TEXT:,} characters")
    try:
        return plain(json.loads(reply, object_pairs_hook=without_repeats))
    except UnreadableError:
        raise
    except RecursionError:
        raise UnreadableError(f"it is nested more than {MAX_DEPTH} levels deep") from None
    except ValueError:
        return plain(reply)


def _is_text_blocks(reply: Any) -> bool:
    return (
        type(reply) is list
        and bool(reply)
        and all(
            type(block) is dict and block.get("type") == "text" and type(block.get("text")) is str
            for block in reply
        )
    )


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise UnreadableError("one of its objects repeats a key")
    return mapping


def leaves(value: Any) -> Iterator[Any]:
    """Every scalar in a plain value."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def is_usable(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(is_usable, value.values() if isinstance(value, dict) else value))
    return type(value) is not Unusable


def frozen(value: Any) -> Hashable:
    """A key that is equal for equal plain values. Unlike in Python, `true` is not `1`."""
    if isinstance(value, dict):
        return frozenset((key, frozen(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(frozen, value))
    key: Hashable = (bool, value) if type(value) is bool else value
    return key
