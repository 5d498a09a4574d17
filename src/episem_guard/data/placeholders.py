"""The values that a policy takes to mean "no value"."""

from collections.abc import Iterable
from typing import Any

from episem_guard.data.values import PLACEHOLDER, with_leaves


class Placeholders:
    """Text is compared without the blank space around it."""

    def __init__(self, values: Iterable[str | int | float]) -> None:
        self._values = frozenset(map(_stripped, values))

    def __contains__(self, value: Any) -> bool:
        return type(value) in (str, int, float) and _stripped(value) in self._values

    def replaced(self, value: Any, by: Any = PLACEHOLDER) -> Any:
        """A plain value with `by` in place of each placeholder."""
        if not self._values:
            return value
        return with_leaves(value, lambda leaf: by if leaf in self else leaf)


def _stripped(value: Any) -> Any:
    return value.strip() if type(value) is str else value
