"""What the guard reads off a JSON Schema."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from episem_guard.data.formats import FORMATS

JSON_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")


def types_of(schema: Any) -> set[str]:
    """The JSON types that a schema names, in itself or its alternatives."""
    if not isinstance(schema, dict):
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
    kind = type(value)
    if kind is str or kind is bool or not isinstance(schema, dict):
        return value
    if kind is int and "number" in types_of(schema) and abs(value) <= 2**53:
        return float(value)
    # A double from 2**53 on may have been rounded, and must not pass for an exact integer.
    is_whole = kind is Decimal or (kind is float and abs(value) < 2**53)
    if is_whole and value == int(value) and types_of(schema) - {"null"} == {"integer"}:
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


def complete_objects(value: Any, schema: Any) -> Iterator[Any]:
    """The objects in a value whose schema says `x-complete: true`."""
    if not (isinstance(schema, dict) and isinstance(value, (dict, list))):
        return
    if isinstance(value, list) and "items" in schema:
        for item in value:
            yield from complete_objects(item, schema["items"])
    elif isinstance(value, dict):
        if schema.get("x-complete") is True:
            yield value
        named, others = schema.get("properties", {}), schema.get("additionalProperties")
        for key, item in value.items():
            yield from complete_objects(item, named.get(key, others))
    for alternative in _alternatives(schema):
        yield from complete_objects(value, alternative)


def is_marked_complete(schema: Any) -> bool:
    """Whether a schema, or one of its alternatives, says `x-complete: true`."""
    if not isinstance(schema, dict):
        return False
    return schema.get("x-complete") is True or any(map(is_marked_complete, _alternatives(schema)))


def part_of(schema: Any, key: str | int) -> Any:
    """What a schema, with its alternatives, says of one field or entry of its value."""
    if not isinstance(schema, dict):
        return None
    if isinstance(key, str):
        own = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    else:
        leading = schema.get("prefixItems", ())
        own = leading[key] if 0 <= key < len(leading) else schema.get("items")
    others = [part for other in _alternatives(schema) if (part := part_of(other, key))]
    return {"anyOf": [own, *others]} if others else own


def describes_text(schema: Any) -> bool:
    """Whether a schema tells a real answer from any other text, somewhere in the value."""
    if not isinstance(schema, dict):
        return False
    if schema.keys() & {"enum", "const", "pattern"} or schema.get("format") in FORMATS.checkers:
        return True
    parts = [schema.get("items"), *schema.get("properties", {}).values(), *schema.get("allOf", ())]
    choices = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    choices = [choice for choice in choices if types_of(choice) != {"null"}]
    return any(map(describes_text, parts)) or (bool(choices) and all(map(describes_text, choices)))


def _alternatives(schema: Mapping[str, Any]) -> list[Any]:
    return [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
