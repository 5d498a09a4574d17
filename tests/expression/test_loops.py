"""Loops with two variables, and loops that are evaluated for all items at once."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import cache

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from episem_guard import PolicyError
from episem_guard.data.values import Unusable
from episem_guard.expression.columns import FEW
from episem_guard.expression.compiler import Names, compile_node
from episem_guard.expression.syntax import Parser
from episem_guard.expression.unknown import Need, Unknown, as_evidence
from tests.evidence.support import Scene, fact
from tests.expression.support import UNKNOWN, value


@pytest.mark.parametrize(
    ("text", "reply", "expected"),
    [
        ("x().all(i, v, false)", [], True),
        ("x().exists(i, v, true)", [], False),
        ("x().existsOne(i, v, true)", [], False),
        ("x().transformList(i, v, v)", [], []),
        ("x().transformMap(i, v, v)", [], {}),
        ("x().all(k, v, false)", {}, UNKNOWN),
        ("x().exists(k, v, true)", {}, UNKNOWN),
        ("x().all(i, v, v > i)", [1, 2], True),
        ("x().all(i, v, v > i)", [1, None], UNKNOWN),
        ("x().all(i, v, v > i)", [None, 1], False),
        ("x().exists(i, v, v == 1)", [None, 1], True),
        ("x().existsOne(i, v, v == 1)", [None, 1], UNKNOWN),
        ("x().transformList(i, v, v > 1, i)", [1, 2, 3], [1, 2]),
        ("x().transformList(i, v, v > 1, i)", [None, 2], UNKNOWN),
        ("x().transformMap(i, v, i > 0, v)", ["a", "b"], {1: "b"}),
        ("x().transformMapEntry(i, v, {v: i})", ["a", "a"], UNKNOWN),
        ("x().transformMapEntry(i, v, v)", [{"a": 1}], UNKNOWN),
        ("x().all(k, v, !v)", {"frozen": False}, UNKNOWN),
        ("x().all(k, v, !v)", {"frozen": True}, False),
        ("x().exists(k, v, v)", {"frozen": False}, UNKNOWN),
        ("x().existsOne(k, v, v)", {"frozen": True}, UNKNOWN),
        ("x().transformList(k, v, k)", {"a": 1}, UNKNOWN),
        ("x().transformMap(k, v, v)", {"a": 1}, UNKNOWN),
        ("x().all(i, v, x().all(v, i, i >= v))", [1, 2], True),
        ("x().all(i, v, true)", "text", UNKNOWN),
    ],
)
def test_two_variables_follow_the_same_logic_as_one(text, reply, expected):
    assert value(text, {"x": reply}) == expected


def test_a_complete_object_can_be_looped_over_but_its_nulls_are_gaps():
    flags = {"x": fact({"type": "object", "x-complete": True})}
    outcomes = [
        Scene("x().all(k, v, v != true)", flags).record("read", {"frozen": frozen}).outcome()
        for frozen in (False, True, None)
    ]
    assert outcomes == ["allow", "deny", "omitted"]


@pytest.mark.parametrize(
    "rule",
    [
        "x().all(i, row, !has(row.frozen))",
        "x().transformList(i, row, row).all(row, !row.?frozen.orValue(false))",
        "x().transformMap(k, row, row).all(k, row, !has(row.frozen))",
    ],
)
def test_the_second_variable_is_no_way_to_test_a_fact_for_presence(rule):
    with pytest.raises(PolicyError, match="silence"):
        Scene(rule, {"x": fact({})})


def test_a_loop_stops_asking_for_facts_at_the_item_that_decides():
    facts = {"ok": fact("boolean", of={"id": "integer"})}
    scene = Scene("lists.range(50).exists(n, ok(n + 1))", facts).record("read", True, id=1)
    decision = scene.record("read", True, id=2).decide()
    assert [record.subject for record in decision.facts] == [{"id": 1}]


BODIES = [
    *(f"p.a {test} other" for test in ("==", "!=", "<", ">=")),
    *("other > p", "p.a.b == other", "p.a <= p.b", "!(p.a == other)", "!p.a"),
    *("p.a == other && p.b > 0", "p.b || other", "other && (p.a || size(p.b) > 1)"),
]
MOMENT = datetime(2030, 1, 31, tzinfo=UTC)
KINDS = [
    [0, 1, 1.0, 0.1, 2**53 + 1, 2.0**53, 10**23, 1e23],
    ["K", "\u212a", "2030-01-31T00:00:00Z", "2030-01-31T01:00:00+01:00", "10", "9", "N/A"],
    [True, False],
    [MOMENT, MOMENT.replace(day=1)],
    [None, Unusable("nan"), Decimal("0.1"), {"b": 1}, [1], Unknown("why")],
]
ANY = st.sampled_from([choice for kind in KINDS for choice in kind])


@st.composite
def rows_and_another(draw):
    alike = draw(st.sampled_from([*map(st.sampled_from, KINDS), ANY]))
    row = st.fixed_dictionaries({"a": alike}, optional={"b": ANY})
    return draw(st.lists(row if draw(st.booleans()) else row | alike, max_size=3)), draw(alike)


@cache
def program(text):
    variables = frozenset({"rows", "other"})
    return compile_node(Parser(variables, {}).parse(text), Names(variables))


def comparable(result):
    return (result.error, result.gaps) if isinstance(result, Unknown) else result


@seed(42_800)
@settings(max_examples=200, deadline=None, database=None)
@given(rows_and_another())
def test_all_items_at_once_give_what_one_at_a_time_gives(data):
    frame = {"rows": as_evidence(data[0] * (FEW + 1), Need("rows", ())), "other": data[1]}
    for body in BODIES:
        for at_once, in_turn in (("map", "transformList"), ("exists", "exists")):
            quick = program(f"rows.{at_once}(p, {body})")(dict(frame))
            slow = program(f"rows.{in_turn}(i, p, {body})")(dict(frame))
            assert comparable(quick) == comparable(slow), body
