"""The short cut for schemas that name only types must agree with the general validator."""

from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from episem_guard.schemas import acceptance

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
