"""A checked syntax tree as a Python closure that evaluates it in three-valued logic."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache, partial
from operator import itemgetter
from typing import Any, Protocol
from zlib import crc32

from episem_guard.data.values import with_leaves
from episem_guard.expression import numbers, operators
from episem_guard.expression.columns import FEW, column
from episem_guard.expression.flow import free_names
from episem_guard.expression.functions import FUNCTIONS, json_from_tool
from episem_guard.expression.kinds import TYPES, Maybe, mismatch
from episem_guard.expression.loops import Body, compile_loop, loop_of, map_of, one_by_one, spend
from episem_guard.expression.loops import Frame as Frame
from episem_guard.expression.loops import Program as Program
from episem_guard.expression.operators import as_doubt, settle
from episem_guard.expression.syntax import ExpressionError, Node
from episem_guard.expression.unknown import Need, Unknown, unknown_among

LOOK_UP = "@look_up"
"""The frame's function from a `Need` to the fact's value, or to an `Unknown`."""
SAID = "@said"
"""The frame's function from a text or an exact number to whether the user typed it.

It is also given a name for the place that asks, which is the same in every process.
"""
_TIME_EXAMPLES = {
    "duration": "hours, minutes or seconds, as in duration('24h')",
    "timestamp": "the time and its zone too, as in timestamp('2030-01-31T09:00:00Z')",
}
_SUBJECT_TYPES = {"string": str, "integer": int, "boolean": bool}
_QUICK = {*operators.OPERATORS, "size", "first", "last", "decimal", "double", "@apply"} - {"_+_"}
"""These do not go through a list, so they are not counted as steps of a loop."""
_NOT_FROM_TOOLS = frozenset({"args", "context", "history", "now"})


class Compiled(Protocol):
    @property
    def run(self) -> Program: ...


@dataclass(frozen=True)
class Names:
    """What the names in an expression stand for."""

    variables: frozenset[str]
    facts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    lets: Mapping[str, Compiled] = field(default_factory=dict)
    without_placeholders: Callable[[Any], Any] = lambda value: value
    """Blanks the policy's placeholders in what `json()` reads from a tool's text."""
    bound: Mapping[str, Program] = field(default_factory=dict)
    """The variables of the loops around the expression."""
    trusted: frozenset[str] = _NOT_FROM_TOOLS
    """The names that hold nothing that a tool said."""

    def binding(self, variables: Mapping[str, Program], origin: Node) -> "Names":
        given = variables.keys()
        trusted = self.trusted - given if self.is_from_tool(origin) else self.trusted.union(given)
        return replace(self, bound={**self.bound, **variables}, trusted=trusted)

    def is_from_tool(self, node: Node) -> bool:
        return not free_names(node) <= self.trusted or any(map(self.is_fact, node.walk()))

    def is_fact(self, node: Node) -> bool:
        return node.kind == "call" and node.name in self.facts


def compile_node(node: Node, names: Names) -> Program:
    program, used = _compile(node, names), {part.name for part in node.walk()}
    if "result" not in names.variables or "_/_" not in used or "decimal" in used:
        return program
    # A source that asks for no exactness divides a long number as it does any other double.
    return lambda frame: with_leaves(program(frame), numbers.quotient_as_double)


def _compile(node: Node, names: Names) -> Program:
    match node.kind:
        case "constant":
            return _constant(node.value)
        case "name":
            return _name(node.name, names)
        case "select":
            return _select(_compile(node.children[0], names), node.name)
        case "has":
            test = partial(operators.has, field=node.name)
            return _strict(test, [_compile(node.children[0], names)])
        case "list" | "map":
            return _collection(node, names)
        case "loop":
            return _loop(node, names)
    return _call(node, names)


def _constant(value: Any) -> Program:
    return lambda frame: value


def _select(of: Program, name: str) -> Program:
    def select(frame: Frame) -> Any:
        holder = of(frame)
        value = holder.get(name) if isinstance(holder, dict) else None
        return operators.select(holder, name) if value is None else value

    return select


def _name(name: str, names: Names) -> Program:
    if name in names.bound:
        return names.bound[name]
    if name in names.lets:
        lets = names.lets

        def once(frame: Frame) -> Any:
            if name not in frame:
                frame[name] = lets[name].run(frame)
            return frame[name]

        return once
    if name in names.variables:
        return itemgetter(name)
    if name not in TYPES:
        raise ExpressionError(f"'{name}' is not a value")
    return _constant(TYPES[name])


def _strict(apply: Callable[..., Any], operands: list[Program]) -> Program:
    """Evaluate every operand, so that one pass finds all that is missing."""
    if len(operands) == 2:
        first, second = operands

        def binary(frame: Frame) -> Any:
            left, right = first(frame), second(frame)
            if type(left) is Unknown or type(right) is Unknown:
                return unknown_among((left, right))
            return apply(left, right)

        return binary
    if len(operands) == 1:
        only = operands[0]
        return lambda frame: value if type(value := only(frame)) is Unknown else apply(value)

    def general(frame: Frame) -> Any:
        values = [operand(frame) for operand in operands]
        return unknown_among(values) or apply(*values)

    return general


def _call(node: Node, names: Names) -> Program:
    name = node.name
    operands = [_compile(child, names) for child in node.children]
    if name in ("_&&_", "_||_"):
        return _connective(operands[0], operands[1], decisive=name == "_||_")
    if name == "_?_:_":
        return partial(_choose, operands[0], operands[1], operands[2])
    if name in ("or", "orValue") and node.kind == "method":
        return partial(_or_else, operands[0], operands[1], name)
    if names.is_fact(node):
        return _fact(name, names.facts[name], operands)
    if name == "said":
        # The user's words are at hand where history is: in what a call is judged by.
        if "history" not in names.variables:
            raise ExpressionError("`said` cannot be used here; use it in a rule or under `confirm`")
        spelling = [(n.kind, n.name, n.value if n.kind == "constant" else 0) for n in node.walk()]
        return partial(_said, operands[0], f"{crc32(ascii(spelling).encode()):08x}")
    apply = _function(node, names)
    if name in _TIME_EXAMPLES and node.children[0].kind == "constant":
        value = apply(node.children[0].value)
        if type(value) is Unknown:
            raise ExpressionError(f"this is not a valid {name}; write {_TIME_EXAMPLES[name]}")
        return _constant(value)
    is_literal_pattern = (
        name in ("matches", "regex.extractAll") and node.children[-1].kind == "constant"
    )
    if is_literal_pattern and type(apply("", node.children[-1].value)) is Unknown:
        raise ExpressionError(
            "this is not a valid regular expression; write it in RE2's syntax, which has no"
            " look-ahead, look-behind or back-references"
            + ("" if name == "matches" else ", and give it at most one group")
        )
    if not names.bound or name in _QUICK:
        return _strict(apply, operands)
    return partial(_metered, _strict(apply, [partial(_metered, part) for part in operands]))


def _function(node: Node, names: Names) -> Callable[..., Any]:
    if node.name == "@apply":
        return partial(node.value)
    if node.name == "@in":
        return partial(operators.contains, is_literal=node.children[1].kind == "list")
    if node.name == "json" and names.is_from_tool(node):
        return partial(json_from_tool, names.without_placeholders)
    if node.name in ("int", "uint") and node.children[0].name == "double":
        return partial(numbers.unless_coarse, FUNCTIONS[node.name])
    if (apply := operators.OPERATORS.get(node.name) or FUNCTIONS.get(node.name)) is None:
        raise ExpressionError(f"the function {node.name} cannot be used here")
    return apply


def _said(operand: Program, place: str, frame: Frame) -> Any:
    value = operand(frame)
    if type(value) is not str:
        value = numbers.to_decimal(value, "said")
    if type(value) not in (str, Decimal):
        return mismatch("said", value)
    return frame[SAID](value, place)


def _metered(operand: Program, frame: Frame) -> Any:
    """Going through a whole list inside a loop is a nested loop too, though a quicker one."""
    value = spend(0, frame) or operand(frame)
    return (isinstance(value, list) and spend(len(value) // 8, frame)) or value


def _connective(first: Program, second: Program, *, decisive: bool) -> Program:
    def run(frame: Frame) -> Any:
        left = first(frame)
        if left is decisive:
            return left
        right = second(frame)
        return right if type(left) is type(right) is bool else settle((left, right), decisive)

    return run


def _choose(test: Program, if_true: Program, if_false: Program, frame: Frame) -> Any:
    condition = test(frame)
    if type(condition) is not bool:
        return as_doubt(condition)
    return if_true(frame) if condition else if_false(frame)


def _or_else(optional: Program, fallback: Program, name: str, frame: Frame) -> Any:
    maybe = optional(frame)
    if type(maybe) is not Maybe:
        return mismatch(name, maybe)
    if maybe.held is None:
        return fallback(frame)
    return maybe if name == "or" else maybe.held


def as_subject(fact: str, types: tuple[str, ...], values: list[Any]) -> Need | Unknown:
    for position, expected in enumerate(types):
        if type(value := values[position]) is _SUBJECT_TYPES[expected]:
            continue
        if expected != "integer" or (whole := numbers.whole(value)) is None:
            return unknown_among(values) or mismatch(f"{fact}({', '.join(types)})", *values)
        values[position] = whole
    return Need(fact, tuple(values))


def _fact(name: str, types: tuple[str, ...], operands: list[Program]) -> Program:
    if not operands:
        only = Need(name, ())
        return lambda frame: frame[LOOK_UP](only)

    def look_up(frame: Frame) -> Any:
        need = as_subject(name, types, [operand(frame) for operand in operands])
        return need if type(need) is Unknown else frame[LOOK_UP](need)

    return look_up


def _collection(node: Node, names: Names) -> Program:
    optional = node.value

    def present(values: tuple[Any, ...]) -> Iterator[tuple[int, Any]]:
        for position, value in enumerate(values):
            if position not in optional:
                yield position, value
            elif type(value) is not Maybe:
                yield position, mismatch("an optional entry", value)
            elif value.held is not None:
                yield position, value.held

    def build_list(*values: Any) -> Any:
        return [value for _, value in present(values)] if optional else list(values)

    def build_map(*parts: Any) -> Any:
        return map_of([(parts[2 * position], value) for position, value in present(parts[1::2])])

    operands = [_compile(child, names) for child in node.children]
    return _strict(build_list if node.kind == "list" else build_map, operands)


def _loop(node: Node, names: Names) -> Program:
    loop, slot = loop_of(node), object()
    if loop is None:
        return _bind(node, names)
    variables: dict[str, Program] = {node.name: itemgetter(slot)}
    if node.second:
        variables = {node.name: lambda f: f[slot][0], node.second: lambda f: f[slot][1]}
    compiled = partial(_compile, names=names.binding(variables, node.children[0]))

    def body(part: Node | None) -> Body | None:
        if part is None:
            return None
        in_turn = one_by_one(compiled(part), slot)
        # What asks for a fact, or loops again, for each item should stop at the one that decides.
        costly = (inner for inner in part.walk() if inner.kind == "loop" or names.is_fact(inner))
        if node.second or any(node.name in free_names(inner) for inner in costly):
            return in_turn
        at_once = cache(partial(column, part, node.name, slot, compiled))
        return lambda items, frame: (at_once() if len(items) > FEW else in_turn)(items, frame)

    over, test, value = _compile(node.children[0], names), body(loop.test), body(loop.value)
    return compile_loop(loop.yields, over, test, value, in_pairs=bool(node.second))


def _bind(node: Node, names: Names) -> Program:
    _, start, _, _, result = node.children
    slot, value = object(), _compile(start, names)
    body = _compile(result, names.binding({node.value: itemgetter(slot)}, start))

    def bind(frame: Frame) -> Any:
        frame[slot] = value(frame)
        return body(frame)

    return bind
