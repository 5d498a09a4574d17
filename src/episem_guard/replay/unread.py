"""The parts of a record in no known form, which must not hide a commit."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from episem_guard.replay.limits import BrokenRecordError

FORMATS = "OpenAI, Anthropic or serialized LangChain"

_PROSE_KEYS = ("text", "content", "thinking", "reasoning", "reasoning_content", "title")
_NAME = re.compile(r"[\w.:-]{1,200}")
_NAMESPACE_END = re.compile(r"[.:-]|__")
_QUOTED_NAME = re.compile(r"""["']([\w.:-]{1,200})\\*["']""")


class Unread(NamedTuple):
    where: str
    value: Any
    copies: Collection[str] = ()
    """The tools whose calls it is expected to repeat, and which were read elsewhere."""


def refuse_hidden_commits(parts: Iterable[Unread], commits: Collection[str]) -> None:
    for where, value, copies in parts:
        for name in names_in(value):
            if name in commits and name not in copies:
                raise BrokenRecordError(
                    f"{where} names the commit {name}, in a form that replay cannot read."
                    f" Convert it to {FORMATS} form, or remove it if it is not a call"
                )


def names_in(value: Any) -> Iterator[str]:
    """Whatever could be a tool's name or a call's id. Prose is not searched."""
    # A record may be nested deeper than Python can recurse.
    pending = [value]
    while pending:
        match pending.pop():
            case dict() as mapping:
                for key, item in mapping.items():
                    if isinstance(item, dict):
                        yield key
                    if key not in _PROSE_KEYS or not isinstance(item, str):
                        pending.append(item)
            case list() as items:
                pending += items
            case str() as text if text.startswith(("{", "[")):
                pending += _QUOTED_NAME.findall(text)
            case str() as text:
                yield text
                if _NAME.fullmatch(text):
                    # As in `tool-pay`, `functions.pay` and `mcp__bank__pay`.
                    yield from (text[end.end() :] for end in _NAMESPACE_END.finditer(text))
