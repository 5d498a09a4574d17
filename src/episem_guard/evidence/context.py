"""The runtime context as data that expressions can read."""

import dataclasses
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from episem_guard.data.values import UnreadableError, Unusable, frozen, leaves, plain


@dataclasses.dataclass(frozen=True, slots=True)
class Context:
    data: Any
    key: Hashable
    """Equal for the same context. Objects with no JSON form, such as clients, go by identity."""
    original: Any
    """Kept alive, so that no other object can take the identity of one of its parts."""


NO_CONTEXT = Context({}, None, None)
_NOT_A_FIELD = Unusable("<attribute>")


def read_context(context: Any) -> Context:
    if context is None:
        return NO_CONTEXT
    opaque: list[Any] = []
    data = _read(context, opaque, depth=8, is_root=True)
    if isinstance(data, dict) and not isinstance(context, Mapping):
        data = dict.fromkeys(_class_attributes(context.__class__), _NOT_A_FIELD) | data
    return Context(data, (frozen(data), *map(id, opaque)), opaque)


@lru_cache(maxsize=64)
def _class_attributes(kind: type) -> list[str]:
    """Properties and the like. They are not run, but must not pass for absent."""
    return [
        name
        for base in kind.__mro__
        for name, held in vars(base).items()
        if not (name.startswith("_") or hasattr(BaseModel, name) or held is None)
        and not (callable(held) or isinstance(held, classmethod))
    ]


def _read(value: Any, opaque: list[Any], depth: int, *, is_root: bool = False) -> Any:
    if depth and type(value) is str:
        return value
    fields = _fields(value, is_root) if depth else None
    if fields is not None:
        return {str(name): _read(part, opaque, depth - 1) for name, part in fields.items()}
    try:
        data = plain(value) if depth else Unusable("<nested>")
    except UnreadableError:
        data = Unusable("<too large>")
    if any(isinstance(leaf, Unusable) for leaf in leaves(data)):
        opaque.append(value)
    return data


def _fields(value: Any, is_root: bool) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return vars(value) if is_root and hasattr(value, "__dict__") else None
