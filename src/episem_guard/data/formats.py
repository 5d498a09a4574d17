"""The JSON Schema formats that are checked. They do not depend on which packages are installed."""

import re
from collections.abc import Callable
from datetime import datetime, time, timedelta
from typing import Any

from jsonschema import FormatChecker
from pydantic import TypeAdapter

FORMATS = FormatChecker(["date", "ipv4", "ipv6"])


def _add(name: str, start: str, read: Callable[[str], Any] = str) -> None:
    """`start` is what the text must begin with, and `read` raises `ValueError` on a bad one."""
    begins = re.compile(start, re.ASCII).match

    def check(value: Any) -> bool:
        return not isinstance(value, str) or (bool(begins(value)) and read(value) is not None)

    FORMATS.checks(name, raises=ValueError)(check)


# Unlike in RFC 3339 the zone may be left out, as it is from a naive `datetime`.
_add("date-time", r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", datetime.fromisoformat)
_add("time", r"\d\d:\d\d", time.fromisoformat)
_add("duration", r"-?P[\dT]", TypeAdapter(timedelta).validate_python)
_add("email", r"[^@\s]+@[^@\s]+\Z")
_add("uri", r"[A-Za-z][A-Za-z0-9+.-]*:\S+\Z")
_add("uuid", r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\Z")
