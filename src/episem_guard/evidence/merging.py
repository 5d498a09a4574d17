"""Joining what two replies say about one fact."""

from collections.abc import Iterable
from typing import Any

from episem_guard.data.schemas import part_of, types_of
from episem_guard.data.values import DISPUTED, Blank, frozen


class DisagreementError(Exception):
    """Two replies disagree."""


def merged(values: Iterable[Any], schema: Any = None) -> Any:
    """Objects fill each other's gaps. Anything that two values both hold must be the same."""
    result, *others = values
    for other in others:
        if (result is None) != (other is None):
            raise DisagreementError
        result = _merge(result, other, schema)
    return result


def _merge(first: Any, second: Any, schema: Any) -> Any:
    if Blank in (type(first), type(second)):
        blank, other = (first, second) if type(first) is Blank else (second, first)
        # A null beside a blank would otherwise turn a gap into an answer.
        return other if blank != DISPUTED and other is not None else blank
    if first is None or second is None:
        if first is not second and "null" in types_of(schema):
            raise DisagreementError
        return second if first is None else first
    if isinstance(first, dict) and isinstance(second, dict):
        shared = (key for key in first if key in second)
        return first | second | {k: _merge(first[k], second[k], part_of(schema, k)) for k in shared}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        # Entries have no identity, so one list may complete the other but they are never mixed.
        joined = [_merge(first[at], second[at], part_of(schema, at)) for at in range(len(first))]
        if without_nulls(joined) in (without_nulls(first), without_nulls(second)):
            return joined
    elif frozen(first) == frozen(second):
        return first
    raise DisagreementError


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value
