"""A policy after checking and compiling."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal

from episem_guard.data.schemas import complete_objects
from episem_guard.expression.compiler import Program
from episem_guard.expression.syntax import Node
from episem_guard.expression.unknown import Need, as_evidence
from episem_guard.policy.document import Document, Location
from episem_guard.policy.spec import CommitSpec, FactSpec, PolicySpec, SourceSpec

ToolRole = Literal["commit", "source", "unguarded", "unclassified"]


@dataclass(frozen=True, slots=True, eq=False)
class Expression:
    text: str
    location: Location
    tree: Node
    run: Program


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    spec: SourceSpec
    location: Location
    tool: str
    is_commit: bool
    subset: bool
    args: Mapping[str, Expression] | None
    """None stands for the subject's parameters, by name."""
    when: Expression | None
    value: Expression
    complete: Expression | None
    next: Mapping[str, Expression] | Expression | None
    as_of: Expression | None
    reads_clock: bool


@dataclass(frozen=True, slots=True, eq=False)
class Fact:
    spec: FactSpec
    name: str
    parameters: tuple[str, ...]
    accepts: Callable[[Any], bool]
    is_list: bool
    admits_null: bool
    max_age: float
    sources: tuple[Source, ...]

    def subject(self, values: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(self.parameters, values, strict=True))

    def for_rules(self, value: Any, need: Need) -> Any:
        """A plain value of this fact, as expressions read it."""
        marked = as_evidence(value, need)
        for record in complete_objects(marked, self.spec.value_schema):
            record.has_all_keys = True
        return marked


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    name: str
    require: Expression
    message: str | None


@dataclass(frozen=True, slots=True, eq=False)
class ChangedFact:
    fact: str
    subject: tuple[Program, ...] | None
    """None stands for every subject."""


@dataclass(frozen=True, slots=True, eq=False)
class Commit:
    spec: CommitSpec
    name: str
    lets: Mapping[str, Expression]
    rules: tuple[Rule, ...]
    changes: tuple[ChangedFact, ...] | None
    failed_when: Expression | None
    scope: Expression | None
    history_read: frozenset[str]
    """The commits whose history its expressions read."""
    history_window: timedelta | None
    context_read: frozenset[str] | None
    """The fields of the context that its expressions read; None for all."""
    secret_subjects: frozenset[str]
    """The facts whose subjects are sensitive, or are computed from something that is."""

    def history_start(self, now: datetime) -> datetime | None:
        """Its rules do not see calls from before this."""
        return None if self.history_window is None else now - self.history_window


@dataclass(frozen=True, eq=False)
class Rulebook:
    spec: PolicySpec
    document: Document
    text: str
    digest: str
    facts: Mapping[str, Fact]
    commits: Mapping[str, Commit]

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def readers(self) -> Mapping[str, list[tuple[Fact, Source]]]:
        """For each tool, the facts that its replies may hold."""
        readers: dict[str, list[tuple[Fact, Source]]] = {}
        for fact in self.facts.values():
            for source in fact.sources:
                readers.setdefault(source.tool, []).append((fact, source))
        return readers

    @cached_property
    def longest_max_age(self) -> float:
        return max((fact.max_age for fact in self.facts.values()), default=0.0)

    @cached_property
    def read_afresh(self) -> frozenset[str]:
        return frozenset(name for name, fact in self.facts.items() if not fact.max_age)

    def role(self, tool: str) -> ToolRole:
        if tool in self.commits:
            return "commit"
        if tool in self.readers:
            return "source"
        if any(fnmatchcase(tool, pattern) for pattern in self.spec.unguarded):
            return "unguarded"
        return "unclassified"
