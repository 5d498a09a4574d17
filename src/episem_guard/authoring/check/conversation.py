"""Facts that come from the conversation, and calls that only read."""

from dataclasses import replace

from episem_guard.authoring.check.findings import Reporter
from episem_guard.authoring.check.structure import facts_read, guarded_tools
from episem_guard.evidence.reading import arguments
from episem_guard.evidence.supposing import can_help
from episem_guard.expression.flow import free_names
from episem_guard.policy.model import Commit, Rulebook, Source


def check_conversation(reporter: Reporter, rulebook: Rulebook) -> None:
    for commit in rulebook.commits.values():
        if commit.changes is not None:
            _check_changes(reporter, rulebook, commit)
    for commit in guarded_tools(rulebook):
        _check_absences(reporter, rulebook, commit)
    for fact in rulebook.facts.values():
        for source in fact.sources:
            if not source.is_commit and _always_writes(source):
                reporter.error(
                    (*source.location, "args"),
                    "writing-source",
                    f"these arguments do not meet the `read_when` of {source.tool}, so the guard"
                    " never makes this call",
                    "Change the arguments, or widen `read_when` if such a call only reads.",
                )


def _check_changes(reporter: Reporter, rulebook: Rulebook, commit: Commit) -> None:
    location = ("commits", commit.name, "changes")
    changed = [change.fact for change in commit.changes or ()][: len(commit.spec.changes or ())]
    for position, name in enumerate(changed):
        if rulebook.facts[name].spec.keep:
            cause = f"{name} has `keep: first`, so it never goes stale"
            fix = "Take it out of `changes`."
            reporter.advise((*location, position), "kept-fact", cause, fix)


def _check_absences(reporter: Reporter, rulebook: Rulebook, commit: Commit) -> None:
    """A fact that nobody has read is unknown, so a rule cannot ask that it be missing."""
    for name in sorted(facts_read([commit]) & rulebook.facts.keys()):
        fact = rulebook.facts[name]
        for rule in commit.rules:
            if can_help(replace(commit, rules=(rule,)), fact):
                continue
            tool = fact.sources[0].tool
            fix = f"Have the source's `value` give each answer that {name} can have."
            if fact.spec.read_by:
                fix = (
                    f"To require that the model has not called {tool}, list it under `reads` and"
                    f" write size(history.{tool}) == 0."
                )
            cause = f"{name} has one value, which never makes this true, and is otherwise unknown"
            reporter.advise(rule.require.location, "never-true", cause, fix)


def _always_writes(source: Source) -> bool:
    """It can be told only where neither side depends on the subject, the context or the clock."""
    if source.read_when is None or source.args is None:
        return False
    if free_names(source.read_when.tree) - {"args"}:
        return False
    if any(free_names(argument.tree) for argument in source.args.values()):
        return False
    return source.read_when.run({"args": arguments(source.args, {})}) is False
