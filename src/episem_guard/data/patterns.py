"""Regular expressions that run in bounded time."""

import re
from functools import lru_cache
from typing import Any

import re2
import regex

_QUIET = re2.Options()
_QUIET.log_errors = False
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\$", re.DOTALL)
_BY_SCRIPT = re.compile(r"\\[wWsSbB]")
_MULTILINE = re.compile(r"\(\?[a-z]*m")
_RESPELT = {"$": r"\Z", r"\d": r"\p{posix_digit}", r"\D": r"\P{posix_digit}"}
_LONGEST_REPEAT = 100_000


@lru_cache(maxsize=512)
def linear(pattern: str) -> Any:
    """The pattern as RE2 compiles it. Raises `re2.error`."""
    return re2.compile(pattern, _QUIET)


def as_utf8(text: str) -> str:
    """RE2 takes no lone surrogate."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def is_pattern(pattern: str) -> bool:
    return any(_engines(pattern))


def is_found(pattern: str, text: str, seconds: float) -> bool:
    """Whether a schema's pattern is in the text. `$` is its very end, and `\\w` any letter.

    What RE2 cannot do is left to an engine that backtracks, and raises `TimeoutError` in time.
    """
    quick, full = _engines(pattern)
    if quick and (text.isascii() or not (full and _BY_SCRIPT.search(pattern))):
        return quick.search(as_utf8(text)) is not None
    return full.search(text, timeout=max(seconds, 1e-6)) is not None


@lru_cache(maxsize=512)
def _engines(pattern: str) -> tuple[Any, Any]:
    def respelt(token: re.Match[str]) -> str:
        if token[0].startswith("["):
            return re.sub(r"\\.", respelt, token[0])
        is_line_end = token[0] == "$" and _MULTILINE.search(pattern)
        return "$" if is_line_end else _RESPELT.get(token[0], token[0])

    try:
        # To RE2 `{,5}` is plain text, where Python reads a repeat.
        quick = None if "{," in pattern else linear(pattern)
    except (re2.error, UnicodeError):
        quick = None
    # This engine writes out each repeat's minimum, so nested ones could fill the memory.
    size = 1
    for least in re.findall(r"\)\{(\d{1,12})|\{(\d{5,12})", pattern):
        size *= int("".join(least)) or 1
    try:
        return quick, size <= _LONGEST_REPEAT and regex.compile(_TOKEN.sub(respelt, pattern))
    except (regex.error, RecursionError, OverflowError, ValueError):
        return quick, None
