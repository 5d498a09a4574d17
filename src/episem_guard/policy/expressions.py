"""Compiles the expressions of one part of a policy, reporting mistakes by line."""

from collections.abc import Iterable, Mapping

from episem_guard.data.placeholders import Placeholders
from episem_guard.data.schemas import types_of
from episem_guard.data.spelling import hint
from episem_guard.expression.compiler import Names, Program, compile_node
from episem_guard.expression.flow import Flow, fields_read, free_names
from episem_guard.expression.syntax import ExpressionError, Node, parser
from episem_guard.policy.compose import Composition, WrittenAt
from episem_guard.policy.document import Location
from episem_guard.policy.lets import VARIABLES, Let, declared
from episem_guard.policy.model import Expression, Fact

EVERYWHERE = ("context", "now")
_PRESENCE_TESTS = frozenset({"_?._", "_[?_]", "optional.of", "optional.ofNonZeroValue"})
_OPTIONAL_METHODS = frozenset({"first", "last"})


def _result_type(fact: Fact) -> str:
    schema = fact.spec.value_schema
    types = types_of(schema)
    # A string with a format may be compared with a timestamp.
    return types.pop() if len(types) == 1 and "format" not in schema else "any"


class Namespace:
    """The variables, facts and `let` names that some expressions can use.

    Of these, an expression sees only those that its own file knows.
    """

    def __init__(
        self,
        document: Composition,
        variables: Iterable[str],
        facts: Iterable[Fact] = (),
        lets: Iterable[str] = (),
    ) -> None:
        self._document, self._variables = document, (*variables, *EVERYWHERE)
        self._facts = {f.name: (tuple(f.spec.of.values()), _result_type(f)) for f in facts}
        self._let_names = tuple(lets)
        self.lets: dict[str, Expression] = {}

    def parse(self, text: str, location: Location) -> Node:
        return self._parse(text, location)[0]

    def compile(self, text: str, location: Location) -> Expression:
        tree, used = self._parse(text, location)
        text = "\nwhere ".join([text, *(let.definition for let in used)])
        return Expression(text, location, tree, self.program(tree, location), self._names(location))

    def program(self, tree: Node, location: Location) -> Program:
        try:
            return compile_node(tree, self._names(location))
        except ExpressionError as error:
            self._document.fail(location, str(error))

    def _names(self, location: Location) -> Names:
        listed = self._document.origin(location).layer.placeholders
        return Names(
            frozenset(self._variables),
            {name: signature[0] for name, signature in self._facts.items()},
            self.lets,
            without_placeholders=Placeholders(listed).replaced,
        )

    def _parse(self, text: str, location: Location) -> tuple[Node, tuple[Let, ...]]:
        document, origin = self._document, self._document.origin(location)
        shared = document.lets[origin.layer]
        own = [name for name in self._let_names if self._sees(origin, location, name)]
        variables = (*self._variables, *own)
        lets = {
            name: let
            for name, let in shared.items()
            if let.parameters is not None or name not in variables
        }
        facts = {name: self._facts[name] for name in origin.layer.facts if name in self._facts}
        names, functions = declared(lets)
        try:
            tree = parser((*variables, *names), (*facts.items(), *functions.items())).parse(text)
            tree, used = document.expander.expand(tree, lets, location) if lets else (tree, ())
        except ExpressionError as error:
            document.fail(location, str(error))
        for let in used:
            self._require_usable(let, location)
        if len(facts) < len(self._facts):
            refuse_hiding(document, tree, origin)
        return tree, used

    def _sees(self, origin: WrittenAt, location: Location, name: str) -> bool:
        """Whether an expression means a commit's `let` by this name, and not the file's."""
        made = self._document.origin((*location[:2], "let", name))
        shared = self._document.lets[origin.layer].get(name)
        if made.layer not in origin.layer.lineage or shared is None:
            return made.layer in origin.layer.lineage
        is_further_in = origin.is_for_every_commit and not made.is_for_every_commit
        return shared.layer in made.layer.lineage and not is_further_in

    def _require_usable(self, let: Let, location: Location) -> None:
        subject = self._document.spec.facts[str(location[1])].of if location[0] == "facts" else ()
        given = [name for name in self._variables if name not in subject]
        lacking = [f"`{name}`" for name in sorted(let.variables.difference(given))]
        lacking += [f"the fact '{name}'" for name in sorted(let.facts - self._facts.keys())]
        if lacking:
            cause = f"'{let.name}' reads {lacking[0]}, which cannot be used here"
            self._document.fail(location, f"{cause}; use only: {', '.join([*given, *self._facts])}")

    def optional(self, text: str | None, location: Location) -> Expression | None:
        return None if text is None else self.compile(text, location)

    def each(self, texts: Mapping[str, str], location: Location) -> dict[str, Expression]:
        return {name: self.compile(text, (*location, name)) for name, text in texts.items()}


def check_let(document: Composition, let: Let, facts: Mapping[str, Fact]) -> None:
    """Compile a file's `let` by itself, so that a mistake is reported where it was written."""
    refuse_hiding(document, let.tree, document.origin(let.location))
    variables = (*VARIABLES, *map(let.own, let.parameters or ()))
    Namespace(document, variables, facts.values()).program(let.tree, let.location)
    refuse_unknown_history(document, let.tree, let.location)


def refuse_hiding(document: Composition, tree: Node, origin: WrittenAt) -> None:
    for name in (node.name for node in tree.walk() if node.kind == "call"):
        if name in document.spec.facts and name not in origin.layer.facts:
            cause = f"this would hide the function '{name}', which {origin} uses; rename the fact"
            document.fail(("facts", name), cause)


def refuse_unknown_history(document: Composition, tree: Node, location: Location) -> None:
    layer = document.origin(location).layer
    known = layer.commits | layer.reads
    for name in sorted((fields_read(tree, "history") or set()) - known):
        cause = f"history.{name}: '{name}' is not a commit or a read.{hint(name, sorted(known))}"
        document.fail(location, cause)


def with_lets(tree: Node, lets: Mapping[str, Node]) -> Node:
    """An expression and those of a commit's `let` names that it leads to, as one list."""
    trees, free = [tree], free_names(tree)
    # A `let` stands after those that it uses.
    for name in reversed(list(lets)):
        if name in free:
            trees.append(lets[name])
            free |= free_names(lets[name])
    return Node("list", children=tuple(trees))


def written_at(node: Node, expression: Expression) -> Location:
    """Where a part of an expression was written: there, or in a `let` that it uses."""
    pending = [(expression.tree, expression.location)]
    for part, location in pending:
        if part is node:
            return part.origin or location
        pending += ((child, part.origin or location) for child in part.children)
    return expression.location


def refuse_presence_tests(
    document: Composition, expression: Expression, flow: Flow, on: str
) -> None:
    for node, reached in flow.consumers(expression.tree):
        is_optional = node.name in (_OPTIONAL_METHODS if node.kind == "method" else _PRESENCE_TESTS)
        if (node.kind == "has" or is_optional) and reached[0]:
            document.fail(
                written_at(node, expression),
                f"`has` and optionals are not allowed {on}: they would read silence as permission."
                " Read the field directly; when it is absent the guard treats it as unknown",
            )


def check_error_fields(document: Composition, expression: Expression | None) -> None:
    fields = fields_read(expression.tree, "error") if expression else None
    if expression and (unknown := sorted((fields or set()) - {"type", "message"})):
        cause = f"`error` has no field '{unknown[0]}'; it has `type` and `message`"
        document.fail(expression.location, cause)
