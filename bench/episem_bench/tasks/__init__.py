"""The vocabulary in which a task family is written."""

from episem_bench.tasks.clock import CLOCK, clock, days_between, hours_between
from episem_bench.tasks.database import Db
from episem_bench.tasks.family import Family, Listing, Lookup, Reasoning, Task
from episem_bench.tasks.records import Critical, Irrelevant, record

__all__ = [
    "CLOCK",
    "Critical",
    "Db",
    "Family",
    "Irrelevant",
    "Listing",
    "Lookup",
    "Reasoning",
    "Task",
    "clock",
    "days_between",
    "hours_between",
    "record",
]
