"""Plain values as JSON: one form that loses nothing, and one for people."""

from decimal import Decimal
from typing import Any

from episem_guard.data.values import Blank, Hidden, NotStored, Unusable, with_leaves

_TAG = "$episem"
_TYPES: dict[str, type] = {
    "decimal": Decimal,
    "unusable": Unusable,
    "hidden": Hidden,
    "blank": Blank,
    "not stored": NotStored,
}
_NAMES = {kind: name for name, kind in _TYPES.items()}


def to_stored(value: Any) -> Any:
    """Ordinary JSON stays as it is. The rest becomes `{"$episem": [KIND, TEXT]}`."""
    if isinstance(value, dict):
        fields = {key: to_stored(item) for key, item in value.items()}
        # A user's own object of that shape must not come back as something else.
        return {_TAG: ["object", fields]} if value.keys() == {_TAG} else fields
    if isinstance(value, list):
        return [to_stored(item) for item in value]
    name = _NAMES.get(type(value))
    return value if name is None else {_TAG: [name, str(value)]}


def from_stored(data: Any) -> Any:
    if isinstance(data, list):
        return [from_stored(item) for item in data]
    if not isinstance(data, dict):
        return data
    match data.get(_TAG) if len(data) == 1 else None:
        case ["object", dict(fields)]:
            data = fields
        case [str(name), str(text)] if name in _TYPES:
            return _TYPES[name](text)
    return {key: from_stored(item) for key, item in data.items()}


def for_display(value: Any) -> Any:
    """Ordinary JSON. A fraction that a double would round is text, with all its digits."""
    return with_leaves(value, _displayed)


def _displayed(leaf: Any) -> Any:
    if type(leaf) is Decimal:
        return int(leaf) if leaf == int(leaf) else str(leaf)
    return str(leaf) if isinstance(leaf, Unusable) else leaf
