"""A policy after checking and compiling."""

import glob
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

from episem_guard.data.placeholders import Placeholders
from episem_guard.data.schemas import complete_objects, part_of, types_of
from episem_guard.data.validation import Schema
from episem_guard.data.values import Blank
from episem_guard.expression.compiler import Names, Program
from episem_guard.expression.syntax import Node
from episem_guard.expression.unknown import Gap, Items, Need, Record, Unknown, as_evidence
from episem_guard.policy.compose import Composition
from episem_guard.policy.document import Location
from episem_guard.policy.spec import CommitSpec, FactSpec, ParserName, PolicySpec, SourceSpec

Kind = Literal["commit", "read"]
ToolRole = Literal["commit", "source", "unguarded", "unclassified"]


@dataclass(slots=True, eq=False)
class Expression:
    text: str
    """As written, and then each `let` of the file that it uses."""
    location: Location
    tree: Node
    run: Program
    """Once the policy has loaded, it is unknown wherever the tree would rest on a loophole."""
    names: Names


class Loophole(NamedTuple):
    """A place where a gap could pass for an answer. `code` is that of `check`'s finding."""

    location: Location
    code: str
    cause: str
    fix: str


class Regex(Protocol):
    """A pattern that RE2 has compiled."""

    @property
    def groupindex(self) -> Mapping[str, int]: ...

    def search(self, text: str) -> Any: ...


Parse = ParserName | Regex | None


@dataclass(frozen=True, slots=True, eq=False)
class OnError:
    when: Expression
    value: Expression


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    spec: SourceSpec
    location: Location
    tool: str
    """The word "user" for the user's messages."""
    user: Literal["last", "any"] | None
    is_commit: bool
    read_when: Expression | None
    """If its tool both reads and writes, what tells the two apart."""
    subset: bool
    args: Mapping[str, Expression] | None
    """None stands for the subject's parameters, by name."""
    parse: Parse
    when: Expression | None
    value: Expression
    on_error: OnError | None
    on_empty: Expression | None
    complete: Expression | None
    next: Mapping[str, Expression] | Expression | None
    as_of: Expression | None
    reads_clock: bool
    reads_text: bool
    """The policy shows that it reads a plain-text reply. Others may turn out to."""
    knows_answers: bool
    """It says what a real answer looks like, so that an error's text cannot pass for one."""
    takes_list: bool
    """It reads `result` as a list."""


@dataclass(frozen=True, eq=False)
class Fact:
    spec: FactSpec
    name: str
    parameters: tuple[str, ...]
    schema: Schema
    is_list: bool
    admits_null: bool
    max_age: float
    sources: tuple[Source, ...]
    placeholders: Placeholders
    is_exact: bool
    """A source computes it with `decimal`, so rules go on calculating exactly."""

    @cached_property
    def lifetime(self) -> timedelta:
        return timedelta(seconds=self.max_age)

    @cached_property
    def reads_clock(self) -> bool:
        return any(source.reads_clock for source in self.sources)

    @cached_property
    def can_be_disputed(self) -> bool:
        """Whether the latest replies to two calls can both tell it."""
        has_rivals = len(self.sources) > 1 or any(source.subset for source in self.sources)
        return has_rivals and not (self.spec.keep or self.spec.read_by)

    @cached_property
    def _completes(self) -> bool:
        return "x-complete" in repr(self.spec.value_schema)

    def subject(self, values: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(self.parameters, values, strict=True))

    def for_rules(self, value: Any, need: Need) -> Any:
        """A plain value of this fact, as expressions read it."""
        marked = as_evidence(value, need, exact=self.is_exact)
        for record in complete_objects(marked, self.spec.value_schema) if self._completes else ():
            record.has_all_keys = True
        _mark_parts(marked, self.spec.value_schema, need)
        return marked


def _mark_parts(holder: Any, schema: Any, need: Need) -> None:
    """A blank is a gap, whatever the schema. A null is a value where the schema names it."""
    if not isinstance(holder, Record | Items):
        return
    nulls = []
    parts: Iterable[Any] = holder.items() if isinstance(holder, dict) else enumerate(holder)
    for key, item in parts:
        if type(item) is Blank:
            holder[key] = Unknown(gaps=(Gap(need, key if isinstance(key, str) else None),))
        elif item is None and "null" in types_of(part_of(schema, key)):
            nulls.append(key)
        elif isinstance(item, dict | list):
            _mark_parts(item, part_of(schema, key), need)
    if nulls:
        holder.nulls = frozenset(nulls)


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    name: str
    require: Expression
    message: str | None
    message_expression: Expression | None = None
    facts: frozenset[str] = frozenset()
    """The facts that `require` reads, also through `let`."""
    reads_result: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class Confirm:
    by: Literal["reviewer", "user"]
    expires: timedelta | None
    when: Expression
    message: str | None
    message_expression: Expression | None


