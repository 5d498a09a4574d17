"""The parts of a receipt as lines of text, the same in a terminal and on a page."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from episem_guard.data.text import printable


def shown(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False))


def call(name: str, args: Mapping[str, Any]) -> str:
    given = ", ".join(f"{key}={shown(value)}" for key, value in args.items())
    return printable(f"{name}({given})")


def when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def age(earlier: datetime, now: datetime) -> str:
    seconds = max(0.0, (now - earlier).total_seconds())
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
