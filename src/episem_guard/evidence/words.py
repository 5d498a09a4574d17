"""Answers `said` from the messages that a thread remembers."""

from collections.abc import Sequence
from decimal import Decimal

from episem_guard.evidence.replies import Reply
from episem_guard.expression.said import Typed
from episem_guard.expression.unknown import Unknown

_DEAF = Unknown(
    "`said` needs the user's words, and this host cannot hear the user. An agent in LangChain"
    " needs a `thread_id` for that"
)
_MISSED = Unknown(
    "some of the user's messages are not known here; ask them to type the value again"
)


class Words:
    def __init__(self, messages: Sequence[Reply] | None) -> None:
        """`messages` is None if the host cannot hear."""
        contents = [message.returned.content for message in messages or ()]
        texts = [content for content in contents if type(content) is str]
        self._typed = Typed(texts)
        self._otherwise = _DEAF if messages is None else len(texts) < len(contents) and _MISSED

    def hold(self, value: str | Decimal) -> bool | Unknown:
        is_blank = isinstance(value, str) and not value.strip()
        return not is_blank and (self._typed.holds(value) or self._otherwise)
