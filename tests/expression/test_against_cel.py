"""On complete, well-typed data the guard's evaluator agrees with Google's runtime."""

import math
from collections import Counter
from functools import cache

import pytest
from cel_expr_python import cel
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from episem_guard.expression.compiler import Names, compile_node
from episem_guard.expression.syntax import Parser, environment
from episem_guard.expression.texts import NUMERIC, UNLIKE
from episem_guard.expression.unknown import Need, Unknown, as_evidence

TIME = "timestamp('2030-01-31T09:30:15Z')"
# For each type, its leaves and then the ways to build one. Capitals in angle brackets are types.
GRAMMAR = {
    "I": (
        ["d.i", "d.j", "d.m.a", "0", "2", "(-7)", "9223372036854775807"],
        [
            *("<I> + <I>", "<I> - <I>", "<I> * <I>", "<I> / <I>", "<I> % <I>", "-<I>", "int(<D>)"),
            *("size(<S>)", "<L>.size()", "size(<M>)", "<L>[<I>]", "<M>[<S>]", "<B> ? <I> : <I>"),
            *("<S>.indexOf(<S>)", "math.greatest(<I>, <I>)", "math.least(<L>)", "math.abs(<I>)"),
            *("cel.bind(v, <I>, v * v - <I>)", "<M>[?<S>].orValue(<I>)", "int(<T>)"),
            *("<T>.getHours('+05:30')", "<T>.getDayOfWeek()", "<P>.getMinutes()"),
            *("<L>.first().orValue(<I>)", "<L>.last().orValue(<I>)"),
        ],
    ),
    "D": (
        ["d.x", "0.5", "(-2.25)", "3.0"],
        [
            *("<D> + <D>", "<D> - <D>", "<D> * <D>", "<D> / 4.0", "-<D>", "double(<I> % 10)"),
            *("math.floor(<D>)", "math.round(<D>)", "math.least(<D>, <D>)"),
        ],
    ),
    "S": (
        ["d.s", "''", "'a'", "'é b'"],
        [
            *(
                "<S> + <S>",
                "string(<I>)",
                "<S>.upperAscii()",
                "<S>.trim()",
                "<S>.substring(<I>)",
            ),
            *(
                "<S>.replace('a', <S>)",
                "<S>.split(' ').join('-')",
                "string(<T>)",
                "string(<P>)",
            ),
            *("'%s/%d'.format([<S>, <I>])", "string(bytes(<S>) + b'!')"),
        ],
    ),
    "L": (
        ["d.l", "[1, 2, 2]", "d.rows.map(r, r.n)", "d.rows.sortBy(r, r.n).map(r, r.n)"],
        [
            *("<L> + <L>", "[<I>, <I>]", "<L>.map(v, v + <I>)", "<L>.filter(v, v > <I>)"),
            *("<L>.map(v, v != <I>, v * 2)", "<L>.map(v, size(<L>.filter(v, v > 1)) + v)"),
            *("<L>.sort()", "<L>.distinct()", "<L>.reverse()", "<L>.slice(0, <I>)"),
            *("[<L>, <L>].flatten()", "[?<M>.?a, <I>]"),
        ],
    ),
    "M": (["d.m", "{'a': 1}"], ["{'a': <I>, 'b': <I>}", "{<S>: <I>}", "{?'a': {'a': <I>}[?<S>]}"]),
    "T": ([TIME, "timestamp(d.t)"], ["<T> + <P>", "<T> - <P>"]),
    "P": (["duration('90m')", "duration('-36h')"], ["<T> - <T>", "<P> + <P>"]),
    "B": (
        ["d.b", "true", "false"],
        [
            *("!<B>", "<B> && <B>", "<B> || <B>", "<B> == <B>", "<B> ? <B> : <B>"),
            *(f"<{kind}> {test} <{kind}>" for kind in "IDSTP" for test in ("==", "<", ">=")),
            *("<L> != <L>", "<I> in <L>", "dyn(<I>) <= dyn(<D>)", "dyn(<I>) == dyn(<D>)"),
            *("<S>.contains(<S>)", "<S>.startsWith(<S>)", "<S>.matches('^a+')", "has(<M>.b)"),
            *("<L>.all(v, 6 / v > <I>)", "<L>.exists(v, v == <I>)", "<L>.exists_one(v, v > <I>)"),
            *("<M>.exists(k, k == <S>)", "<S> in {'a': <I>}", "type(<I>) == int"),
        ],
    ),
}
small = st.integers(-3, 6)
DATA = st.fixed_dictionaries(
    {
        "i": small,
        "j": st.integers(-(2**40), 2**40),
        # Binary and decimal arithmetic agree on these. On others, CEL rounds.
        "x": st.integers(-40, 40).map(lambda quarters: quarters / 4),
        "b": st.booleans(),
        "s": st.text("ab é😀", max_size=4),
        "t": st.sampled_from(["2024-02-29T23:59:59-05:00", "1999-12-31T00:00:00Z"]),
        "l": st.lists(small, max_size=4),
        "m": st.fixed_dictionaries({"a": small, "b": small}),
        "rows": st.lists(st.fixed_dictionaries({"n": small}), max_size=3),
    }
)
SAMPLE = {"i": 1, "j": -5, "x": 2.5, "b": True, "s": "a", "t": "1999-12-31T00:00:00Z"}
SAMPLE |= {"l": [3, 1, 3], "m": {"a": 1, "b": 2}, "rows": [{"n": 2}, {"n": 1}]}
ERROR = "an error"
DEPARTS = object()
"""The guard does not put numbers or dates in alphabetical order."""


