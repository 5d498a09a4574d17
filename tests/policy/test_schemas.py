"""A fact's JSON Schema: references, and the short cut for schemas that name only types."""

from enum import StrEnum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field

from episem_guard import PolicyError
from episem_guard.data.schemas import acceptance
from tests.evidence.support import Scene, fact

TYPES = st.sampled_from(["string", "number", "integer", "boolean", "object", "array", "null"])
KEYS = st.sampled_from("ab")
SCHEMAS = st.recursive(
    st.fixed_dictionaries({"type": TYPES}),
    lambda inner: (
        st.fixed_dictionaries({"type": st.just("array"), "items": inner})
        | st.fixed_dictionaries(
            {"type": st.just("object"), "properties": st.dictionaries(KEYS, inner)}
        )
    ),
    max_leaves=3,
)
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 1.5, "1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
def test_acceptance_agrees_with_jsonschema(schema, values):
    general = Draft202012Validator(schema)
    assert list(map(acceptance(schema), values)) == list(map(general.is_valid, values))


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
