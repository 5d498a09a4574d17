"""CEL's operators on known operands, without the cases in which CEL reads a mistake as true.

Stock CEL finds `null != 'frozen'`, `'true' != true` and `!(NaN > 5)` true. Here they are unknown.
"""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import MAX_PREC, Decimal, localcontext
from fractions import Fraction
from typing import Any

from episem_guard.data.values import MAX_TEXT, Hidden, Unusable
from episem_guard.expression import texts
from episem_guard.expression.unknown import (
    IN_REPLY,
    Items,
    Record,
    Unknown,
    absent,
    other_keys,
    unknown_among,
)


@dataclass(frozen=True, slots=True)
class Maybe:
    """CEL's optional value. Null is the empty one."""

    held: Any = None


_TYPE_NAMES: dict[type, str] = {
    bool: "bool",
    int: "int",
    float: "double",
    str: "string",
    bytes: "bytes",
    list: "list",
    Items: "list",
    dict: "map",
    Record: "map",
    datetime: "timestamp",
    timedelta: "duration",
    type(None): "null",
    Maybe: "optional",
    Hidden: "a secret",
    Unusable: "a value that is not finite or not JSON",
}
_NUMBERS = frozenset({int, float})
_ORDERED = frozenset({int, float, str, bool, bytes, datetime, timedelta})


def mismatch(operation: str, *operands: Any) -> Unknown:
    types = " and ".join(_TYPE_NAMES.get(type(operand), "type") for operand in operands)
    return Unknown(f"{operation} cannot be applied to {types}")


def settle(results: Iterable[Any], decisive: bool) -> Any:
    """Kleene's `or` (true is decisive) or `and` (false is), stopping at the first that decides."""
    doubts = []
    for result in results:
        if result is decisive:
            return decisive
        if type(result) is not bool:
            doubts.append(as_doubt(result))
    return unknown_among(doubts) or not decisive


def as_doubt(result: Any) -> Unknown:
    """Why something that should be true or false is neither."""
    return result if type(result) is Unknown else mismatch("a true-or-false test", result)


def negate(value: Any) -> Any:
    return not value if type(value) is bool else as_doubt(value)


def select(holder: Any, field: str) -> Any:
    if isinstance(holder, dict):
        value = holder.get(field)
        return absent(holder, field) if value is None else value
    if type(holder) is Maybe:
        return look_for(holder, field)
    return holder if type(holder) is Unknown else mismatch(f"reading '.{field}'", holder)


def index(holder: Any, key: Any) -> Any:
    found = look_for(holder, key)
    if isinstance(found, Unknown) or type(holder) is Maybe:
        return found
    if found.held is None and isinstance(holder, list) and not 0 <= key < len(holder):
        return Unknown("a list has no entry at that position")
    return absent(holder) if found.held is None else found.held


def look_for(holder: Any, key: Any) -> Maybe | Unknown:
    if type(holder) is Maybe:
        return holder if holder.held is None else look_for(holder.held, key)
    if isinstance(holder, dict) and type(key) in (str, int, bool, float):
        return Maybe(holder.get(key))
    if isinstance(holder, list) and type(key) in _NUMBERS and key == int(key):
        return Maybe(holder[int(key)] if 0 <= key < len(holder) else None)
    return mismatch("indexing", holder, key)


def has(holder: Any, field: str) -> Any:
    found = look_for(holder, field)
    return found if isinstance(found, Unknown) else found.held is not None


def elements(holder: Any) -> Any:
    """What a loop visits: a list's entries, or a map's keys."""
    if isinstance(holder, list) and None in holder:
        return [absent(holder) if item is None else item for item in holder]
    if isinstance(holder, list | dict | Unknown):
        return holder
    return mismatch("a loop", holder)


def equal(left: Any, right: Any) -> Any:
    kind, other = type(left), type(right)
    if kind is other is str:
        return left == right or _equal_in_meaning(left, right)
    if (kind is other and kind in _ORDERED) or (kind in _NUMBERS and other in _NUMBERS):
        return left == right
    if unknown := unknown_among((left, right)):
        return unknown
    if isinstance(left, Unusable) or isinstance(right, Unusable):
        return mismatch("==", left, right)
    if left is None or right is None:
        return left is right
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and settle(
            map(equal, elements(left), elements(right)), False
        )
    if isinstance(left, dict) and isinstance(right, dict):
        unseen = other_keys(left) or other_keys(right)
        if not unseen and left.keys() != right.keys():
            return False
        if unseen and not left and not right:
            return unseen
        return settle((equal(index(left, key), index(right, key)) for key in left | right), False)
    return left == right if kind is other else _compare_times("==", operator.eq, left, right)


def _equal_in_meaning(left: str, right: str) -> Any:
    if not (left.isascii() and right.isascii()):
        return texts.composed(left) == texts.composed(right) and texts.ACCENTS
    times = texts.times(left, right)
    return times is not None and (unknown_among(times) or times[0] == times[1])


def contains(item: Any, holder: Any, *, is_literal: bool) -> Any:
    """`item in holder`. Null is a value in a list that the policy spells out, and else a gap."""
    if isinstance(holder, list):
        entries = holder if is_literal else elements(holder)
        return settle((equal(item, entry) for entry in entries), True)
    if not isinstance(holder, dict) or type(item) not in (str, int, bool, float):
        return mismatch("in", item, holder)
    if holder.get(item) is not None:
        return True
    # A source's `complete` is about the entries of a reply, and not about their fields.
    if type(holder) is Record and (not holder.has_all_keys or holder.need is IN_REPLY):
        return absent(holder)
    return False if item in holder else settle((equal(item, key) for key in holder), True)


