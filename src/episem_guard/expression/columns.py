"""A loop's body, evaluated for all items at once. It gives what `one_by_one` would, sooner.

A budget reads thousands of earlier calls for every commit. So what does not depend on the item is
evaluated once, and fields and plain comparisons are left to Python's built-in functions.
"""

from collections.abc import Callable
from itertools import repeat
from operator import itemgetter
from typing import Any

from episem_guard.expression.flow import free_names
from episem_guard.expression.loops import Frame, Program, one_by_one
from episem_guard.expression.operators import (
    OPERATORS,
    TESTS,
    compare_plainly,
    holds_null,
    negate,
    select,
    settle,
)
from episem_guard.expression.syntax import Node
from episem_guard.expression.unknown import Unknown, unknown_among

FEW = 16
"""Up to this many items, one at a time is as quick."""

Column = Callable[[list[Any], Frame], list[Any]]


def column(node: Node, variable: str, slot: object, compiled: Callable[[Node], Program]) -> Column:
    """`compiled` makes a program of a node, which finds the loop's `variable` in `slot`."""

    def part(child: Node) -> Column:
        return column(child, variable, slot, compiled)

    if variable not in free_names(node):
        fixed = compiled(node)
        return lambda items, frame: [fixed(frame)] * len(items) if items else []
    if node.kind == "name":
        return lambda items, frame: items
    if node.kind == "select":
        path: list[str] = []
        while node.kind == "select":
            path.insert(0, node.name)
            node = node.children[0]
        return _fields(part(node), path)
    if node.name == "!_":
        tests = part(node.children[0])
        return lambda items, frame: list(map(negate, tests(items, frame)))
    if node.name in ("_&&_", "_||_"):
        return _connective(*map(part, node.children), decisive=node.name == "_||_")
    if node.name in TESTS:
        varies = [variable in free_names(child) for child in node.children]
        fixed_side = None if all(varies) else varies.index(False)
        return _comparison(node.name, list(map(part, node.children)), fixed_side)
    each = one_by_one(compiled(node), slot)
    return lambda items, frame: list(each(items, frame))


def _fields(holders: Column, path: list[str]) -> Column:
    getters = list(map(itemgetter, path))

    def run(items: list[Any], frame: Frame) -> list[Any]:
        values = holders(items, frame)
        found: Any = values
        for getter in getters:
            found = map(getter, found)
        try:
            if not holds_null(fields := list(found)):
                return fields
        except (KeyError, TypeError):
            pass
        for field in path:
            values = list(map(select, values, repeat(field)))
        return values

    return run


def _connective(first: Column, second: Column, *, decisive: bool) -> Column:
    def run(items: list[Any], frame: Frame) -> list[Any]:
        results = list(first(items, frame))
        undecided = [at for at, result in enumerate(results) if result is not decisive]
        for at, right in zip(
            undecided, second([items[at] for at in undecided], frame), strict=True
        ):
            left = results[at]
            is_known = type(left) is type(right) is bool
            results[at] = right if is_known else settle((left, right), decisive)
        return results

    return run


def _comparison(name: str, sides: list[Column], fixed_side: int | None) -> Column:
    apply, is_equality = OPERATORS[name], name in ("_==_", "_!=_")

    def careful(left: Any, right: Any) -> Any:
        if type(left) is Unknown or type(right) is Unknown:
            return unknown_among((left, right))
        return apply(left, right)

    def run(items: list[Any], frame: Frame) -> list[Any]:
        values = [side(items, frame) for side in sides]
        is_plain = (
            items
            and fixed_side is not None
            and compare_plainly(values[1 - fixed_side], values[fixed_side][0], is_equality)
        )
        return list(map(TESTS[name] if is_plain else careful, *values))

    return run
