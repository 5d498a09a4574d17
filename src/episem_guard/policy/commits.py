"""Checks and compiles one commit."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter

from episem_guard.data.spelling import hint
from episem_guard.expression.flow import Flow, depth, fields_read, free_names
from episem_guard.expression.syntax import Node
from episem_guard.policy.document import Document, Location
from episem_guard.policy.expressions import (
    EVERYWHERE,
    Namespace,
    check_error_fields,
    refuse_presence_tests,
)
from episem_guard.policy.model import ChangedFact, Commit, Expression, Fact, Rule
from episem_guard.policy.spec import CommitSpec, PolicySpec, seconds

_MAX_LET_DEPTH = 128
_VARIABLES = ("args", "history")


def compile_commit(
    document: Document, policy: PolicySpec, facts: Mapping[str, Fact], name: str
) -> Commit:
    spec, location = policy.commits[name], ("commits", name)
    for let in spec.let:
        if let in (*_VARIABLES, *EVERYWHERE, "result"):
            document.fail((*location, "let", let), f"'{let}' is taken; rename it")
    names = Namespace(document, _VARIABLES, facts.values(), spec.let)
    lets = _compile_lets(document, names, spec, (*location, "let"))
    rules = tuple(
        Rule(key, names.compile(rule.require, (*location, "rules", key)), rule.message)
        for key, rule in spec.rules.items()
    )
    expressions = [*lets.values(), *(rule.require for rule in rules)]
    trees = {key: let.tree for key, let in lets.items()}
    from_facts = Flow(lambda node: node.kind == "call" and node.name in facts, trees)
    for expression in expressions:
        refuse_presence_tests(document, expression, from_facts, "on a fact")
    changes = [
        _compile_change(document, names, facts, text, (*location, "changes", position))
        for position, text in enumerate(spec.changes or ())
    ]
    with_reply = Namespace(document, ["args", "result"])
    commit = Commit(
        spec=spec,
        name=name,
        lets=lets,
        rules=rules,
        changes=None if spec.changes is None else tuple(changes),
        failed_when=with_reply.optional(spec.failed_when, (*location, "failed_when")),
        failed_on_error=Namespace(document, ["args", "error"]).optional(
            spec.failed_on_error, (*location, "failed_on_error")
        ),
        scope=Namespace(document, ["args"]).optional(spec.scope, (*location, "scope")),
        history_read=_history_read(document, policy, expressions),
        history_window=_history_window(document, spec, (*location, "history_window")),
        context_read=_context_read(expressions),
        secret_subjects=_secret_subjects(spec, facts, trees, expressions),
    )
    check_error_fields(document, commit.failed_on_error)
    return commit


def _compile_lets(
    document: Document, names: Namespace, spec: CommitSpec, location: Location
) -> dict[str, Expression]:
    uses = {
        name: free_names(names.parse(text, (*location, name))) & spec.let.keys()
        for name, text in spec.let.items()
    }
    try:
        order = list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = error.args[1]
        document.fail((*location, cycle[0]), f"it is defined by itself: {' -> '.join(cycle)}")
    lets = {}
    depths: dict[str, int] = {}
    for name in order:
        lets[name] = names.compile(spec.let[name], (*location, name))
        names.lets[name] = lets[name].run
        depths[name] = depth(lets[name].tree, depths)
        if depths[name] > _MAX_LET_DEPTH:
            cause = f"with the names it uses, it is nested more than {_MAX_LET_DEPTH} levels deep"
            document.fail((*location, name), cause)
    return lets


def _compile_change(
    document: Document, names: Namespace, facts: Mapping[str, Fact], text: str, location: Location
) -> ChangedFact:
    if text in facts:
        return ChangedFact(text, None)
    if text.isidentifier():
        document.fail(location, f"'{text}' is not a fact.{hint(text, facts)}")
    tree = names.parse(text, location)
    if tree.kind != "call" or tree.name not in facts:
        document.fail(location, 'name a fact, or one subject of it, as in "invoice(args.id)"')
    return ChangedFact(tree.name, tuple(names.program(part, location) for part in tree.children))


def _history_read(
    document: Document, policy: PolicySpec, expressions: Iterable[Expression]
) -> frozenset[str]:
    read: set[str] = set()
    for expression in expressions:
        names = fields_read(expression.tree, "history")
        for name in sorted((names or set()) - policy.commits.keys()):
            cause = f"history.{name}: '{name}' is not a commit.{hint(name, policy.commits)}"
            document.fail(expression.location, cause)
        read.update(policy.commits if names is None else names)
    return frozenset(read)


def _history_window(document: Document, spec: CommitSpec, location: Location) -> timedelta | None:
    if spec.history_window is None:
        return None
    if not seconds(spec.history_window):
        document.fail(location, "this would hide all history; write the period that rules count")
    return timedelta(seconds=seconds(spec.history_window))


def _context_read(expressions: Iterable[Expression]) -> frozenset[str] | None:
    fields = fields_read(Node("list", children=tuple(e.tree for e in expressions)), "context")
    return None if fields is None else frozenset(fields)


def _secret_subjects(
    spec: CommitSpec,
    facts: Mapping[str, Fact],
    lets: Mapping[str, Node],
    expressions: Iterable[Expression],
) -> frozenset[str]:
    secret = {name for name, fact in facts.items() if fact.spec.sensitive}

    def is_secret(node: Node) -> bool:
        if node.kind == "call" and node.name in secret:
            return True
        if node.kind == "select" and node.name in spec.sensitive:
            return True
        keyed = node.name in ("_[_]", "_[?_]", "_?._") and node.children[0] == Node("name", "args")
        return keyed and node.children[1].value in (None, *spec.sensitive) and bool(spec.sensitive)

    flow = Flow(is_secret, lets)
    derived = {
        node.name
        for expression in expressions
        for node, reached in flow.consumers(expression.tree)
        if node.kind == "call" and node.name in facts and any(reached)
    }
    return frozenset(secret | derived)
