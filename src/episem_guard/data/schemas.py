"""What the guard takes from a JSON Schema: its types, and a test of values."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "number": (int, float),
    "integer": (int,),
    "boolean": (bool,),
    "object": (dict,),
    "array": (list,),
    "null": (),
}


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


def complete_objects(value: Any, schema: Any) -> Iterator[Any]:
    """The objects in a value whose schema says `x-complete: true`."""
    if not isinstance(schema, dict):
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


def acceptance(schema: Any) -> Callable[[Any], bool]:
    """A test of whether a plain value meets the schema."""
    if isinstance(schema, dict) and _is_only_types(schema):
        return partial(_has_types, schema)
    # An empty registry: no schema is ever fetched from the network.
    accepts: Callable[[Any], bool] = _Validator(schema, registry=Registry()).is_valid
    return accepts


def _multiple_of(validator: Any, step: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    """In binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError("not a multiple")


_Validator = validators.extend(Draft202012Validator, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]


def _is_only_types(schema: Any) -> bool:
    """Most schemas say no more than this, and the general validator takes ten times as long."""
    return (
        isinstance(schema, dict)
        and schema.keys() <= {"type", "properties", "items", "description", "format", "x-complete"}
        and isinstance(schema.get("type"), str)
        and all(map(_is_only_types, schema.get("properties", {}).values()))
        and ("items" not in schema or _is_only_types(schema["items"]))
    )


def _has_types(schema: Mapping[str, Any], value: Any) -> bool:
    if type(value) not in _PYTHON_TYPES[schema["type"]]:
        return bool(Draft202012Validator.TYPE_CHECKER.is_type(value, schema["type"]))
    if isinstance(value, dict):
        named = schema.get("properties", {}).items()
        return all(_has_types(part, value[name]) for name, part in named if name in value)
    if isinstance(value, list) and "items" in schema:
        return all(_has_types(schema["items"], item) for item in value)
    return True


def _alternatives(schema: Mapping[str, Any]) -> list[Any]:
    return [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
