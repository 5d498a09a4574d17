"""No function is a way round a key that may be missing, or a value that cannot be read."""

import json

import pytest
from pydantic import SecretStr

from episem_guard import Ledger, Policy, PolicyError
from episem_guard.data.values import DISPUTED, Hidden, Unusable
from episem_guard.expression.unknown import Need, Unknown, as_evidence
from tests.evidence.support import Scene, fact, source
from tests.expression.support import UNKNOWN, result, value

ACTIVE = {"active": True}
COMPLETE = {"type": "object", "x-complete": True}


@pytest.mark.parametrize(
    "test",
    [
        "X == {'active': true}",
        "{'active': true} == X",
        "X == X",
        "[X] == [{'active': true}]",
        "{'flags': X} == {'flags': {'active': true}}",
        "X in [{'active': true}]",
        "size([X, {'active': true}].distinct()) == 1",
        "'frozen' in X",
        "'frozen' in [[X]].flatten().slice(0, 1).sortBy(f, 1)[0]",
        "size(X) == 1",
        "X.all(k, X[k])",
        "X.frozen",
        "'%s'.format([X]).contains('frozen')",
    ],
)
@pytest.mark.parametrize(
    ("spelt", "reply"), [("x()", ACTIVE), ("json(x().text)", {"text": '{"active": true}'})]
)
def test_what_turns_on_a_key_not_being_there_is_unknown(test, spelt, reply):
    scene = Scene(test.replace("X", spelt), {"x": fact({})}).record("read", reply)
    assert scene.decide().verdict == "unknown"


@pytest.mark.parametrize(
    ("rule", "schema", "reply"),
    [
        ("x() == {'active': true}", COMPLETE, ACTIVE),
        ("x() != {'active': true, 'frozen': true}", COMPLETE, ACTIVE),
        ("x() != {'active': false} && x() != {}", {}, ACTIVE),
        ("size(x().distinct()) == 2", {}, [{"id": 1}, {"id": 2}]),
    ],
)
def test_objects_compare_where_the_keys_at_hand_settle_it(rule, schema, reply):
    facts = {"x": fact(schema, source(complete=True))}
    assert Scene(rule, facts).record("read", reply).outcome() == "allow"


def test_a_complete_list_does_not_vouch_for_the_fields_of_its_entries():
    facts = {"x": fact("boolean", source(value="result[0] == {'active': true}", complete="true"))}
    assert Scene("x()", facts).record("read", [ACTIVE]).decide().verdict == "unknown"


@pytest.mark.parametrize(
    "rule",
    [
        "!('frozen' in json(text))",
        "[x().text].all(args, !('frozen' in json(args)))",
        "[x().text].all(i, t, !('frozen' in json(t)))",
        "cel.bind(t, x().text, !('frozen' in json(t)))",
        "!('frozen' in json('{\"a\":' + x().text + '}').a)",
        "json(x().none) != 'frozen'",
    ],
)
def test_json_knows_text_from_a_tool_by_any_route(rule):
    scene = Scene(rule, {"x": fact({})}, let={"text": "x().text"})
    assert scene.record("read", {"text": "{}", "none": "null"}).decide().verdict == "unknown"


def test_json_in_a_value_may_lack_keys_too():
    facts = {"x": fact("boolean", source(value="'frozen' in json(result.text)"))}
    assert Scene("!x()", facts).record("read", {"text": "{}"}).outcome() == "omitted"


@pytest.mark.parametrize("rule", ["!has(json(x()).frozen)", "!json(x()).?frozen.orValue(false)"])
def test_json_is_no_way_to_test_a_fact_for_presence(rule):
    with pytest.raises(PolicyError, match="silence"):
        Scene(rule, {"x": fact({})})


def test_json_in_the_arguments_is_whole():
    rule = "args.bodies.all(b, json(b) == {'n': 1} && !has(json(b).m) && !('m' in json(b)))"
    assert Scene(rule).outcome(bodies=['{"n": 1}']) == "allow"


@pytest.mark.parametrize(
    "text",
    ["", "Error", '{"n": 1', '{"n": 9, "n": 1}', '{"n": NaN}', "{'n': 1}", "[" * 100_000, 1],
    ids=lambda text: str(text)[:20],
)
def test_text_that_is_not_one_json_value_is_unknown(text):
    assert value("json(t).n < 5", t=text) == UNKNOWN


