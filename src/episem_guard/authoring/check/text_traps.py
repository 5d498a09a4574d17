"""Patterns that misread other scripts, and text that stands for a time without saying where."""

import re
from collections.abc import Mapping
from typing import Any

from episem_guard.authoring.check.operations import Site
from episem_guard.authoring.check.shapes import Shape
from episem_guard.data.validation import Schema
from episem_guard.expression.syntax import Node

_REWRITES = ("lowerAscii", "upperAscii", "trim", "replace", "substring", "string")
_TIME_OPERATORS = ("_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "_-_")
_WITHOUT_ZONE = ("2030-01-31", "2030-01-31T09:00:00", "2030-01-31 09:00:00", "2030-01-31 09:00")
_WITH_ZONE = [text + zone for text in _WITHOUT_ZONE[1:] for zone in ("Z", "+00:00", ".123456Z")]


def check_text_use(node: Node, operands: list[Shape], site: Site) -> None:
    if node.name in ("matches", "regex.extractAll") and len(operands) == 2:
        constants = [part.value for part in node.children[1].walk() if part.kind == "constant"]
        check_pattern("".join(map(str, [*constants, operands[1].schema.get("const", "")])), site)
    is_timed = node.name in _TIME_OPERATORS and "timestamp" in (side.kind for side in operands)
    if is_timed or node.name == "timestamp":
        for operand in operands:
            _check_zone(operand, site)


def check_pattern(pattern: str, site: Site) -> None:
    has_other_letters = any(letter.isalpha() and not letter.isascii() for letter in pattern)
    if has_other_letters and {"b", "B", "w", "W"} & set(re.findall(r"\\(.)", pattern)):
        site.reporter.advise(
            site.location,
            "ascii-pattern",
            r"`\b` and `\w` know only ASCII, so next to another letter they match in the middle of"
            " a word, and fail at its end",
            r"Write ($|\PL) for the end of a word, (^|\PL) for its start, and \pL for a letter.",
        )


def rewritten(node: Node, operands: list[Shape]) -> Shape | None:
    return Shape({"type": "string"}, label=operands[0].label) if node.name in _REWRITES else None


def _check_zone(text: Shape, site: Site) -> None:
    if text.kind == "string" and _lacks_zone(text.declared):
        site.reporter.error(
            site.location,
            "no-time-zone",
            f"{text.label} has no time zone, so comparing it with a time is always unknown",
            "Say which moment is meant, as in timestamp(day + 'T00:00:00Z'), or have the tool"
            " give a time with its zone.",
        )


def _lacks_zone(schema: Mapping[str, Any]) -> bool:
    if "pattern" in schema:
        fits = Schema({"pattern": schema["pattern"]}).accepts
        if any(map(fits, _WITHOUT_ZONE)) and not any(map(fits, _WITH_ZONE)):
            return True
    return schema.get("format") == "date"
