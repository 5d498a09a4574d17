"""A fact's JSON Schema: its references."""

from enum import StrEnum

import pytest
from pydantic import BaseModel, Field

from episem_guard import PolicyError
from episem_guard.data.schemas import validator_of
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
    validator = validator_of({**dialect, "properties": {"a": schema}})
    assert (validator.is_valid({"a": good}), validator.is_valid({"a": bad})) == (True, False)
