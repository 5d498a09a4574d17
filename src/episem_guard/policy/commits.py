"""Checks and compiles one commit, or one guarded read."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from graphlib import CycleError, TopologicalSorter

from episem_guard.data.placeholders import Placeholders
from episem_guard.data.spelling import hint
from episem_guard.expression.flow import Flow, depth, fields_read, free_names
from episem_guard.expression.syntax import Node
from episem_guard.policy.compose import Composition
from episem_guard.policy.document import Location
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.expressions import (
    EVERYWHERE,
    Namespace,
    check_error_fields,
    refuse_presence_tests,
    refuse_unknown_history,
    with_lets,
)
from episem_guard.policy.model import ChangedFact, Commit, Confirm, Expression, Fact, Kind, Rule
from episem_guard.policy.sources import RESULT, compile_parse
from episem_guard.policy.spec import CommitSpec, ConfirmSpec, PolicySpec, RuleSpec, seconds

_MAX_LET_DEPTH = 128
_VARIABLES = ("args", "history")
_USER_EXPIRY = "15m"


def compile_commit(
    document: Composition, policy: PolicySpec, facts: Mapping[str, Fact], name: str
) -> Commit:
    return _compile(document, policy, facts, name, policy.commits[name], "commit")


def compile_read(
    document: Composition, policy: PolicySpec, facts: Mapping[str, Fact], name: str
) -> Commit:
    if name in policy.commits and policy.commits[name].read_when is None:
        cause = f"'{name}' is also a commit; keep one of the two, or give the commit `read_when`"
        document.fail(("reads", name), cause)
    spec = CommitSpec.model_construct(**dict(policy.reads[name]), changes=[])
    read = _compile(document, policy, facts, name, spec, "read")
    # Its reply is read once, in the way of the first file whose rules read it.
    readers = [rule.require.location for rule in read.rules if rule.reads_result]
    layer = document.origin(readers[0] if readers else ("reads", name)).layer
    given, origin = document.replies(layer, name).get("parse", (None, None))
    parse = compile_parse(origin.layer.document, given, origin.location) if origin else None
    return replace(read, parse=parse, placeholders=Placeholders(layer.placeholders))


def _compile(
    document: Composition,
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
    variables = _VARIABLES if kind == "commit" else (*_VARIABLES, "result")
    names = Namespace(document, variables, facts.values(), spec.let)
    lets = _compile_lets(document, names, spec, (*location, "let"))
    trees = {key: let.tree for key, let in lets.items()}
    rules = tuple(
        _compile_rule(names, key, rule, (*location, "rules", key), facts, trees)
        for key, rule in spec.rules.items()
    )
    confirms = _compile_confirms(document, names, spec.confirm, (*location, "confirm"))
    deciding = [*lets.values(), *(rule.require for rule in rules)]
    deciding += [confirm.when for confirm in confirms]
    from_facts = Flow(lambda node: node.kind == "call" and node.name in facts, trees)
    for expression in deciding:
        refuse_presence_tests(document, expression, from_facts, "on a fact")
    messages = [rule.message_expression for rule in rules]
    messages += [confirm.message_expression for confirm in confirms]
    expressions = [*deciding, *filter(None, messages)]
    changes = [
        _compile_change(document, names, facts, text, (*location, "changes", position))
        for position, text in enumerate(spec.changes or ())
    ]

    def optional(key: str, *variables: str, usable: Collection[Fact] = ()) -> Expression | None:
        text, place = getattr(spec, key), (*location, key)
        try:
            return Namespace(document, variables, usable).optional(text, place)
        except PolicyError as error:
            if fact := next((f for f in facts if f"unknown name '{f}'" in error.cause), None):
                known = ", ".join((*variables, *EVERYWHERE))
                known += ", and facts with `keep: first`" if key == "scope" else ""
                document.fail(place, f"`{key}` cannot read the fact '{fact}'. Use only: {known}")
            raise

    check_error_fields(document, failed_on_error := optional("failed_on_error", "args", "error"))
    sensitive = {name for name, fact in facts.items() if fact.spec.sensitive}
    guarded = _from_guarded_reads(policy, facts) if kind == "read" else set()
    derived = _derived_from(sensitive | guarded, spec, facts, trees, expressions)
    spoken = {name for name, fact in facts.items() if any(source.user for source in fact.sources)}
    counted = _history_read(document, policy, expressions)
    calls = (node for each in expressions for node in each.tree.walk() if node.kind == "call")
    scope = optional("scope", "args", usable=[f for f in facts.values() if f.spec.keep])
    subjects = [change.written for change in changes if change.written]
    judging = Node("list", children=(*(each.tree for each in deciding), *subjects))
    return Commit(
        spec=spec,
        name=name,
        kind=kind,
        read_when=optional("read_when", "args"),
        confirms=confirms,
        facts_read=frozenset(node.name for node in calls if node.name in facts),
        lets=lets,
        rules=rules,
        changes=None if spec.changes is None else tuple(changes),
        failed_when=optional("failed_when", "args", "result"),
        failed_on_error=failed_on_error,
        scope=scope,
        history_read=counted.intersection(policy.commits),
        reads_counted=counted.difference(policy.commits),
        history_window=_history_window(document, spec, (*location, "history_window")),
        context_read=_context_read(expressions),
        args_read=_args_read(name, judging, scope, counted, trees),
        fields_named=frozenset(
            str(node.value) if node.kind == "constant" else node.name
            for expression in expressions
            for node in expression.tree.walk()
            if node.kind in ("select", "has", "constant")
        ),
        secret_subjects=frozenset(sensitive | derived),
        secret_values=frozenset(sensitive | guarded),
        spoken_subjects=_subjects_from(lambda node: node.name in spoken, facts, trees, expressions),
    )


def _compile_rule(
    names: Namespace,
    name: str,
    spec: RuleSpec,
    location: Location,
    facts: Collection[str],
    lets: Mapping[str, Node],
) -> Rule:
    computed = names.optional(spec.message_expression, (*location, "message_expression"))
    require = names.compile(spec.require, location)
    reached = with_lets(require.tree, lets)
    called = frozenset(node.name for node in reached.walk() if node.kind == "call")
    reads_result = "result" in free_names(reached)
    return Rule(name, require, spec.message, computed, called.intersection(facts), reads_result)


def _compile_confirms(
    document: Composition,
    names: Namespace,
    given: bool | ConfirmSpec | list[ConfirmSpec],
    location: Location,
) -> tuple[Confirm, ...]:
    def compiled(spec: ConfirmSpec, *place: str | int) -> Confirm:
        expires = spec.expires or (_USER_EXPIRY if spec.by == "user" else None)
        if expires is not None and not seconds(expires):
            document.fail((*place, "expires"), "no answer could come in time; write a period")
        return Confirm(
            spec.by,
            None if expires is None else timedelta(seconds=seconds(expires)),
            names.compile(spec.when, (*place, "when")),
            spec.message,
            names.optional(spec.message_expression, (*place, "message_expression")),
        )

    assert isinstance(given, list) or not given, "composition makes a list of it"
    entries = given if isinstance(given, list) else []
    return tuple(compiled(spec, *location, place) for place, spec in enumerate(entries))


def _compile_lets(
    document: Composition, names: Namespace, spec: CommitSpec, location: Location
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
        names.lets[name] = lets[name]
        depths[name] = depth(lets[name].tree, depths)
        if depths[name] > _MAX_LET_DEPTH:
            cause = f"with the names it uses, it is nested more than {_MAX_LET_DEPTH} levels deep"
            document.fail((*location, name), cause)
    return lets


def _compile_change(
    document: Composition,
    names: Namespace,
    facts: Mapping[str, Fact],
    text: str,
    location: Location,
) -> ChangedFact:
    if text in facts:
        return ChangedFact(text, None)
    if text.isidentifier():
        document.fail(location, f"'{text}' is not a fact.{hint(text, facts)}")
    tree = names.parse(text, location)
    if tree.kind != "call" or tree.name not in facts:
        document.fail(location, 'name a fact, or one subject of it, as in "invoice(args.id)"')
    subject = tuple(names.program(part, location) for part in tree.children)
    return ChangedFact(tree.name, subject, tree)


def _history_read(
    document: Composition, policy: PolicySpec, expressions: Iterable[Expression]
) -> frozenset[str]:
    read: set[str] = set()
    for expression in expressions:
        refuse_unknown_history(document, expression.tree, expression.location)
        names = fields_read(expression.tree, "history")
        read.update(policy.commits if names is None else names)
    return frozenset(read)


def _history_window(
    document: Composition, spec: CommitSpec, location: Location
) -> timedelta | None:
    if spec.history_window is None:
        return None
    if not seconds(spec.history_window):
        document.fail(location, "this would hide all history; write the period that rules count")
    return timedelta(seconds=seconds(spec.history_window))


def _context_read(expressions: Iterable[Expression]) -> frozenset[str] | None:
    fields = fields_read(Node("list", children=tuple(e.tree for e in expressions)), "context")
    return None if fields is None else frozenset(fields)


def _args_read(
    name: str,
    judging: Node,
    scope: Expression | None,
    history_read: Iterable[str],
    lets: Mapping[str, Node],
) -> dict[str, frozenset[str] | None]:
    # A call that it counts is recorded in its scope, which is made of that call's arguments.
    uses = {tool: [scope.tree] if scope else [] for tool in (name, *history_read)}
    uses[name].append(judging)
    for tool in history_read:
        uses[tool] += _uses_of_past_args(tool, judging, lets)
    read = {tool: fields_read(Node("list", children=(*uses[tool],)), "args") for tool in uses}
    return {tool: None if names is None else frozenset(names) for tool, names in read.items()}


def _uses_of_past_args(tool: str, tree: Node, lets: Mapping[str, Node]) -> Iterator[Node]:
    """Each node that takes the `args` of an earlier call, with the name `args` in their place."""

    def picks(node: Node, field: str) -> bool:
        if not node.children:
            return False
        alone = replace(node, children=(Node("name", "$"), *node.children[1:]))
        return fields_read(alone, "$") == {field}

    def is_origin(node: Node) -> bool:
        if Node("name", "history") not in node.children:
            return False
        return fields_read(node, "history") is None or picks(node, tool)

    consumers = list(Flow(is_origin, lets).consumers(tree))
    past = {id(node) for node, reached in consumers if picks(node, "args") and reached[0]}
    for node, _ in consumers:
        if any(id(child) in past for child in node.children):
            parts = (
                Node("name", "args") if id(child) in past else Node("constant", value=child.value)
                for child in node.children
            )
            is_keyed = all(id(child) in past or child.kind == "constant" for child in node.children)
            yield replace(node, children=tuple(parts)) if is_keyed else Node("name", "args")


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
) -> frozenset[str]:
    """The facts whose subjects are computed from a secret fact, argument or reply."""

    def is_secret(node: Node) -> bool:
        if (node.kind == "call" and node.name in secret) or node == RESULT:
            return True
        if node.kind == "select" and node.name in spec.sensitive:
            return True
        keyed = node.name in ("_[_]", "_[?_]", "_?._") and node.children[0] == Node("name", "args")
        return keyed and node.children[1].value in (None, *spec.sensitive) and bool(spec.sensitive)

    return _subjects_from(is_secret, facts, lets, expressions)


def _subjects_from(
    is_origin: Callable[[Node], bool],
    facts: Collection[str],
    lets: Mapping[str, Node],
    expressions: Iterable[Expression],
) -> frozenset[str]:
    flow = Flow(is_origin, lets)
    return frozenset(
        node.name
        for expression in expressions
        for node, reached in flow.consumers(expression.tree)
        if node.kind == "call" and node.name in facts and any(reached)
    )
