"""What the guard reads from a JSON Schema, beyond validation."""

from collections.abc import Mapping
from typing import Any


def types_of(schema: Any) -> set[str]:
    """The JSON types that a schema names, in itself or its alternatives."""
    if not isinstance(schema, Mapping):
        return set()
    named = schema.get("type", [])
    types = {named} if isinstance(named, str) else set(named)
    if None in schema.get("enum", ()) or schema.get("const", ...) is None:
        types.add("null")
    for alternative in _alternatives(schema):
        types |= types_of(alternative)
    return types


def with_number_types(value: Any, schema: Any) -> Any:
    """Make what the schema calls `number` a double, and what it calls `integer` an integer."""
    if not isinstance(schema, Mapping):
        return value
    kind = type(value)
    if kind is int and "number" in types_of(schema) and abs(value) <= 2**53:
        return float(value)
    if kind is float and value.is_integer() and types_of(schema) - {"null"} == {"integer"}:
        return int(value)
    if kind is list:
        value = [with_number_types(item, schema.get("items")) for item in value]
    elif kind is dict:
        named, others = schema.get("properties", {}), schema.get("additionalProperties")
        value = {
            key: with_number_types(item, named.get(key, others)) for key, item in value.items()
        }
    else:
        return value
    for alternative in _alternatives(schema):
        value = with_number_types(value, alternative)
    return value


def _alternatives(schema: Mapping[str, Any]) -> list[Any]:
    return [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
