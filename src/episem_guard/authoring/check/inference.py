"""Follows the schemas' types through an expression, and reports what cannot work."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from episem_guard.authoring.check.findings import Reporter
from episem_guard.authoring.check.operations import Site, result_of
from episem_guard.authoring.check.shapes import Shape, common, is_whole_text, list_of
from episem_guard.authoring.check.texts import check_text_use, rewritten
from episem_guard.expression.loops import loop_of
from episem_guard.expression.syntax import Node
from episem_guard.policy.model import Expression, Fact

_CONSTANTS = {bool: "boolean", int: "integer", float: "number", str: "string"}
_CHOICES = ("_||_", "_?_:_", "!_")
_PARTS = ("partial-collection", "partial-text")
_Bound = Mapping[str, Shape]


@dataclass
class Inference:
    """For the expressions that share some variables.

    `sign` is 1 where being true favours the commit, -1 where being false does, else 0.
    """

    reporter: Reporter
    variables: Mapping[str, Shape]
    facts: Mapping[str, Fact] = field(default_factory=dict)
    lets: Mapping[str, Expression] = field(default_factory=dict)
    _known: dict[tuple[Expression, int], Shape] = field(default_factory=dict)

    def shape(self, expression: Expression, sign: int = 0) -> Shape:
        if (expression, sign) not in self._known:
            is_rule = expression.location[-2] == "rules"
            has_choice = any(node.name in _CHOICES for node in expression.tree.walk())
            site = Site(self.reporter, expression.location, is_rule and not has_choice)
            self._known[expression, sign] = self._visit(expression.tree, site, {}, sign)
        return self._known[expression, sign]

    def condition(self, expression: Expression, sign: int = 1) -> None:
        Site(self.reporter, expression.location).expect_test(self.shape(expression, sign))

    def message(self, expression: Expression) -> None:
        """It decides nothing, so part of a collection or of a text will do."""
        quiet = replace(self, reporter=replace(self.reporter, skipped=_PARTS), _known={})
        if quiet.shape(expression).kind not in (None, "string"):
            Site(self.reporter, expression.location).mismatch(
                "a message must be text", "Write it as \"'At most %s.'.format([limit()])\"."
            )

    def _visit(self, node: Node, site: Site, bound: _Bound, sign: int) -> Shape:
        if node.kind == "constant":
            return Shape({"type": _CONSTANTS.get(type(node.value), []), "const": node.value})
        if node.kind == "name":
            if node.name in self.lets and node.name not in bound:
                return self.shape(self.lets[node.name], sign)
            return bound.get(node.name) or self.variables.get(node.name, Shape())
        if node.kind == "loop":
            return self._loop(node, site, bound, sign)
        signs = {"!_": [-sign], "_&&_": [sign, sign], "_||_": [sign, sign]}
        signs["_?_:_"] = [0, sign, sign]
        given = signs.get(node.name, [0] * len(node.children))
        operands = [
            self._visit(child, site, bound, child_sign)
            for child, child_sign in zip(node.children, given, strict=True)
        ]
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
        check_text_use(node, operands, site, sign)
        return rewritten(node, operands) or result_of(node, operands, site, sign)

    def _fact(self, fact: Fact, operands: list[Shape], site: Site) -> Shape:
        for (parameter, expected), given in zip(fact.spec.of.items(), operands, strict=True):
            if given.kind not in (None, expected) and (given.kind, expected) != _WHOLE_DOUBLE:
                site.mismatch(
                    f"{fact.name} takes {parameter} as {expected}, and is given {given.kind}",
                    "Change the type under the fact's `of`, or convert with string() or int().",
                )
        schema = fact.spec.value_schema
        label = f"{fact.name}({', '.join(fact.parameters)})"
        is_whole = fact.is_list or schema.get("x-complete") is True
        is_vouched_for = all(s.complete or s.user for s in fact.sources) or is_whole_text(schema)
        shape = Shape(schema, "fact", fact.name, label, not is_whole, not is_vouched_for)
        return replace(shape, may_be_decimal=fact.is_exact)

    def _loop(self, node: Node, site: Site, bound: _Bound, sign: int) -> Shape:
        over, start, *_, result = node.children
        loop = loop_of(node)
        if loop is None:
            named = self._visit(start, site, bound, 0)
            return self._visit(result, site, {**bound, node.value: named}, sign)
        source = self._visit(over, site, bound, 0)
        if node.second:
            key = Shape.of({"array": "integer", "object": "string"}.get(source.kind or ""))
            inner = {**bound, node.name: key, node.second: source.entry()}
        else:
            inner = {**bound, node.name: Shape() if source.kind == "object" else source.entry()}
        if loop.test is not None:
            is_quantifier = loop.yields in ("all", "exists")
            site.expect_test(self._visit(loop.test, site, inner, sign if is_quantifier else 0))
        if loop.value is not None:
            entry = self._visit(loop.value, site, inner, 0)
            made = list_of(entry, source)
            return made if loop.yields == "list" else replace(made, schema={}, entries=None)
        use, settled_by_part = _QUANTIFIERS[loop.yields]
        if sign != settled_by_part:
            site.relies_on_all_of(source, use)
        return Shape.of("boolean")


_WHOLE_DOUBLE = ("number", "integer")
_QUANTIFIERS = {
    "all": ("`all`", -1),
    "exists": ("a false `exists`", 1),
    "one": ("`exists_one`", None),
}
"""How each is named, and the sign under which part of a collection is enough to favour a call."""
