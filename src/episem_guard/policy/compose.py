"""Writes out `extends`, `every_commit` and `replies`, and remembers who wrote each part."""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, NoReturn, TypeVar

from episem_guard.policy.document import MAX_BYTES, Location
from episem_guard.policy.layers import Layer
from episem_guard.policy.lets import Expander, Let
from episem_guard.policy.spec import (
    CommitSpec,
    ConfirmSpec,
    FactSpec,
    PolicySpec,
    ReadSpec,
    SourceSpec,
    let_heading,
)

EVERY_COMMIT = "every_commit"
NOT_TOOLS = ("resource:", "prompt:")
"""Entries of `unguarded` that begin so are for the MCP proxy."""
_ADDED_UP = ("rules", "confirm", "sensitive")
_MAX_COPIES = 20_000
_Guarded = TypeVar("_Guarded", CommitSpec, ReadSpec)


class WrittenAt(NamedTuple):
    """Where an author wrote something."""

    layer: Layer
    location: Location

    @property
    def line(self) -> int:
        return self.layer.document.line(self.location)

    @property
    def is_for_every_commit(self) -> bool:
        return self.location[:1] == (EVERY_COMMIT,)

    def at(self, *inner: str | int) -> "WrittenAt":
        return WrittenAt(self.layer, (*self.location, *inner))

    def fail(self, cause: str) -> NoReturn:
        self.layer.document.fail(self.location, cause)

    def __str__(self) -> str:
        return f"{self.layer.document.file}:{self.line}"


