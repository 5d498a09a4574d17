"""How much one record may hold, and the error for a record that cannot be judged."""

import json
import re
from typing import Any

from episem_guard.data.values import UnreadableError

MAX_RECORD = 64 * 2**20
MAX_VALUES = 2_000_000
"""Time and memory follow the values, and `{},` makes one of three characters."""

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


class BrokenRecordError(ValueError):
    """A record cannot be judged. The message gives the cause."""


def too_many_values() -> str:
    return f"it holds more than the limit of {MAX_VALUES:,} values"


def embedded_json(text: str, *, strict: bool = True) -> Any:
    """Parse JSON that a record holds as text. Its values are counted before any is made."""
    # A value is at most two strings: itself and its key.
    if (
        _most_values(text) > MAX_VALUES
        and _most_values(_STRING.sub("", text, 2 * MAX_VALUES + 2)) > MAX_VALUES
    ):
        raise UnreadableError(too_many_values())
    return json.loads(text, strict=strict)


def _most_values(text: str) -> int:
    return sum(map(text.count, ",[{"))
