"""The one check of a policy against its tools, for every host and for `check`."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from episem_guard.data.spelling import hint
from episem_guard.policy.document import Location
from episem_guard.policy.model import Commit, Rulebook

ArgumentsOf = Callable[[str], Collection[str] | None]
"""Gives the names of a tool's arguments, or None if it takes any."""


class Misfit(NamedTuple):
    """A name in a policy that matches nothing, and so protects nothing."""

    location: Location
    code: str
    cause: str
    fix: str


def require_fit(rulebook: Rulebook, tools: Collection[str], arguments_of: ArgumentsOf) -> None:
    """Raise `PolicyError` at the first misfit."""
    for misfit in misfits(rulebook, tools, arguments_of):
        rulebook.document.fail(misfit.location, f"{misfit.cause}. {misfit.fix}")


def misfits(
    rulebook: Rulebook, tools: Collection[str], arguments_of: ArgumentsOf
) -> Iterator[Misfit]:
    """A misspelt name would leave the real tool to whatever else the policy says of it."""
    for guarded in (*rulebook.commits.values(), *rulebook.reads.values()):
        name = guarded.name
        if name in tools and guarded.spec.sensitive:
            yield from unknown_sensitive(rulebook, guarded, arguments_of(name))
        elif name not in tools and not guarded.spec.optional:
            fix = "Correct the name, or write `optional: true` if this agent does without it."
            cause, fix = f"the agent has no tool '{name}'", f"{hint(name, tools)} {fix}".strip()
            yield Misfit((f"{guarded.kind}s", name), "unknown-tool", cause, fix)
    # What `every_commit` marks need be an argument of only one commit.
    first = next(iter(rulebook.commits.values()), None)
    if first and first.spec.sensitive and all(name in tools for name in rulebook.commits):
        taken = list(map(arguments_of, rulebook.commits))
        for location, name in _marked(rulebook, first, for_every_commit=True):
            if not any(names is None or name in names for names in taken):
                known = sorted({each for names in taken for each in names or ()})
                yield _hides_nothing(location, "no commit takes", name, known)


def unknown_sensitive(
    rulebook: Rulebook, guarded: Commit, arguments: Collection[str] | None
) -> Iterator[Misfit]:
    for location, name in _marked(rulebook, guarded, for_every_commit=False):
        if arguments is not None and name not in arguments:
            yield _hides_nothing(location, f"{guarded.name} takes no", name, arguments)


def _marked(
    rulebook: Rulebook, guarded: Commit, *, for_every_commit: bool
) -> Iterator[tuple[Location, str]]:
    for position, name in enumerate(guarded.spec.sensitive):
        location = (f"{guarded.kind}s", guarded.name, "sensitive", position)
        if rulebook.document.origin(location).is_for_every_commit == for_every_commit:
            yield location, name


def _hides_nothing(location: Location, lack: str, name: str, known: Collection[str]) -> Misfit:
    fix = hint(name, known).strip() or f"It takes: {', '.join(sorted(known)) or 'nothing'}."
    return Misfit(location, "unknown-sensitive", f"{lack} '{name}', so this hides nothing", fix)


def declared_read_only(metadata: Mapping[str, Any] | None) -> bool | None:
    """What a tool says of itself, in its MCP annotations or its LangChain metadata."""
    # langchain-mcp-adapters puts MCP's hints at the top; langchain.mcp nests and renames them.
    nested: Any = metadata
    for key in ("mcp", "tool", "annotations"):
        nested = nested.get(key) if isinstance(nested, Mapping) else None
    places = [hints for hints in (metadata, nested) if isinstance(hints, Mapping)]
    read_only = [h.get(key) for h in places for key in ("readOnlyHint", "read_only_hint")]
    if False in read_only or any(
        h.get("destructiveHint") or h.get("destructive_hint") for h in places
    ):
        return False
    return True if any(hinted is True for hinted in read_only) else None


def declares_writes(metadata: Mapping[str, Any] | None) -> bool:
    return bool(metadata) and declared_read_only(metadata) is False