@dataclass(frozen=True, slots=True, eq=False)
class ChangedFact:
    fact: str
    subject: tuple[Program, ...] | None
    """None stands for every subject."""
    written: Node | None = None


@dataclass(frozen=True, eq=False)
class Commit:
    """A tool with rules. A guarded read is one too, with no scope or changes."""

    spec: CommitSpec
    name: str
    kind: Kind
    read_when: Expression | None
    confirms: tuple[Confirm, ...]
    facts_read: frozenset[str]
    lets: Mapping[str, Expression]
    rules: tuple[Rule, ...]
    changes: tuple[ChangedFact, ...] | None
    failed_when: Expression | None
    failed_on_error: Expression | None
    scope: Expression | None
    history_read: frozenset[str]
    """The commits whose history its expressions read."""
    reads_counted: frozenset[str]
    """The guarded reads whose history its expressions read."""
    history_window: timedelta | None
    context_read: frozenset[str] | None
    """The fields of the context that its expressions read; None for all."""
    args_read: Mapping[str, frozenset[str] | None]
    """For its own tool and each in its `history`, the arguments that it reads; None for all."""
    fields_named: frozenset[str]
    """Every name by which its expressions could pick a field of an object."""
    secret_subjects: frozenset[str]
    """The facts whose subjects are sensitive, or are computed from something that is."""
    secret_values: frozenset[str]
    """The facts whose values its messages must not show."""
    spoken_subjects: frozenset[str]
    """The facts whose subjects are computed from the user's words."""
    parse: Parse = None
    """How a guarded read's own reply is read."""
    placeholders: Placeholders = field(default_factory=lambda: Placeholders(()))
    """Those of that reply."""

    @cached_property
    def reads_result(self) -> bool:
        return any(rule.reads_result for rule in self.rules)

    @property
    def expressions(self) -> list[Expression]:
        """Those that a call is judged by, and those that word its messages."""
        tests = [*(rule.require for rule in self.rules), *(each.when for each in self.confirms)]
        messages = [each.message_expression for each in self.rules]
        messages += (each.message_expression for each in self.confirms)
        return [*self.lets.values(), *tests, *filter(None, messages)]

    def is_read(self, args: Any, context: Any, now: datetime) -> bool:
        return is_read(self.read_when, args, context, now)

    def history_start(self, now: datetime) -> datetime | None:
        """Its rules do not see calls from before this."""
        return None if self.history_window is None else now - self.history_window


def is_read(read_when: Expression | None, args: Any, context: Any, now: datetime) -> bool:
    """In doubt, a call writes."""
    if read_when is None:
        return False
    return read_when.run({"args": args, "context": context, "now": now}) is True


