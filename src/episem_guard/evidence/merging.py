"""Joining what two replies say about one fact."""

from collections.abc import Iterable
from typing import Any

from episem_guard.data.values import frozen


class ConflictError(Exception):
    """Two replies disagree."""


def merged(values: Iterable[Any]) -> Any:
    """Objects fill each other's gaps. Anything that two values both hold must be the same."""
    result, *others = values
    for other in others:
        if (result is None) != (other is None):
            raise ConflictError
        result = _merge(result, other)
    return result


def _merge(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: _merge(first.get(key), second.get(key)) for key in first | second}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        # Entries have no identity, so one list may complete the other but they are never mixed.
        joined = list(map(_merge, first, second))
        if without_nulls(joined) in (without_nulls(first), without_nulls(second)):
            return joined
    elif frozen(first) == frozen(second):
        return first
    raise ConflictError


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
