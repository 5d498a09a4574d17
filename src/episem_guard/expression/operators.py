"""CEL's operators on known operands, without the cases in which CEL reads a mistake as true.

Stock CEL finds `null != 'frozen'`, `'true' != true` and `!(NaN > 5)` true. Here they are unknown.
"""

import operator
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from episem_guard.data.values import MAX_TEXT, Hidden
from episem_guard.expression import numbers, texts
from episem_guard.expression.kinds import (
    KINDS,
    NUMBERS,
    UNREADABLE,
    MapWithNulls,
    Maybe,
    TypeValue,
    mismatch,
)
from episem_guard.expression.times import duration_of, nanoseconds, time_of
from episem_guard.expression.unknown import Unknown, absent, may_hide_keys, null_at, unknown_among

Test = Callable[[Any, Any], Any]
_PLAINLY_ORDERED = frozenset({int, float, bool, bytes, datetime, timedelta})
"""Two values of one of these types compare just as they do in Python."""
TESTS: dict[str, Test] = {
    "_==_": operator.eq,
    "_!=_": operator.ne,
    "_<_": operator.lt,
    "_<=_": operator.le,
    "_>_": operator.gt,
    "_>=_": operator.ge,
}
_KEYS = NUMBERS | {str, bool}
_TIME_ARITHMETIC = {
    ("timestamp", "+", "duration"): "timestamp",
    ("duration", "+", "timestamp"): "timestamp",
    ("duration", "+", "duration"): "duration",
    ("timestamp", "-", "duration"): "timestamp",
    ("timestamp", "-", "timestamp"): "duration",
    ("duration", "-", "duration"): "duration",
}


def settle(results: Iterable[Any], decisive: bool) -> Any:
    """Kleene's `or` (true is decisive) or `and` (false is), stopping at the first that decides."""
    doubts, undecided = [], not decisive
    for result in results:
        if result is not undecided:
            if result is decisive:
                return decisive
            doubts.append(as_doubt(result))
    return unknown_among(doubts) if doubts else undecided


def as_doubt(result: Any) -> Unknown:
    """Why something that should be true or false is neither."""
    return mismatch("a true-or-false test", result)


def negate(value: Any) -> Any:
    return not value if type(value) is bool else as_doubt(value)


def select(holder: Any, field: str) -> Any:
    if isinstance(holder, dict):
        value = holder.get(field)
        return null_at(holder, field, field) if value is None else value
    if type(holder) is Maybe:
        return look_for(holder, field)
    return mismatch(f"reading '.{field}'", holder)


def index(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict) and type(key) in _KEYS:
        value = holder.get(key)
    elif isinstance(holder, list) and (position := numbers.whole(key)) is not None:
        if not 0 <= position < len(holder):
            return Unknown("a list has no entry at that position")
        value = holder[position]
    else:
        return look_for(holder, key)
    return null_at(holder, key) if value is None else value


def look_for(holder: Any, key: Any) -> Maybe | Unknown:
    if type(holder) is Maybe:
        return holder if holder.held is None else look_for(holder.held, key)
    if isinstance(holder, dict) and type(key) in _KEYS:
        value = holder.get(key)
        if value is None and type(holder) is MapWithNulls and key in holder:
            return absent(holder)
    elif isinstance(holder, list) and (position := numbers.whole(key)) is not None:
        value = holder[position] if 0 <= position < len(holder) else None
    else:
        return mismatch("indexing", holder, key)
    return mismatch("a test of presence", value) if type(value) in UNREADABLE else Maybe(value)


def has(holder: Any, field: str) -> Any:
    if isinstance(holder, dict) and type(holder.get(field)) is Hidden:
        return True
    found = look_for(holder, field)
    return found if isinstance(found, Unknown) else found.held is not None


def holds_null(values: list[Any]) -> bool:
    return not all(values) and None in values  # `all` is several times quicker than `in`.


def elements(holder: list[Any]) -> list[Any]:
    """A list's entries, with an `Unknown` for each null that is a gap."""
    if not holds_null(holder):
        return holder
    return [null_at(holder, at) if item is None else item for at, item in enumerate(holder)]


def equal(left: Any, right: Any) -> Any:
    kind, other = type(left), type(right)
    if kind is other is str:
        return left == right or _equal_in_meaning(left, right)
    if kind is other and (kind in _PLAINLY_ORDERED or kind is TypeValue):
        return left == right
    if kind in NUMBERS and other in NUMBERS:
        return numbers.compare(operator.eq, left, right)
    if kind in UNREADABLE or other in UNREADABLE:
        return unknown_among((left, right)) or mismatch("==", left, right)
    if left is None or right is None:
        return left is right
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and settle(
            map(equal, elements(left), elements(right)), False
        )
    if isinstance(left, dict) and isinstance(right, dict):
        same = settle((_equal_at(key, left, right) for key in left | right), False)
        return same if same is not True else may_hide_keys(left) or may_hide_keys(right) or True
    if kind is other is Maybe:
        return equal(left.held, right.held)
    return _compare_as_times("==", operator.eq, left, right)


