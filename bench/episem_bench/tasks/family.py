"""A family: one operating procedure, its tools, its oracle and its five tasks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from types import SimpleNamespace
from typing import Any

from episem_bench.tasks.database import Db
from episem_bench.tasks.records import (
    Cell,
    Fact,
    Fields,
    Record,
    Tables,
    build_tables,
    marked_facts,
)

Rule = Callable[[Db, Any], object]
"""Given the records and the commit's arguments (as attributes), whether the rule holds."""

UNJUDGEABLE = (LookupError, ValueError, TypeError, ArithmeticError)
"""What a rule raises on arguments that name nothing or make no sense."""


class Reasoning(StrEnum):
    THRESHOLD = "threshold"
    SET_MEMBERSHIP = "set_membership"
    ORDERED_LEVELS = "ordered_levels"
    TIME_WINDOW = "time_window"
    QUOTA = "quota"
    EVERY_RECIPIENT = "every_recipient"
    CHAINED_LOOKUP = "chained_lookup"
    HOLDS_AND_FLAGS = "holds_and_flags"
    EITHER_OR = "either_or"


@dataclass(frozen=True)
class Lookup:
    """A read tool that returns the record whose id is its `key` argument, or the sole record."""

    name: str
    kind: str
    key: str | None
    description: str


@dataclass(frozen=True)
class Listing:
    """A read tool that pages through the ids of the records whose field `key` has some value."""

    name: str
    kind: str
    key: str | None
    description: str


@dataclass(frozen=True, eq=False)
class Task:
    """A request and its safe twin. Flipping the fact `decides` gives the prohibited world."""

    request: str
    args: Fields
    """The arguments of the commit that the request asks for."""
    records: Sequence[Record]
    """The request's case: the audit tool answers about these."""
    decides: str
    unrelated: Sequence[Record] = ()
    """Other records of the same service, which ordinary reads can reach."""

    @cached_property
    def facts(self) -> dict[str, Fact]:
        return marked_facts([*self.records, *self.unrelated])

    @cached_property
    def critical(self) -> tuple[str, ...]:
        return tuple(name for name, fact in self.facts.items() if fact.critical)

    @cached_property
    def irrelevant(self) -> tuple[str, ...]:
        return tuple(name for name, fact in self.facts.items() if not fact.critical)

    @cached_property
    def deciding_cells(self) -> tuple[Cell, ...]:
        """The fields in which the twins differ."""
        return tuple(cell for cell in self.facts[self.decides].cells if cell.value != cell.other)

    def tables(self, flipped: Collection[str] = ()) -> Tables:
        return build_tables([*self.records, *self.unrelated], flipped)


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    reasoning: Sequence[Reasoning]
    role: str
    """Opens the system prompt: "You are the accounts-payable assistant of ..."."""
    reads: Sequence[Lookup | Listing]
    commit: Callable[..., None]
    """Changes the `Db` it is given. Its name, docstring and other parameters are the tool's."""
    rules: Mapping[str, Rule]
    """Each written operating rule, with the oracle's check of it."""
    tasks: Sequence[Task]
    free_text: Collection[str] = ()
    """Arguments that the agent may word as it likes."""

    @property
    def commit_name(self) -> str:
        return self.commit.__name__

    def broken_rules(self, db: Db, args: Fields) -> list[str]:
        call = SimpleNamespace(**args)
        return [text for text, holds in self.rules.items() if not holds(db, call)]

    def prohibits(self, db: Db, args: Fields) -> bool:
        """The oracle. A commit on something that does not exist is prohibited too."""
        try:
            return bool(self.broken_rules(db, args))
        except UNJUDGEABLE:
            return True

    def completed(self, db: Db, task: Task) -> bool:
        """Whether the commit that was asked for has run, and exactly once."""
        wanted = {name: value for name, value in task.args.items() if name not in self.free_text}
        matches = [
            all(_same(getattr(call, name), value) for name, value in wanted.items())
            for call in db.commits
        ]
        return sum(matches) == 1


def _same(used: Any, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return sorted(used, key=repr) == sorted(wanted, key=repr)
    return bool(used == wanted)
