"""Every function that an expression can call, by name."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Any

import re2

from episem_guard.data.patterns import linear
from episem_guard.data.values import MAX_TEXT, read_json
from episem_guard.expression import lists, numbers
from episem_guard.expression.addresses import host
from episem_guard.expression.kinds import EXACT, UNREADABLE, Maybe, mismatch, type_of
from episem_guard.expression.library import failed, library_function
from episem_guard.expression.operators import elements
from episem_guard.expression.texts import ACCENTS, composed
from episem_guard.expression.times import as_spelt
from episem_guard.expression.unknown import IN_TEXT, Unknown, absent, as_evidence, other_keys

Builtin = Callable[..., Any]

_global = partial(library_function, is_method=False)
_method = partial(library_function, is_method=True)
_library_string, _library_format = _global("string"), _method("format")
_library_substring = _method("substring")
_library_timestamp, _library_duration = _global("timestamp"), _global("duration")
_library_replace, _library_join = _method("replace"), _method("join")
_library_reverse = _method("reverse")
_CLAUSE = re.compile(r"%(?:\.(\d{1,3}))?(.)")
_MAX_MATCHES = 10_000
_TOO_LONG = Unknown(f"it would make text of more than {MAX_TEXT:,} characters")


def _size(value: Any) -> Any:
    sized = type(value) in (str, bytes) or isinstance(value, list | dict)
    return (other_keys(value) or len(value)) if sized else mismatch("size", value)


def _of_number(name: str) -> Builtin:
    on_exact, on_others = numbers.ON_EXACT[name], _global(name)

    def apply(value: Any) -> Any:
        if name in ("int", "uint") and type(value) is float and abs(value) > numbers.WHOLE_DOUBLES:
            value = numbers.to_decimal(value)
        if type(value) in EXACT:
            return on_exact(value)
        return on_others(value)

    return apply


def _string(value: Any) -> Any:
    if type(value) is bytes:
        try:
            return value.decode()
        except UnicodeError:
            return failed("string")
    if type(value) is int:
        return str(value)
    return numbers.ON_EXACT["string"](value) if type(value) in EXACT else _library_string(value)


def _timestamp(value: Any) -> Any:
    if isinstance(value, datetime):
        return value
    moment = _library_timestamp(value)
    return as_spelt(moment, value) if type(value) is str and type(moment) is datetime else moment


def _duration(value: Any) -> Any:
    return value if isinstance(value, timedelta) else _library_duration(value)


def _format(template: Any, given: Any) -> Any:
    """Writes the exact numbers itself, and leaves the other clauses to the library."""
    if type(template) is not str or not isinstance(given, list):
        return mismatch("format", template, given)
    parts, positions = list(elements(given)), iter(range(len(given)))

    def written(clause: re.Match[str]) -> str:
        places, verb = clause.groups()
        at = None if verb == "%" else next(positions, None)
        if at is None or type(number := parts[at]) not in EXACT:
            return clause[0]
        if verb == "f":
            digits = int(places or 6)
            parts[at] = f"{Decimal(f'{round(Fraction(number) * 10**digits)}e-{digits}'):f}"
        elif verb in "sd":
            parts[at] = _string(number)
        else:
            parts[at] = float(number) if abs(number) < 2**1023 else failed("format")
            return clause[0]
        return "%s"

    return _library_format(_CLAUSE.sub(written, template), parts)


def _replace(text: Any, old: Any, new: Any, *limit: Any) -> Any:
    if type(text) is type(old) is type(new) is str and text.count(old) * len(new) > MAX_TEXT:
        return _TOO_LONG
    return _library_replace(text, old, new, *limit)


def _join(items: Any, separator: Any = "") -> Any:
    if isinstance(items, list) and type(separator) is str:
        sizes = (len(item) + len(separator) for item in items if type(item) is str)
        if sum(sizes) > MAX_TEXT:
            return _TOO_LONG
    return _library_join(items, separator)


def _json(text: Any) -> Any:
    if type(text) is not str:
        return mismatch("json", text)
    try:
        return read_json(text)
    except ValueError:
        return Unknown("json was given text that is not JSON, repeats a key or is past a limit")


def json_from_tool(without_placeholders: Callable[[Any], Any], text: Any) -> Any:
    """What a tool sent as text may lack keys, like what it sent as an object."""
    value = _json(text)
    if type(value) is not Unknown:
        value = as_evidence(without_placeholders(value), IN_TEXT)
    return absent(None) if value is None else value


def _extract_all(text: Any, pattern: Any) -> Any:
    """Each match that is not empty or, if the pattern has a group, what that matched."""
    if type(text) is not str or type(pattern) is not str:
        return mismatch("regex.extractAll", text, pattern)

    def found(text: str, pattern: str) -> list[str]:
        compiled = linear(pattern)
        matches = list(islice(compiled.finditer(text), _MAX_MATCHES + 1))
        if compiled.groups > 1 or len(matches) > _MAX_MATCHES:
            raise ValueError
        return [part for match in matches if (part := match[compiled.groups])]

    try:
        parts, respelt = found(text, pattern), (composed(text), composed(pattern))
        is_plain = respelt == (text, pattern) or found(*respelt) == list(map(composed, parts))
    except (re2.error, ValueError):
        return Unknown(
            f"regex.extractAll needs a valid pattern with at most one group, and at most"
            f" {_MAX_MATCHES:,} matches"
        )
    return parts if is_plain else ACCENTS


def _substring(text: Any, *bounds: Any) -> Any:
    # The library refuses a range that ends where the text does.
    if type(text) is str and len(bounds) == 2 and type(bounds[1]) is int and bounds[1] == len(text):
        bounds = bounds[:1]
    return _library_substring(text, *bounds)


def _optional(value: Any) -> Any:
    is_gap = value is None or type(value) in UNREADABLE
    return mismatch("optional.of", value) if is_gap else Maybe(value)


def _optional_unless_zero(value: Any) -> Any:
    if type(value) in UNREADABLE:
        return mismatch("optional.ofNonZeroValue", value)
    return Maybe(value if value or getattr(value, "nanos", 0) else None)


def _on_maybe(name: str, apply: Builtin) -> Builtin:
    return lambda held: apply(held) if type(held) is Maybe else mismatch(name, held)


_OF_TEXT = "charAt contains endsWith indexOf lastIndexOf lowerAscii matches split startsWith"
_OF_TIME = "FullYear Month Date DayOfMonth DayOfWeek DayOfYear Hours Minutes Seconds Milliseconds"
_OF_BITS = "And Or Xor Not ShiftLeft ShiftRight"

FUNCTIONS: dict[str, Builtin] = {
    **{name: _method(name) for name in (*_OF_TEXT.split(), "trim", "upperAscii")},
    **{f"get{part}": _method(f"get{part}") for part in _OF_TIME.split()},
    **{f"math.bit{name}": _global(f"math.bit{name}") for name in _OF_BITS.split()},
    **{name: _global(name) for name in ("bool", "bytes", "lists.range", "strings.quote")},
    **{name: _of_number(name) for name in numbers.ON_EXACT},
    "decimal": numbers.to_decimal,
    "double": numbers.to_double,
    "duration": _duration,
    "dyn": lambda value: value,
    "host": host,
    "json": _json,
    "regex.extractAll": _extract_all,
    "string": _string,
    "timestamp": _timestamp,
    "type": type_of,
    "format": _format,
    "join": _join,
    "replace": _replace,
    "size": _size,
    "substring": _substring,
    "sum": lists.total,
    "distinct": lists.distinct,
    "first": partial(lists.end, "first", 0),
    "flatten": lists.flatten,
    "last": partial(lists.end, "last", -1),
    "reverse": lambda x: _library_reverse(x) if type(x) is str else lists.reverse(x),
    "slice": lists.part,
    "sort": lists.sort,
    "@sortByAssociatedKeys": lists.sort,
    "math.@max": partial(lists.extreme, "math.greatest", max),
    "math.@min": partial(lists.extreme, "math.least", min),
    "optional.none": Maybe,
    "optional.of": _optional,
    "optional.ofNonZeroValue": _optional_unless_zero,
    "hasValue": _on_maybe("hasValue", lambda maybe: maybe.held is not None),
    "value": _on_maybe("value", lambda maybe: absent(maybe) if maybe.held is None else maybe.held),
}
"""Names with `@` are what macros expand to. `or` and `orValue` are lazy, and so not here."""
