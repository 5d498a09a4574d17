"""Parts of a policy that do nothing, or less than they seem to."""

from collections.abc import Iterable

from episem_guard.authoring.check.findings import IF_A_BASE, Reporter
from episem_guard.expression.flow import free_names
from episem_guard.expression.syntax import Node
from episem_guard.policy.document import Location
from episem_guard.policy.model import Commit, Confirm, Expression, Rule, Rulebook


def check_structure(reporter: Reporter, rulebook: Rulebook) -> None:
    used, own = facts_read(guarded_tools(rulebook)), rulebook.document.top.spec.facts
    for name, fact in rulebook.facts.items():
        if name not in used and name in own and guarded_tools(rulebook):
            fix = "Use it in a rule, or delete it and list its tool under `unguarded`. " + IF_A_BASE
            reporter.advise(("facts", name), "unused-fact", "no rule reads this fact", fix)
        elif name in used and not fact.sources:
            reporter.advise(
                ("facts", name, "from"),
                "sourceless-fact",
                "no tool supplies this fact, so a call that needs it is never allowed unaided",
                'Add a source, or let a person decide with EvidenceGuard(on_unknown="ask").',
            )
    for commit in guarded_tools(rulebook):
        is_counted = any(commit.name in other.reads_counted for other in guarded_tools(rulebook))
        _check_commit(reporter, commit, is_counted=is_counted)
    _check_lets(reporter, rulebook)
    for position, pattern in enumerate(rulebook.spec.unguarded):
        if not pattern.strip("*"):
            cause = "this lets every unlisted tool run, including any that is added later"
            reporter.advise(("unguarded", position), "broad-glob", cause, "Name the tools.")
        elif pattern == "task":
            report_delegation(reporter, ("unguarded", position), pattern)


def report_delegation(reporter: Reporter, location: Location, tool: str) -> None:
    reporter.advise(
        location,
        "unguarded-sub-agent",
        f"if {tool} starts a sub-agent, as in deepagents, that agent does not inherit the guard",
        "Give every sub-agent the same guard as its `middleware`, and replace the built-in"
        " general-purpose one by its name.",
    )


def guarded_tools(rulebook: Rulebook) -> list[Commit]:
    return [*rulebook.reads.values(), *rulebook.commits.values()]


def messages_of(commit: Commit) -> list[Expression]:
    worded: list[Rule | Confirm] = [*commit.rules, *commit.confirms]
    return [part.message_expression for part in worded if part.message_expression]


def evaluated(commit: Commit) -> list[Expression]:
    """The expressions from which facts and `let` names are reached."""
    asking = [confirm.when for confirm in commit.confirms]
    return [*(rule.require for rule in commit.rules), *asking, *messages_of(commit)]


def facts_read(commits: Iterable[Commit]) -> set[str]:
    """The names called by the rules and the scopes, directly or through `let`."""
    trees: list[Node] = []
    for commit in commits:
        trees += [*_reached(commit).values(), *([commit.scope.tree] if commit.scope else [])]
    return {node.name for tree in trees for node in tree.walk() if node.kind == "call"}


def _reached(commit: Commit) -> dict[str | int, Node]:
    """The rules by position, and the `let` expressions that they lead to by name."""
    reached: dict[str | int, Node] = dict(enumerate(part.tree for part in evaluated(commit)))
    pending = list(reached.values())
    while pending:
        for name in (free_names(pending.pop()) & commit.lets.keys()) - reached.keys():
            reached[name] = commit.lets[name].tree
            pending.append(reached[name])
    return reached


def _check_commit(reporter: Reporter, commit: Commit, *, is_counted: bool) -> None:
    if commit.kind == "read" and not commit.rules and not is_counted:
        cause = "this read has no rules, so the model gets every reply"
        fix = "Add `rules`, or take it out of `reads`."
        reporter.advise(("reads", commit.name), "no-rules", cause, fix)
    # With `changes` alone, it is listed so that what it changes goes stale.
    if not commit.rules and not commit.confirms and commit.changes is None:
        cause = "this commit has no rules, so every call is allowed"
        fix = (
            "Add `rules`, or `confirm: true` to have a person approve each call. If it may always"
            " run, list the facts that it `changes`."
        )
        reporter.advise(("commits", commit.name), "no-rules", cause, fix)
    for rule in commit.rules:
        if rule.require.tree == Node("constant", value=False):
            cause = f"this rule is always false, so {commit.name} never runs"
            fix = "Replace it with the conditions under which the tool may run."
            reporter.advise(rule.require.location, "always-false", cause, fix)


def _check_lets(reporter: Reporter, rulebook: Rulebook) -> None:
    """One under `every_commit` is used if any commit uses it."""
    written, used = {}, set()
    for commit in guarded_tools(rulebook):
        changed = (change.written for change in commit.changes or () if change.written)
        reached = {*_reached(commit), *(name for tree in changed for name in free_names(tree))}
        for name, let in commit.lets.items():
            origin = rulebook.document.origin(let.location)
            written[origin] = let.location
            used |= {origin} if name in reached else set()
    for origin in written.keys() - used:
        fix = "Use it in a rule, or delete it: `let` alone requires nothing."
        reporter.advise(written[origin], "unused-let", "no rule uses this name", fix)
