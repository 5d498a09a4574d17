"""A file's `let` names. Each use is replaced by what it stands for as the policy loads."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from episem_guard.expression.flow import free_names
from episem_guard.expression.syntax import ExpressionError, Node, Overload, parser
from episem_guard.policy.document import Location
from episem_guard.policy.layers import Layer
from episem_guard.policy.spec import let_heading

VARIABLES = ("args", "history", "result", "error", "context", "now")
"""A `let` may use any. Each place that uses the `let` must have them."""
_MAX_PARTS, _MAX_DEPTH, _MAX_PARTS_IN_ALL = 5_000, 100, 100_000
_UNREAD = Node("constant")


@dataclass(frozen=True, eq=False)
class Let:
    name: str
    parameters: tuple[str, ...] | None
    """None if it is written, and used, without brackets."""
    layer: Layer
    key: str
    """As written, with its parameters."""
    tree: Node = _UNREAD
    """With every other `let` written out. Its own variables have names that nobody can type."""
    uses: tuple["Let", ...] = ()
    """Directly or not."""

    @property
    def location(self) -> Location:
        return "let", self.key

    @property
    def definition(self) -> str:
        return f"{self.key} = {self.layer.spec.let[self.key]}"

    @cached_property
    def variables(self) -> set[str]:
        return free_names(self.tree).intersection(VARIABLES)

    @cached_property
    def facts(self) -> set[str]:
        return {node.name for node in self.tree.walk() if node.kind == "call"} & {*self.layer.facts}

    def own(self, variable: str) -> str:
        return f"{variable}@{self.name}"


def declared(lets: Mapping[str, Let]) -> tuple[tuple[str, ...], dict[str, Overload]]:
    """The variables and the functions that a parser must know, to admit these."""
    variables = tuple(name for name, let in lets.items() if let.parameters is None)
    functions: dict[str, Overload] = {
        name: (("any",) * len(let.parameters), "any")
        for name, let in lets.items()
        if let.parameters is not None
    }
    return variables, functions


class Expander:
    """Writes out the `let` names of one policy, within a limit for the whole of it."""

    def __init__(self) -> None:
        self._room = _MAX_PARTS_IN_ALL
        self.used: set[str] = set()
        """The names that something other than a `let` leads to."""

    def define(self, layer: Layer, inherited: Mapping[str, Let]) -> dict[str, Let]:
        """The names that a file can use: its bases' and its own."""
        document, lets = layer.document, dict(inherited)
        own = [Let(*let_heading(key), layer, key) for key in layer.spec.let]
        lets.update((let.name, let) for let in own)
        variables, functions = declared(lets)
        functions |= {name: (tuple(f.of.values()), "any") for name, f in layer.facts.items()}
        written, needs = {}, {}
        for let in own:
            given = let.parameters or ()
            if let.name in VARIABLES:
                document.fail(let.location, f"'{let.name}' is taken; rename it")
            try:
                names = parser((*VARIABLES, *variables, *given), tuple(functions.items()))
                tree = written[let.name] = names.parse(layer.spec.let[let.key])
            except ExpressionError as error:
                document.fail(let.location, str(error))
            called = {node.name for node in tree.walk() if node.kind == "call"}
            used = (free_names(tree) - set(given)).intersection(variables)
            needs[let.name] = sorted(used | (called & lets.keys()).difference(variables))
        try:
            order = [name for name in TopologicalSorter(needs).static_order() if name in written]
        except CycleError as error:
            cycle = error.args[1]
            cause = f"it is defined by itself: {' -> '.join(reversed(cycle))}"
            document.fail(lets[cycle[0]].location, cause)
        for name in order:
            let = lets[name]
            try:
                tree, uses = self.expand(written[name], lets, let.location, inside=let)
            except ExpressionError as error:
                document.fail(let.location, str(error))
            lets[name] = replace(let, tree=_from(tree, let.location), uses=uses)
        return lets

    def expand(
        self, tree: Node, lets: Mapping[str, Let], location: Location, inside: Let | None = None
    ) -> tuple[Node, tuple[Let, ...]]:
        """The tree with each `let` written out, and those it took. Raises `ExpressionError`."""
        used: dict[Let, None] = {}

        def renamed(variables: Collection[str]) -> dict[str, str]:
            # So that neither an argument nor a let's `args` is caught by another's loop.
            if inside:
                return {name: inside.own(name) for name in variables if name.isidentifier()}
            return {name: f"{name}@" if name in VARIABLES else name for name in variables}

        def visit(node: Node, bound: Mapping[str, str]) -> Node:
            if node.kind == "name" and node.name in bound:
                return Node("name", bound[node.name])
            if node.kind == "loop":
                own = renamed((node.name, node.second, node.value))
                inner = {**bound, **own}
                parts = (visit(c, bound if at < 2 else inner) for at, c in enumerate(node.children))
                name, second, value = (own.get(v, v) for v in (node.name, node.second, node.value))
                return Node("loop", name, tuple(parts), value, second)
            children = tuple(visit(child, bound) for child in node.children)
            let = lets.get(node.name)
            if let is None or node.kind != ("name" if let.parameters is None else "call"):
                return replace(node, children=children)
            used.update(dict.fromkeys((let, *let.uses)))
            given = zip(let.parameters or (), children, strict=True)
            filled = _filled(let.tree, {let.own(name): _from(arg, location) for name, arg in given})
            self._room -= _parts(filled)
            if self._room < 0:
                raise ExpressionError(
                    f"with each `let` written out, the policy has more than {_MAX_PARTS_IN_ALL:,}"
                    " parts; use them in fewer places"
                )
            return filled

        expanded = visit(tree, renamed(inside.parameters or ()) if inside else {})
        if used:
            _parts(expanded)
        self.used.update(let.name for let in used if not inside)
        return expanded, tuple(used)


def _from(node: Node, location: Location) -> Node:
    return node if node.origin else replace(node, origin=location)


def _filled(node: Node, arguments: Mapping[str, Node]) -> Node:
    if node.kind == "name":
        return arguments.get(node.name, node)
    return replace(node, children=tuple(_filled(child, arguments) for child in node.children))


def _parts(tree: Node) -> int:
    """How many nodes it has. It stops at a limit, since shared nodes may make it immense."""
    count, pending = 0, [(tree, 1)]
    while pending:
        node, depth = pending.pop()
        count += 1
        if count > _MAX_PARTS or depth > _MAX_DEPTH:
            raise ExpressionError(
                f"with each `let` written out, it has more than {_MAX_PARTS:,} parts or"
                f" {_MAX_DEPTH} levels; use each name fewer times, or split the rule"
            )
        pending += ((child, depth + 1) for child in node.children)
    return count
