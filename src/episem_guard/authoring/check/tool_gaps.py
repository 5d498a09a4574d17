"""Gaps that could pass for answers. The policy knows its own; the tools settle some more."""

from collections.abc import Iterator, Mapping

from episem_guard.authoring.check.findings import Reporter
from episem_guard.authoring.signatures import Signature
from episem_guard.policy.loopholes import scope_demands, scope_mismatch
from episem_guard.policy.model import Commit, Loophole, Rulebook


def check_loopholes(reporter: Reporter, rulebook: Rulebook, tools: Mapping[str, Signature]) -> None:
    found = list(rulebook.loopholes)
    for commit in rulebook.commits.values():
        for counted, argument in scope_demands(rulebook, commit):
            if tool := tools.get(counted.name):
                guess = scope_mismatch(commit, counted, f"is not known to take '{argument}'")
                found = [loophole for loophole in found if loophole != guess]
                found += _lack(commit, counted, argument, tool)
    for loophole in found:
        reporter.error(*loophole)


def _lack(commit: Commit, counted: Commit, argument: str, tool: Signature) -> Iterator[Loophole]:
    declared = tool.parameters.get(argument)
    has_default = isinstance(declared, Mapping) and declared.get("default") is not None
    if not tool.takes(argument):
        yield scope_mismatch(commit, counted, f"takes no '{argument}'")
    elif argument not in tool.required and not has_default:
        yield scope_mismatch(commit, counted, f"does not require '{argument}'")