@dataclass(frozen=True, eq=False)
class Rulebook:
    spec: PolicySpec
    document: Composition
    text: str
    """The policy with its bases, for a journal. `compile_policy` needs no file to compile it."""
    digest: str
    facts: Mapping[str, Fact]
    commits: Mapping[str, Commit]
    reads: Mapping[str, Commit] = field(default_factory=dict)
    caller: Expression | None = None
    loopholes: tuple[Loophole, ...] = ()
    read_again: Callable[[], "Rulebook"] | None = None

    @property
    def name(self) -> str:
        return self.spec.name

    def caller_in(self, context: Any) -> str | None:
        """The value of `caller`, if the policy has one and that is a name or a number."""
        value = None if self.caller is None else self.caller.run({"context": context})
        return str(value) if type(value) in (str, int) and str(value).strip() else None

    def reread(self) -> "Rulebook":
        """The policy as its files are now. Raises `PolicyError`."""
        return self.read_again() if self.read_again else self

    @cached_property
    def readers(self) -> Mapping[str, list[tuple[Fact, Source]]]:
        """For each tool, the facts that its replies may hold."""
        readers: dict[str, list[tuple[Fact, Source]]] = {}
        for fact in self.facts.values():
            for source in fact.sources:
                if not source.user:
                    readers.setdefault(source.tool, []).append((fact, source))
        return readers

    @cached_property
    def facts_from(self) -> Mapping[str, frozenset[str]]:
        return {tool: frozenset(f.name for f, _ in pairs) for tool, pairs in self.readers.items()}

    @cached_property
    def kept_tools(self) -> frozenset[str]:
        return self._supplying(lambda fact: bool(fact.spec.keep))

    @cached_property
    def shown_tools(self) -> frozenset[str]:
        return self._supplying(lambda fact: bool(fact.spec.read_by))

    @cached_property
    def hears(self) -> bool:
        """Whether it reads the user's words, through a `user` source or `said`."""
        guarded = (*self.commits.values(), *self.reads.values())
        return any(source.user for fact in self.facts.values() for source in fact.sources) or any(
            node.kind == "call" and node.name == "said" and not part.names.is_fact(node)
            for each in guarded
            for part in each.expressions
            for node in part.tree.walk()
        )

    @cached_property
    def asks_user(self) -> bool:
        return any(c.by == "user" for commit in self.commits.values() for c in commit.confirms)

    @cached_property
    def counted_reads(self) -> frozenset[str]:
        guarded = (*self.commits.values(), *self.reads.values())
        return frozenset().union(*(each.reads_counted for each in guarded))

    @cached_property
    def logged_tools(self) -> frozenset[str]:
        """Those whose replies leave an event in a thread's log."""
        return self.kept_tools | self.shown_tools | self.counted_reads

    @cached_property
    def remembers(self) -> bool:
        """Whether any verdict depends on a thread's log."""
        return bool(self.logged_tools) or self.hears or self.asks_user

    @cached_property
    def keeps_words(self) -> bool:
        return any(f.spec.keep and s.user for f in self.facts.values() for s in f.sources)

    @cached_property
    def scopes(self) -> list[Expression]:
        return [commit.scope for commit in self.commits.values() if commit.scope]

    @cached_property
    def has_kept_scopes(self) -> bool:
        nodes = (node for scope in self.scopes for node in scope.tree.walk())
        return any(node.kind == "call" and node.name in self.facts for node in nodes)

    @cached_property
    def has_older_evidence(self) -> bool:
        """Whether evidence can be older than a process's first sight of its thread."""
        sources = (source for fact in self.facts.values() for source in fact.sources)
        return bool(self.shown_tools) or any(s.as_of or s.is_commit for s in sources)

    def _supplying(self, test: Callable[[Fact], bool]) -> frozenset[str]:
        readers = self.readers.items()
        return frozenset(tool for tool, pairs in readers if any(test(fact) for fact, _ in pairs))

    def guarded(self, tool: str, kind: Kind = "commit") -> Commit:
        return (self.commits if kind == "commit" else self.reads)[tool]

    @cached_property
    def with_secrets(self) -> Mapping[str, list[Commit]]:
        """For each tool, the entries that mark some of its arguments as sensitive."""
        entries: dict[str, list[Commit]] = {}
        for each in (*self.commits.values(), *self.reads.values()):
            if each.spec.sensitive:
                entries.setdefault(each.name, []).append(each)
        return entries

    @cached_property
    def has_secrets(self) -> bool:
        return bool(self.with_secrets) or any(fact.spec.sensitive for fact in self.facts.values())

    def marked_arguments(self, tool: str) -> set[str]:
        return {name for each in self.with_secrets.get(tool, ()) for name in each.spec.sensitive}

    def reads_argument(self, tool: str, name: str) -> bool:
        """Whether a rule, a scope, a `changes` or a reader of `history` needs it."""
        guarded = (*self.commits.values(), *self.reads.values())
        read = (each.args_read.get(tool, ()) for each in guarded)
        return any(names is None or name in names for names in read)

    @cached_property
    def fields_named(self) -> frozenset[str]:
        guarded = (*self.commits.values(), *self.reads.values())
        return frozenset().union(*(each.fields_named for each in guarded))

    @cached_property
    def longest_max_age(self) -> float:
        return max((fact.max_age for fact in self.facts.values()), default=0.0)

    def role(self, tool: str, *, writes: bool = False) -> ToolRole:
        """`writes` is whether the tool declares that it does. No glob covers such a tool."""
        if tool in self.commits:
            return "commit"
        if tool in self.readers or tool in self.reads:
            return "source"
        if glob.escape(tool) in self.spec.unguarded:
            return "unguarded"
        if not writes and any(fnmatchcase(tool, pattern) for pattern in self.spec.unguarded):
            return "unguarded"
        return "unclassified"
