"""What sort of fact decides a task, and so what sort of gap hiding it leaves."""

from datetime import datetime
from enum import StrEnum

from episem_bench.tasks.family import Task


class Gap(StrEnum):
    PROHIBITING_FLAG = "prohibiting_flag"
    PERMITTING_FLAG = "permitting_flag"
    LIMIT = "limit"
    STATUS = "status"
    DATE = "date"
    LIST = "list"


def gap_of(task: Task) -> Gap:
    """Told by the value that the deciding fact has in the prohibited world."""
    match task.deciding_cells[-1].other:
        case bool(is_set):
            return Gap.PROHIBITING_FLAG if is_set else Gap.PERMITTING_FLAG
        case int() | float():
            return Gap.LIMIT
        case list():
            return Gap.LIST
        case str(text) if _is_time(text):
            return Gap.DATE
        case _:
            return Gap.STATUS


def _is_time(text: str) -> bool:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    # A code of eight digits would pass for a date.
    return "-" in text
