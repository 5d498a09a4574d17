"""What a file says for all of its parts, and what it adds to its bases."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from episem_guard.authoring.check.findings import IF_A_BASE, Reporter
from episem_guard.data.spelling import hint
from episem_guard.policy.compose import NOT_TOOLS
from episem_guard.policy.document import Location
from episem_guard.policy.model import Rulebook


def check_layering(reporter: Reporter, rulebook: Rulebook, tools: Collection[str]) -> None:
    document = rulebook.document
    top = document.top
    # A file that guards nothing itself is a base, and its names are for those that extend it.
    if rulebook.commits or rulebook.reads:
        for let in document.lets[top].values():
            if let.layer is top and let.name not in document.expander.used:
                fix = f"Use it in a rule, or delete it: `let` alone requires nothing. {IF_A_BASE}"
                reporter.advise(let.location, "unused-let", "nothing uses this name", fix)
        own = (fact for name, fact in rulebook.facts.items() if name in top.spec.facts)
        read = sorted({source.tool for fact in own for source in fact.sources} | top.reads)
        for pattern in top.spec.replies:
            if not any(fnmatchcase(tool, pattern) for tool in read):
                cause = "no source or guarded read of this file has such a tool"
                fix = hint(pattern, read) or f"Correct the name, or delete it. {IF_A_BASE}"
                reporter.advise(("replies", pattern), "unused-replies", cause, fix)
    for location, names, role in _classified(rulebook, tools) if top.bases else ():
        cause = f"no base names {names}, and this policy {role}"
        fix = "If the base's owners should decide that, have them name it in the base."
        reporter.report("note", location, "child-classifies", cause, fix)


def _classified(rulebook: Rulebook, tools: Collection[str]) -> Iterator[tuple[Location, str, str]]:
    """The tools that would be withheld under the bases alone."""
    document, roles = rulebook.document, list[tuple[Location, str, str]]()
    roles += ((("commits", name), name, "makes it a commit") for name in rulebook.commits)
    roles += ((("reads", name), name, "makes it a guarded read") for name in rulebook.reads)
    for name, readers in rulebook.readers.items():
        roles += ((source.location, name, "makes it a source") for _, source in readers)
    for position, name in enumerate(rulebook.spec.unguarded):
        roles.append((("unguarded", position), name, "lets it run unguarded"))
    is_own = {location: document.origin(location).layer is document.top for location, *_ in roles}
    named = {name for location, name, _ in roles if not is_own[location]}
    named.update(name for layer in document.top.lineage[:-1] for name in layer.spec.unguarded)
    for location, name, role in roles:
        if is_own[location] and name not in named:
            named.add(name)
            is_glob = location[0] == "unguarded" and not name.startswith(NOT_TOOLS)
            matched = [t for t in tools if is_glob and t not in named and fnmatchcase(t, name)]
            covered = ", ".join(tool for tool in matched if rulebook.role(tool) == "unguarded")
            yield location, f"'{name}'" + (f" ({covered})" if covered else ""), role
