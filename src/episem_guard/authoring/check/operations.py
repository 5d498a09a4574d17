"""What can go wrong with one operator or function, given the shapes of its operands."""

from dataclasses import dataclass

from episem_guard.authoring.check.findings import Reporter
from episem_guard.authoring.check.shapes import Shape, common, list_of
from episem_guard.data.schemas import types_of
from episem_guard.data.spelling import hint
from episem_guard.expression.syntax import Node
from episem_guard.policy.document import Location

_NUMBERS = {"integer", "number"}
_ARITHMETIC = {"_+_", "_-_", "_*_", "_/_", "_%_"}
_COMPARISONS = {"_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_"}
_CONVERSIONS = {"int": "integer", "double": "number", "string": "string", "timestamp": "timestamp"}


@dataclass(frozen=True)
class Site:
    """The expression in which an operation stands."""

    reporter: Reporter
    location: Location

    def mismatch(self, cause: str, fix: str, code: str = "type-mismatch") -> None:
        self.reporter.error(self.location, code, f"{cause}, so the result is always unknown", fix)

    def expect_test(self, shape: Shape) -> None:
        if shape.kind not in (None, "boolean"):
            cause = f"{named(shape)} stands where true or false is needed"
            self.mismatch(cause, "Compare it with something.")

    def select(self, holder: Shape, name: str, *, is_presence_test: bool = False) -> Shape:
        if holder.kind not in (None, "object") and holder.origin != "reply":
            self.mismatch(f"{named(holder)} has no field '{name}'", "Use the value itself.")
        elif holder.parts is not None and name not in holder.parts:
            fields = ", ".join(holder.parts)
            self.mismatch(f"{holder.label} has no field '{name}'", f"Its fields are {fields}.")
        elif holder.lacks(name):
            self._undeclared(holder, name, is_presence_test)
        return holder.select(name)

    def _undeclared(self, holder: Shape, name: str, is_presence_test: bool) -> None:
        known = list(holder.declared["properties"])
        fix = hint(name, known) or f"It has: {', '.join(known) or 'none'}."
        if holder.origin == "arguments":
            cause = f"{holder.owner} takes no {holder.label}.{name}"
            self.reporter.error(self.location, "unknown-argument", cause, fix)
        elif holder.origin == "reply":
            cause = f"the return type of {holder.owner} has no {holder.label}.{name}"
            # `!has(result.next_cursr)` would take every first page for the whole list.
            if is_presence_test and self.location[-1] == "complete":
                cause += ", so `complete` cannot tell when a page is the last"
                self.reporter.error(self.location, "undeclared-field", cause, fix)
            else:
                self.reporter.advise(self.location, "undeclared-field", cause, fix)
        else:
            cause = f"'{name}' is not among the properties of {holder.label}"
            fix = hint(name, known) or "Declare it in the fact's schema, so its type is checked."
            self.reporter.advise(self.location, "undeclared-field", cause, fix)


def result_of(node: Node, operands: list[Shape], site: Site) -> Shape:
    name = node.name
    if name in _ARITHMETIC:
        return _arithmetic(name.strip("_"), operands[0], operands[1], site)
    if name in _COMPARISONS:
        _null_comparison(node, operands, site)
        _comparison(operands[0], operands[1], site, is_equality=name in ("_==_", "_!=_"))
        return Shape.of("boolean")
    if name == "@in":
        _membership(operands[0], operands[1], site)
        return Shape.of("boolean")
    if name in ("!_", "_&&_", "_||_"):
        for operand in operands:
            site.expect_test(operand)
        return Shape.of("boolean")
    if name == "_?_:_":
        site.expect_test(operands[0])
        return common(operands[1:])
    if name in ("_[_]", "_[?_]", "_?._"):
        key = operands[1].schema.get("const")
        found = site.select(operands[0], key) if isinstance(key, str) else operands[0].entry()
        return found if name == "_[_]" else Shape()
    if name in ("size", "sum"):
        return Shape.of("integer" if name == "size" else operands[0].entry().kind)
    return Shape.of(operands[0].kind if name == "-_" else _CONVERSIONS.get(name))


def named(shape: Shape) -> str:
    kind = {"number": "a double", "integer": "an integer", "array": "a list", "object": "an object"}
    described = kind.get(shape.kind or "", f"a {shape.kind}")
    if shape.label or "const" in shape.schema:
        return f"{shape.label or repr(shape.schema['const'])} ({described})"
    return described


def _arithmetic(symbol: str, left: Shape, right: Shape, site: Site) -> Shape:
    kinds = {left.kind, right.kind}
    if kinds == {"array"}:
        entries = common([left.entry(), right.entry()])
        return list_of(entries, left)
    if kinds == _NUMBERS:
        whole = left if left.kind == "integer" else right
        value = whole.schema.get("const")
        if value != 0:
            fix = f"double({whole.label or '...'})" if value is None else f"{value}.0"
            cause = f"{symbol} mixes {named(left)} and {named(right)}"
            site.mismatch(
                cause,
                f"Make both doubles: write {fix}. For money, use decimal().",
                "mixed-arithmetic",
            )
        return Shape.of("number")
    if len(kinds) == 2 and None not in kinds and kinds & _NUMBERS:
        cause = f"{symbol} is applied to {named(left)} and {named(right)}"
        site.mismatch(cause, "Convert one side, with double(), int() or string().")
    return common([left, right]) if kinds <= {*_NUMBERS, "string"} else Shape()


def _null_comparison(node: Node, operands: list[Shape], site: Site) -> None:
    if any(side.origin == "fact" and "null" in types_of(side.schema) for side in operands):
        return
    if Node("constant") in node.children and any(c.kind == "select" for c in node.children):
        site.reporter.advise(
            site.location,
            "null-comparison",
            "a null field counts as absent, so comparing it with null gives unknown, never a match",
            "Use has(...) on `args`, and in `when` or `complete`. For a fact, let the field's"
            ' schema admit "null".',
        )


def _comparison(left: Shape, right: Shape, site: Site, *, is_equality: bool) -> None:
    kinds = {left.kind, right.kind}
    if len(kinds) == 2 and None not in kinds and kinds not in (_NUMBERS, {"string", "timestamp"}):
        cause = f"{named(left)} is compared with {named(right)}"
        site.mismatch(cause, "Give both sides one type: correct the schema, or convert one side.")
    elif is_equality:
        _choices(left, right, site)
        _choices(right, left, site)


def _choices(typed: Shape, literal: Shape, site: Site) -> None:
    allowed = typed.declared.get("enum")
    if not allowed or literal.origin is not None:
        return
    for value in [literal.schema.get("const"), *literal.schema.get("examples", ())]:
        if isinstance(value, str) and value not in allowed:
            names = [str(choice) for choice in allowed]
            fix = hint(value, names) or f"Its values are: {', '.join(names)}."
            cause = f"{typed.label} is never '{value}'"
            site.reporter.error(site.location, "impossible-value", cause, fix)


def _membership(item: Shape, holder: Shape, site: Site) -> None:
    if holder.kind == "array":
        _comparison(item, holder.entry(), site, is_equality=True)
    elif holder.kind not in (None, "object"):
        site.mismatch(f"`in` is applied to {named(holder)}", "For text, use contains().")
