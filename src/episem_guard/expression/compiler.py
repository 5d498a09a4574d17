"""A checked syntax tree as a Python closure that evaluates it in three-valued logic."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from episem_guard.expression import operators
from episem_guard.expression.library import builtin_constant, library_function
from episem_guard.expression.operators import Maybe, as_doubt, elements, mismatch, settle
from episem_guard.expression.syntax import ExpressionError, Node
from episem_guard.expression.unknown import Need, Unknown, other_keys, unknown_among

MAX_STEPS = 1_000_000
LOOK_UP = "@look_up"
"""The frame's function from a `Need` to the fact's value, or to an `Unknown`."""
_STEPS = "@steps"
_TIME_EXAMPLES = {
    "duration": "hours, minutes or seconds, as in duration('24h')",
    "timestamp": "the time and its zone too, as in timestamp('2030-01-31T09:00:00Z')",
}
_SUBJECT_TYPES = {"string": str, "integer": int, "boolean": bool}

Frame = dict[Any, Any]
"""The variables of one evaluation. It also holds the values of `let` names once they are used."""
Program = Callable[[Frame], Any]


@dataclass(frozen=True)
class Names:
    """What the names in an expression stand for."""

    variables: frozenset[str]
    facts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    lets: Mapping[str, Program] = field(default_factory=dict)
    loop_variables: Mapping[str, object] = field(default_factory=dict)

    def binding(self, name: str) -> tuple["Names", object]:
        slot = object()
        return replace(self, loop_variables={**self.loop_variables, name: slot}), slot


def compile_node(node: Node, names: Names) -> Program:
    match node.kind:
        case "constant":
            return partial(_constant, node.value)
        case "name":
            return _name(node.name, names)
        case "select":
            holder, name, select = (
                compile_node(node.children[0], names),
                node.name,
                operators.select,
            )
            return lambda frame: select(holder(frame), name)
        case "has":
            test = partial(operators.has, field=node.name)
            return _strict(test, [compile_node(node.children[0], names)])
        case "list" | "map":
            return _collection(node, names)
        case "loop":
            return _loop(node, names)
    return _call(node, names)


def _constant(value: Any, frame: Frame) -> Any:
    return value


def _name(name: str, names: Names) -> Program:
    if name not in names.loop_variables and name in names.lets:
        lets = names.lets

        def once(frame: Frame) -> Any:
            if name not in frame:
                frame[name] = lets[name](frame)
            return frame[name]

        return once
    if name in names.loop_variables or name in names.variables:
        slot = names.loop_variables.get(name, name)
        return lambda frame: frame[slot]
    return partial(_constant, builtin_constant(name))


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
    operands = [compile_node(child, names) for child in node.children]
    if name in ("_&&_", "_||_"):
        return _connective(operands[0], operands[1], decisive=name == "_||_")
    if name == "_?_:_":
        return partial(_choose, operands[0], operands[1], operands[2])
    if name in ("or", "orValue") and node.kind == "method":
        return partial(_or_else, operands[0], operands[1], name)
    if name in names.facts and node.kind == "call":
        return _fact(name, names.facts[name], operands)
    if names.loop_variables and (name in ("@in", "_+_", "sum") or name not in operators.OPERATORS):
        operands = [partial(_metered, operand) for operand in operands]
    if name == "@in":
        is_literal = node.children[1].kind == "list"
        return _strict(partial(operators.contains, is_literal=is_literal), operands)
    apply = operators.OPERATORS.get(name) or library_function(
        name, len(operands), is_method=node.kind == "method"
    )
    if name in _TIME_EXAMPLES and node.children[0].kind == "constant":
        value = apply(node.children[0].value)
        if type(value) is Unknown:
            raise ExpressionError(f"this is not a valid {name}; write {_TIME_EXAMPLES[name]}")
        return partial(_constant, value)
    is_literal_pattern = name == "matches" and node.children[-1].kind == "constant"
    if is_literal_pattern and type(apply("", node.children[-1].value)) is Unknown:
        raise ExpressionError(
            "this is not a valid regular expression; write it in RE2's syntax, which has no"
            " look-ahead, look-behind or back-references"
        )
    return _strict(apply, operands)


def _metered(operand: Program, frame: Frame) -> Any:
    """Going through a whole list inside a loop is a nested loop too, though a quicker one."""
    value = operand(frame)
    return (isinstance(value, list) and _spend(len(value) // 8, frame)) or value


def _spend(steps: int, frame: Frame) -> Unknown | None:
    frame[_STEPS] = total = frame.get(_STEPS, 0) + steps
    return Unknown(f"its loops take more than {MAX_STEPS:,} steps") if total > MAX_STEPS else None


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
        return maybe if type(maybe) is Unknown else mismatch(name, maybe)
    if maybe.held is None:
        return fallback(frame)
    return maybe if name == "or" else maybe.held


def as_subject(fact: str, types: tuple[str, ...], values: list[Any]) -> Need | Unknown:
    for position, (value, expected) in enumerate(zip(values, types, strict=True)):
        if type(value) is _SUBJECT_TYPES[expected]:
            continue
        if expected != "integer" or type(value) is not float or not value.is_integer():
            return unknown_among(values) or mismatch(f"{fact}({', '.join(types)})", *values)
        values[position] = int(value)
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
        keys = parts[::2]
        if any(type(key) not in (str, int, bool) for key in keys) or len(set(keys)) < len(keys):
            return Unknown("a map's keys must be different strings, integers or booleans")
        return {keys[position]: value for position, value in present(parts[1::2])}

    operands = [compile_node(child, names) for child in node.children]
    return _strict(build_list if node.kind == "list" else build_map, operands)


def _loop(node: Node, names: Names) -> Program:
    source, start, _, step, result = node.children
    accumulator = Node("name", node.value)
    inner, item_slot = names.binding(node.name)
    entries = compile_node(source, names)
    # Only these macros write `@result`, so their shapes can be told apart by the step alone.
    if node.value == "@result" and step.name in ("_&&_", "_||_"):
        body, decisive = compile_node(step.children[1], inner), step.name == "_||_"
        return _over(entries, item_slot, body, lambda results: settle(results, decisive))
    if node.value == "@result" and result == accumulator:
        return _over(entries, item_slot, _appended(step, inner), _concatenate)
    if node.value == "@result":
        return _over(entries, item_slot, compile_node(step.children[0], inner), _exactly_one)
    # What remains is `cel.bind`, which names one value and loops over nothing.
    outer, slot = names.binding(node.value)
    value, body = compile_node(start, names), compile_node(result, outer)

    def bind(frame: Frame) -> Any:
        frame[slot] = value(frame)
        return body(frame)

    return bind


def _appended(step: Node, names: Names) -> Program:
    """The list that one step of `map` or `filter` adds to the result."""
    if step.name == "_+_":
        return compile_node(step.children[1], names)
    condition = compile_node(step.children[0], names)
    return partial(_choose, condition, _appended(step.children[1], names), partial(_constant, []))


def _concatenate(results: Iterator[Any]) -> Any:
    parts = list(results)
    return unknown_among(parts) or [value for part in parts for value in part]


def _exactly_one(results: Iterator[Any]) -> Any:
    tests = [result if type(result) is bool else as_doubt(result) for result in results]
    return unknown_among(tests) or tests.count(True) == 1


def _over(
    entries: Program, slot: object, body: Program, combine: Callable[[Iterator[Any]], Any]
) -> Program:
    def results(items: Any, frame: Frame) -> Iterator[Any]:
        for item in items:
            frame[slot] = item
            yield body(frame)
        if unseen := other_keys(items):
            yield unseen

    def run(frame: Frame) -> Any:
        holder = entries(frame)
        if isinstance(holder, list | dict) and (exhausted := _spend(len(holder), frame)):
            return exhausted
        items = elements(holder)
        return items if type(items) is Unknown else combine(results(items, frame))

    return run
