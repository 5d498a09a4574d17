"""The entries of a thread's log."""

from datetime import datetime
from typing import Any, NamedTuple


class Event(NamedTuple):
    """One entry in a thread's log, which every worker reads alike. It is not in the hash chain."""

    position: int
    kind: str
    key: str
    """The `digest` of the key that it was given."""
    body: dict[str, Any] | None
    """None once it has been pruned or erased. An event of kind `blanked` then follows it."""
    at: datetime
