"""Placeholders, nulls, formats, exact numbers, and the types of other libraries."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import sqlalchemy
from pydantic import BaseModel, SecretStr

from episem_guard.data.stored import for_display, from_stored, to_stored
from episem_guard.data.values import PLACEHOLDER, frozen, plain
from tests.evidence.support import Scene, fact, source

USUAL = ["", "N/A", "[REDACTED]", -1]
NULLABLE = {"type": ["string", "null"]}
ID = 1234567890123456789


@pytest.mark.parametrize("blank", ["[REDACTED]", "", " N/A "])
@pytest.mark.parametrize(
    ("schema", "value", "rule"),
    [
        ("string", "result.by", "a() != 'ann'"),
        (NULLABLE, "result.by", "a() == null || a() != 'ann'"),
        ("boolean", "result.by != 'ann'", "a()"),
        ("boolean", "!('ann' in result.all)", "a()"),
        ("string", "json(result.text).by", "a() != 'ann'"),
        ("object", "result", "a().by != 'ann'"),
        ("object", "{'by': result.by}", "a().by != 'ann'"),
        (
            {"properties": {"all": {"x-complete": True}}},
            "result",
            "a().all.all(name, name != 'ann')",
        ),
        ({"properties": {"by": NULLABLE}}, "result", "a().by == null || a().by != 'ann'"),
        (
            {"type": "object", "x-complete": True},
            "result",
            "a().exists(k, k == 'by' && a()[k] != 'ann')",
        ),
    ],
)
def test_a_placeholder_is_no_value(blank, schema, value, rule):
    def outcome(by):
        facts = {"a": fact(schema, source(value=value, complete=True))}
        return (
            Scene(rule, facts, placeholders=USUAL)
            .record("read", {"by": by, "all": [by], "text": json.dumps({"by": by})})
            .outcome()
        )

    assert (outcome(blank), outcome("bob"), outcome("ann")) == ("omitted", "allow", "deny")


def test_a_placeholder_leaves_the_rest_of_an_object_readable():
    schema = {"type": "object", "properties": {"cap": {"minimum": 0}, "by": {"enum": ["ann"]}}}
    scene = Scene(
        {"id": "a().id == 7", "cap": "a().cap < 5"}, {"a": fact(schema)}, placeholders=USUAL
    )
    decision = scene.record("read", {"id": 7, "by": "N/A", "cap": -1.0}).decide()
    assert [rule.verdict for rule in decision.rules] == ["allow", "unknown"]
    assert (decision.missing[0].fields, "placeholders" in scene.detail()) == (["cap"], True)


def test_a_whole_reply_or_a_group_may_be_a_placeholder():
    whole, group = source(when="true"), source(parse={"regex": "(?P<by>.*)"}, value="result.by")
    for reader in (whole, group):
        scene = Scene("a() != 'ann'", {"a": fact("string", reader)}, placeholders=USUAL)
        assert scene.record("read", "N/A").outcome() == "omitted"


def test_an_empty_cursor_is_absent():
    holds = fact("array", source(value="result.holds", complete="!has(result.next)"))
    scene = Scene("size(holds()) == 0", {"holds": holds}, placeholders=USUAL)
    assert scene.record("read", {"holds": [], "next": ""}).outcome() == "allow"


def test_another_source_may_fill_a_placeholder():
    scene = Scene(
        "a().by == 'bob'", {"a": fact("object", source(), source("audit"))}, placeholders=USUAL
    )
    assert scene.record("read", {"by": "N/A"}).record("audit", {"by": "bob"}).outcome() == "allow"


@pytest.mark.parametrize(
    ("by", "listed", "outcome"),
    [
        ("N/A", None, "omitted"),
        ("[REDACTED]", None, "omitted"),
        ("", None, "allow"),
        ("N/A", [], "allow"),
    ],
)
def test_the_usual_placeholders_are_the_default(by, listed, outcome):
    for rule in ("a().by != 'ann'", "json(a().text).by != 'ann'"):
        scene = Scene(rule, {"a": fact("object")}, placeholders=listed)
        verdict = scene.record("read", {"by": by, "text": json.dumps({"by": by})}).decide().verdict
        assert verdict == ("allow" if outcome == "allow" else "unknown")


@pytest.mark.parametrize(
    ("cursor", "outcome"),
    [("[REDACTED]", "partial"), ("N/A", "partial"), ("", "allow"), (None, "allow")],
)
def test_a_placeholder_is_not_an_absent_cursor(cursor, outcome):
    paged = source(value="result.ids", complete="!has(result.next)", next={"at": "result.next"})
    scene = Scene("size(a()) == 0", {"a": fact("array", paged)}, placeholders=USUAL)
    assert scene.record("read", {"ids": [], "next": cursor}).outcome() == outcome


@pytest.mark.parametrize("hold", [NULLABLE, {"anyOf": [{"type": "string"}, {"type": "null"}]}])
@pytest.mark.parametrize(
    ("row", "outcome"), [({"hold": None}, "allow"), ({"hold": "tax"}, "deny"), ({}, "omitted")]
)
def test_a_field_is_null_where_its_schema_names_null(hold, row, outcome):
    entry = {"type": "object", "properties": {"hold": hold, "id": {"type": "integer"}}}
    scene = Scene(
        "a().rows.all(r, r.hold == null)",
        {"a": fact({"properties": {"rows": {"items": entry, "x-complete": True}}})},
    )
    assert scene.record("read", {"rows": [{**row, "id": None}]}).outcome() == outcome


def test_a_stated_null_conflicts_with_a_value_from_another_source():
    scene = Scene(
        "a().hold == null",
        {"a": fact({"properties": {"hold": NULLABLE}}, source(), source("audit"))},
    )
    assert scene.record("read", {"hold": None}).record("audit", {}).outcome() == "allow"
    assert scene.record("audit", {"hold": "tax"}).outcome() == "conflict"


@pytest.mark.parametrize("schema", ["string", {"type": "string", "format": "date"}])
@pytest.mark.parametrize("until", ["N/A", pd.NaT, np.datetime64("NaT"), pd.NA, "never"], ids=repr)
def test_what_is_no_date_is_not_after_any_date(schema, until):
    scene = Scene("until() >= '2030-01-01'", {"until": fact(schema, source(value="result.until"))})
    assert scene.record("read", {"until": until}).decide().verdict == "unknown"
    assert scene.record("read", {"until": np.datetime64("2031-01-01")}).outcome() == "allow"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2030-01-31", "2030-02-31"),
        ("date-time", "2030-01-31T09:00:00Z", "2030-01-31"),
        ("date-time", "2030-01-31 09:00", "2030-01-31T25:00"),
        ("time", "09:00:00", "09:61"),
        ("duration", "PT1H", "P1 hour"),
        ("email", "ann@example.com", "no user @ this host"),
        ("uri", "https://example.com/a", "Error: not found"),
        ("uuid", "123e4567-e89b-12d3-a456-426614174000", "123"),
        ("ipv4", "192.0.2.1", "192.0.2"),
    ],
)
def test_a_format_is_checked(name, good, bad):
    scene = Scene("size(a()) > 0", {"a": fact({"format": name}, source(value="result.a"))})
    assert scene.record("read", {"a": good}).outcome() == "allow"
    assert scene.record("read", {"a": bad}).outcome() == "invalid"
    assert f"`format: {name}`" in scene.detail()


@pytest.mark.parametrize("items", [{}, {"type": "integer"}, {"type": "number"}])
@pytest.mark.parametrize("reply", [[Decimal(ID)], [np.int64(ID)], f"[{ID}.0]", f"[{ID}]"], ids=repr)
def test_a_long_id_is_not_rounded(items, reply):
    protected = fact({"type": "array", "items": items}, source(complete=True))
    scene = Scene("!(args.id in protected())", {"protected": protected}).record("read", reply)
    assert (scene.outcome(id=ID), scene.outcome(id=ID + 1)) == ("deny", "allow")


@pytest.mark.parametrize("sign", ["", "-"])
@pytest.mark.parametrize(
    ("parse", "write"),
    [
        (None, lambda digits: {"a": Decimal(digits)}),
        (None, '{{"a": {}}}'.format),
        ("python", "{{'é': 1, 'a': {}}}".format),
        ("yaml", "a: {}".format),
    ],
)
def test_rounding_never_decides(parse, write, sign):
    scene = Scene(
        f"a() == {sign}5000.0", {"a": fact("number", source(parse=parse, value="result.a"))}
    )
    assert scene.record("read", write(f"{sign}5000.0000000000000004")).outcome() == "deny"
    assert scene.record("read", write(f"{sign}5000.0000000000000000")).outcome() == "allow"


def test_an_exact_argument_is_not_rounded():
    scene = Scene("args.amount <= 5000")
    assert scene.outcome(amount=Decimal("5000.0000000000000004")) == "deny"
    assert scene.outcome(amount=Decimal("5000.00")) == "allow"


def test_a_value_computed_exactly_stays_exact():
    price = fact("number", source(value="decimal(result.price)"))
    scene = Scene("price() + price() + price() == decimal('0.3')", {"price": price})
    assert scene.record("read", {"price": "0.1"}).outcome() == "allow"


@pytest.mark.parametrize(
    "digits", ["1e-999999", "1e999999999999999999999", "0." + "1" * 500], ids=len
)
def test_a_number_past_all_use_is_invalid(digits):
    assert (
        Scene("a() > 0", {"a": fact("number")}).record("read", f"[{digits}]").outcome() == "invalid"
    )


@pytest.mark.parametrize("cap", [float("nan"), SecretStr("1"), object(), [object()]], ids=type)
def test_a_part_of_the_context_that_cannot_be_read_is_not_absent(cap):
    scene = Scene("!has(context.cap) || args.amount <= context.cap")
    assert scene.outcome(amount=5, context={"cap": cap}) == "unknown"
    assert scene.outcome(amount=5, context={"client": cap}) == "allow"


@pytest.mark.parametrize("base", [object, BaseModel])
def test_a_property_of_the_context_is_not_absent(base):
    class Settings(base):
        @property
        def cap(self):
            return 1

    assert Scene("!has(context.cap)").outcome(context=Settings()) == "unknown"
    assert Scene("!has(context.other)").outcome(context=Settings()) == "allow"


def test_a_secret_is_not_passed_to_a_source_as_its_mask():
    scene = Scene("ok()", {"ok": fact("boolean", source(args={"key": "context.key"}))})
    scene.record("read", True, key="**********")
    assert scene.outcome(context={"key": SecretStr("k")}) == "unread"


def test_numpy_values_are_read():
    values = [
        np.int32(7),
        np.bool_(True),
        np.float32(0.1),
        np.array([[1, 2]]),
        np.array(3),
        np.str_("a"),
    ]
    assert json.dumps(plain(values)) == '[7, true, 0.1, [[1, 2]], 3, "a"]'


@pytest.mark.parametrize(
    "cells", [np.ma.array([1, 2], mask=[0, 1]), np.array([1, np.nan]), np.array([1j])], ids=repr
)
def test_a_masked_or_missing_cell_is_not_a_number(cells):
    scene = Scene("sum(a()) < 9", {"a": fact("array", source(complete=True))})
    assert scene.record("read", cells).outcome() == "invalid"


@pytest.mark.parametrize(
    ("columns", "outcome"), [("7 AS n", "allow"), ("1 AS n, 7 AS n", "invalid")]
)
def test_a_database_row_is_an_object(columns, outcome):
    scene = Scene("n() == 7", {"n": fact("integer", source(value="result.n"))})
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        row = database.execute(f"SELECT {columns}").fetchone()
        assert scene.record("read", row).outcome() == outcome
    with sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect() as database:
        row = database.exec_driver_sql(f"SELECT {columns}").one()
        assert scene.record("read", row).outcome() == outcome


class Account:
    n = 7


@pytest.mark.parametrize(
    "reply", [Account(), pd.Series({"n": 7}), pd.DataFrame({"n": [7]})], ids=type
)
def test_a_type_that_cannot_be_read_is_named(reply):
    for whole, value in ((reply, "result.n"), ({"row": reply}, "result.row")):
        scene = Scene("n() == 7", {"n": fact({}, source(value=value))}).record("read", whole)
        assert scene.outcome() == "invalid"
        assert f"of type {type(reply).__name__}" in scene.detail()


def test_plain_values_are_stored_without_loss():
    ordinary = {"a": [1, 1.0, True, None, "nan"]}
    lookalike = {"$episem": ["decimal", "1"]}
    odd = plain([Decimal(ID), Decimal("0.1234567890123456789"), float("nan"), SecretStr("k")])
    value = [ordinary, lookalike, {"$episem": ["object", lookalike]}, odd, PLACEHOLDER]
    assert to_stored(ordinary) == ordinary
    restored = from_stored(json.loads(json.dumps(to_stored(value), allow_nan=False)))
    assert (frozen(restored), repr(restored)) == (frozen(value), repr(value))
    assert json.dumps(for_display(odd)) == f'[{ID}, "0.1234567890123456789", "nan", "**********"]'
