"""Numbers, such that rounding never decides a comparison.

A double stands for the decimal that it prints as: `0.1` is one tenth. A `Decimal` is exact, and so
is whatever is computed from one. A quotient with no end, such as a third, is a `Fraction`.
"""

import math
import operator
import re
from collections.abc import Callable
from decimal import Context, Decimal, Inexact, InvalidOperation, Overflow, localcontext
from fractions import Fraction
from itertools import repeat
from typing import Any

from episem_guard.data import values
from episem_guard.expression.kinds import EXACT, NUMBERS, Uint, mismatch
from episem_guard.expression.unknown import Unknown

WHOLE_DOUBLES = 2**53
"""Up to here a double holds every integer."""
MAX_DIGITS = 1_000
_NEVER_ROUNDS = Context(
    prec=MAX_DIGITS, Emax=MAX_DIGITS, Emin=-MAX_DIGITS, traps=[Inexact, InvalidOperation, Overflow]
)
_MAX_TERM = 10**MAX_DIGITS
_ROUNDED = Unknown(
    "a double is too coarse to tell two numbers apart; use integers, or decimal() of their text"
)
_DECIMAL = re.compile(r"[-+]?(\d++\.?\d*+|\.\d++)([eE][-+]?\d{1,4})?", re.ASCII)
_HEXADECIMAL = re.compile(r"0[xX][0-9a-fA-F]{1,256}")
_MILLION = 1e6


def as_written(number: Any) -> Any:
    return Decimal(repr(number)) if type(number) is float else number


def _is_rounded(double: float) -> bool:
    """Only up to 15 digits is a double sure to be the number that it was made from."""
    return float(f"{double:.15g}") != double


def has_lost_digits(number: Any) -> bool:
    """Whether this is a double that stands for several integers, as a long id would become."""
    return type(number) is float and abs(number) >= WHOLE_DOUBLES and _is_rounded(number)


