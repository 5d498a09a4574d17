"""What one guard's calls share."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Literal

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from episem_guard.api import Policy, rulebook_of
from episem_guard.data.spelling import hint
from episem_guard.guard.daemons import Daemons
from episem_guard.guard.effects import off_any_loop
from episem_guard.guard.scopes import Queues
from episem_guard.guard.telemetry import Telemetry
from episem_guard.guard.threads import Threads
from episem_guard.journal.base import Journal
from episem_guard.journal.opening import journal_for
from episem_guard.policy.loopholes import log_loopholes
from episem_guard.policy.model import Rulebook

if TYPE_CHECKING:
    from episem_guard.guard.tools import Tool


@dataclass(frozen=True, slots=True)
class Options:
    recovery: Literal["auto", "agent"] = "auto"
    on_unknown: Literal["withhold", "ask"] = "withhold"
    enforce: bool = True
    max_queries: int = 200
    query_timeout: float = 10.0
    recovery_timeout: float = 30.0
    lock_timeout: float = 60.0
    trace_values: bool = False
    tracer_provider: TracerProvider | None = None
    meter_provider: MeterProvider | None = None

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
    sources: Mapping[str, "Tool"]
    """The tools that only the guard can call."""
    telemetry: Telemetry
    threads: Threads
    queues: Queues = field(default_factory=Queues)
    daemons: defaultdict[str, Daemons] = field(default_factory=lambda: defaultdict(Daemons))
    """For each source, so that one that hangs does not hold up the others."""


def set_up(
    policy: Policy | str | PathLike[str],
    options: Options,
    journal: str | None,
    sources: Mapping[str, "Tool"],
) -> Shared:
    rulebook = off_any_loop(lambda: rulebook_of(policy))
    log_loopholes(rulebook)
    for name in sorted(sources.keys() & rulebook.commits.keys()):
        raise ValueError(f"{name!r} is a commit of the policy, so it cannot be among the sources")
    telemetry = Telemetry(
        rulebook, options.tracer_provider, options.meter_provider, with_values=options.trace_values
    )
    return Shared(
        rulebook,
        options,
        journal_for(rulebook.name, journal),
        sources,
        telemetry,
        Threads(rulebook),
    )
