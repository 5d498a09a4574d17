import json
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

import pytest
from pydantic import BaseModel

from tests.evidence.support import Scene, fact, source


class Model(BaseModel):
    limit: Decimal


@dataclass
class Data:
    limit: float


class Row(NamedTuple):
    limit: int


class Status(StrEnum):
    OPEN = "open"


def limit_scene():
    return Scene(
        "!(args.amount > limit())", {"limit": fact("number", source(value="result.limit"))}
    )


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@pytest.mark.parametrize(
    "reply",
    [
        {"limit": 100},
        '{"limit": 100.0}',
        b'{"limit": 100}',
        ' {"limit": 1e2}\r\n',
        {"limit": Decimal("100.00"), "opened": datetime.now(UTC), "client": object()},
        Model(limit=100),
        Data(100),
        Row(100),
        [{"type": "text", "text": '{"limit": 100}'}],
    ],
)
def test_replies_as_tools_return_them(reply):
    scene = limit_scene().record("read", reply)
    assert (scene.outcome(amount=100), scene.outcome(amount=100.01)) == ("allow", "deny")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ({}, "omitted"),
        (None, "omitted"),
        ("", "omitted"),
        ([], "omitted"),
        ({"limit": None}, "omitted"),
        ("Error: no such policy", "failed"),
        ("{'limit': 100}", "invalid"),
        ('{"limit": 100', "invalid"),
        ({"limit": "100"}, "invalid"),
        ({"limit": True}, "invalid"),
        ({"limit": [100]}, "invalid"),
        ({"limit": float("nan")}, "invalid"),
        ({"limit": Decimal("Infinity")}, "invalid"),
        ('{"limit": NaN}', "invalid"),
        ('{"limit": 1e999}', "invalid"),
        ({"limit": 10**400}, "invalid"),
        ('{"limit": 1, "limit": 100}', "invalid"),
        ({"limit": 100, "extra": nested(70)}, "invalid"),
        pytest.param("[" * 100_000, "invalid", id="endless nesting"),
        pytest.param('{"limit": 100}' + " " * 2**24, "invalid", id="too long"),
        pytest.param({"limit": 100, "extra": [[0] * 1001] * 1000}, "invalid", id="too many"),
        (TimeoutError(), "failed"),
    ],
)
def test_a_reply_without_a_sound_value_is_missing_evidence(reply, reason):
    assert limit_scene().record("read", reply).outcome(amount=1) == reason


def test_a_reply_that_is_an_iterator_is_left_for_its_owner():
    rows = iter([1])
    assert limit_scene().record("read", rows).outcome(amount=1) != "allow"
    assert list(rows) == [1]


@pytest.mark.parametrize(
    ("later", "outcome"), [({"limit": 1}, "deny"), ({}, "omitted"), (OSError(), "failed")]
)
def test_a_new_reply_replaces_the_earlier_even_when_it_says_less(later, outcome):
    scene = limit_scene().record("read", {"limit": 100})
    assert scene.outcome(amount=50) == "allow"
    assert scene.record("read", later).outcome(amount=50) == outcome


def test_an_older_reply_that_arrives_late_cannot_permit():
    scene = limit_scene().record("read", {"limit": 1}, at=2).record("read", {"limit": 100}, at=1)
    assert scene.outcome(amount=50, at=3) != "allow"


def test_a_reply_counts_only_for_exactly_the_sources_arguments():
    scene = Scene("ok()", {"ok": fact("boolean", source(args={"topic": "'pay'"}))})
    scene.record("read", True).record("read", True, topic="hr")
    assert scene.record("read", True, topic="pay", draft=True).outcome() == "unread"
    assert scene.record("read", True, topic="pay").outcome() == "allow"


@pytest.mark.parametrize("reply", [{"id": "b", "ok": True}, {"ok": True}, {"id": 1, "ok": True}])
def test_a_reply_counts_only_if_when_is_true(reply):
    checked = source(value="result.ok", when="result.id == id")
    scene = Scene("ok('a')", {"ok": fact("boolean", checked, of={"id": "string"})})
    assert scene.record("read", reply, id="a").outcome() == "omitted"


def test_a_fact_with_no_source_is_always_missing():
    assert Scene("ok()", {"ok": {"schema": {"type": "boolean"}, "from": []}}).outcome() == "unread"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [({"hold": None}, "allow"), ({"hold": "legal"}, "deny"), ({}, "omitted"), ("", "omitted")],
)
def test_null_is_a_value_only_where_it_is_stated_and_the_schema_admits_it(reply, outcome):
    hold = fact({"type": ["string", "null"]}, source(value="result.hold"))
    assert Scene("hold() == null", {"hold": hold}).record("read", reply).outcome() == outcome


