"""CEL's loop macros: what each was written as, and how its results are put together."""

from collections.abc import Callable, Iterable
from itertools import chain, compress
from typing import Any, Literal, NamedTuple

from episem_guard.expression.kinds import MapWithNulls, Uint, mismatch
from episem_guard.expression.operators import as_doubt, elements, index, settle
from episem_guard.expression.syntax import Node
from episem_guard.expression.unknown import Unknown, other_keys, unknown_among

MAX_STEPS = 1_000_000
_STEPS = "@steps"

Frame = dict[Any, Any]
"""The variables of one evaluation. It also holds the values of `let` names once they are used."""
Program = Callable[[Frame], Any]
Body = Callable[[list[Any], Frame], Iterable[Any]]
"""Gives the value of a part of a loop for each of some items."""
Yields = Literal["all", "exists", "one", "list", "map", "entries"]


class Loop(NamedTuple):
    """`all`, `exists` and `one` have only a `test`. The others have a `value`, and may have both.

    For `map`, the value is stored under the first variable. For `entries` it is a map to merge.
    """

    yields: Yields
    test: Node | None
    value: Node | None


def loop_of(node: Node) -> Loop | None:
    """Undoes a macro's expansion. None for `cel.bind`, which names a value and does not loop."""
    # Only the macros write `@result`, so their shapes can be told apart by the step alone.
    if node.value != "@result":
        return None
    step, result = node.children[3:]
    if step.name in ("_&&_", "_||_"):
        return Loop("all" if step.name == "_&&_" else "exists", step.children[1], None)
    test, step = step.children[:2] if step.name == "_?_:_" else (None, step)
    if result.kind != "name":
        return Loop("one", test, None)
    if step.name == "_+_":
        return Loop("list", test, step.children[1].children[0])
    return Loop("map" if len(step.children) == 3 else "entries", test, step.children[-1])


def spend(steps: int, frame: Frame) -> Unknown | None:
    frame[_STEPS] = total = frame.get(_STEPS, 0) + steps
    return Unknown(f"its loops take more than {MAX_STEPS:,} steps") if total > MAX_STEPS else None


def one_by_one(program: Program, slot: object) -> Body:
    """Lazy, so that `all` and `exists` stop at the item that decides."""

    def results(items: list[Any], frame: Frame) -> Iterable[Any]:
        for frame[slot] in items:
            yield program(frame)

    return results


def compile_loop(
    yields: Yields, over: Program, test: Body | None, value: Body | None, *, in_pairs: bool
) -> Program:
    """With `in_pairs`, each item is an index or key with its value."""

    def run(frame: Frame) -> Any:
        holder = over(frame)
        if not isinstance(holder, (list, dict)):
            return mismatch("a loop", holder)
        if exhausted := spend(len(holder), frame):
            return exhausted
        if not holder and type(holder) is list and yields in ("all", "exists", "list"):
            return [] if yields == "list" else yields == "all"
        items = _items(holder, in_pairs)
        doubts = [unseen] if (unseen := other_keys(holder)) else []
        if test and yields in ("all", "exists"):
            return settle(chain(test(items, frame), doubts), yields == "exists")
        if test:
            tests = list(test(items, frame))
            if not {bool}.issuperset(map(type, tests)):
                doubts += [as_doubt(result) for result in tests if type(result) is not bool]
                tests = [result is True for result in tests]
            items = list(compress(items, tests))
        if value is None:
            return unknown_among(doubts) or len(items) == 1
        values = list(value(items, frame))
        if doubts or Unknown in set(map(type, values)):
            return unknown_among(values + doubts)
        return values if yields == "list" else _as_map(yields, items, values)

    return run


def _items(holder: list[Any] | dict[Any, Any], in_pairs: bool) -> list[Any]:
    if isinstance(holder, list):
        return list(enumerate(elements(holder))) if in_pairs else elements(holder)
    return [(key, index(holder, key)) for key in holder] if in_pairs else list(holder)


def _as_map(yields: Yields, pairs: list[Any], values: list[Any]) -> Any:
    if yields == "map":
        return map_of([(key, value) for (key, _), value in zip(pairs, values, strict=True)])
    doubts = (
        other_keys(part) if isinstance(part, dict) else mismatch("transformMapEntry", part)
        for part in values
    )
    if unknown := unknown_among(doubts):
        return unknown
    entries = [(key, index(part, key)) for part in values for key in part]
    return unknown_among(value for _, value in entries) or map_of(entries)


def map_of(entries: list[tuple[Any, Any]]) -> Any:
    if all(type(key) in (str, int, Uint, bool) for key, _ in entries):
        built = dict(entries)
        if len(built) == len(entries):
            return MapWithNulls(built) if None in built.values() else built
    return Unknown("a map's keys must be different strings, integers or booleans")
