"""The ways in which a policy that loads could take a gap for an answer.

Each is found here once: `check` reports it, the guard logs it, and no verdict rests on it.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from episem_guard.data.paths import dotted
from episem_guard.expression.compiler import Frame, Program, compile_node
from episem_guard.expression.flow import fields_read, free_names
from episem_guard.expression.syntax import Node
from episem_guard.expression.unknown import Unknown
from episem_guard.policy.model import ChangedFact, Commit, Expression, Loophole, Rulebook, Source
from episem_guard.policy.sources import ANY_TEXT
from episem_guard.policy.wholeness import Wholeness

_OUTAGE = {"type": "TimeoutError", "message": "Error executing tool: the request timed out"}
_UNFORESEEN = (_OUTAGE, _OUTAGE | {"type": "tool_error"}, {"type": "\ufffd", "message": "\ufffd"})
"""Errors after which nobody knows what is true, or what happened."""
_NARROW = "Match the one error that you mean, as in error.message.contains('no such order')."
TOO_BROAD = Unknown(f"it would match even a timeout, so it matches nothing. {_NARROW}")
_PAGING = re.compile(r"(next_?)?(cursor|page(_?(token|number))?)|offset|starting_after", re.I)
_logger = logging.getLogger("episem_guard")


def close_loopholes(rulebook: Rulebook) -> Rulebook:
    """The rulebook with its `loopholes`. Its expressions are made to doubt them, in place."""
    found = list(_in_sources(rulebook))
    commits = dict(rulebook.commits)
    for commit in (*rulebook.reads.values(), *commits.values()):
        found += _in_rules(rulebook, commit)
    for name, commit in rulebook.commits.items():
        if commit.failed_on_error:
            outcome = "as proof that nothing happened, though the tool may have acted first"
            found += _narrowed(commit.failed_on_error, outcome)
        found += _in_scope(rulebook, commit)
        if commit.changes is not None:
            spent = (ChangedFact(fact, None) for fact in _unspent(rulebook, commit, lambda _: True))
            commits[name] = replace(commit, changes=(*commit.changes, *spent))
            found += _in_changes(rulebook, commit)
    return replace(rulebook, commits=commits, loopholes=tuple(dict.fromkeys(found)))


def log_loopholes(rulebook: Rulebook) -> None:
    for location, code, cause, fix in rulebook.loopholes:
        origin = rulebook.document.origin(location)
        _logger.warning("%s: %s: %s: %s. %s", origin, code, dotted(origin.location), cause, fix)


def unpaged(source: Source, parameters: Iterable[str]) -> Loophole | None:
    """`complete: true` for a tool that gives pages. Only its `parameters` can show that."""
    if source.complete is None or source.complete.tree != Node("constant", value=True):
        return None
    unmentioned = (name for name in parameters if name not in (source.args or ()))
    if (paging := next(filter(_PAGING.fullmatch, unmentioned), None)) is None:
        return None
    return Loophole(
        source.complete.location,
        "partial-collection",
        f"{source.tool} takes '{paging}', so one reply may not hold all of it",
        "Make `complete` true only on the last page, and add `next`. If one reply does hold it"
        f" all, show that by giving '{paging}' under the source's `args`.",
    )


def _in_sources(rulebook: Rulebook) -> Iterator[Loophole]:
    for fact in rulebook.facts.values():
        wholeness = Wholeness({}, {})
        for source in fact.sources:
            wholeness.follow(source.value, 0, source)
            if source.reads_text and not source.knows_answers:
                cause, fix = f"this source reads plain text, and {ANY_TEXT}.".split(". ", 1)
                yield Loophole(source.location, "any-text", cause, fix)
            if source.on_error:
                yield from _narrowed(source.on_error.when, f"as a value of {fact.name}")
        yield from _doubted(wholeness)


def _in_rules(rulebook: Rulebook, commit: Commit) -> list[Loophole]:
    wholeness = Wholeness(rulebook.facts, commit.lets)
    for rule in commit.rules:
        wholeness.follow(rule.require, 1)
    for confirm in commit.confirms:
        wholeness.follow(confirm.when, -1)
    return _doubted(wholeness)


def _doubted(wholeness: Wholeness) -> list[Loophole]:
    for expression, tree in wholeness.doubting().items():
        expression.run = compile_node(tree, expression.names)
    return wholeness.loopholes


def _narrowed(test: Expression, outcome: str) -> Iterator[Loophole]:
    """A test of errors that would match one nobody foresaw matches none."""
    test.run = partial(_if_narrow, test.run)
    if test.run(dict.fromkeys(free_names(test.tree), Unknown())) is TOO_BROAD:
        yield Loophole(
            test.location, "broad-error", f"this takes even a timeout {outcome}", _NARROW
        )


def _if_narrow(test: Program, frame: Frame) -> Any:
    is_broad = any(test({**frame, "error": error}) is True for error in _UNFORESEEN)
    return TOO_BROAD if is_broad else test(frame)


def _in_changes(rulebook: Rulebook, commit: Commit) -> Iterator[Loophole]:
    location, origin = ("commits", commit.name, "changes"), rulebook.document.origin
    # A child's rule is no mistake of the base's `changes`, which the child cannot add to.
    known = origin(location).layer.lineage
    if names := ", ".join(_unspent(rulebook, commit, lambda e: origin(e.location).layer in known)):
        cause = f"this leaves out {names}, but one message from the user covers only one call"
        fix = f"Add {names} to `changes`. For words that last, use `said` or `user: any`."
        yield Loophole(location, "unspent-consent", cause, fix)


def _unspent(rulebook: Rulebook, commit: Commit, counts: Callable[[Expression], bool]) -> list[str]:
    """The `user: last` facts of which it may read a subject that its `changes` leave out."""
    deciding = [*commit.lets.values(), *(rule.require for rule in commit.rules)]
    deciding += (confirm.when for confirm in commit.confirms)
    listed = {change.written for change in commit.changes or ()}
    listed_whole = {change.fact for change in commit.changes or () if change.subject is None}
    read = {
        node.name
        for expression in filter(counts, deciding)
        for node in expression.tree.walk()
        if expression.names.is_fact(node) and node not in listed
    }
    facts = (rulebook.facts[name] for name in sorted(read - listed_whole))
    return [f.name for f in facts if not f.spec.keep and any(s.user == "last" for s in f.sources)]


def _in_scope(rulebook: Rulebook, commit: Commit) -> Iterator[Loophole]:
    for counted, argument in scope_demands(rulebook, commit):
        known = [counted.scope, *counted.lets.values(), *(rule.require for rule in counted.rules)]
        if not any(argument in (fields_read(part.tree, "args") or ()) for part in known if part):
            yield scope_mismatch(commit, counted, f"is not known to take '{argument}'")


def scope_demands(rulebook: Rulebook, commit: Commit) -> list[tuple[Commit, str]]:
    """The arguments that other commits must have, for their calls to be placed in its scope."""
    arguments = sorted((commit.scope and fields_read(commit.scope.tree, "args")) or ())
    others = sorted((commit.history_read - {commit.name}) & rulebook.commits.keys())
    return [(rulebook.commits[name], argument) for name in others for argument in arguments]


def scope_mismatch(commit: Commit, counted: Commit, lack: str) -> Loophole:
    return Loophole(
        commit.scope.location if commit.scope else (),
        "scope-mismatch",
        f"{commit.name} reads history.{counted.name} within {commit.spec.scope}, but"
        f" {counted.name} {lack}, so its calls cannot be counted there",
        "Give both commits one `scope`, from `context` or from an argument that both require.",
    )
