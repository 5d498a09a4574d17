"""Small pieces of YAML text, in which a tool's own words stay text."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from episem_guard.data.text import printable

_WIDTH = 88


def flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    if isinstance(value, Decimal):
        return str(value)
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", value)
    if is_word and value.lower() not in ("null", "true", "false"):
        return str(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def block(key: str, value: Any) -> list[str]:
    """On one line if that is short."""
    line = f"{flow(key)}: {flow(value)}"
    if len(line) <= _WIDTH - 16 or not isinstance(value, Mapping):
        return [line]
    return [f"{flow(key)}:", *indented(line for item in value.items() for line in block(*item))]


def comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(printable(" ".join(text.split())), _WIDTH)]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


def switched_off(lines: Iterable[str]) -> list[str]:
    return [f"# {line}" for line in lines]


def section(key: str, entries: list[list[str]]) -> list[str]:
    """A key with nothing but comments under it would be null, so it is commented out too."""
    if not entries:
        return []
    lines = [line for entry in entries for line in ("", *entry)][1:]
    is_live = any(line and not line.startswith("#") for line in lines)
    return ["", f"{key}:" if is_live else f"# {key}:", *indented(lines)]