def _ordering(symbol: str, test: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def compare(left: Any, right: Any) -> Any:
        kind, other = type(left), type(right)
        if kind is other is str:
            return _order_texts(test, left, right)
        if (kind in _NUMBERS and other in _NUMBERS) or (kind is other and kind in _ORDERED):
            return test(left, right)
        return _compare_times(symbol, test, left, right)

    return compare


def _order_texts(test: Callable[[Any, Any], Any], left: str, right: str) -> Any:
    if meant := texts.times(left, right) or texts.durations(left, right):
        return unknown_among(meant) or test(*meant)
    result, numbers = test(left, right), texts.numbers(left, right)
    return texts.NUMERIC if numbers and test(*numbers) != result else result


def _compare_times(symbol: str, test: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    kinds = {type(left), type(right)}
    if kinds not in ({str, datetime}, {str, timedelta}):
        return mismatch(symbol, left, right)
    read = texts.as_time if datetime in kinds else texts.as_duration
    times = read(left), read(right)
    return unknown_among(times) or test(*times)


def in_range(number: Any) -> Any:
    if type(number) is int and not -(2**63) <= number < 2**63:
        return Unknown("an integer does not fit in 64 bits")
    if type(number) is float and not math.isfinite(number):
        return Unknown("a number is not finite")
    return number


def _divide(left: Any, right: Any) -> Any:
    return math.trunc(Fraction(left, right)) if type(left) is type(right) is int else left / right


def _arithmetic(
    symbol: str, apply: Callable[[Any, Any], Any], *operands: str
) -> Callable[[Any, Any], Any]:
    accepted = {(pair.split()[0], pair.split()[-1]) for pair in operands}

    def calculate(left: Any, right: Any) -> Any:
        types = _TYPE_NAMES.get(type(left)), _TYPE_NAMES.get(type(right))
        if types not in accepted:
            if set(types) != {"int", "double"} or ("double", "double") not in accepted:
                return mismatch(symbol, left, right)
            # The sum of no numbers is the integer 0, and has to go with doubles too.
            if left if type(left) is int else right:
                return Unknown(f"{symbol} mixes an integer and a double; write 2.0 or double(n)")
        try:
            return in_range(apply(left, right))
        except ArithmeticError:
            return Unknown(f"{symbol} divided by zero or overflowed")

    return calculate


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, list | str | bytes) and len(left) + len(right) > MAX_TEXT:
        raise OverflowError
    return elements(left) + elements(right) if isinstance(left, list) else left + right


def _minus(value: Any) -> Any:
    return in_range(-value) if type(value) in (int, float, timedelta) else mismatch("-", value)


def _size(value: Any) -> Any:
    sized = type(value) in (str, bytes) or isinstance(value, list | dict)
    return (other_keys(value) or len(value)) if sized else mismatch("size", value)


def _sum(numbers: Any) -> Any:
    if not isinstance(numbers, list):
        return mismatch("sum", numbers)
    kinds = set(map(type, numbers))
    if not kinds <= _NUMBERS:
        strays = [number for number in elements(numbers) if type(number) not in _NUMBERS]
        return unknown_among(strays) or mismatch("sum", strays[0])
    if float not in kinds:
        return in_range(sum(numbers))
    if len(numbers) == 1:
        return numbers[0]
    # Adding the decimals that people wrote, not their binary neighbours, keeps cents exact.
    with localcontext(prec=MAX_PREC):
        return in_range(float(sum(Decimal(repr(number)) for number in numbers)))


def _end(name: str, position: int) -> Callable[[Any], Any]:
    def entry(items: Any) -> Any:
        if not isinstance(items, list):
            return mismatch(name, items)
        return absent(items) if items and items[position] is None else Maybe(*items[position:][:1])

    return entry


def _on_maybe(name: str, apply: Callable[..., Any]) -> Callable[..., Any]:
    return lambda held, *rest: apply(held, *rest) if type(held) is Maybe else mismatch(name, held)


OPERATORS: dict[str, Callable[..., Any]] = {
    "!_": negate,
    "-_": _minus,
    "_==_": equal,
    "_!=_": lambda left, right: negate(equal(left, right)),
    "_<_": _ordering("<", operator.lt),
    "_<=_": _ordering("<=", operator.le),
    "_>_": _ordering(">", operator.gt),
    "_>=_": _ordering(">=", operator.ge),
    "_+_": _arithmetic(
        "+",
        _add,
        *("int", "double", "string", "bytes", "list", "duration"),
        *("timestamp duration", "duration timestamp"),
    ),
    "_-_": _arithmetic(
        "-", operator.sub, "int", "double", "duration", "timestamp", "timestamp duration"
    ),
    "_*_": _arithmetic("*", operator.mul, "int", "double"),
    "_/_": _arithmetic("/", _divide, "int", "double"),
    "_%_": _arithmetic("%", lambda left, right: left - right * _divide(left, right), "int"),
    "_[_]": index,
    "size": _size,
    "sum": _sum,
    "dyn": lambda value: value,
    "_?._": look_for,
    "_[?_]": look_for,
    "first": _end("first", 0),
    "last": _end("last", -1),
    "optional.of": Maybe,
    "optional.none": Maybe,
    "optional.ofNonZeroValue": lambda value: Maybe(value or None),
    "hasValue": _on_maybe("hasValue", lambda maybe: maybe.held is not None),
    "value": _on_maybe("value", lambda maybe: absent(maybe) if maybe.held is None else maybe.held),
}
