"""Timestamps and durations to the nanosecond, where Python's own stop at the microsecond."""

import re
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_PAST_MICROSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})", re.ASCII)


class FineTime(datetime):
    nanos: int = 0
    """From 0 to 999, on top of the microseconds."""

    def isoformat(self, sep: str = "T", timespec: str = "auto") -> str:
        text = super().isoformat(sep, "microseconds")
        return f"{text[:26]}{self.nanos:03}{text[26:]}"


class FineDuration(timedelta):
    nanos: int = 0


def nanoseconds(value: datetime | timedelta) -> int:
    """The length of a duration, or the distance of a timestamp from 1970."""
    rest: int = getattr(value, "nanos", 0)
    if isinstance(value, datetime):
        value = value - (_EPOCH if value.tzinfo else _EPOCH.replace(tzinfo=None))
    return value // _MICROSECOND * 1000 + rest


def time_of(count: int) -> datetime:
    """Raises `OverflowError` outside the years 1 to 9999."""
    return _with_nanos(_EPOCH + count // 1000 * _MICROSECOND, count % 1000)


def duration_of(count: int) -> timedelta:
    if not count % 1000:
        return count // 1000 * _MICROSECOND
    fine = FineDuration(microseconds=count // 1000)
    fine.nanos = count % 1000
    return fine


def as_spelt(moment: datetime, text: str) -> datetime:
    """Gives back the nanoseconds that were dropped when `text` was read as `moment`."""
    found = _PAST_MICROSECONDS.search(text)
    return _with_nanos(moment, int(found[1].ljust(3, "0"))) if found else moment


def _with_nanos(moment: datetime, nanos: int) -> datetime:
    if not nanos:
        return moment
    fine = FineTime.combine(moment.date(), moment.timetz())
    fine.nanos = nanos
    return fine
