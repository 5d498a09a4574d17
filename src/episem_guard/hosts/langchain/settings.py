"""What one guard's calls share."""

import math
from dataclasses import dataclass, field
from typing import Literal

from episem_guard.data.spelling import hint
from episem_guard.guard.scopes import Queues
from episem_guard.guard.telemetry import Telemetry
from episem_guard.hosts.langchain.threads import Threads
from episem_guard.journal.base import Journal
from episem_guard.policy.model import Rulebook


@dataclass(frozen=True, slots=True)
class Options:
    recovery: Literal["auto", "agent"]
    on_unknown: Literal["withhold", "ask"]
    enforce: bool
    max_queries: int
    query_timeout: float
    recovery_timeout: float
    lock_timeout: float

    def __post_init__(self) -> None:
        for name, choices in (("recovery", ("auto", "agent")), ("on_unknown", ("withhold", "ask"))):
            if (value := getattr(self, name)) not in choices:
                allowed = " or ".join(map(repr, choices))
                raise ValueError(
                    f"{name} must be {allowed}, not {value!r}.{hint(str(value), choices)}"
                )
        if type(self.enforce) is not bool:
            raise TypeError(f"enforce must be True or False, not {self.enforce!r}")
        if type(self.max_queries) is not int or self.max_queries < 0:
            raise ValueError(f"max_queries must be a whole number from 0, not {self.max_queries!r}")
        for name in ("query_timeout", "recovery_timeout", "lock_timeout"):
            value = getattr(self, name)
            if type(value) not in (int, float) or not 0 < value < math.inf:
                raise ValueError(f"{name} must be a positive number of seconds, not {value!r}")


@dataclass(frozen=True, slots=True)
class Shared:
    rulebook: Rulebook
    options: Options
    journal: Journal
    telemetry: Telemetry
    threads: Threads
    queues: Queues = field(default_factory=Queues)
