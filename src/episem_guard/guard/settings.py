"""A guard's options, what its calls share, and the methods that every kind of guard has."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from os import PathLike
from typing import Any, Literal, TypedDict, cast

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from episem_guard.api import Policy, aware, rulebook_of
from episem_guard.data.spelling import hint
from episem_guard.evidence.context import Context
from episem_guard.guard.effects import Daemons
from episem_guard.guard.lease import Queues
from episem_guard.guard.questions import Question, open_questions, record_answer
from episem_guard.guard.telemetry import Telemetry
from episem_guard.guard.threads import Threads
from episem_guard.guard.tools import Tool
from episem_guard.journal.base import Journal
from episem_guard.journal.opening import journal_for
from episem_guard.journal.receipt import Receipt
from episem_guard.policy.loopholes import log_loopholes
from episem_guard.policy.model import Rulebook

_logger = logging.getLogger("episem_guard")


class GuardOptions(TypedDict, total=False):
    """The keywords that every guard takes, beside `journal` and `sources`."""

    recovery: Literal["auto", "agent"]
    on_unknown: Literal["withhold", "ask"]
    enforce: bool
    max_queries: int
    query_timeout: float
    recovery_timeout: float
    lock_timeout: float
    trace_values: bool
    tracer_provider: TracerProvider | None
    meter_provider: MeterProvider | None
    clock: Callable[[], datetime] | None
    ask_for_yes: str
    is_yes: Callable[[str, str], Any] | None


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
    clock: Callable[[], datetime] | None = None
    ask_for_yes: str = "Reply yes to go ahead."
    is_yes: Callable[[str, str], Any] | None = None
    linger: float = 0.0
    """Seconds for which a commit that the proxy has given up on may still take effect."""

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
        for name in ("clock", "is_yes"):
            if (value := getattr(self, name)) is not None and not callable(value):
                raise TypeError(f"{name} must be a function, not {value!r}")
        if not isinstance(self.ask_for_yes, str) or not self.ask_for_yes.strip():
            raise ValueError(f"ask_for_yes must be a line of text, not {self.ask_for_yes!r}")

    def now(self) -> datetime:
        if self.clock is None:
            return datetime.now(UTC)
        return aware(self.clock() or cast(datetime, False), "what clock returns")


@dataclass(frozen=True, slots=True)
class Shared:
    """What one guard's calls share. A reload makes a new one, so a call keeps its policy."""

    rulebook: Rulebook
    options: Options
    journal: Journal
    sources: Mapping[str, Tool]
    """The tools that only the guard can call."""
    telemetry: Telemetry
    threads: Threads
    queues: Queues = field(default_factory=Queues)
    daemons: defaultdict[str, Daemons] = field(default_factory=lambda: defaultdict(Daemons))
    """For each source, so that one that hangs does not hold up the others."""

    @property
    def marks_restarts(self) -> bool:
        """In the default file, a new conversation's id may be one that an earlier run used."""
        return self.journal.is_default and self.rulebook.remembers

    def caller_in(self, context: Context) -> str | None:
        return self.rulebook.caller_in(context.data)

    def reloaded(self) -> "Shared":
        """Read the policy's files again. Raises `PolicyError` if they cannot be used."""
        rulebook = self.rulebook.reread()
        if rulebook.digest == self.rulebook.digest:
            return self
        if self.journal.is_default and rulebook.name != self.rulebook.name:
            rulebook.document.fail(
                ("name",),
                "the default journal is named after the policy, so a new name would start a new"
                " one at the next restart; keep the name, or give the guard a `journal`",
            )
        telemetry, threads = _for_policy(rulebook, self.options, self.sources), self.threads
        return replace(
            self, rulebook=rulebook, telemetry=telemetry, threads=threads.under(rulebook)
        )


def set_up(
    policy: Policy | str | PathLike[str],
    options: Options,
    journal: str | None,
    sources: Mapping[str, Tool],
) -> Shared:
    rulebook = rulebook_of(policy)
    telemetry, opened = _for_policy(rulebook, options, sources), journal_for(rulebook.name, journal)
    telemetry.watch(opened)
    return Shared(rulebook, options, opened, sources, telemetry, Threads(rulebook, opened))


def _for_policy(rulebook: Rulebook, options: Options, sources: Mapping[str, Tool]) -> Telemetry:
    """Check that a policy can be put in force, and make its telemetry."""
    for name in sorted(sources.keys() & rulebook.commits.keys()):
        raise ValueError(f"{name!r} is a commit of the policy, so it cannot be among the sources")
    log_loopholes(rulebook)
    return Telemetry(
        rulebook,
        options.tracer_provider,
        options.meter_provider,
        with_values=options.trace_values,
        mode="enforce" if options.enforce else "shadow",
    )


class BaseGuard:
    """What an application can do with a guard, whatever its host."""

    _shared: Shared

    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        """List one receipt for each attempted commit and each withheld read, oldest first."""
        return self._shared.journal.receipts(None if thread_id is None else str(thread_id))

    def questions(self, thread_id: str | None = None) -> list[Question]:
        """List this policy's open questions for reviewers, from any process, oldest first."""
        shared, thread = self._shared, None if thread_id is None else str(thread_id)
        return open_questions(shared.journal, shared.options.now(), thread, shared.rulebook.name)

    def answer(self, id: str, answer: Any) -> None:
        """Record a reviewer's answer. It takes effect when the call is made again, or resumed.

        Raises `AnswerError` for an unknown id, a second answer, or one that cannot be taken.
        """
        now = self._shared.options.now()
        if record_answer(self._shared.journal, id, answer, now).is_expired(now):
            _logger.warning("the question %s had expired, so this answer approves nothing", id)

    def reload(self) -> None:
        """Read the policy's files again. If they are invalid this raises, and the old one stays."""
        shared = self._shared.reloaded()
        self._check(shared)
        shared.telemetry.watch(shared.journal)
        self._shared = shared

    def close(self) -> None:
        """Give back the journal's connections."""
        Telemetry.unwatch(self._shared.journal)
        self._shared.journal.close()

    def _check(self, shared: Shared) -> None:
        """Raise `PolicyError` if a policy does not fit the tools that this guard knows of."""
