"""The `detail` of a missing fact: what was expected, what came, and the fix. Never a value."""

import re
from decimal import Decimal
from typing import Any

from jsonschema import ValidationError

from episem_guard.data.schemas import types_of
from episem_guard.data.values import Hidden, UnreadableError, Unusable, leaves
from episem_guard.evidence.parsing import looks_like_error, parse_text
from episem_guard.evidence.returned import ERROR_STATUS, texts_in
from episem_guard.expression.syntax import Node
from episem_guard.policy.model import Fact, Parse, Source
from episem_guard.policy.sources import RESULT, key_types

_KINDS: dict[type, str] = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "true or false",
    type(None): "null",
    Hidden: "a secret",
    **dict.fromkeys((int, float, Decimal), "a number"),
}
_EXPECTED = {"object": "an object", "array": "a list", "string": "text", "integer": "an integer"}
_DECLARED: dict[Parse, str] = {
    "json": "JSON",
    "python": "a Python literal",
    "yaml": "YAML",
    "text": "text",
}
_NOT_FOUND = re.compile(r"(?i)not ?found|no such|(does not|doesn't) exist|\bENOENT\b")
_OF_A_WRONG_ID = (ERROR_STATUS, "ToolException", "KeyError", "LookupError", "ValueError")
_LONGEST_SEARCH = 2_000
_FENCED = "`parse: {regex: '(?s)```\\w*(?P<body>.*?)```'}` and `json(result.body)`"


def kind_of(value: Any) -> str:
    return _KINDS.get(type(value), "a value with no JSON form")


def of_error(fact: Fact, tool: str, message: str, kind: str = ERROR_STATUS) -> str:
    """It lets the model tell a wrong id from an outage, without quoting the error."""
    given = " and ".join(fact.parameters)
    if _NOT_FOUND.search(f"{kind} {message[:_LONGEST_SEARCH]}"):
        advice = f"; check the {given}, which may be wrong" if given else ""
        return f"{tool} answered with an error that means not found{advice}"
    advice = f"; the {given} may not exist" if given and kind in _OF_A_WRONG_ID else ""
    return f"{tool} answered with an error{advice}"


def of_misfit(fact: Fact, source: Source, text: str | None) -> str:
    """The reply is not what `parse` declares."""
    expected = _DECLARED.get(source.parse, "text that matches the source's regex")
    if text is None:
        return f"{expected} was expected, but the reply has no text; remove `parse`"
    if looks_like_error(text):
        return f"{expected} was expected, but {of_error(fact, source.tool, text)}"
    came = _of_text(text) if source.parse in _DECLARED else "other text"
    return f"{expected} was expected, but the reply is {came}"


def of_wrong_kind(fact: Fact, source: Source, reader: Node, result: Any) -> str | None:
    """None unless the expression `reader` takes `result` for an object or list, and it is not."""
    is_whole = reader == RESULT and type(result) is str
    if str in key_types(reader) or (is_whole and types_of(fact.spec.value_schema) == {"object"}):
        expected = "an object"
    elif source.takes_list and type(result) is str:
        expected = "a list"
    else:
        return None
    came = _of_text(result) if type(result) is str else kind_of(result)
    if isinstance(result, list) and texts_in(result):
        came = "text that is not JSON, beside other content; try `parse` to read the text alone"
    return f"{expected} was expected, but the reply is {came}"


def _of_text(text: str) -> str:
    """The form of a text that was expected to be data, and the way to read it, if there is one."""
    start = text.lstrip()[:1]
    if not start:
        return "blank"
    if start in ("{", "[", '"') and _is("json", text):
        return "JSON text, or JSON encoded twice; try `parse: json`, or else `json(result)`"
    if start in ("{", "[", "(") and _is("python", text):
        return "text that holds a Python literal; try `parse: python`"
    if start in ("{", "["):
        return "text that starts like JSON, and is cut short or malformed"
    if "```" in text:
        return f"text with a Markdown fence; for JSON in it, try {_FENCED}"
    return "text; if it holds the answer, try `parse: {regex: ...}` or `parse: yaml`"


def of_unusable(value: Any) -> str:
    stray = next(leaf for leaf in leaves(value) if type(leaf) is Unusable)
    if stray.startswith("<") and stray != "<huge number>":
        return (
            f"the reply holds a value of type {stray[1:-1]}, which has no JSON form; have the tool"
            " return a dict, a list, a dataclass or a pydantic model"
        )
    return "the reply holds NaN, NaT, an infinity, or a number past the range of a double"


def of_fault(fault: ValidationError) -> str:
    """The place is the schema's: one in the value could name a key that is itself data."""
    path = [str(part) for part in fault.absolute_schema_path]
    place = f" at {'.'.join(path[:-1])}" if len(path) > 1 else ""
    came = kind_of(fault.instance)
    if fault.validator == "type" and isinstance(fault.validator_value, str):
        expected = _EXPECTED.get(fault.validator_value, f"a {fault.validator_value}")
        return f"{expected} was expected{place}, but {came} came; correct `value` or the schema"
    keyword = f"format: {fault.validator_value}" if fault.validator == "format" else fault.validator
    return f"{came} came that does not meet the schema's `{keyword}`{place}"


def _is(parser: str, text: str) -> bool:
    try:
        parse_text(parser, text)
    except UnreadableError:
        return False
    return True
