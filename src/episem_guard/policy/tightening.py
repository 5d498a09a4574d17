"""Closes the ways in which one file's keys could weaken the rules of another that it extends.

`compose` refuses a change to what a base wrote. What is left shows only in compiled rules.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from episem_guard.expression.flow import fields_read
from episem_guard.expression.syntax import Node
from episem_guard.policy.compose import Composition, WrittenAt
from episem_guard.policy.expressions import with_lets
from episem_guard.policy.model import ChangedFact, Commit, Fact


class _Demand(NamedTuple):
    """A rule, or a condition for asking a person."""

    commit: Commit
    origin: WrittenAt
    tree: Node
    counted: list[str]
    """The commits whose history it reads."""


def tightened(
    document: Composition, facts: Mapping[str, Fact], commits: Mapping[str, Commit]
) -> dict[str, Commit]:
    """The commits, each making stale what a base's rule on it reads. Raises `PolicyError`."""
    result = dict(commits)
    demands = list(_demands(document, commits)) if document.top.bases else []
    for demand in demands:
        name = demand.commit.name
        keys = [(name, "read_when")]
        keys += [(name, key) for key in ("scope", "history_window") if demand.counted]
        keys += [
            (t, k) for t in demand.counted for k in ("read_when", "failed_when", "failed_on_error")
        ]
        for tool, key in keys:
            if origin := _unforeseen(document, demand, commits[tool], key):
                origin.fail(
                    f"with this, calls of {tool} could escape the rule at {demand.origin}; remove"
                    " it, or give it in that file"
                )
        _require_scope(document, demand)
        if _unforeseen(document, demand, demand.commit, "changes"):
            called = {node.name for node in demand.tree.walk() if node.kind == "call"}
            read = (fact for fact in facts.values() if fact.name in called and not fact.spec.keep)
            stale = (ChangedFact(f.name, None) for f in read if not any(s.user for s in f.sources))
            result[name] = replace(result[name], changes=(*(result[name].changes or ()), *stale))
    _keep_scopes_apart(document, commits, demands)
    return result


def _demands(document: Composition, commits: Mapping[str, Commit]) -> Iterator[_Demand]:
    for commit in commits.values():
        lets = {name: let.tree for name, let in commit.lets.items()}
        for test in (*(r.require for r in commit.rules), *(c.when for c in commit.confirms)):
            tree = with_lets(test.tree, lets)
            named = fields_read(tree, "history")
            counted = [tool for tool in commits if named is None or tool in named]
            yield _Demand(commit, document.origin(test.location), tree, counted)


def _unforeseen(
    document: Composition, demand: _Demand, commit: Commit, key: str
) -> WrittenAt | None:
    """Where a commit got this key, if that is in a file of which the rule's author knew nothing."""
    origin, author = document.origin(("commits", commit.name, key)), demand.origin.layer
    is_known = origin.layer in author.lineage or commit.name in author.commits
    return None if getattr(commit.spec, key) is None or is_known else origin


def _require_scope(document: Composition, demand: _Demand) -> None:
    """A budget for every commit must not shrink to one thread on a base's commits."""
    layer, commit = demand.origin.layer, demand.commit
    wanted = layer.spec.every_commit.scope if layer.spec.every_commit else None
    is_foreign = layer not in document.origin(("commits", commit.name)).layer.lineage
    is_budget = demand.counted and demand.origin.is_for_every_commit
    if is_budget and is_foreign and wanted not in (None, commit.spec.scope):
        demand.origin.fail(
            f"{commit.name} comes from another file and keeps its own `scope`, so this rule"
            " would count other calls there than you mean; move it to your own commits"
        )


def _keep_scopes_apart(
    document: Composition, commits: Mapping[str, Commit], demands: list[_Demand]
) -> None:
    """A counted call is recorded in the counter's scope, where another file's rule may find it."""
    counters: dict[str, dict[tuple[Commit, object], _Demand]] = {}
    for demand in demands:
        for tool in demand.counted if demand.commit.scope else ():
            counters.setdefault(tool, {}).setdefault((demand.commit, demand.origin.layer), demand)
    for tool, counting in counters.items():
        for layer in dict.fromkeys(demand.origin.layer for demand in counting.values()):
            known = [d for d in counting.values() if d.origin.layer in layer.lineage]
            scopes = [c.scope.tree for c in (commits[tool], *(d.commit for d in known)) if c.scope]
            for demand in counting.values():
                scope = demand.commit.scope
                if scope is None or scope.tree in scopes:
                    continue
                for other in known:
                    if other.commit.scope and _may_equal(scope.tree, other.commit.scope.tree):
                        document.fail(
                            scope.location,
                            f"calls of {tool} are recorded under this too, and could pass for"
                            f" those that {other.origin} counts. Use the same `scope` as there, or"
                            " begin it with a label of its own, as in ['team', context.team_id]",
                        )


def _may_equal(ours: Node, theirs: Node) -> bool:
    if ours.kind != "list":
        return not ours.kind == theirs.kind == "constant" or str(ours.value) == str(theirs.value)
    if theirs.kind != "list":
        return len(ours.children) < 2
    pairs = zip(ours.children, theirs.children, strict=False)
    return len(ours.children) == len(theirs.children) and all(_may_equal(*pair) for pair in pairs)
