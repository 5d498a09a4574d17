"""Holds a policy against the tools that the agent really has."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from episem_guard.authoring.check.findings import Reporter
from episem_guard.authoring.check.structure import facts_read, guarded_tools, report_delegation
from episem_guard.authoring.signatures import Signature
from episem_guard.data.spelling import hint
from episem_guard.expression.flow import free_names
from episem_guard.policy.compose import NOT_TOOLS
from episem_guard.policy.document import Location
from episem_guard.policy.fit import misfits
from episem_guard.policy.loopholes import unpaged
from episem_guard.policy.model import Commit, Fact, Rulebook, Source

_OBSERVE = "If only the model can make the call, give the source `match: subset` and `when`."


@dataclass(frozen=True)
class ToolCheck:
    reporter: Reporter
    rulebook: Rulebook
    tools: Mapping[str, Signature]

    def run(self) -> None:
        commits = guarded_tools(self.rulebook)
        needed = facts_read(c for c in commits if c.name in self.tools or not c.spec.optional)
        for misfit in misfits(self.rulebook, self.tools, lambda name: self.tools[name].taken):
            self.reporter.error(*misfit)
        for commit in commits:
            self._commit(commit)
        for fact in self.rulebook.facts.values():
            for source in fact.sources:
                if source.user:
                    continue
                if source.tool in self.tools:
                    self._source(fact, source, self.tools[source.tool])
                elif fact.name in needed and not source.is_commit:
                    self._absent_source(fact, source)
        for tool in self.tools.values():
            if tool.is_guard_only:
                self._guard_only(tool)
        for position, pattern in enumerate(self.rulebook.spec.unguarded):
            if not pattern.startswith(NOT_TOOLS):
                self._unguarded(pattern, ("unguarded", position))
        for name in self._unclassified():
            if not self.tools[name].is_guard_only:
                self._classify(self.tools[name])

    def _guard_only(self, tool: Signature) -> None:
        readers = self.rulebook.readers.get(tool.name, ())
        places: list[Location] = [
            *((f"{c.kind}s", c.name) for c in guarded_tools(self.rulebook) if c.name == tool.name),
            *(source.location for fact, source in readers if fact.spec.read_by),
        ]
        for location in places:
            cause = f"{tool.name} is among the sources, so the model can never call it"
            fix = "Give it to the agent as a tool, and take it out of the sources."
            self.reporter.error(location, "guard-only-tool", cause, fix)
        if not readers and not places:
            cause = f"no fact reads the source '{tool.name}', so it is never called"
            fix = f"Write `tool: {tool.name}` in a fact's `from`, or take it out of the sources."
            self.reporter.advise(("facts",), "unused-source", cause, fix)

    def _unclassified(self) -> list[str]:
        return [name for name, tool in self.tools.items() if self._role(tool) == "unclassified"]

    def _role(self, tool: Signature) -> str:
        return self.rulebook.role(tool.name, writes=tool.read_only is False)

    def _classify(self, tool: Signature) -> None:
        section = "facts" if tool.seems_to_read else "commits"
        is_matched = self.rulebook.role(tool.name) == "unguarded"
        why = " (it declares that it writes, so no glob covers it)" if is_matched else ""
        self.reporter.error(
            (section,),
            "unclassified-tool",
            f"the policy does not name the tool '{tool.name}'{why}, so its calls are withheld",
            "If it has side effects, add it under `commits`. If not, make it the source of a fact"
            " or list it under `unguarded`.",
        )

    def _commit(self, commit: Commit) -> None:
        location, tool = (f"{commit.kind}s", commit.name), self.tools.get(commit.name)
        if tool is None:
            others = self.tools.keys() - self.rulebook.commits.keys() - self.rulebook.reads.keys()
            if commit.spec.optional and (meant := hint(commit.name, sorted(others))):
                cause = f"there is no tool '{commit.name}'"
                self.reporter.advise(location, "unknown-tool", cause, meant)
            return
        if (
            commit.kind == "read"
            and tool.seems_to_change
            and tool.name not in self.rulebook.commits
        ):
            cause = f"{tool.name} seems to have side effects, and a read has no lock or history"
            self.reporter.advise(location, "risky-read", cause, "If it has, move it to `commits`.")

    def _absent_source(self, fact: Fact, source: Source) -> None:
        meant = hint(source.tool, self._unclassified())
        has_other = any(other.user or other.tool in self.tools for other in fact.sources)
        outcome = "this source is skipped" if has_other else f"{fact.name} is always unknown"
        self.reporter.report(
            "advice" if has_other else "error",
            (*source.location, "tool"),
            "unknown-tool",
            f"there is no tool '{source.tool}', so {outcome}",
            meant or hint(source.tool, self.tools) or "Give the agent this tool, or name another.",
        )

    def _source(self, fact: Fact, source: Source, tool: Signature) -> None:
        following = source.next if isinstance(source.next, Mapping) else {}
        for name, expression in [*(source.args or {}).items(), *following.items()]:
            if not tool.takes(name):
                cause = f"{tool.name} takes no '{name}'"
                fix = _arguments(tool, name)
                self.reporter.error(expression.location, "unknown-argument", cause, fix)
        if source.is_commit:
            return
        self._call(fact, source, tool)
        if tool.seems_to_change and not source.read_when:
            cause = f"{tool.name} seems to have side effects, and the guard calls sources unasked"
            fix = f"If it has, add it under `commits` and write `commit: {tool.name}` here."
            self.reporter.advise((*source.location, "tool"), "risky-source", cause, fix)
        if loophole := unpaged(source, tool.parameters):
            self.reporter.error(*loophole)

    def _call(self, fact: Fact, source: Source, tool: Signature) -> None:
        """Whether the guard can make the call. A `subset` source may be there only to observe."""
        if source.subset:
            return
        given = list(fact.parameters if source.args is None else source.args)
        strays = [name for name in given if not tool.takes(name)]
        lacking = [name for name in tool.required if name not in given]
        if source.args is None and strays:
            cause = f"by default the guard passes '{strays[0]}', which {tool.name} does not take"
            fix = f"If it can be asked about a given {strays[0]}, say how under `args`. {_OBSERVE}"
            if args := _plain_arguments(source, given, strays, tool):
                fix = f"Say how to call it: `args: {args}`."
            self.reporter.error(source.location, "unknown-argument", cause, fix)
            return
        for name in lacking:
            if not hint(name, strays):
                cause = f"{tool.name} requires '{name}', so the guard cannot call it"
                fix = f"Give '{name}' under the source's `args`, or add it to the fact's `of`."
                self.reporter.error(source.location, "missing-argument", cause, f"{fix} {_OBSERVE}")

    def _unguarded(self, pattern: str, location: Location) -> None:
        matched = [tool for name, tool in self.tools.items() if fnmatchcase(name, pattern)]
        is_own = self.rulebook.document.origin(location).layer is self.rulebook.document.top
        if not matched and is_own:
            fix = hint(pattern, self._unclassified()) or "Delete it, unless another agent has it."
            self.reporter.advise(location, "unknown-tool", f"no tool matches '{pattern}'", fix)
        for tool in matched:
            if self._role(tool) != "unguarded":
                continue
            if "subagent_type" in tool.parameters:
                report_delegation(self.reporter, location, tool.name)
            elif tool.read_only is False:
                self._unguarded_writer(tool, location)
            elif tool.name != pattern and tool.seems_to_change:
                cause = f"'{pattern}' lets {tool.name} run unchecked, and it looks like a commit"
                fix = f"Add {tool.name} under `commits`, or replace the glob with exact names."
                self.reporter.advise(location, "broad-glob", cause, fix)

    def _unguarded_writer(self, tool: Signature, location: Location) -> None:
        facts = [
            name
            for name, fact in self.rulebook.facts.items()
            if not fact.spec.keep and not all(source.user for source in fact.sources)
        ]
        self.reporter.report(
            "error" if facts else "advice",
            location,
            "unguarded-writer",
            f"{tool.name} says that it writes, but it is unguarded, so facts that were read before"
            " it ran still count afterwards",
            f"Move it under `commits`, as `{tool.name}: {{changes: [{', '.join(facts)}]}}`, less"
            " any fact that it cannot change. It needs no rules.",
        )


def _plain_arguments(source: Source, given: list[str], strays: list[str], tool: Signature) -> str:
    """The source's `args`, where there is no doubt that they keep the reply about the subject."""
    args = {name: name for name in given if name not in strays}
    read = set().union(*(free_names(part.tree) for part in (source.when, source.value) if part))
    for stray in strays:
        # `id` may be `order_id`, but a customer's id is not their phone number.
        words, free = set(stray.split("_")), tool.parameters.keys() - args.keys()
        alike = [name for name in free if words <= set(name.split("_")) or name in words]
        if len(alike) == 1 and (alike[0] in tool.required or stray not in read):
            args[alike[0]] = stray
        elif stray not in read:
            return ""
    pairs = ", ".join(f"{name}: {value}" for name, value in args.items())
    return f"{{{pairs}}}" if args.keys() >= set(tool.required) else ""


def _arguments(tool: Signature, wrong: str) -> str:
    return hint(wrong, tool.parameters) or f"It takes: {', '.join(tool.parameters) or 'nothing'}."
