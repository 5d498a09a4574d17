"""Compiles the expressions of one part of a policy, reporting mistakes by line."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from episem_guard.data.placeholders import Placeholders
from episem_guard.data.schemas import types_of
from episem_guard.expression.compiler import Names, Program, compile_node
from episem_guard.expression.flow import Flow, fields_read
from episem_guard.expression.syntax import ExpressionError, Node, Parser
from episem_guard.policy.document import Document, Location
from episem_guard.policy.model import Expression, Fact
from episem_guard.policy.spec import DEFAULT_PLACEHOLDERS

EVERYWHERE = ("context", "now")
_PRESENCE_TESTS = frozenset({"_?._", "_[?_]", "optional.of", "optional.ofNonZeroValue"})
_OPTIONAL_METHODS = frozenset({"first", "last"})
_Signatures = tuple[tuple[str, tuple[tuple[str, ...], str]], ...]


@lru_cache(maxsize=128)
def _parser(variables: tuple[str, ...], facts: _Signatures) -> Parser:
    return Parser(variables, dict(facts))


def _result_type(fact: Fact) -> str:
    schema = fact.spec.value_schema
    types = types_of(schema)
    # A string with a format may be compared with a timestamp.
    return types.pop() if len(types) == 1 and "format" not in schema else "any"


class Namespace:
    """The variables, facts and `let` names that some expressions can use."""

    def __init__(
        self,
        document: Document,
        variables: Iterable[str],
        facts: Iterable[Fact] = (),
        lets: Iterable[str] = (),
    ) -> None:
        self._document = document
        given = (*variables, *EVERYWHERE)
        signatures = tuple((f.name, (tuple(f.spec.of.values()), _result_type(f))) for f in facts)
        self._parser = _parser((*given, *lets), signatures)
        self.lets: dict[str, Expression] = {}
        listed = document.data.get("placeholders", DEFAULT_PLACEHOLDERS)
        self.names = Names(
            frozenset(given),
            {name: signature[0] for name, signature in signatures},
            self.lets,
            without_placeholders=Placeholders(listed).replaced,
        )

    def parse(self, text: str, location: Location) -> Node:
        try:
            return self._parser.parse(text)
        except ExpressionError as error:
            self._document.fail(location, str(error))

    def compile(self, text: str, location: Location) -> Expression:
        tree = self.parse(text, location)
        return Expression(text, location, tree, self.program(tree, location), self.names)

    def program(self, tree: Node, location: Location) -> Program:
        try:
            return compile_node(tree, self.names)
        except ExpressionError as error:
            self._document.fail(location, str(error))

    def optional(self, text: str | None, location: Location) -> Expression | None:
        return None if text is None else self.compile(text, location)

    def each(self, texts: Mapping[str, str], location: Location) -> dict[str, Expression]:
        return {name: self.compile(text, (*location, name)) for name, text in texts.items()}


def refuse_presence_tests(document: Document, expression: Expression, flow: Flow, on: str) -> None:
    for node, reached in flow.consumers(expression.tree):
        is_optional = node.name in (_OPTIONAL_METHODS if node.kind == "method" else _PRESENCE_TESTS)
        if (node.kind == "has" or is_optional) and reached[0]:
            document.fail(
                expression.location,
                f"`has` and optionals are not allowed {on}: they would read silence as permission."
                " Read the field directly; when it is absent the guard treats it as unknown",
            )


def check_error_fields(document: Document, expression: Expression | None) -> None:
    fields = fields_read(expression.tree, "error") if expression else None
    if expression and (unknown := sorted((fields or set()) - {"type", "message"})):
        cause = f"`error` has no field '{unknown[0]}'; it has `type` and `message`"
        document.fail(expression.location, cause)
