"""Times keep their nanoseconds, and stay within CEL's range."""

import pytest

from episem_guard.data.values import plain
from tests.expression.support import UNKNOWN, value

FINE = "2030-01-31T09:00:00.000000250Z"
WHOLE = "timestamp('2030-01-31T09:00:00Z')"


@pytest.mark.parametrize(
    "rule",
    [
        f"timestamp(t) > {WHOLE} && timestamp(t) != {WHOLE}",
        f"t > {WHOLE} && t != {WHOLE} && t != '2030-01-31T10:00:00+01:00'",
        "t == '2030-01-31T10:00:00.00000025+01:00' && t == timestamp(timestamp(t))",
        f"timestamp(t) - {WHOLE} == duration('250ns')",
        f"timestamp(t) + duration('750ns') == {WHOLE} + duration('1us')",
        "duration('1ns') > duration('0s') && -dyn(duration('1ns')) == duration('-1ns')",
        "duration('-1ns') < duration('0s') && string(duration('-1ns')) == '-0.000000001s'",
        "string(timestamp(t) + duration('1ns')) == '2030-01-31T09:00:00.000000251Z'",
        f"[timestamp(t), {WHOLE}].sort()[0] == {WHOLE}",
        f"size([timestamp(t), {WHOLE}].distinct()) == 2",
        "timestamp(t).getHours() == 9 && type(timestamp(t)) == google.protobuf.Timestamp",
    ],
)
def test_nanoseconds_count(rule):
    assert value(rule, t=FINE) is True


def test_a_fact_keeps_them():
    assert plain(value("timestamp(t)", t=FINE)) == "2030-01-31T09:00:00.000000250+00:00"


@pytest.mark.parametrize(
    "text",
    [
        "timestamp('9999-12-31T23:59:59.999999999Z') + duration('1ns')",
        "timestamp('0001-01-01T00:00:00Z') - duration('1ns')",
        f"timestamp('9000-01-01T00:00:00Z') - {WHOLE}",
        "duration('2000000h') + duration('2000000h')",
        "duration('-2000000h') - duration('2000000h')",
    ],
)
def test_past_the_range_is_unknown(text):
    assert value(text) == UNKNOWN
