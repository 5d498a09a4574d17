"""Exact numbers, and the places where rounding or a wrong type could decide."""

import operator
from decimal import Decimal, localcontext
from fractions import Fraction

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from episem_guard.expression.functions import FUNCTIONS
from episem_guard.expression.operators import OPERATORS
from episem_guard.expression.unknown import Unknown
from tests.evidence.support import Scene, fact, source
from tests.expression.support import UNKNOWN, value

LONG_ID = 1234567890123456789
JUST_OVER = Decimal("5000.0000000000000004")
A_THIRD_OF_TEN = Decimal(10) / 3


@pytest.mark.parametrize(
    ("rule", "reply", "args", "verdict"),
    [
        ("!(args.id in x())", [Decimal(LONG_ID)], {"id": LONG_ID}, "deny"),
        ("!(args.id in x())", [Decimal(LONG_ID)], {"id": LONG_ID + 1}, "allow"),
        ("!(args.id in x())", [float(LONG_ID)], {"id": LONG_ID}, "unknown"),
        ("!(args.id in x())", [1e18], {"id": 10**18 + 1}, "unknown"),
        ("x() <= 5000", JUST_OVER, {}, "deny"),
        ("x() <= 5000.0", JUST_OVER, {}, "deny"),
        ("args.amount <= x()", 5000, {"amount": JUST_OVER}, "deny"),
        ("sum([args.amount, 0.0]) <= x()", 5000, {"amount": JUST_OVER}, "deny"),
        ("x() >= 5000.0000000000000004", 5000, {}, "deny"),
        ("double(x().n) <= 1e19", {"n": "10000000000000000001"}, {}, "unknown"),
        ("double(x().n) == double(args.n)", {"n": "1" * 20}, {"n": "1" * 19 + "2"}, "deny"),
        ("double(args.id) == double(x())", LONG_ID, {"id": LONG_ID + 1}, "deny"),
        ("int(x()) != args.id", float(LONG_ID), {"id": LONG_ID}, "unknown"),
        ("args.wei <= 1e18 && x() == 0", 0, {"wei": 10**18}, "allow"),
    ],
)
def test_rounding_never_decides(rule, reply, args, verdict):
    assert (
        Scene(rule, {"x": fact({"x-complete": True})}).record("read", reply).decide(**args).verdict
        == verdict
    )


@pytest.mark.parametrize(
    "rule",
    [
        "decimal('0.1') + decimal('0.2') == decimal('0.3')",
        "decimal(0.1) + 0.2 == 0.3 && 0.3 - decimal(0.1) == 0.2",
        "decimal(' -1.5e3 ') == -1500 && decimal(7) / 2 == 3.5 && decimal('7.5') % 2 == 1.5",
        "decimal(1) / 3 * 3 == 1 && decimal(1) / 3 < 0.3334 && sum([decimal(1) / 3, 1]) * 3 == 4",
        "decimal(2) * 3 + 0.5 == 6.5 && math.round(decimal('1.005') * 100) == 101",
        "decimal('1e40') + 1 > decimal('1e40') && -(decimal('1e40') + 1) < -decimal('1e40')",
        "decimal(5000.0000000000000004) > 5000 && decimal(-1.00000000000000000001) < -1",
        "sum([5000.0, 4e-16]) > 5000 && sum([0.1234567, 0.1]) == 0.2234567",
        "decimal('2') in [1, 2] && [5, 6][decimal(1)] == 6 && {2: 'a'}[decimal(2)] == 'a'",
        "[decimal('0.1')] == [0.1] && [1] == [1.0] && {'a': [1]} == {'a': [1.0]} && [1] in [[1.0]]",
        "[decimal('0.10'), 0.1, 1, 1.0].distinct() == [0.1, 1]",
        "[2, decimal('1.5'), 1.25].sort() == [1.25, 1.5, 2]",
        "math.greatest(5000.0, decimal('5000.0000000000000004')) > 5000",
        "'%.2f%% of %s: %d'.format([decimal('2.675'), decimal('1.50'), 3]) == '2.68% of 1.50: 3'",
        "'%.2f'.format([decimal('12345678901234567890.125')]) == '12345678901234567890.12'",
        "'%.2f %.1e'.format([decimal(2) / 3, decimal(1500)]) == '0.67 1.5e+03'",
        "double('0xFF') == 255.0",
    ],
)
def test_decimals_are_exact(rule):
    with localcontext(prec=3):
        assert value(rule) is True