def filled(template, fill):
    for kind in GRAMMAR:
        template = template.replace(f"<{kind}>", f"\0{kind}\0")
    parts = template.split("\0")
    return "".join(fill(part) if position % 2 else part for position, part in enumerate(parts))


def expression(random, kind, depth):
    leaves, forms = GRAMMAR[kind]
    if not depth or random.random() < 0.2:
        return random.choice(leaves)
    return f"({filled(random.choice(forms), lambda part: expression(random, part, depth - 1))})"


@cache
def runtimes():
    return Parser(["d"], {}), environment({"d": cel.Type.DYN})


def both(text, data):
    parser, stock = runtimes()
    program = compile_node(parser.parse(text), Names(frozenset("d")))
    ours = program({"d": as_evidence(data, Need("d", ()), has_all_keys=True)})
    theirs = stock.compile(text).eval(data={"d": data})
    if isinstance(ours, Unknown) and ours.error in (NUMERIC.error, UNLIKE.error):
        ours = DEPARTS
    return (
        ERROR if isinstance(ours, Unknown) else ours,
        ERROR if theirs.type() == cel.Type.ERROR else theirs.plain_value(),
    )


def is_same(ours, theirs):
    if isinstance(theirs, float) and not math.isfinite(theirs):
        return ours == ERROR
    return ours == theirs and isinstance(ours, type(theirs))


@pytest.mark.parametrize("form", [form for _, forms in GRAMMAR.values() for form in forms])
def test_each_form_gives_the_same_value(form):
    ours, theirs = both(filled(form, lambda kind: GRAMMAR[kind][0][0]), SAMPLE)
    assert theirs != ERROR
    assert is_same(ours, theirs)


def test_generated_expressions_give_the_same_value_or_both_fail():
    seen = Counter()

    @seed(42_800)
    @settings(max_examples=120, deadline=None, database=None, suppress_health_check=HealthCheck)
    @given(st.randoms(use_true_random=True), DATA)
    def check(random, data):
        for kind in "BBBBIILSDMTP":
            text = expression(random, kind, depth=3)
            ours, theirs = both(text, data)
            if ours is DEPARTS:
                continue
            assert is_same(ours, theirs), text
            seen[theirs == ERROR] += 1

    check()
    assert seen[False] > 5 * seen[True] > 0