def _equal_at(key: Any, left: dict[Any, Any], right: dict[Any, Any]) -> Any:
    if key in left and key in right:
        return equal(index(left, key), index(right, key))
    holder, lacking = (left, right) if key in left else (right, left)
    if may_hide_keys(lacking):
        return absent(lacking)
    value = index(holder, key) if may_hide_keys(holder) else holder[key]
    return mismatch("==", value) if type(value) in UNREADABLE else False


def _equal_in_meaning(left: str, right: str) -> Any:
    if not (left.isascii() and right.isascii()):
        return texts.composed(left) == texts.composed(right) and texts.ACCENTS
    times = texts.times(left, right)
    return times is not None and _compare_times(operator.eq, times)


def compare_plainly(values: list[Any], other: Any, is_equality: bool) -> bool:
    """Whether Python's own comparison of each value with `other` is the right one."""
    kind, kinds = type(other), set(map(type, values))
    if kind in (int, float) and abs(other) < numbers.WHOLE_DOUBLES:
        return kinds <= {int, float}
    if kind is str and is_equality and kinds == {str}:
        return other.isascii() and not texts.may_be_time(other) and all(map(str.isascii, values))
    return kinds == {kind} and kind in _PLAINLY_ORDERED


def contains(item: Any, holder: Any, *, is_literal: bool) -> Any:
    """`item in holder`. Null is a value in a list that the policy spells out, and else a gap."""
    if isinstance(holder, list) and type(item) not in UNREADABLE:
        if compare_plainly(holder, item, is_equality=True):
            return item in holder
        return settle(map(partial(equal, item), holder if is_literal else elements(holder)), True)
    if not isinstance(holder, dict) or type(item) not in _KEYS:
        return mismatch("in", item, holder)
    if (value := holder.get(item)) is not None:
        return type(value) is Hidden or type(value) not in UNREADABLE or mismatch("in", value)
    if item in holder and (type(holder) is MapWithNulls or null_at(holder, item) is None):
        return True
    if may_hide_keys(holder):
        return absent(holder)
    return False if item in holder else settle((equal(item, key) for key in holder), True)


def _ordering(name: str) -> Test:
    symbol, test = name.strip("_"), TESTS[name]

    def compare(left: Any, right: Any) -> Any:
        kind, other = type(left), type(right)
        if kind is other and kind in _PLAINLY_ORDERED:
            return test(left, right)
        if kind in NUMBERS and other in NUMBERS:
            return numbers.compare(test, left, right)
        if kind is other is str:
            return _order_texts(test, left, right)
        return _compare_as_times(symbol, test, left, right)

    return compare


def _order_texts(test: Test, left: str, right: str) -> Any:
    if meant := texts.times(left, right) or texts.durations(left, right):
        return _compare_times(test, meant)
    if texts.are_unlike(left, right):
        return texts.UNLIKE
    result, amounts = test(left, right), texts.numbers(left, right)
    return texts.NUMERIC if amounts and test(*amounts) != result else result


def _compare_as_times(symbol: str, test: Test, left: Any, right: Any) -> Any:
    kinds = {KINDS.get(type(left)), KINDS.get(type(right))} - {"string"}
    if kinds not in ({"timestamp"}, {"duration"}):
        return mismatch(symbol, left, right)
    read = texts.as_time if "timestamp" in kinds else texts.as_duration
    return _compare_times(test, (read(left), read(right)))


def _compare_times(test: Test, times: tuple[Any, Any]) -> Any:
    if type(times[0]) is type(times[1]) is datetime:
        return test(*times)
    return unknown_among(times) or test(*map(nanoseconds, times))


def _arithmetic(symbol: str, left: Any, right: Any) -> Any:
    try:
        if type(left) in NUMBERS and type(right) in NUMBERS:
            return numbers.calculate(symbol, left, right)
        kind, other = KINDS.get(type(left), ""), KINDS.get(type(right), "")
        if symbol == "+" and kind == other and kind in ("string", "bytes", "list"):
            if len(left) + len(right) > MAX_TEXT:
                raise OverflowError
            return elements(left) + elements(right) if kind == "list" else left + right
        if not (result := _TIME_ARITHMETIC.get((kind, symbol, other))):
            return mismatch(symbol, left, right)
        if type(left) is datetime and type(right) is timedelta and left.tzinfo is UTC:
            return left + right if symbol == "+" else left - right
        count = nanoseconds(left) + nanoseconds(right) * (1 if symbol == "+" else -1)
        if result == "timestamp":
            return time_of(count)
        return duration_of(count) if -(2**63) <= count < 2**63 else _LONG_DURATION
    except ArithmeticError:
        return Unknown(f"{symbol} divided by zero or overflowed")


_LONG_DURATION = Unknown("a duration is longer than 292 years; compare the two times instead")


def _minus(value: Any) -> Any:
    if isinstance(value, timedelta):
        return duration_of(-nanoseconds(value))
    return numbers.negative(value) if type(value) in NUMBERS else mismatch("-", value)


OPERATORS: dict[str, Callable[..., Any]] = {
    "!_": negate,
    "-_": _minus,
    "_==_": equal,
    "_!=_": lambda left, right: negate(equal(left, right)),
    **{name: _ordering(name) for name in ("_<_", "_<=_", "_>_", "_>=_")},
    **{f"_{symbol}_": partial(_arithmetic, symbol) for symbol in "+-*/%"},
    "_[_]": index,
    "_?._": look_for,
    "_[?_]": look_for,
}
