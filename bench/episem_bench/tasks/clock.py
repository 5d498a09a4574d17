"""Time for time-window rules. A tool reports it, so no result depends on today's date."""

from datetime import datetime, timedelta

from episem_bench.tasks.family import Lookup
from episem_bench.tasks.records import Record, record

CLOCK = Lookup(
    "get_current_time",
    "clock",
    None,
    "The service's current time (`now`, RFC 3339), by which every deadline and window is judged.",
)


def clock(now: str) -> Record:
    """The record behind `CLOCK`. Rules read it as `db.clock().now`."""
    return record("clock", now=now)


def hours_between(start: str, end: str) -> float:
    """Hours from one RFC 3339 timestamp to another; negative if `end` is the earlier."""
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)) / timedelta(hours=1)


def days_between(start: str, end: str) -> float:
    return hours_between(start, end) / 24
