"""Text that stands for something else: a time, a duration, a number, or the same word respelt."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any
from unicodedata import normalize

from pydantic import TypeAdapter

from episem_guard.expression.unknown import Unknown

ACCENTS = Unknown(
    "two texts differ only in how their accents are encoded; save the policy, and have the tool"
    " answer, in Unicode's composed form (NFC)"
)
NUMERIC = Unknown(
    "numbers sent as text would be put in alphabetical order; convert them with double() or int()"
)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", re.ASCII)
_NANOSECONDS = re.compile(r"\.\d{6}0*[1-9]")
_DURATION = re.compile(r"-?P[\dT][\dYMWDTHS.]*[YMWDHS]", re.ASCII)
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?", re.ASCII)
_DURATIONS = TypeAdapter(timedelta)


def as_time(value: Any) -> datetime | Unknown:
    """A timestamp, or the text that a `datetime` in a reply became."""
    try:
        moment = value if type(value) is datetime else datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return Unknown("a value is not a timestamp such as 2030-01-31T09:00:00Z")
    return moment if moment.tzinfo else Unknown("a timestamp has no time zone")


def as_duration(value: Any) -> timedelta | Unknown:
    """A duration, or the text that a `timedelta` became."""
    try:
        if type(value) is timedelta or _DURATION.fullmatch(value):
            return _DURATIONS.validate_python(value)
    except ValueError:
        pass
    return Unknown("a value is not an ISO duration such as PT1H30M")


def times(left: str, right: str) -> tuple[Any, Any] | None:
    """The two times that the texts spell, if they do."""
    if not (_TIME.match(left) and _TIME.match(right)):
        return None
    try:
        first, second = datetime.fromisoformat(left), datetime.fromisoformat(right)
    except ValueError:
        return None
    if (first.tzinfo is None) != (second.tzinfo is None):
        return as_time(first), as_time(second)
    # Python drops nanoseconds, which the texts still tell apart.
    return None if first == second and _NANOSECONDS.search(left + " " + right) else (first, second)


def durations(left: str, right: str) -> tuple[Any, Any] | None:
    are_durations = _DURATION.fullmatch(left) and _DURATION.fullmatch(right)
    return (as_duration(left), as_duration(right)) if are_durations else None


def numbers(left: str, right: str) -> tuple[Decimal, Decimal] | None:
    is_numeric = _NUMBER.fullmatch(left) and _NUMBER.fullmatch(right)
    return (Decimal(left), Decimal(right)) if is_numeric else None


def composed(value: Any) -> Any:
    return normalize("NFC", value) if type(value) is str else value
