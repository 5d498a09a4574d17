"""Places in JSON-like data."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import getitem
from typing import Any

FieldPath = tuple[str | int, ...]


def field_paths(value: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """Every field that holds something, at any depth, each before the fields inside it."""
    if isinstance(value, dict):
        for key, item in value.items():
            if item is not None:
                yield (*path, key)
                yield from field_paths(item, (*path, key))
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from field_paths(item, (*path, position))


def at(value: Any, path: FieldPath) -> Any:
    return reduce(getitem, path, value)


def with_field(value: Any, path: FieldPath, new: Any) -> Any:
    """A copy that has `new` at this place. Parts that do not change are shared."""
    if not path:
        return new
    copied = value.copy()
    copied[path[0]] = with_field(value[path[0]], path[1:], new)
    return copied


def without(value: Any, paths: Iterable[FieldPath]) -> Any:
    """A copy that lacks these fields. Parts that do not change are shared."""
    inner: dict[str | int, list[FieldPath]] = {}
    for first, *rest in paths:
        inner.setdefault(first, []).append(tuple(rest))
    if not inner or not isinstance(value, dict | list):
        return value
    kept = {
        key: without(item, inner.get(key, ()))
        for key, item in (value.items() if isinstance(value, dict) else enumerate(value))
        if () not in inner.get(key, ())
    }
    return kept if isinstance(value, dict) else list(kept.values())


def dotted(path: FieldPath) -> str:
    return ".".join(map(str, path))
