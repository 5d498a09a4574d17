"""What the guard takes from a JSON Schema: its types, and a test of values."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from episem_guard.data.formats import FORMATS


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


def part_of(schema: Any, key: str | int) -> Any:
    """What a schema, with its alternatives, says of one field or entry of its value."""
    if not isinstance(schema, dict):
        return None
    if isinstance(key, str):
        own = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    else:
        leading = schema.get("prefixItems", ())
        own = leading[key] if key < len(leading) else schema.get("items")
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


def faults(schema: Any) -> Callable[[Any], ValidationError | None]:
    """A function that finds the first way in which a plain value fails the schema."""
    # An empty registry: no schema is ever fetched from the network.
    validator = _Validator(schema, registry=Registry(), format_checker=FORMATS)
    return lambda value: next(validator.iter_errors(value), None)


def acceptance(schema: Any) -> Callable[[Any], bool]:
    """A test of whether a plain value meets the schema."""
    fault = faults(schema)
    return lambda value: fault(value) is None


def validator_of(schema: Mapping[str, Any]) -> Any:
    """For a tool's own schema, which may be in another dialect and from another language."""
    dialect = validators.validator_for(schema, default=Draft202012Validator)
    # With `$schema` left in, a `$ref` to the root would go back to the stock validator.
    bare = {keyword: held for keyword, held in schema.items() if keyword != "$schema"}
    return _for_tools(dialect)(bare, registry=Registry())


@cache
def _for_tools(dialect: Any) -> Any:
    def pattern(*given: Any) -> Iterator[ValidationError]:
        # JavaScript's syntax, such as `\p{L}`, is left for the tool's server to check.
        with suppress(re.error):
            yield from dialect.VALIDATORS["pattern"](*given)

    def of_type(validator: Any, types: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        # `nullable` is OpenAPI's word.
        if value is not None or schema.get("nullable") is not True:
            yield from dialect.VALIDATORS["type"](validator, types, value, schema)

    keywords = {"multipleOf": _multiple_of, "pattern": pattern, "type": of_type}
    return validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]


def _multiple_of(validator: Any, step: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    """In binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("not a multiple")


def _is_integer(checker: Any, value: Any) -> bool:
    if type(value) is Decimal:
        return value == int(value)
    return bool(Draft202012Validator.TYPE_CHECKER.is_type(value, "integer"))


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {"multipleOf": _multiple_of},
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", _is_integer),
)


def _alternatives(schema: Mapping[str, Any]) -> list[Any]:
    return [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
