"""The values that a policy takes to mean "no value"."""

from collections.abc import Iterable
from typing import Any

from episem_guard.data.values import PLACEHOLDER, with_leaves


class Placeholders:
    """Text is compared without the blank space around it."""

    def __init__(self, values: Iterable[str | int | float]) -> None:
        self.values = frozenset(map(_stripped, values))

    def __contains__(self, value: Any) -> bool:
        return type(value) in (str, int, float) and _stripped(value) in self.values

    def replaced(self, value: Any, empty: Any = PLACEHOLDER) -> Any:
        """A plain value with `PLACEHOLDER` in place of each one, and `empty` in place of ""."""

        def blanked(leaf: Any) -> Any:
            return leaf if leaf not in self else empty if _stripped(leaf) == "" else PLACEHOLDER

        return with_leaves(value, blanked) if self.values else value


def _stripped(value: Any) -> Any:
    return value.strip() if type(value) is str else value
