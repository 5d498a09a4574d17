"""A reviewer's edit. They are shown arguments after validation, and a tool takes them before it."""

from collections.abc import Hashable, Mapping
from typing import Any

from episem_guard.data.stored import for_display
from episem_guard.data.values import Hidden, frozen, has_secret, leaves

Fields = dict[str, Any]


class LostSecretError(ValueError):
    """An edit holds a mask, and it cannot be told which secret that stood for."""


def as_given(edited: dict[str, Any], shown: dict[str, Any], given: dict[str, Any]) -> Any:
    """Put back as it was given whatever the edit leaves as it was shown."""
    restored = _restored(edited, shown, given)
    masks = {str(leaf) for leaf in leaves(shown) if type(leaf) is Hidden}
    if any(isinstance(leaf, str) and leaf in masks for leaf in leaves(restored)):
        raise LostSecretError("the edit has moved a masked secret; give its value in full")
    return restored


def _restored(edited: Any, shown: Any, given: Any) -> Any:
    if _is_as_shown(edited, shown):
        return given
    if all(isinstance(each, dict) for each in (edited, shown, given)):
        return _restored_fields(edited, shown, given)
    if all(isinstance(each, list) for each in (edited, shown, given)) and len(shown) == len(given):
        return _restored_entries(edited, shown, given)
    return edited


def _restored_fields(edited: Fields, shown: Fields, given: Fields) -> Fields:
    # What was shown and not given is a default, or was given under an alias.
    filled = shown.keys() - given.keys()
    aliased = {k: v for k, v in given.items() if k not in shown and filled <= edited.keys()}
    fields = dict(aliased)
    for name, value in edited.items():
        if name not in filled:
            fields[name] = _restored(value, shown[name], given[name]) if name in shown else value
        elif not _is_as_shown(value, shown[name]):
            aliases = [alias for alias in aliased if _is_as_shown(given[alias], shown[name])]
            fields[aliases[0] if len(aliases) == 1 else name] = value
        elif not aliased and not has_secret(shown[name]):
            fields[name] = value
    return fields


def _restored_entries(edited: list[Any], shown: list[Any], given: list[Any]) -> list[Any]:
    """An entry is known by how it was shown or, if it is the only one changed, by its place."""
    places: dict[Hashable, list[int]] = {}
    for at, entry in enumerate(shown):
        places.setdefault(_look(entry), []).append(at)
    if len(edited) == len(shown):
        changed = [at for at, entry in enumerate(edited) if not _is_as_shown(entry, shown[at])]
        is_moved = any(_look(edited[at]) in places for at in changed)
        if len(changed) == 1 or not (is_moved or has_secret(shown)):
            return list(map(_restored, edited, shown, given))

    def original(entry: Any) -> Any:
        sources = [given[at] for at in places.get(_look(entry), ())]
        return sources[0] if len(set(map(frozen, sources))) == 1 else entry

    return list(map(original, edited))


def may_be_misread(
    edited: Mapping[str, Any], args: Mapping[str, Any], shown: Mapping[str, Any], given: Any
) -> bool:
    """Whether validation converts a new value, as it did the one that the reviewer was shown.

    They may have typed cents, as they saw, for a tool that takes dollars.
    """

    def differ(name: str, first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
        return not _is_as_shown(first.get(name), second.get(name))

    return any(
        differ(name, edited, given) and differ(name, given, shown) and differ(name, edited, args)
        for name in edited
        if type(args.get(name)) is not Hidden
    )


def _is_as_shown(value: Any, shown: Any) -> bool:
    return _look(value) == _look(shown)


def _look(value: Any) -> Hashable:
    return frozen(for_display(value))
