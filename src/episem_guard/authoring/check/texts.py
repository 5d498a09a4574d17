"""Text that may be cut short, and text that stands for a time without saying where."""

from collections.abc import Mapping
from typing import Any

from episem_guard.authoring.check.operations import Site
from episem_guard.authoring.check.shapes import Shape
from episem_guard.data.validation import Schema
from episem_guard.expression.syntax import Node

_SEARCHES = ("contains", "matches", "endsWith")
_MEASURES = ("size", "indexOf", "lastIndexOf", "split")
_REWRITES = ("lowerAscii", "upperAscii", "trim", "replace", "substring", "string")
_TIME_OPERATORS = ("_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_", "_-_")
_WITHOUT_ZONE = ("2030-01-31", "2030-01-31T09:00:00", "2030-01-31 09:00:00", "2030-01-31 09:00")
_WITH_ZONE = [text + zone for text in _WITHOUT_ZONE[1:] for zone in ("Z", "+00:00", ".123456Z")]


def check_text_use(node: Node, operands: list[Shape], site: Site, sign: int) -> None:
    if node.name in _MEASURES:
        _relies_on_all_of(operands[0], f"`{node.name}`", site)
    elif node.name in _SEARCHES and sign != 1:
        _relies_on_all_of(operands[0], f"a false `{node.name}`", site)
    is_timed = node.name in _TIME_OPERATORS and "timestamp" in (side.kind for side in operands)
    if is_timed or node.name == "timestamp":
        for operand in operands:
            _check_zone(operand, site)


def rewritten(node: Node, operands: list[Shape]) -> Shape | None:
    """Text that is made from other text is no more whole than that was."""
    if node.name not in _REWRITES:
        return None
    return Shape({"type": "string"}, label=operands[0].label, may_be_cut=operands[0].may_be_cut)


def _relies_on_all_of(text: Shape, use: str, site: Site) -> None:
    # Where the type is open, the advice on collections already covers `size`.
    if text.may_be_cut and text.kind in (("string",) if use == "`size`" else (None, "string")):
        site.reporter.advise(
            site.location,
            "partial-text",
            f"{use} needs all of {text.label}, and a reply may be cut short",
            "Add `complete` to the source: an expression that is true when nothing was cut off,"
            " or `true` if the tool never cuts its text.",
        )


def _check_zone(text: Shape, site: Site) -> None:
    if text.kind == "string" and _lacks_zone(text.declared):
        site.reporter.report(
            "error" if site.decides_alone else site.reporter.from_version_2,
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
