"""Checks a fact's JSON Schema, and writes out its references."""

from collections.abc import Callable, Mapping
from typing import Any

from jsonschema import Draft202012Validator, SchemaError

from episem_guard.data.patterns import is_pattern
from episem_guard.data.schemas import JSON_TYPES, types_of
from episem_guard.data.spelling import hint
from episem_guard.data.values import MAX_DEPTH
from episem_guard.policy.compose import Composition
from episem_guard.policy.document import MAX_NODES, Location

_DEFINITIONS = ("$defs", "definitions")
_ANNOTATIONS = {
    *("$schema", "$id", "$comment", "$anchor", "title", "description", "default", "examples"),
    *("deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
    "discriminator",
}
_KEYWORDS = {
    *Draft202012Validator.VALIDATORS,
    *_DEFINITIONS,
    *_ANNOTATIONS,
    *("then", "else", "minContains", "maxContains"),
}
_HOLDS_A_SCHEMA = {
    *("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"),
    *("unevaluatedItems", "unevaluatedProperties"),
}
_HOLDS_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas"}
_HOLDS_LISTED_SCHEMAS = {"anyOf", "oneOf", "allOf", "prefixItems"}
_MAX_SCHEMAS = MAX_NODES // 10


def checked_schema(
    document: Composition, schema: Mapping[str, Any], location: Location
) -> dict[str, Any]:
    """The same schema with no `$ref`, so that types can be read off it."""
    whole: dict[str, Any] = _Expansion(document, schema, location).of(schema, location, ())
    if whole.keys() != {"type"} or not isinstance(whole["type"], str):
        try:
            Draft202012Validator.check_schema(whole, format_checker=None)  # type: ignore[arg-type]
        except SchemaError as error:
            document.fail((*location, *error.path), f"not a valid JSON Schema: {error.message}")
    return whole


def is_list(schema: Mapping[str, Any]) -> bool:
    types = types_of(schema)
    return "array" in types or (not types and "items" in schema)


class _Expansion:
    def __init__(self, document: Composition, root: Mapping[str, Any], location: Location) -> None:
        self._document, self._room = document, _MAX_SCHEMAS
        self._definitions = {
            f"#/{section}/{name}": (part, (*location, section, name))
            for section in _DEFINITIONS
            if isinstance(root.get(section), Mapping)
            for name, part in root[section].items()
        }

    def of(self, schema: Any, location: Location, around: tuple[Location, ...]) -> Any:
        if not isinstance(schema, Mapping):
            return schema
        self._room -= 1
        if self._room < 0 or len(around) > MAX_DEPTH:
            self._document.fail(
                location,
                f"with its references written out, the schema is past {_MAX_SCHEMAS:,} parts or"
                f" {MAX_DEPTH} levels; describe only the fields that rules read",
            )
        _check_keywords(self._document, schema, location)
        around = (*around, location)
        own = {
            keyword: _each(keyword, held, lambda part, *at: self.of(part, (*location, *at), around))
            for keyword, held in schema.items()
            if keyword not in ("$ref", *_DEFINITIONS)
        }
        if "$ref" not in schema:
            return own
        target = self._follow(schema["$ref"], (*location, "$ref"), around)
        if isinstance(target, dict) and all(map(_is_annotation, own)):
            return target | own
        return {"allOf": [target, own]}

    def _follow(self, reference: Any, location: Location, around: tuple[Location, ...]) -> Any:
        if not isinstance(reference, str) or reference not in self._definitions:
            advice = hint(str(reference), self._definitions)
            self._document.fail(location, f"{_ONLY_LOCAL}.{advice}")
        target, place = self._definitions[reference]
        if place in around:
            cause = "this schema refers to itself; write `type: object` for the inner one"
            self._document.fail(location, cause)
        return self.of(target, place, around)


_ONLY_LOCAL = "only references to the schema's own `$defs` are followed, as in '#/$defs/Name'"


def _is_annotation(keyword: str) -> bool:
    return keyword in _ANNOTATIONS or keyword.startswith("x-")


def _each(keyword: str, held: Any, expand: Callable[..., Any]) -> Any:
    """A keyword's value, with each schema in it expanded."""
    if keyword in _HOLDS_A_SCHEMA:
        return expand(held, keyword)
    if keyword in _HOLDS_NAMED_SCHEMAS and isinstance(held, Mapping):
        return {name: expand(part, keyword, name) for name, part in held.items()}
    if keyword in _HOLDS_LISTED_SCHEMAS and isinstance(held, list):
        return [expand(part, keyword, position) for position, part in enumerate(held)]
    return held


def _check_keywords(document: Composition, schema: Mapping[str, Any], location: Location) -> None:
    for keyword in schema:
        # JSON Schema ignores unknown keywords, so a misspelt one would check nothing.
        if keyword not in _KEYWORDS and not _is_annotation(keyword):
            cause = f"unknown key '{keyword}' in a JSON Schema.{hint(keyword, _KEYWORDS)}"
            document.fail((*location, keyword), cause)
    patterns: dict[Location, Any] = {("pattern",): schema.get("pattern", "")}
    if isinstance(by_name := schema.get("patternProperties"), Mapping):
        patterns |= {("patternProperties", name): name for name in by_name}
    for place, pattern in patterns.items():
        if isinstance(pattern, str) and not is_pattern(pattern):
            cause = "not a valid JSON Schema: this is not a regular expression, or is too large"
            document.fail((*location, *place), cause)
    if "$dynamicRef" in schema:
        document.fail((*location, "$dynamicRef"), _ONLY_LOCAL)
    named = schema.get("type", [])
    for kind in named if isinstance(named, list) else [named]:
        if kind not in JSON_TYPES:
            advice = hint(str(kind), JSON_TYPES) or f" Types: {', '.join(JSON_TYPES)}."
            cause = 'write "null" in quotes' if kind is None else f"unknown type '{kind}'.{advice}"
            document.fail((*location, "type"), cause)
