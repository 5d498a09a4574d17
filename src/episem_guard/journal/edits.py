"""Noticing an edit of a policy that would start a second budget: a new `scope`, or a new name.

A scope's value cannot be worked out again for old commits. So a journal keeps, for each policy and
tool, the expressions that its commits were recorded under, and when each set was last used.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple, Protocol

from episem_guard.expression.flow import fields_read
from episem_guard.journal.base import Claim
from episem_guard.policy.model import Commit, Expression, Rulebook

_TOKEN = re.compile(r"""//.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S""")


class Usage(NamedTuple):
    """The scopes that a tool's commits were recorded in, besides their thread, and until when."""

    tool: str
    scopes: tuple[str, ...]
    latest: int


class ScopeChange(NamedTuple):
    """The scopes that a tool's commits were and are recorded in, besides their thread."""

    tool: str
    was: list[str]
    now: list[str]
    former: str | None = None
    """A commit that has left the policy, of which this may be the new name."""


class Policies(Protocol):
    """What a journal knows of the policies that it has served."""

    def last_policy(self, usage: Usage) -> Rulebook | None:
        """The policy of a usage's latest commit. None if that cannot be told."""

    def outlines(self) -> Iterable[tuple[str, Collection[str]]]:
        """The name of each, with those of its commits."""


@lru_cache(maxsize=256)
def _canonical(expression: str) -> str:
    """The same whatever its spacing, comments and kind of quotes."""
    text = ""
    for token in _TOKEN.findall(expression):
        if re.fullmatch(r'''"[^'"\\]*"''', token):
            token = f"'{token[1:-1]}'"
        if not token.startswith("//"):
            text += " " * bool(re.fullmatch(r"\w\w|,.", text[-1:] + token[0])) + token
    return text


def _scopes(rulebook: Rulebook, *commits: Commit) -> list[str]:
    return sorted({_definition(rulebook, commit.scope) for commit in commits if commit.scope})


def _definition(rulebook: Rulebook, scope: Expression) -> str:
    """Its text, and the `value` of each source of the kept facts that it reads."""
    called = {node.name for node in scope.tree.walk() if node.kind == "call"}
    facts = (rulebook.facts[name] for name in called & rulebook.facts.keys())
    values = {f"{f.name} is {_canonical(each.value.text)}" for f in facts for each in f.sources}
    return " where ".join([_canonical(scope.text), *sorted(values)])


def _recorded_in(rulebook: Rulebook, tool: str) -> list[str]:
    commits = rulebook.commits.values()
    return _scopes(rulebook, *(c for c in commits if c.name == tool or tool in c.history_read))


def usage_of(rulebook: Rulebook, tool: str, latest: int) -> Usage:
    return Usage(tool, tuple(_recorded_in(rulebook, tool)), latest)


def _is_moved(rulebook: Rulebook, reader: Commit, tool: str, was: Iterable[str]) -> bool:
    scopes = _scopes(rulebook, reader, rulebook.commits[tool])
    return bool(reader.scope) and not set(was).issuperset(scopes)


def _may_have_become(
    policies: Policies, gone: Usage, reader: Commit, tool: str, is_moved: bool
) -> bool:
    """A tool may be one that it never stood beside, if that was counted or shares its scope.

    A rule over all of `history` loses a tool in silence, so there any may have taken its place.
    """
    if (before := policies.last_policy(gone)) is None:
        return True
    readers = (*before.commits.values(), *before.reads.values())
    was_counted = any(gone.tool in each.history_read for each in readers)
    if is_moved and not was_counted:
        return False
    if was_counted and any(fields_read(e.tree, "history") is None for e in reader.expressions):
        return True
    versions = (tools for name, tools in policies.outlines() if name == before.name)
    return not any(gone.tool in tools and tool in tools for tools in versions)


def hidden_from(
    rulebook: Rulebook, reader: Commit, usages: Iterable[Usage], since: int, policies: Policies
) -> Iterator[tuple[Usage, ScopeChange]]:
    """The sets of commits that this one's rules may have to count, and cannot find."""
    for usage in (usage for usage in usages if usage.latest >= since):
        former = None if usage.tool in rulebook.commits else usage.tool
        for tool in sorted(reader.history_read):
            is_moved = partial(_is_moved, rulebook, reader, tool, usage.scopes)
            if former is None:
                is_hidden = tool == usage.tool and is_moved()
            else:
                is_hidden = _may_have_become(policies, usage, reader, tool, is_moved())
            if is_hidden:
                yield (
                    usage,
                    ScopeChange(tool, [*usage.scopes], _recorded_in(rulebook, tool), former),
                )


def problem(
    claim: Claim,
    usages: Iterable[Usage],
    since: int,
    policies: Policies,
    has_calls: Callable[[str], bool],
) -> str | None:
    """Why a claim's history is unknown. `has_calls` looks for a tool in its scope and window."""
    rulebook, reader = claim.rulebook, claim.commit
    for _, (tool, was, _, former) in hidden_from(rulebook, reader, usages, since, policies):
        if former is None:
            return (
                f"history is unknown: earlier calls of {tool} were recorded under another"
                " `scope` than the policy now has. An operator must restore the scope, or accept"
                " the change with `episem-guard receipts accept-scope POLICY`"
            )
        if _is_moved(rulebook, reader, tool, was) or has_calls(former):
            return (
                f"history is unknown: {former} has left the policy, and {tool} may be its new name."
                " An operator must run `episem-guard receipts accept-scope POLICY`, with"
                f" `--renamed {former}={tool}` if it is"
            )
    return None
