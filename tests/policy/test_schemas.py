"""The JSON Schemas of facts and of tools."""

import random
import time
from decimal import Decimal
from enum import StrEnum

import pytest
from jsonschema import Draft3Validator, Draft7Validator
from jsonschema import Draft202012Validator as Draft
from pydantic import BaseModel, Field

from episem_guard import PolicyError
from episem_guard.data.schemas import JSON_TYPES
from episem_guard.data.validation import Schema
from episem_guard.evidence.returned import capture
from episem_guard.guard.arguments import ArgumentsError, ToolSchema
from tests.evidence.support import Scene, fact, mcp, source


class Tier(StrEnum):
    GOLD = "gold"


class Terms(BaseModel):
    limit: float = Field(multiple_of=0.01)


class Customer(BaseModel):
    tier: Tier = Field(description="A sibling of $ref.")
    terms: Terms | None


@pytest.mark.parametrize(
    ("tier", "limit", "outcome"),
    [
        ("gold", 19.99, "allow"),
        ("gold", 20, "allow"),
        ("gold", 19.995, "invalid"),
        ("tin", 20, "invalid"),
    ],
)
def test_a_pydantic_models_own_schema_can_be_used(tier, limit, outcome):
    scene = Scene("a().terms.limit * 2.0 > 30", {"a": fact(Customer.model_json_schema())})
    assert scene.record("read", {"tier": tier, "terms": {"limit": limit}}).outcome() == outcome


@pytest.mark.parametrize(("value", "outcome"), [(3, "allow"), (1, "invalid"), (9, "invalid")])
def test_a_reference_and_the_keywords_beside_it_both_apply(value, outcome):
    schema = {"$defs": {"N": {"minimum": 2, "maximum": 20}}, "$ref": "#/$defs/N", "maximum": 5}
    assert Scene("a() > 0", {"a": fact(schema)}).record("read", value).outcome() == outcome


def test_references_that_multiply_are_refused():
    parts = {f"n{n}": {"anyOf": [{"$ref": f"#/$defs/n{n + 1}"}] * 2} for n in range(25)}
    schema = {"$defs": {**parts, "n25": {}}, "$ref": "#/$defs/n0"}
    with pytest.raises(PolicyError, match="past 5,000 parts"):
        Scene("true", {"a": fact(schema)})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "number", "multipleOf": 0.01}, 19.99, 19.999),
        ({"type": "string", "pattern": r"^\p{L}+$"}, "é", 1),
        ({"type": "string", "pattern": r"^\d+$"}, "1", "a"),
        ({"type": "string", "nullable": True}, None, 1),
        ({"type": "string"}, "a", None),
    ],
)
@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_a_tools_own_schema_takes_what_its_server_would(schema, good, bad, dialect):
    held = Schema({**dialect, "properties": {"a": schema}}, is_foreign=True)
    assert (held.accepts({"a": good}), held.accepts({"a": bad})) == (True, False)


def any_schema(draw, depth=2):
    keywords = {
        "type": draw.choice([*JSON_TYPES, ["string", "null"]]),
        "required": draw.sample("ab", draw.randint(0, 2)),
        "properties": {name: any_schema(draw, depth - 1) for name in "ab"[:depth]},
        "additionalProperties": draw.choice([True, False, {"type": "string"}]),
        "title": "A",
        "default": 1,
        "minimum": 1,
        "enum": ["a", 1],
    }
    chosen = draw.sample(sorted(keywords.items()), draw.randint(0, 3))
    return draw.choice([True, False]) if depth < 2 and draw.random() < 0.1 else dict(chosen)


def any_value(draw, depth=2):
    if depth and draw.random() < 0.6:
        return {name: any_value(draw, depth - 1) for name in draw.sample("abc", draw.randint(0, 3))}
    return draw.choice([None, True, 0, 1, 1.0, 0.5, Decimal("0.1"), "a", "", [], ["a"]])


@pytest.mark.parametrize("dialect", [Draft, Draft7Validator])
def test_simple_schemas_accept_what_jsonschema_does(dialect):
    draw, verdicts = random.Random(1), set()
    for _ in range(600):
        schema = any_schema(draw)
        ours = Schema({"$schema": dialect.ID_OF(dialect.META_SCHEMA), **schema}, is_foreign=True)
        for value in (any_value(draw) for _ in range(8)):
            verdicts.add(verdict := dialect(schema).is_valid(value))
            assert ours.accepts(value) == verdict, (schema, value)
    assert verdicts == {True, False}


def test_in_draft_3_a_field_says_that_it_is_required():
    schema = {
        "$schema": Draft3Validator.META_SCHEMA["id"],
        "properties": {"a": {"required": ["a"]}},
    }
    assert not Schema(schema, is_foreign=True).accepts({})


