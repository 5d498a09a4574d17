"""The third truth value, and data that remembers which fact it came from."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Need(NamedTuple):
    """One fact about one subject."""

    fact: str
    subject: tuple[str | int | bool, ...]


IN_REPLY = Need("", ())
"""Marks the parts of a reply, while a source's `value` makes a fact of them."""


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

    __slots__ = ("has_all_keys", "need")
    need: Need
    has_all_keys: bool
    """The policy vouches for that, so its keys may be counted and looped over."""


class Items(list[Any]):
    """A list from a tool."""

    __slots__ = ("need",)
    need: Need


def as_evidence(value: Any, need: Need, has_all_keys: bool = False) -> Any:
    """Copy a plain value so that reading a part it lacks is a gap in `need`."""
    marked: Record | Items
    if isinstance(value, dict):
        marked = Record({key: as_evidence(item, need, has_all_keys) for key, item in value.items()})
        marked.has_all_keys = has_all_keys
    elif isinstance(value, list):
        marked = Items([as_evidence(item, need, has_all_keys) for item in value])
    else:
        return value
    marked.need = need
    return marked


_OTHER_KEYS = Unknown(
    "this needs every key of an object, and the reply may have left one out;"
    " if its tool never does, put `x-complete: true` in the object's schema"
)


def other_keys(holder: Any) -> Unknown | None:
    """Stands for the keys that an object from a tool may have, besides those it shows."""
    return _OTHER_KEYS if type(holder) is Record and not holder.has_all_keys else None


def absent(holder: Any, field: str = "") -> Unknown:
    """The result of reading a part of `holder` that is null or not there."""
    if isinstance(holder, Record | Items):
        return Unknown(gaps=(Gap(holder.need, field),))
    return Unknown(
        f"the field '{field}' is null or absent" if field else "an entry is null or absent"
    )
