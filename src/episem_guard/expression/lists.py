"""CEL's functions of lists. Its library would lose track of what is missing from their entries."""

from collections.abc import Callable, Hashable
from functools import wraps
from itertools import chain
from typing import Any

from episem_guard.data.values import MAX_VALUES
from episem_guard.expression import numbers, texts
from episem_guard.expression.kinds import KINDS, NUMBERS, UNREADABLE, Maybe, mismatch
from episem_guard.expression.operators import elements, equal, settle
from episem_guard.expression.times import nanoseconds
from episem_guard.expression.unknown import Unknown, absent, may_hide_keys, unknown_among

_MAX_PAIRWISE = 500
_GAPS = UNREADABLE | {type(None)}
_TIMES = ("timestamp", "duration")


def _gaps(name: str, items: Any) -> Unknown | None:
    """Why `items` is not a list in which every entry can be read."""
    if not isinstance(items, list):
        return mismatch(name, items)
    if _GAPS.isdisjoint(map(type, items)):
        return None
    return unknown_among(mismatch(name, item) for item in elements(items) if type(item) in _GAPS)


def _without_gaps(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda apply: wraps(apply)(lambda *given: _gaps(name, given[0]) or apply(*given))


def total(items: Any) -> Any:
    if not isinstance(items, list):
        return mismatch("sum", items)
    if (kinds := set(map(type, items))) <= NUMBERS:
        return numbers.total(items, kinds)
    return _gaps("sum", items) or mismatch("sum", next(i for i in items if type(i) not in NUMBERS))


def extreme(name: str, pick: Callable[..., Any], *given: Any) -> Any:
    items = given[0] if len(given) == 1 and isinstance(given[0], list) else list(given)
    if items and NUMBERS.issuperset(map(type, items)):
        return pick(items, key=numbers.as_written)
    return _gaps(name, items) or Unknown(f"{name} needs one or more numbers")


def end(name: str, position: int, items: Any) -> Any:
    if not isinstance(items, list):
        return mismatch(name, items)
    if items and type(entry := items[position]) in _GAPS:
        return absent(items) if entry is None else mismatch(name, entry)
    return Maybe(*items[position:][:1])


@_without_gaps("reverse")
def reverse(items: list[Any]) -> Any:
    return items[::-1]


@_without_gaps("slice")
def part(items: list[Any], start: Any, stop: Any) -> Any:
    if type(start) is type(stop) is int and 0 <= start <= stop <= len(items):
        return items[start:stop]
    return Unknown("slice needs two positions within the list, the lower one first")


@_without_gaps("flatten")
def flatten(items: list[Any], levels: Any = 1) -> Any:
    if type(levels) is not int or levels < 0:
        return Unknown("flatten needs a number of levels that is not negative")
    if not levels:
        return items
    parts = [flatten(item, levels - 1) if isinstance(item, list) else [item] for item in items]
    if unknown := unknown_among(parts):
        return unknown
    if sum(map(len, parts)) > MAX_VALUES:
        return Unknown(f"flatten would make a list of more than {MAX_VALUES:,} entries")
    return list(chain.from_iterable(parts))


@_without_gaps("sort")
def sort(items: list[Any], keys: Any = None) -> Any:
    keys = items if keys is None else keys
    if unknown := _gaps("sort", keys):
        return unknown
    kinds = {"number" if type(key) in NUMBERS else KINDS[type(key)] for key in keys}
    if len(kinds) > 1 or not kinds <= {"number", "string", "bytes", "bool", *_TIMES}:
        return Unknown("sort needs values of one type that has an order")
    ranks = list(map(_rank, keys))
    return [items[at] for at in sorted(range(len(items)), key=ranks.__getitem__)]


def _rank(value: Any) -> Any:
    return nanoseconds(value) if KINDS[type(value)] in _TIMES else numbers.as_written(value)


class _DoubtError(Exception):
    """Only `equal` can say whether this value is the same as another."""


def _identity(value: Any) -> Hashable:
    kind = KINDS.get(type(value))
    if kind is None or may_hide_keys(value) or numbers.has_lost_digits(value):
        raise _DoubtError
    if kind == "list":
        return tuple(map(_identity, elements(value)))
    if kind == "map" and None not in value.values():
        return frozenset((key, _identity(item)) for key, item in value.items())
    if kind in ("map", "optional") or value != texts.composed(value):
        raise _DoubtError
    return "number" if type(value) in NUMBERS else kind, _rank(value)


@_without_gaps("distinct")
def distinct(items: list[Any]) -> Any:
    firsts: dict[Hashable, Any] = {}
    try:
        for item in items:
            firsts.setdefault(_identity(item), item)
    except _DoubtError:
        return _distinct_by_pairs(items)
    return list(firsts.values())


def _distinct_by_pairs(items: list[Any]) -> Any:
    if len(items) > _MAX_PAIRWISE:
        return Unknown(f"distinct compares at most {_MAX_PAIRWISE} objects; map them to their ids")
    kept: list[Any] = []
    for item in items:
        is_repeat = settle((equal(item, earlier) for earlier in kept), True)
        if type(is_repeat) is Unknown:
            return is_repeat
        if not is_repeat:
            kept.append(item)
    return kept
