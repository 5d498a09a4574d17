"""Checks and compiles one commit, or one guarded read."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter

from episem_guard.data.spelling import hint
from episem_guard.expression.flow import Flow, depth, fields_read, free_names
from episem_guard.expression.syntax import Node
from episem_guard.policy.document import Document, Location
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.expressions import (
    EVERYWHERE,
    Namespace,
    check_error_fields,
    refuse_presence_tests,
)
from episem_guard.policy.model import ChangedFact, Commit, Confirm, Expression, Fact, Kind, Rule
from episem_guard.policy.spec import CommitSpec, ConfirmSpec, PolicySpec, RuleSpec, seconds

_MAX_LET_DEPTH = 128
_VARIABLES = ("args", "history")


def compile_commit(
    document: Document, policy: PolicySpec, facts: Mapping[str, Fact], name: str
) -> Commit:
    return _compile(document, policy, facts, name, policy.commits[name], "commit")


def compile_read(
    document: Document, policy: PolicySpec, facts: Mapping[str, Fact], name: str
) -> Commit:
    if name in policy.commits and policy.commits[name].read_when is None:
        cause = f"'{name}' is also a commit; keep one of the two, or give the commit `read_when`"
        document.fail(("reads", name), cause)
    spec = CommitSpec.model_construct(**dict(policy.reads[name]), changes=[])
    return _compile(document, policy, facts, name, spec, "read")


def _compile(
    document: Document,
    policy: PolicySpec,
    facts: Mapping[str, Fact],
    name: str,
    spec: CommitSpec,
    kind: Kind,
) -> Commit:
    location = (f"{kind}s", name)
    for let in spec.let:
        if let in (*_VARIABLES, *EVERYWHERE, "result"):
            document.fail((*location, "let", let), f"'{let}' is taken; rename it")
    variables = _VARIABLES if kind == "commit" else ("args",)
    names = Namespace(document, variables, facts.values(), spec.let)
    lets = _compile_lets(document, names, spec, (*location, "let"))
    rules = tuple(
        _compile_rule(names, key, rule, (*location, "rules", key))
        for key, rule in spec.rules.items()
    )
    confirm = _compile_confirm(names, spec.confirm, (*location, "confirm"))
    deciding = [*lets.values(), *(rule.require for rule in rules)]
    deciding += [confirm.when] if confirm else []
    trees = {key: let.tree for key, let in lets.items()}
    from_facts = Flow(lambda node: node.kind == "call" and node.name in facts, trees)
    for expression in deciding:
        refuse_presence_tests(document, expression, from_facts, "on a fact")
    messages = [rule.message_expression for rule in rules]
    messages += [confirm.message_expression] if confirm else []
    expressions = [*deciding, *filter(None, messages)]
    changes = [
        _compile_change(document, names, facts, text, (*location, "changes", position))
        for position, text in enumerate(spec.changes or ())
    ]

    def optional(key: str, *variables: str) -> Expression | None:
        text, place = getattr(spec, key), (*location, key)
        try:
            return Namespace(document, variables).optional(text, place)
        except PolicyError as error:
            if fact := next((f for f in facts if f"unknown name '{f}'" in error.cause), None):
                known = ", ".join((*variables, *EVERYWHERE))
                document.fail(place, f"`{key}` cannot read the fact '{fact}'. Use only: {known}")
            raise

    check_error_fields(document, failed_on_error := optional("failed_on_error", "args", "error"))
    sensitive = {name for name, fact in facts.items() if fact.spec.sensitive}
    guarded = _from_guarded_reads(policy, facts) if kind == "read" else set()
    derived = _derived_from(sensitive | guarded, spec, facts, trees, expressions)
    calls = (node for each in expressions for node in each.tree.walk() if node.kind == "call")
    return Commit(
        spec=spec,
        name=name,
        kind=kind,
        read_when=optional("read_when", "args"),
        confirm=confirm,
        facts_read=frozenset(node.name for node in calls if node.name in facts),
        lets=lets,
        rules=rules,
        changes=None if spec.changes is None else tuple(changes),
        failed_when=optional("failed_when", "args", "result"),
        failed_on_error=failed_on_error,
        scope=optional("scope", "args"),
        history_read=_history_read(document, policy, expressions),
        history_window=_history_window(document, spec, (*location, "history_window")),
        context_read=_context_read(expressions),
        secret_subjects=frozenset(sensitive | derived),
        secret_values=frozenset(sensitive | guarded),
    )


def _compile_rule(names: Namespace, name: str, spec: RuleSpec, location: Location) -> Rule:
    computed = names.optional(spec.message_expression, (*location, "message_expression"))
    return Rule(name, names.compile(spec.require, location), spec.message, computed)


def _compile_confirm(
    names: Namespace, spec: bool | ConfirmSpec, location: Location
) -> Confirm | None:
    if spec is False:
        return None
    spec = ConfirmSpec() if spec is True else spec
    computed = names.optional(spec.message_expression, (*location, "message_expression"))
    return Confirm(names.compile(spec.when, (*location, "when")), spec.message, computed)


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


def _from_guarded_reads(policy: PolicySpec, facts: Mapping[str, Fact]) -> set[str]:
    """The message for a withheld read must give away nothing of such a reply."""
    return {
        name
        for name, fact in facts.items()
        if any(source.spec.tool in policy.reads for source in fact.sources)
    }


def _derived_from(
    secret: set[str],
    spec: CommitSpec,
    facts: Mapping[str, Fact],
    lets: Mapping[str, Node],
    expressions: Iterable[Expression],
) -> set[str]:
    """The facts whose subjects are computed from a secret fact or a sensitive argument."""

    def is_secret(node: Node) -> bool:
        if node.kind == "call" and node.name in secret:
            return True
        if node.kind == "select" and node.name in spec.sensitive:
            return True
        keyed = node.name in ("_[_]", "_[?_]", "_?._") and node.children[0] == Node("name", "args")
        return keyed and node.children[1].value in (None, *spec.sensitive) and bool(spec.sensitive)

    flow = Flow(is_secret, lets)
    return {
        node.name
        for expression in expressions
        for node, reached in flow.consumers(expression.tree)
        if node.kind == "call" and node.name in facts and any(reached)
    }
