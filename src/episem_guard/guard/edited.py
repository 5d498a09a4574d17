"""A reviewer's edit. They are shown arguments after validation, and a tool takes them before it."""

from collections.abc import Mapping
from typing import Any

from episem_guard.data.stored import for_display
from episem_guard.data.values import Hidden, frozen, plain
from episem_guard.guard.invocation import Invocation


def as_given(edited: Any, shown: Any, given: Any) -> Any:
    """Put back as it was given whatever the edit leaves as it was shown."""
    if _is_as_shown(edited, shown):
        return given
    if all(isinstance(each, dict) for each in (edited, shown, given)):
        # A secret that the tool fills in was shown as a mask, which is no value.
        masks = {name for name, value in shown.items() if type(value) is Hidden} - given.keys()
        return {
            name: as_given(value, shown[name], given[name])
            if name in shown.keys() & given
            else value
            for name, value in edited.items()
            if not (name in masks and _is_as_shown(value, shown[name]))
        }
    if all(isinstance(each, list) for each in (edited, shown, given)) and len(shown) == len(given):
        if len(edited) == len(shown):
            return list(map(as_given, edited, shown, given))
        originals = {frozen(for_display(each)): old for each, old in zip(shown, given, strict=True)}
        return [originals.get(frozen(for_display(each)), each) for each in edited]
    return edited


def as_given_to(call: Invocation, edited: dict[str, Any]) -> dict[str, Any]:
    """The same, where the question is gone and only its call is at hand."""
    try:
        restored: dict[str, Any] = as_given(edited, call.args(), plain(call.given))
    except Exception:
        return edited
    return restored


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
    return frozen(for_display(value)) == frozen(for_display(shown))
