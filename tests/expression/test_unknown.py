"""Where the guard departs from stock CEL, so that silence and mistakes never read as true."""

import pytest

from tests.evidence.support import Scene, fact, source

ANYTHING = {"x": fact({}, source(when="true", complete=True))}


def verdict(rule, value):
    return Scene(rule, ANYTHING).record("read", value).decide().verdict


@pytest.mark.parametrize(
    ("rule", "value"),
    [
        ("x().status == 'frozen'", {}),
        ("x().status == 'frozen'", {"status": None}),
        ("x().status == null", {"status": None}),
        ("x()['status'] == 'frozen'", {"status": None}),
        ("x().a.b", {"a": {}}),
        ("x().a.b", {"a": "text"}),
        ("x()[0] == 1", [None]),
        ("x()[1] == 1", [1]),
        ("x()[-1] == 1", [1]),
        ("1 in x()", [None]),
        ("1 in x()", ["1"]),
        ("1 in x() + [2]", [None]),
        ("1 in x().map(row, row).flatten()", [[None]]),
        ("x().exists(n, n == 1)", [None, 2]),
        ("x().exists_one(n, n == 1)", [None, 1]),
        ("size(x().filter(row, row.bad)) == 0", [{}]),
        ("size(x().map(row, row.n)) == 1", [{}]),
        ("x() == [1]", [None]),
        ("x() == {'a': 1}", {}),
        ("x().join(',') == 'a'", ["a", None]),
        ("x().reverse()[0].a == 1", [{"a": None}]),
        ("math.greatest(x()) > 5", [1, None]),
        ("sum(x()) > 5", [1, None]),
        ("sum(x()) > 5", [1, "9"]),
        ("sum(x()) > 5", [True]),
        ("x().a == true", {"a": "true"}),
        ("x() == true", 1),
        ("x().a == 1", {"a": "1"}),
        ("x().a > 5", {"a": "9"}),
        ("x()", 1),
        ("x() ? true : true", "yes"),
        ("double(x().a) > 5.0", {"a": "NaN"}),
        ("x() * x() > 5.0", 1e300),
        ("x() * x() > 5", 2**40),
        ("1.0 / x() > 5.0", 0.0),
        ("1 / x() > 5", 0),
        ("x() * 1.5 > 5.0", 2),
        ("x().endsWith('.exe')", "a\0.exe"),
        ("'a'.matches(x())", "("),
        ("x().a <= '500.00'", {"a": "10000.00"}),
        ("x() < '2030-01-31T09:00:00Z'", "2030-01-31T08:00:00"),
        ("x() == '2030-01-31T09:00:00Z'", "2030-01-31T09:00:00"),
        ("x() < duration('1h')", "30m"),
        ("x() == 'Österreich'", "O\u0308sterreich"),
        ("x() in ['O\u0308sterreich']", "Österreich"),
        ("x().startsWith('Ö')", "O\u0308sterreich"),
        ("x() < now", "2020-01-01T00:00:00"),
        ("x() < now", "soon"),
    ],
)
def test_neither_the_test_nor_its_negation_holds(rule, value):
    assert (verdict(rule, value), verdict(f"!({rule})", value)) == ("unknown", "unknown")


@pytest.mark.parametrize("other", ["x()", "1 / 0 > 0", "args.absent"])
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("true || {}", "allow"),
        ("{} || true", "allow"),
        ("false && {}", "deny"),
        ("{} && false", "deny"),
        ("true && {}", "unknown"),
        ("{} || false", "unknown"),
        ("[1, 2].exists(n, n == 2 || {})", "allow"),
        ("[1, 2].all(n, n == 1 && {})", "deny"),
        ("[1, 2].all(n, n == 1 || {})", "unknown"),
        ("true ? true : {}", "allow"),
    ],
)
def test_connectives_follow_kleenes_tables(rule, other, expected):
    assert Scene(rule.format(other), ANYTHING).decide().verdict == expected


@pytest.mark.parametrize(
    "rule",
    [
        "'k' in x()",
        "['k'].all(key, key in x())",
        "!('k' in x())",
        "('k' in x()) == false",
        "'k' in x() ? false : true",
        "size(['k'].filter(key, key in x())) == 0",
        "cel.bind(held, 'k' in x(), !held)",
        "!('k' in [x()].reverse()[0])",
    ],
)
@pytest.mark.parametrize("value", [{}, {"k": None}])
def test_a_key_that_a_tool_left_out_is_a_missing_fact(rule, value):
    assert Scene(rule, ANYTHING).record("read", value).outcome() == "omitted"


def test_a_null_entry_is_unknown_in_arguments_and_context_too():
    assert Scene("!('a' in args.ids)").outcome(ids=[None]) == "unknown"
    assert Scene("!('a' in context.ids)").outcome(context={"ids": [None]}) == "unknown"


@pytest.mark.parametrize(
    ("rule", "value"),
    [
        ("sum(x()) <= 0.3", [0.1, 0.2]),
        ("sum(x()) + 0.5 == 0.5", []),
        ("sum(x()) / 2 == 1", [1, 2]),
        ("x() == 42800.0 && x() in [42800.0]", 42800),
        ("x() < now && now > x()", "2030-01-31T09:59:59+01:00"),
        ("x() < '2030-01-31T12:00:00Z'", "2030-01-31T13:00:00+09:00"),
        ("x() > '2030-01-31T12:00:00Z'", "2030-01-31T09:00:00-08:00"),
        ("x() == '2030-01-31T09:00:00Z'", "2030-01-31T09:00:00+00:00"),
        ("x() > '2030-01-31T09:00:00.000000001Z'", "2030-01-31T09:00:00.000000002Z"),
        ("x() > 'PT2H' && x() <= duration('10h') && x() != 'PT600M'", "PT10H"),
        ("x().a < '1700' && x().a != '900'", {"a": "0900"}),
        ("x() != 'Österreich' && x().contains('ö')", "Malmö"),
        ("x() * 1.1 <= 500 && 42800 == 42800.0 && math.abs(x() - 1.0) in [99]", 100.0),
        ("x() == now", "2030-01-31T09:00:00Z"),
        ("!(x() in [null, 'b'])", "a"),
        ("!has(args.note) && args.?note.orValue('') == ''", 0),
    ],
)
def test_what_the_guard_adds(rule, value):
    assert verdict(rule, value) == "allow"


def test_an_error_is_reported_without_the_value():
    decision = Scene("int(x()) > 0", ANYTHING).record("read", "s3cret").decide()
    assert "int" in decision.rules[0].error
    assert "s3cret" not in decision.rules[0].error


@pytest.mark.parametrize(
    "rule",
    [
        "x().all(a, x().all(b, a == b))",
        "x().all(a, a in x())",
        "x().all(a, size(lists.range(a + 100000)) > 0)",
        "x().all(a, sum(x() + [a]) >= 0)",
    ],
)
def test_quadratic_work_on_a_long_list_is_cut_short(rule):
    [result] = Scene(rule, ANYTHING).record("read", [0] * 20_000).decide().rules
    assert (result.verdict, "steps" in result.error) == ("unknown", True)


def test_text_that_doubles_again_and_again_is_cut_short():
    lets = {f"t{n + 1}": f"t{n} + t{n}" for n in range(50)}
    assert Scene("size(t50) > 0", let={"t0": "'a'", **lets}).outcome() == "unknown"