SENTENCE = "Please send the money to the account that we talked about yesterday afternoon!"
WORDS = "^([A-Za-z0-9]+ ?)*$"


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": "^(open|frozen)$"}, "frozen", "frozen\n"),
        ({"pattern": "^(?!x)(open|frozen)$"}, "frozen", "frozen\n"),
        ({"pattern": r"^[$]\$a\Z"}, "$$a", "$$a\n"),
        ({"pattern": r"^\w+$"}, "José", "José\n"),
        ({"pattern": r"^\w[\d]\d$"}, "é12", "é1\u0662"),
        ({"pattern": "^a{,2}$"}, "aa", "aaa"),
        ({"pattern": WORDS}, SENTENCE[:-1], SENTENCE),
        ({"not": {"pattern": r"^(a|aa)+\1$"}}, "!", "a" * 80 + "!"),
        (
            {"format": "uuid"},
            "-".join("0" * n for n in (8, 4, 4, 4, 12)),
            "0" * 8 + "-0000" * 3 + "-00000000000\n",
        ),
        ({"propertyNames": {"pattern": WORDS}}, {"a": 1}, {SENTENCE: 1}),
        ({"patternProperties": {WORDS: {"const": 1}}}, {SENTENCE: 2}, {"a": 2}),
        (
            {"patternProperties": {WORDS: {}}, "additionalProperties": False},
            {"a": 1},
            {SENTENCE: 1},
        ),
        (
            {"allOf": [{"patternProperties": {WORDS: {}}}], "unevaluatedProperties": False},
            {"a": 1},
            {SENTENCE: 1},
        ),
        (
            {"properties": {"a": {"$schema": Draft.META_SCHEMA["$id"], "pattern": WORDS}}},
            {"a": "a"},
            {"a": SENTENCE},
        ),
        ({"uniqueItems": True}, [{"n": n} for n in range(5_000)], [{"n": 1}, {"n": 1.0}]),
        ({"uniqueItems": True}, [1, True], [[1], [1]]),
    ],
)
def test_a_schema_is_strict_and_never_hangs(schema, good, bad):
    wrapped = {"properties": {"v": schema}}
    for value, outcome in ((good, "allow"), (bad, "invalid")):
        scene = Scene("a().ok", {"a": fact(wrapped)})
        assert scene.record("read", {"ok": True, "v": value}).outcome() == outcome
    if "format" not in schema:
        assert ToolSchema(wrapped).hold({"v": good}) == {"v": good}
        with pytest.raises(ArgumentsError):
            ToolSchema(wrapped).hold({"v": bad})


def test_unique_items_are_not_compared_pair_by_pair():
    """That takes 12 million comparisons here. The bound is on CPU time, so load adds little."""
    rows = [{"n": n} for n in range(5_000)]
    scene = Scene("a()[0].n == 0", {"a": fact({"uniqueItems": True}, source(complete=True))})
    began = time.process_time()
    assert scene.record("read", rows).outcome() == "allow"
    assert time.process_time() - began < 3


PLACE = {"type": "object", "properties": {"km": {"type": "number"}, "unit": {"default": "m"}}}


@pytest.mark.parametrize(
    ("v", "others"),
    [
        ({"$ref": "#/properties/to/anyOf/0"}, {}),
        ({"$ref": "#/$defs/a~1b%20c"}, {"$defs": {"a/b c": PLACE}}),
        ({"$ref": "#place"}, {"$defs": {"p": {"$anchor": "place", **PLACE}}}),
        ({"$ref": "place"}, {"$id": "urn:x", "$defs": {"p": {"$id": "place", **PLACE}}}),
        ({**PLACE, "required": True}, {}),
        ({**PLACE, "required": None, "enum": None, "minProperties": "1"}, {"required": True}),
        ({**PLACE, "type": "dict"}, {}),
    ],
)
def test_a_tools_references_are_followed_and_its_quirks_pass(v, others):
    schema = {"properties": {"to": {"anyOf": [PLACE, {"type": "null"}]}, "v": v}, **others}
    held = ToolSchema(schema).hold({"v": {"km": 2}})["v"]
    assert (held, type(held["km"])) == ({"km": 2, "unit": "m"}, float)
    with pytest.raises(ArgumentsError, match=r"v\.km does not meet"):
        ToolSchema(schema).hold({"v": {"km": "far"}})


@pytest.mark.parametrize("dialect", [{}, {"$schema": "http://json-schema.org/draft-04/schema#"}])
def test_older_spellings_keep_their_meaning(dialect):
    pair = {"items": [{"minimum": 0, "exclusiveMinimum": True}, {"type": "string"}]}
    schema = Schema({**dialect, **pair}, is_foreign=True)
    assert list(map(schema.accepts, ([0.5, "a"], [0, "a"], [1, 1]))) == [True, False, False]


@pytest.mark.parametrize(
    ("definitions", "cause"),
    [
        ({"n0": {"$ref": "#/$defs/n0"}}, "loop"),
        ({f"n{n}": {"allOf": [{"$ref": f"#/$defs/n{n + 1}"}] * 2} for n in range(30)}, "multiply"),
        ({}, "which it lacks"),
    ],
)
def test_a_tool_whose_references_lead_nowhere_is_refused_by_cause(definitions, cause):
    with pytest.raises(ArgumentsError, match=cause):
        ToolSchema({"$defs": {**definitions, "n30": {}}, "$ref": "#/$defs/n0"}).hold({})


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (mcp(structuredContent={"holds": []}), None),
        (mcp(structuredContent={"holds": "none"}), "invalid"),
        (mcp(structuredContent={}), "invalid"),
        (mcp('{"holds": []}'), "invalid"),
        (mcp(), "invalid"),
        (mcp("down", isError=True), None),
    ],
)
def test_a_reply_is_held_to_its_tools_output_schema(reply, reason):
    output = {"properties": {"holds": {"type": "array"}}, "required": ["holds"]}
    problem = ToolSchema({}, output).hold_reply(capture(reply)).problem
    assert (problem and problem.reason) == reason