@pytest.mark.parametrize(
    "rule",
    [
        "x() * 3.0 > 9.9 && x() / 7.0 < 0.5 && x() + x() > 6.6 && -x() < 0.0",
        "math.floor(x()) == 3.0 && math.ceil(x()) == 4.0 && math.trunc(-x()) == -3.0",
        "math.abs(-x()) == x() && math.sign(x()) == 1.0 && math.sqrt(x()) > 1.8",
        "int(x()) == 3 && uint(x()) == 3u && double(x()) == x() && type(x()) == double",
        "math.isFinite(x()) && !math.isNaN(x()) && math.least([x(), 4.0]) == x()",
        "string(x()).startsWith('3.33') && '%.2f'.format([x()]) == '3.33'",
    ],
)
def test_a_reply_too_long_for_a_double_still_works_as_one(rule):
    assert value(rule, {"x": A_THIRD_OF_TEN}) is True


@pytest.mark.parametrize(
    "text",
    [
        *(f"decimal('{text}')" for text in ("", "NaN", "Infinity", "1,200", "1_0", "$5", "1e9999")),
        *("decimal(true)", "decimal(null)", "decimal([1])", "decimal(1234567890123456789.0)"),
        *("decimal(1) / 0", "decimal(1) % 0", "decimal(1) + 'a'", "string(decimal(1) / 3)"),
        "decimal(1) / 3 == 1.0 / 3.0",
        "decimal('1e300') * 1e300 * 1e300 * 1e300",
        "dyn(9223372036854775807) < 9223372036854775808.0",
        *("uint(1) - uint(2)", "0u - 1u", "18446744073709551615u + 1u", "-dyn(1u)", "uint(-1)"),
        *("uint(decimal('-0.5'))", "int(double(36028797018963969))"),
    ],
)
def test_what_has_no_exact_answer_is_unknown(text):
    assert value(text) == UNKNOWN


@pytest.mark.parametrize(
    "rule",
    [
        "type(7u) == uint && type(7u) != type(7) && type(uint('7') / 2u) == uint",
        "18446744073709551614u + 1u == 18446744073709551615u",
        "math.bitNot(0u) == 18446744073709551615u && math.bitAnd(6u, 3u) == 2u",
        "2u == 2 && 2u < 2.5 && [5, 6][dyn(1u)] == 6 && '%d'.format([2u]) == '2'",
    ],
)
def test_an_unsigned_integer_is_its_own_type(rule):
    assert value(rule) is True


def test_a_source_may_divide_a_long_reply():
    facts = {"x": fact("number", source(value="result.total / 7.0"))}
    assert Scene("x() < 0.5", facts).record("read", {"total": A_THIRD_OF_TEN}).outcome() == "allow"


@pytest.mark.parametrize(
    ("computed", "outcome"), [("decimal(result.n)", "allow"), ("decimal(result.n) / 3", "invalid")]
)
def test_a_fact_that_is_a_decimal_stays_exact_or_is_invalid(computed, outcome):
    scene = Scene("x() + x() + x() == 0.3", {"x": fact({}, source(value=computed))})
    assert scene.record("read", {"n": "0.10"}).outcome() == outcome


def test_a_fact_may_be_named_like_a_function_that_was_added():
    assert Scene("decimal() == 2", {"decimal": fact({})}).record("read", 2).outcome() == "allow"


NUMBERS = st.one_of(
    st.integers(-(2**62), 2**62),
    st.floats(-1e15, 1e15),
    st.integers(-(10**11), 10**11).map(lambda cents: cents / 100),
    st.decimals(-(10**20), 10**20, places=22),
)
EXACTLY = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul, "_/_": operator.truediv}


@seed(42_800)
@settings(max_examples=200, deadline=None, database=None)
@given(st.lists(NUMBERS, min_size=2, max_size=4))
def test_arithmetic_and_order_agree_with_fractions(numbers):
    meant = [Fraction(str(number)) for number in numbers]
    for name, apply in EXACTLY.items():
        if meant[1]:
            found = OPERATORS[name](FUNCTIONS["decimal"](numbers[0]), numbers[1])
            assert Fraction(found) == apply(*meant[:2])
    if not isinstance(total := FUNCTIONS["sum"](numbers), Unknown):
        assert Fraction(str(total)) == sum(meant)
    for other in (numbers[1], float(numbers[0])):
        if not isinstance(is_less := OPERATORS["_<_"](numbers[0], other), Unknown):
            assert is_less == (meant[0] < Fraction(str(other)))


@seed(42_800)
@settings(max_examples=60, deadline=None, database=None)
@given(st.integers(-(10**11), 10**11), st.integers(-(10**11), 10**11))
def test_arithmetic_on_money_is_exact(first, second):
    left, right = Decimal(first) / 100, Decimal(second) / 100
    for symbol, exact in (("+", left + right), ("-", left - right), ("*", left * right)):
        assert Decimal(str(OPERATORS[f"_{symbol}_"](float(left), float(right)))) == exact


@pytest.mark.parametrize(
    "text",
    ["!(0.7 + 0.1 < 0.8)", "0.1 + 0.2 <= 0.3", "1.1 * 1.1 == 1.21", "0.3 / 0.1 == 3.0"],
)
def test_doubles_count_as_the_digits_that_were_written(text):
    assert value(text) is True
