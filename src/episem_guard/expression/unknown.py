"""The third truth value, and data that remembers which fact it came from."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple


class Need(NamedTuple):
    """One fact about one subject."""

    fact: str
    subject: tuple[Any, ...]


IN_REPLY = Need("", ())
"""Marks the parts of a reply, while a source's `value` makes a fact of them."""
IN_TEXT = Need("json", ())
"""Marks what `json()` made of a tool's text. Text does not remember which fact it came from."""


class Gap(NamedTuple):
    """A fact that has no value, or (with `field`) whose value lacks a part that was read."""

    need: Need
    field: str | None = None


class Unknown:
    """No value, because of gaps in the evidence, an error, or both.

    An error never quotes a value: it may be shown to a model or written to a trace.
    """

    __slots__ = ("error", "gaps")

    def __init__(self, error: str | None = None, gaps: tuple[Gap, ...] = ()) -> None:
        self.error = error
        self.gaps = gaps


def unknown_among(values: Iterable[Any]) -> Unknown | None:
    """All that is unknown among the operands, so that their queries can run together."""
    unknowns = [value for value in values if type(value) is Unknown]
    if len(unknowns) < 2:
        return unknowns[0] if unknowns else None
    error = next((unknown.error for unknown in unknowns if unknown.error), None)
    return Unknown(error, tuple({gap: None for unknown in unknowns for gap in unknown.gaps}))


class Record(dict[str, Any]):
    """An object from a tool. A key that it lacks may have been left out."""

    __slots__ = ("has_all_keys", "need", "nulls")
    need: Need
    has_all_keys: bool
    """The policy vouches for that, so its keys may be counted and looped over."""
    nulls: frozenset[Any]
    """The keys at which the schema makes null a value. At any other it is a gap."""


class Items(list[Any]):
    """A list from a tool."""

    __slots__ = ("need", "nulls")
    need: Need
    nulls: frozenset[Any]
    """The positions at which the schema makes null a value."""


_NOWHERE: frozenset[Any] = frozenset()


def as_evidence(value: Any, need: Need, has_all_keys: bool = False, exact: bool = False) -> Any:
    """Copy a plain value so that reading a part it lacks is a gap in `need`.

    With `exact`, its doubles become decimals.
    """
    marked: Record | Items
    if isinstance(value, dict):
        marked = Record({k: as_evidence(v, need, has_all_keys, exact) for k, v in value.items()})
        marked.has_all_keys = has_all_keys
    elif isinstance(value, list):
        marked = Items([as_evidence(item, need, has_all_keys, exact) for item in value])
    else:
        return Decimal(repr(value)) if exact and type(value) is float else value
    marked.need, marked.nulls = need, _NOWHERE
    return marked


_OTHER_KEYS = Unknown(
    "this needs every key of an object, and the reply may have left one out;"
    " if its tool never does, put `x-complete: true` in the object's schema"
)


def other_keys(holder: Any) -> Unknown | None:
    """Stands for the keys that an object from a tool may have, besides those it shows."""
    return _OTHER_KEYS if type(holder) is Record and not holder.has_all_keys else None


def may_hide_keys(holder: Any) -> Unknown | None:
    """Like `other_keys`, for a test that turns on one key not being there.

    A source's `complete` is about the entries of a reply, and not about their fields.
    """
    return _OTHER_KEYS if type(holder) is Record and holder.need is IN_REPLY else other_keys(holder)


def absent(holder: Any, field: str = "") -> Unknown:
    """The result of reading a part of `holder` that is null or not there."""
    if isinstance(holder, Record | Items) and holder.need is not IN_TEXT:
        return Unknown(gaps=(Gap(holder.need, field),))
    return Unknown(
        f"the field '{field}' is null or absent" if field else "an entry is null or absent"
    )


def null_at(holder: Any, key: Any, field: str = "") -> Unknown | None:
    """What it means that `holder` has nothing at `key`: null itself, or a gap."""
    return None if key in getattr(holder, "nulls", ()) else absent(holder, field)