def compare(test: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if (type(left) is float) == (type(right) is float):
        return test(left, right)
    double, other = (left, right) if type(left) is float else (right, left)
    if type(other) is int and abs(other) < WHOLE_DOUBLES:
        return test(left, right)
    is_coarse = abs(double) >= WHOLE_DOUBLES or _is_rounded(double)
    if is_coarse and other != as_written(double) and _nearest_double(other) == double:
        return _ROUNDED
    return test(as_written(left), as_written(right))


def _nearest_double(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf


def in_range(number: Any) -> Any:
    if type(number) is int and not -(2**63) <= number < 2**63:
        return Unknown("an integer does not fit in 64 bits")
    if type(number) is Uint and not 0 <= number < 2**64:
        return Unknown("an unsigned integer is negative, or does not fit in 64 bits")
    if type(number) is float and not math.isfinite(number):
        return Unknown("a number is not finite")
    return number


def whole(number: Any) -> int | None:
    """The integer that a number is sure to be, if any."""
    is_whole = type(number) in NUMBERS and number == int(number) and not has_lost_digits(number)
    return int(as_written(number)) if is_whole else None


def _truncated_quotient(left: int, right: int) -> int:
    return math.trunc(Fraction(left, right))


_ON_DOUBLES: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
_ON_INTEGERS: dict[str, Callable[[Any, Any], Any]] = _ON_DOUBLES | {
    "/": _truncated_quotient,
    "%": lambda left, right: left - right * _truncated_quotient(left, right),
}
_ON_DECIMALS = {"+": _NEVER_ROUNDS.add, "-": _NEVER_ROUNDS.subtract, "*": _NEVER_ROUNDS.multiply}


def calculate(symbol: str, left: Any, right: Any) -> Any:
    """Raises `ArithmeticError` on a division by zero, or past the limit of digits."""
    if type(left) is type(right) is float and symbol != "%":
        return _on_doubles(symbol, left, right)
    kinds = {type(left), type(right)}
    if kinds <= {int, Uint}:
        result = _ON_INTEGERS[symbol](left, right)
        return in_range(Uint(result) if Uint in kinds else result)
    if kinds & EXACT:
        if has_lost_digits(left) or has_lost_digits(right):
            return _ROUNDED
        if symbol in _ON_DECIMALS and Fraction not in kinds:
            return _ON_DECIMALS[symbol](as_written(left), as_written(right))
        apply = _ON_DOUBLES.get(symbol, _ON_INTEGERS["%"])
        return _ending(apply(Fraction(as_written(left)), Fraction(as_written(right))))
    if symbol == "%":
        return mismatch(symbol, left, right)
    # The sum of no numbers is the integer 0, and has to go with doubles too.
    if right if type(left) is float else left:
        return Unknown(f"{symbol} mixes an integer and a double; write 2.0 or double(n)")
    return in_range(_ON_DOUBLES[symbol](left, right))


def _on_doubles(symbol: str, left: float, right: float) -> Any:
    """Exact on the digits as written. A quotient is the double that is nearest to the exact one."""
    if not math.isfinite(rough := _ON_DOUBLES[symbol](left, right)):
        return in_range(rough)
    if symbol == "/":
        return float(Fraction(as_written(left)) / Fraction(as_written(right)))
    if has_lost_digits(left) or has_lost_digits(right):
        return _ROUNDED
    return to_double(_ON_DECIMALS[symbol](as_written(left), as_written(right)))


def _ending(number: Fraction) -> Decimal | Fraction:
    """A decimal, if the number's digits come to an end."""
    if max(abs(number.numerator), number.denominator) >= _MAX_TERM:
        raise OverflowError
    if pow(10, number.denominator.bit_length(), number.denominator):
        return number
    return _NEVER_ROUNDS.divide(number.numerator, number.denominator)


def quotient_as_double(value: Any) -> Any:
    return in_range(_nearest_double(value)) if type(value) is Fraction else value


def negative(number: Any) -> Any:
    if type(number) is Uint:
        return mismatch("-", number)
    return number.copy_negate() if type(number) is Decimal else in_range(-number)


def total(numbers: list[Any], kinds: set[type]) -> Any:
    """Adds the decimals that people wrote, not their binary neighbours, so cents stay exact."""
    if kinds <= {int, Uint}:
        return in_range(sum(numbers))
    if not kinds & EXACT and (millionths := _millionths(numbers)) is not None:
        return to_double(Decimal(f"{millionths}e-6"))
    if float in kinds and any(map(has_lost_digits, numbers)):
        return _ROUNDED
    try:
        if Fraction in kinds:
            result: Any = Fraction()
            for number in numbers:
                result = calculate("+", result, number)
            return result
        with localcontext(_NEVER_ROUNDS):
            result = sum(map(as_written, numbers) if float in kinds else numbers)
    except ArithmeticError:
        return Unknown(f"a sum has more than {MAX_DIGITS:,} digits")
    return result if kinds & EXACT else to_double(result)


def _millionths(numbers: list[Any]) -> int | None:
    """The sum of numbers with at most 9 digits before the point and 6 after, found quickly."""
    if not -1e9 < min(numbers) <= max(numbers) < 1e9:
        return None
    scaled = list(map(float.__round__, map(operator.mul, numbers, repeat(_MILLION))))
    return sum(scaled) if list(map(operator.truediv, scaled, repeat(_MILLION))) == numbers else None


def to_decimal(value: Any, name: str = "decimal") -> Any:
    if type(value) is float and abs(value) < WHOLE_DOUBLES:
        return Decimal(repr(value))
    if type(value) is str:
        if not _DECIMAL.fullmatch(text := value.strip()):
            return Unknown(f"{name} was given text that is not a number such as 1200.50")
        value = Decimal(text)
        if type(values.exact(value)) not in NUMBERS:
            return Unknown(f"{name} was given a number with too many digits")
    if type(value) not in NUMBERS:
        return mismatch(name, value)
    if has_lost_digits(value):
        return _ROUNDED
    return value if type(value) in EXACT else Decimal(as_written(value))


def to_double(value: Any) -> Any:
    """A number that no double can hold stays exact."""
    if type(value) is float:
        return value
    if type(value) is int and abs(value) < WHOLE_DOUBLES:
        return float(value)
    if type(value) is str and _HEXADECIMAL.fullmatch(value):
        value = int(value, 16)
    number = to_decimal(value, "double")
    shortest = values.exact(number) if type(number) is Decimal else None
    return shortest if type(shortest) is float else number


def unless_coarse(convert: Callable[[Any], Any], number: Any) -> Any:
    """For `int(double(n))`, by which CEL rounds a long integer. Here `double` does not round."""
    is_coarse = type(number) is Decimal and number.copy_abs() > WHOLE_DOUBLES
    return _ROUNDED if is_coarse else convert(number)


def _half_away_from_zero(number: Fraction) -> int:
    return math.trunc(number + Fraction(1 if number > 0 else -1, 2))


def _to_whole(rounding: Callable[[Fraction], int]) -> Callable[[Any], Decimal]:
    return lambda number: Decimal(rounding(Fraction(number)))


ON_EXACT: dict[str, Callable[[Any], Any]] = {
    "int": lambda number: in_range(int(number)),
    "uint": lambda number: in_range(Uint(math.floor(number))),
    "string": lambda n: f"{n:f}" if type(n) is Decimal else Unknown("a quotient has no last digit"),
    "math.abs": lambda number: negative(number) if number < 0 else number,
    "math.sign": lambda number: Decimal((number > 0) - (number < 0)),
    "math.ceil": _to_whole(math.ceil),
    "math.floor": _to_whole(math.floor),
    "math.trunc": _to_whole(math.trunc),
    "math.round": _to_whole(_half_away_from_zero),
    "math.sqrt": lambda n: in_range(math.sqrt(_nearest_double(n)) if n >= 0 else math.nan),
    "math.isFinite": lambda _: True,
    "math.isInf": lambda _: False,
    "math.isNaN": lambda _: False,
}
"""CEL's functions of one number, for the numbers that its library does not know."""