class Composition:
    """A policy as if one file spelt all of it out. That is `spec`, and locations are in it."""

    def __init__(self, top: Layer) -> None:
        self.top, self.file = top, top.document.file
        self.expander = Expander()
        self.lets: dict[Layer, Mapping[str, Let]] = {}
        """The names that each file can use."""
        self._origins: dict[Location, WrittenAt] = {}
        self._copies = self._copied_text = 0
        self._claim_names()
        for layer in top.lineage:
            inherited = {n: let for base in layer.bases for n, let in self.lets[base].items()}
            self.lets[layer] = self.expander.define(layer, inherited)
        whole = {
            "placeholders": top.placeholders,
            "caller": self._caller(),
            "facts": {name: self._fact(name, fact) for name, fact in top.facts.items()},
            "reads": {
                name: self._guarded("reads", name, ReadSpec) for name in self._named("reads")
            },
            "commits": {name: self.commit(name) for name in self._named("commits")},
            "unguarded": self._unguarded(),
        }
        changed = {key: value for key, value in whole.items() if value is not None}
        self.spec: PolicySpec = top.spec.model_copy(update=changed)
        for layer in top.lineage:
            self._check_roles(layer)

    def origin(self, location: Location) -> WrittenAt:
        for length in range(len(location), 0, -1):
            if origin := self._origins.get(location[:length]):
                return origin.at(*location[length:])
        return WrittenAt(self.top, location)

    def fail(self, location: Location, cause: str) -> NoReturn:
        self.origin(location).fail(cause)

    def commit(self, name: str) -> CommitSpec:
        """For a name that no file has, it is made of `every_commit` alone."""
        return self._guarded("commits", name, CommitSpec)

    def replies(self, layer: Layer, tool: str) -> dict[str, tuple[Any, WrittenAt]]:
        """Each key from the nearest file that gives it, and there from the narrowest pattern."""
        found = {}
        for each in layer.lineage:
            matching = [p for p in reversed(each.spec.replies) if p == tool or fnmatchcase(tool, p)]
            for pattern in sorted(matching, key=lambda p: (p == tool, len(p.replace("*", "")))):
                for key, value in _written(each.spec.replies[pattern]).items():
                    found[key] = value, WrittenAt(each, ("replies", pattern, key))
        return found

    def _named(self, section: str) -> list[str]:
        entries = (getattr(layer.spec, section) for layer in self.top.lineage)
        return list(dict.fromkeys(name for each in entries for name in each))

    def _claim_names(self) -> None:
        """Facts and `let` names are each defined once."""
        taken: dict[str, WrittenAt] = {}
        for layer in self.top.lineage:
            places = [(name, ("facts", name)) for name in layer.spec.facts]
            places += [(let_heading(key)[0], ("let", key)) for key in layer.spec.let]
            for name, location in places:
                origin = self._origins[location] = WrittenAt(layer, location)
                first = taken.setdefault(name, origin)
                # In one file, `limit` and the fact `limit()` can be told apart.
                is_apart = first == (layer, ("facts", name)) and location == ("let", name)
                if first is not origin and not is_apart:
                    origin.fail(
                        f"'{name}' is already defined, at {first}, and cannot be replaced or added"
                        " to; give this one another name"
                    )

    def _caller(self) -> str | None:
        givers = [layer for layer in self.top.lineage if layer.spec.caller is not None]
        if not givers:
            return None
        first = self._origins["caller",] = WrittenAt(givers[0], ("caller",))
        for layer in givers[1:]:
            if givers[0] in layer.lineage or layer.spec.caller != givers[0].spec.caller:
                layer.document.fail(("caller",), f"{first} already says this; remove it")
        return givers[0].spec.caller

    def _fact(self, name: str, fact: FactSpec) -> FactSpec:
        written, sources = self.origin(("facts", name)), list[SourceSpec]()
        for position, source in enumerate(fact.sources):
            origin = written.at("from", position)
            if source.tools is not None and (source.tool is not None or not source.tools):
                origin.at("tools").fail("give either one `tool`, or a list of `tools`")
            for number, tool in enumerate(source.tools or [source.tool]):
                location = ("facts", name, "from", len(sources))
                self._origins[location] = origin
                if source.tools:
                    self._origins[*location, "tool"] = origin.at("tools", number)
                    self._count(origin, source)
                given = {"tool": tool, "tools": None} if source.tools else {}
                given |= self._from_replies(fact, source, tool or source.commit, location)
                sources.append(source.model_copy(update=given))
        return fact.model_copy(update={"sources": sources})

    def _from_replies(
        self, fact: FactSpec, source: SourceSpec, tool: str | None, location: Location
    ) -> dict[str, Any]:
        # A commit is never called again, and a kept value comes from one reply.
        unusable = {"next", "retries"} if source.commit else {"next"} if fact.keep else set()
        given = {}
        replies = self.replies(self.origin(location).layer, tool) if tool else {}
        for key, (value, origin) in replies.items():
            if key not in source.model_fields_set | unusable:
                given[key], self._origins[*location, key] = value, origin
                self._count(origin, value)
        return given

    def _parts(self, section: str, name: str) -> Iterator[tuple[WrittenAt, dict[str, Any]]]:
        """All that the files say of one tool, with the bases' first."""
        for layer in self.top.lineage:
            if section == "commits" and layer.spec.every_commit:
                origin = WrittenAt(layer, (EVERY_COMMIT,))
                keys = _written(layer.spec.every_commit)
                for part in (*keys.get("rules", {}).values(), keys):
                    self._count(origin, part)
                yield origin, keys
            if name in (entries := getattr(layer.spec, section)):
                yield WrittenAt(layer, (section, name)), _written(entries[name])

    def _guarded(self, section: str, name: str, model: type[_Guarded]) -> _Guarded:
        location: Location = section, name
        parts = list(self._parts(section, name))
        entries = [origin for origin, _ in parts if not origin.is_for_every_commit]
        owner: WrittenAt = entries[0] if entries else parts[-1][0]
        self._origins[location] = owner
        merged: dict[str, Any] = {}
        for origin, keys in parts:
            for key, value in keys.items():
                is_own = origin.layer in owner.layer.lineage
                if key in _ADDED_UP or (key == "let" and (is_own or origin.is_for_every_commit)):
                    self._add(merged, (*location, key), origin.at(key), value)
                elif is_own:
                    self._set(merged, (*location, key), origin.at(key), value)
                elif origin.is_for_every_commit:
                    self._require_own_commit(origin.at(key))
                elif owner.layer in origin.layer.lineage:
                    origin.at(key).fail(
                        f"'{name}' comes from {owner}, and a policy that extends it may add only"
                        " `rules`, `confirm` and `sensitive`; remove this"
                    )
            if origin in entries and owner.layer not in origin.layer.lineage:
                self._join(merged, location, origin, keys, model)
        return model.model_construct(**merged)

    def _add(
        self, merged: dict[str, Any], location: Location, origin: WrittenAt, value: Any
    ) -> None:
        key = str(location[-1])
        if isinstance(value, dict):
            for name, entry in value.items():
                if name in merged.setdefault(key, {}):
                    first = self.origin((*location, name))
                    if key == "rules" or first.layer is not origin.layer:
                        cause = f"{first} already has this name, and cannot be replaced; rename it"
                        origin.at(name).fail(cause)
                merged[key][name], self._origins[*location, name] = entry, origin.at(name)
            return
        if isinstance(value, list):
            entries = [(entry, origin.at(position)) for position, entry in enumerate(value)]
        else:
            entries = [(ConfirmSpec() if value is True else value, origin)] if value else []
        for entry, place in entries:
            self._origins[*location, len(merged.setdefault(key, []))] = place
            merged[key].append(entry)

    def _set(
        self, merged: dict[str, Any], location: Location, origin: WrittenAt, value: Any
    ) -> None:
        """A commit's own key wins over its file's `every_commit`, and not over a base's."""
        key = str(location[-1])
        if key in merged and key != "description":
            first = self.origin(location)
            if first.layer is not origin.layer:
                if value != merged[key]:
                    origin.fail(f"`every_commit` at {first} sets this for every commit; remove it")
                return
        merged[key], self._origins[location] = value, origin

    def _require_own_commit(self, origin: WrittenAt) -> None:
        """Such a key of `every_commit` is for the file's own commits, and its children's."""
        layer = origin.layer
        if layer is self.top and layer.commits <= {n for b in layer.bases for n in b.commits}:
            origin.fail(
                "every commit comes from a base, to which a policy may add only `rules`, `confirm`"
                " and `sensitive`; remove this"
            )

    def _join(
        self,
        merged: dict[str, Any],
        location: Location,
        origin: WrittenAt,
        keys: dict[str, Any],
        model: type[_Guarded],
    ) -> None:
        """Two bases that know nothing of each other name one tool. Neither may loosen the other."""
        self._add(merged, (*location, "let"), origin.at("let"), keys.get("let", {}))
        known = [k for o, k in self._parts(*map(str, location)) if o.layer in origin.layer.lineage]
        theirs = {key: value for part in known for key, value in part.items()}
        merged["optional"] = merged.get("optional", False) and theirs.get("optional", False)
        for key in sorted(
            model.model_fields.keys() - {*_ADDED_UP, "let", "description", "optional"}
        ):
            if theirs.get(key) != merged.get(key):
                cause = f"{self.origin(location)} has this tool too, with another `{key}`"
                origin.at(key).fail(f"{cause}; make them agree, or have one file extend the other")

    def _unguarded(self) -> list[str]:
        entries, is_guarded = list[str](), self.top.commits | self.top.reads
        for layer in self.top.lineage:
            others = (each for each in self.top.lineage if layer not in each.lineage)
            has_reads = any(each.spec.reads for each in others)
            for position, name in enumerate(layer.spec.unguarded):
                origin = WrittenAt(layer, ("unguarded", position))
                if name in layer.commits | layer.reads:
                    role = "a commit" if name in layer.commits else "a guarded read"
                    origin.fail(f"'{name}' is also {role}; keep one of the two")
                if has_reads and name.startswith(NOT_TOOLS):
                    origin.fail(
                        "this could show what a base's `reads` withhold; list it in the base"
                    )
                # Another file may guard what this one lets run.
                if name not in is_guarded:
                    self._origins["unguarded", len(entries)] = origin
                    entries.append(name)
        return entries

    def _check_roles(self, layer: Layer) -> None:
        """No other file may make a commit of what this one reads: its calls would escape."""
        read = {name: WrittenAt(layer, ("reads", name)) for name in layer.spec.reads}
        for name, fact in layer.spec.facts.items():
            for position, source in enumerate(fact.sources):
                origin = WrittenAt(layer, ("facts", name, "from", position))
                read |= dict.fromkeys(source.tools or [source.tool or ""], origin)
                if source.commit in self.top.commits - layer.commits:
                    origin.at("commit").fail(f"'{source.commit}' is not among this file's commits")
        for name in sorted(read.keys() & (self.top.commits - layer.commits)):
            cause = f"{read[name]} reads with this tool, so no other file can make it a commit"
            self.fail(("commits", name), f"{cause}; to add rules to it, list it under `reads`")

    def _count(self, origin: WrittenAt, copied: Any) -> None:
        self._copies += 1
        self._copied_text += len(str(copied))
        if self._copies > _MAX_COPIES or self._copied_text > 8 * MAX_BYTES:
            origin.fail(
                f"written out wherever it applies, this passes the limit of {_MAX_COPIES:,} entries"
                " or 8 MiB for a policy; shorten it"
            )


def _written(spec: Any) -> dict[str, Any]:
    """The keys that the author gave."""
    return {key: value for key, value in spec if key in spec.model_fields_set}