def test_json_does_not_round():
    assert value("json(t).n <= 5000", t='{"n": 5000.0000000000000004}') is False


@pytest.mark.parametrize(
    "text",
    [
        *("c.?cap", "c[?'cap']", "c.?cap.orValue(1)", "c.l[?0]"),
        *("size(c.cap)", "type(c.cap)", "string(c.cap)", "decimal(c.cap)", "json(c.cap)"),
        *("c.cap == c.cap", "c.cap != null", "c.cap != ''", "c.cap < 'z'", "c.cap + 'a'"),
        *("c.cap in []", "c.cap in {}", "'a' in c.l", "c.cap.contains('n')", "{c.cap: 1}"),
        *("c.l == c.l", "c.m == c.m", "c.m == {}", "c.m.all(k, v, v != '')", "c.cap.all(k, true)"),
        *("c.l.first()", "c.l.last()", "optional.of(c.cap)", "optional.ofNonZeroValue(c.cap)"),
        *("c.l.distinct()", "c.l.sort()", "c.l.flatten()", "c.l.join()", "sum(c.l)"),
        *("math.least(c.l)", "'%s'.format([c.m])", "has(c.cap.inner)"),
    ],
)
@pytest.mark.parametrize(
    "bad", [Unusable("1"), Hidden("1"), DISPUTED, Unknown("a placeholder")], ids=type
)
def test_every_operation_on_what_cannot_be_read_is_unknown(text, bad):
    assert value(text, c={"cap": bad, "l": [bad], "m": {"cap": bad}}) == UNKNOWN


@pytest.mark.parametrize("text", ["has(c.cap)", "'cap' in c"])
def test_of_what_cannot_be_read_only_a_secret_is_known_to_be_there(text):
    assert value(text, c={"cap": Hidden("1")}) is True
    for bad in (Unusable("1"), DISPUTED, Unknown("a placeholder")):
        assert value(text, c={"cap": bad}) == UNKNOWN


@pytest.mark.parametrize("cap", [float("nan"), SecretStr("5"), object()], ids=type)
def test_a_cap_that_cannot_be_read_is_not_an_absent_one(cap):
    scene = Scene("!has(context.cap) || args.n <= context.cap")
    assert [scene.outcome(context=c, n=9) for c in ({"cap": cap}, {})] == ["unknown", "allow"]


def test_null_is_a_value_only_where_it_is_marked_as_one():
    row = as_evidence({"a": None, "b": None, "l": [None]}, Need("x", ()))
    row.nulls, row["l"].nulls = frozenset("a"), frozenset([0])
    assert value("r.a == null && r['a'] == null && 'a' in r && r.l == r.l", r=row) is True
    assert value("r.l.all(v, v == null) && !(1 in r.l)", r=row) is True
    assert [gap.field for gap in result("r.b == null", r=row).gaps] == ["b"]
    assert {value(text, r=row) for text in ("sum(r.l)", "r.l.sort()", "r.a < 1")} == {UNKNOWN}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("size([type(a), type(2), type('')].distinct())", 2),
        ("[type(a)].all(t, t in [int, string])", True),
        ("'%s'.format([type(a)])", UNKNOWN),
        ("string(b'\\xff')", UNKNOWN),
        ("optional.of(null).hasValue()", UNKNOWN),
        ("has({'k': null}.k)", UNKNOWN),
        ("'' < '2030-01-01' || 'N/A' >= '5'", UNKNOWN),
        ("'2030-02-01' >= '2030' && '1.2.3' > '1.2'", True),
    ],
)
def test_odd_values_are_right_or_unknown(text, expected):
    assert value(text, a=1) == expected


@pytest.mark.parametrize(
    ("computed", "rule"),
    [("json(result.text)", "x().by != 'ann'"), ("result.text", "json(x()).by != 'ann'")],
)
@pytest.mark.parametrize(("reviewer", "verdict"), [("bob", "allow"), ("[REDACTED]", "unknown")])
def test_placeholders_apply_to_what_json_reads(computed, rule, reviewer, verdict):
    document = {"version": 2, "name": "test", "placeholders": ["[REDACTED]"]}
    document["facts"] = {"x": fact({}, source(value=computed))}
    policy = Policy.parse(json.dumps({**document, "commits": {"act": {"rules": {"only": rule}}}}))
    ledger = Ledger()
    ledger.record("read", {}, {"text": json.dumps({"by": reviewer})})
    assert policy.decide("act", {}, ledger).verdict == verdict