@pytest.mark.parametrize("reply", [{"id": 1}, {"id": 1, "status": None}])
def test_an_object_that_lacks_a_field_is_omitted_only_for_rules_that_read_it(reply):
    rules = {"open": "account().status != 'frozen'", "known": "account().id == 1"}
    schema = {"type": "object", "properties": {"status": {"type": "string"}}}
    decision = Scene(rules, {"account": fact(schema)}).record("read", reply).decide()
    assert [rule.verdict for rule in decision.rules] == ["unknown", "allow"]
    assert [(m.name, m.reason, m.fields) for m in decision.missing] == [
        ("account", "omitted", ["status"])
    ]


def test_enums_and_datetimes_are_read_as_their_text():
    scene = Scene("row().status == 'open' && row().since < now", {"row": fact("object")})
    scene.record("read", {"status": Status.OPEN, "since": datetime(2020, 1, 1, tzinfo=UTC)})
    assert scene.outcome() == "allow"


@pytest.mark.parametrize(
    ("kind", "reply", "rule"),
    [
        ("number", 7, "n() / 2.0 == 3.5"),
        ("integer", 7, "n() / 2 == 3"),
        ("integer", 7.0, "n() / 2 == 3"),
        (
            {"type": "object", "properties": {"x": {"type": "number"}}},
            {"x": 7},
            "n().x / 2.0 == 3.5",
        ),
    ],
)
def test_the_schema_decides_between_integer_and_double(kind, reply, rule):
    assert Scene(rule, {"n": fact(kind)}).record("read", reply).outcome() == "allow"


NO_ANSWERS = ["", " \n", "Error: timed out", "ERROR 503", "httpx.ReadError", "Traceback (most"]


@pytest.mark.parametrize("text", NO_ANSWERS)
def test_an_error_in_text_is_not_a_status(text):
    scene = Scene("status() != 'frozen'", {"status": fact({"pattern": "."})})
    assert scene.record("read", text).outcome() == ("failed" if text.strip() else "omitted")


@pytest.mark.parametrize("text", ["error", "Terror Ltd", "94107", "1.10", "true"])
def test_other_text_is_taken_as_written(text):
    scene = Scene("name() == args.name", {"name": fact({"type": "string", "pattern": "."})})
    assert scene.record("read", text).outcome(name=text) == "allow"


@pytest.mark.parametrize(
    ("kind", "reply", "outcome"),
    [("number", "94107", "allow"), ("string", 94107, "invalid"), ("string", "null", "omitted")],
)
def test_the_schema_decides_whether_digits_are_text(kind, reply, outcome):
    scene = Scene("string(a()) == '94107'", {"a": fact({"type": kind, "pattern": "."})})
    assert scene.record("read", reply).outcome() == outcome


def test_a_source_may_accept_an_error_as_its_answer():
    absent = source(value="true", when="result == 'Error: no such user'")
    scene = Scene("free()", {"free": fact("boolean", absent)})
    assert scene.record("read", "Error: no such user").outcome() == "allow"


def test_failed_when_reads_a_number_sent_as_text():
    scene = Scene("size(history.act) == 0", failed_when="result == 0")
    assert scene.record("act", "0").outcome() == "allow"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ({"a-b": [{"hold": None}]}, "allow"),
        ({"a-b": [{}]}, "omitted"),
        ({"a-b": [None]}, "omitted"),
    ],
)
def test_null_is_found_along_a_path_with_indexes(reply, outcome):
    hold = fact({"type": ["string", "null"]}, source(value="result['a-b'][0].hold"))
    assert Scene("hold() == null", {"hold": hold}).record("read", reply).outcome() == outcome


@pytest.mark.parametrize(
    ("mistaken", "cause"),
    [
        (source(value="result.limit + 'x'"), "in the `value` from read, + cannot be applied"),
        (source(args={"org": "context.org"}), "the `args` for read have no value"),
    ],
)
def test_a_mistake_in_a_source_is_not_blamed_on_the_tool(mistaken, cause):
    scene = Scene("a() > 0", {"a": fact("number", mistaken)}).record("read", {"limit": 5})
    assert cause in scene.decide().rules[0].error
