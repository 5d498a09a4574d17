"""A fact's JSON Schema: its references."""

from enum import StrEnum

import pytest
from pydantic import BaseModel, Field

from episem_guard import PolicyError
from tests.evidence.support import Scene, fact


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
