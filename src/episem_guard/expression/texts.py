"""Text that stands for something else: a time, a duration, a number, or the same word respelt."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from unicodedata import normalize

from pydantic import TypeAdapter

from episem_guard.expression.times import as_spelt
from episem_guard.expression.unknown import Unknown

ACCENTS = Unknown(
    "two texts differ only in how their accents are encoded; save the policy, and have the tool"
    " answer, in Unicode's composed form (NFC)"
)
NUMERIC = Unknown(
    "numbers sent as text would be put in alphabetical order; convert them with double() or int()"
)
UNLIKE = Unknown("a date or a number would be put in alphabetical order with other text")
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_TIME = re.compile(_DATE.pattern + r"[T ]\d\d:\d\d", re.ASCII)
_DIGIT = re.compile(r"[-+]?\d", re.ASCII)
_DURATION = re.compile(r"-?P[\dT][\dYMWDTHS.]*[YMWDHS]", re.ASCII)
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?", re.ASCII)
_DURATIONS = TypeAdapter(timedelta)


def as_time(value: Any) -> datetime | Unknown:
    """A timestamp, or the text that a `datetime` in a reply became."""
    try:
        moment = value if isinstance(value, datetime) else _time(value)
    except (TypeError, ValueError):
        return Unknown("a value is not a timestamp such as 2030-01-31T09:00:00Z")
    return moment if moment.tzinfo else Unknown("a timestamp has no time zone")


def _time(text: str) -> datetime:
    return as_spelt(datetime.fromisoformat(text), text)


def may_be_time(text: str) -> bool:
    return _TIME.match(text) is not None


def as_duration(value: Any) -> timedelta | Unknown:
    """A duration, or the text that a `timedelta` became."""
    if isinstance(value, timedelta):
        return value
    try:
        if _DURATION.fullmatch(value):
            return _DURATIONS.validate_python(value)
    except ValueError:
        pass
    return Unknown("a value is not an ISO duration such as PT1H30M")


def times(left: str, right: str) -> tuple[Any, Any] | None:
    """The two times that the texts spell, if they do."""
    if not (_TIME.match(left) and _TIME.match(right)):
        return None
    try:
        first, second = _time(left), _time(right)
    except ValueError:
        return None
    if (first.tzinfo is None) != (second.tzinfo is None):
        return as_time(first), as_time(second)
    return first, second


def durations(left: str, right: str) -> tuple[Any, Any] | None:
    are_durations = _DURATION.fullmatch(left) and _DURATION.fullmatch(right)
    return (as_duration(left), as_duration(right)) if are_durations else None


def numbers(left: str, right: str) -> tuple[Decimal, Decimal] | None:
    is_numeric = _NUMBER.fullmatch(left) and _NUMBER.fullmatch(right)
    return (Decimal(left), Decimal(right)) if is_numeric else None


def are_unlike(left: str, right: str) -> bool:
    """Whether one is a date or a number and the other a word, such as "N/A", in place of one."""
    return any(
        (_DATE.match(one) or _NUMBER.fullmatch(one)) and not _DIGIT.match(other)
        for one, other in ((left, right), (right, left))
    )


def composed(value: Any) -> Any:
    return normalize("NFC", value) if type(value) is str else value
