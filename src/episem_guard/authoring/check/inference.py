"""Follows the schemas' types through an expression, and reports what cannot work."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from episem_guard.authoring.check.findings import Reporter
from episem_guard.authoring.check.function_shapes import check_host_use, own_function
from episem_guard.authoring.check.operations import Site, result_of
from episem_guard.authoring.check.shapes import Shape, common, list_of
from episem_guard.authoring.check.text_traps import check_text_use, rewritten
from episem_guard.expression.loops import loop_of
from episem_guard.expression.syntax import Node
from episem_guard.policy.model import Expression, Fact

_CONSTANTS = {bool: "boolean", int: "integer", float: "number", str: "string"}
_Variables = Mapping[str, Shape]


@dataclass
class Inference:
    """For the expressions that share some variables."""

    reporter: Reporter
    variables: Mapping[str, Shape]
    facts: Mapping[str, Fact] = field(default_factory=dict)
    lets: Mapping[str, Expression] = field(default_factory=dict)
    _known: dict[Expression, Shape] = field(default_factory=dict)

    def shape(self, expression: Expression) -> Shape:
        if expression not in self._known:
            site = Site(self.reporter, expression.location)
            self._known[expression] = self._visit(expression.tree, site, {})
        return self._known[expression]

    def condition(self, expression: Expression) -> None:
        Site(self.reporter, expression.location).expect_test(self.shape(expression))

    def message(self, expression: Expression) -> None:
        if self.shape(expression).kind not in (None, "string"):
            Site(self.reporter, expression.location).mismatch(
                "a message must be text", "Write it as \"'At most %s.'.format([limit()])\"."
            )

    def _visit(self, node: Node, site: Site, bound: _Variables) -> Shape:
        if node.origin:
            site = replace(site, location=node.origin)
        if node.kind == "constant":
            return Shape({"type": _CONSTANTS.get(type(node.value), []), "const": node.value})
        if node.kind == "name":
            if node.name in self.lets and node.name not in bound:
                return self.shape(self.lets[node.name])
            return bound.get(node.name) or self.variables.get(node.name, Shape())
        if node.kind == "loop":
            return self._loop(node, site, bound)
        operands = [self._visit(child, site, bound) for child in node.children]
        if node.kind in ("select", "has"):
            selected = site.select(operands[0], node.name, is_presence_test=node.kind == "has")
            return selected if node.kind == "select" else Shape.of("boolean")
        if node.kind == "list":
            for entry in operands:
                if "const" not in entry.schema:
                    return list_of(common(operands))
            choices = [entry.schema["const"] for entry in operands]
            return list_of(Shape({**common(operands).schema, "examples": choices}))
        if node.kind == "map":
            return Shape({"type": "object", "additionalProperties": common(operands[1::2]).schema})
        if node.kind == "call" and node.name in self.facts:
            return self._fact(self.facts[node.name], operands, site)
        check_text_use(node, operands, site)
        check_host_use(node, operands, site)
        known = own_function(node, operands, site) or rewritten(node, operands)
        return known or result_of(node, operands, site)

    def _fact(self, fact: Fact, operands: list[Shape], site: Site) -> Shape:
        for (parameter, expected), given in zip(fact.spec.of.items(), operands, strict=True):
            if given.kind not in (None, expected) and (given.kind, expected) != _WHOLE_DOUBLE:
                site.mismatch(
                    f"{fact.name} takes {parameter} as {expected}, and is given {given.kind}",
                    "Change the type under the fact's `of`, or convert with string() or int().",
                )
        schema = fact.spec.value_schema
        label = f"{fact.name}({', '.join(fact.parameters)})"
        return Shape(schema, "fact", fact.name, label, may_be_decimal=fact.is_exact)

    def _loop(self, node: Node, site: Site, bound: _Variables) -> Shape:
        over, start, *_, result = node.children
        loop = loop_of(node)
        if loop is None:
            named = self._visit(start, site, bound)
            return self._visit(result, site, {**bound, node.value: named})
        source = self._visit(over, site, bound)
        if node.second:
            key = Shape.of({"array": "integer", "object": "string"}.get(source.kind or ""))
            inner = {**bound, node.name: key, node.second: source.entry()}
        else:
            inner = {**bound, node.name: Shape() if source.kind == "object" else source.entry()}
        if loop.test is not None:
            site.expect_test(self._visit(loop.test, site, inner))
        if loop.value is not None:
            entry = self._visit(loop.value, site, inner)
            made = list_of(entry, source)
            return made if loop.yields == "list" else replace(made, schema={}, entries=None)
        return Shape.of("boolean")


_WHOLE_DOUBLE = ("number", "integer")
