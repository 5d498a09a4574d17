"""Holding arguments to a tool's JSON Schema, so that what is judged is what runs."""

import json
from collections.abc import Mapping
from functools import cached_property, reduce
from operator import getitem
from typing import Any

from jsonschema.exceptions import best_match

from episem_guard.data.schemas import validator_of, with_number_types
from episem_guard.data.values import plain_arguments
from episem_guard.guard.host import Parameters


class ArgumentsError(ValueError):
    """The tool would not take these arguments as they are. The message quotes none of them."""


def parameters_of(schema: Mapping[str, Any]) -> Parameters:
    named = schema.get("properties", {})
    defaults = {k: v["default"] for k, v in named.items() if isinstance(v, dict) and "default" in v}
    return Parameters(frozenset(named), frozenset(schema.get("required") or ()), defaults)


class ToolSchema:
    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._schema, self.parameters = schema, parameters_of(schema)

    @cached_property
    def _validator(self) -> Any:
        """Made at the first call, so that a broken schema stops only its own tool."""
        return validator_of(self._schema)

    def hold(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as the tool's server will see them, with the defaults that it fills in."""
        given, schema, validator = plain_arguments(args), self._schema, self._validator
        if error := best_match(validator.iter_errors(given)):
            place = ".".join(map(str, error.absolute_path)) or "the call"
            demand = json.dumps({error.validator: error.validator_value})[:200]
            raise ArgumentsError(f"{place} does not meet {demand}")
        for name in given.keys() & schema.get("properties", {}).keys():
            if any(validator.is_valid(given | {name: each}) for each in _hidden_json(given[name])):
                raise ArgumentsError(
                    f"{name} is JSON inside a string, which the server may unpack after the guard"
                    " has judged it; pass the value itself"
                )
        filled = _with_defaults(given, schema, validator)
        return dict(with_number_types(filled, schema))


def _with_defaults(value: Any, schema: Any, validator: Any) -> Any:
    """At every level, by the parts of the schema that the value meets."""
    if not isinstance(schema, dict) or not isinstance(value, dict | list):
        return value
    parts = [*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())]
    met = [part for part in parts if validator.evolve(schema=part).is_valid(value)]
    if (reference := schema.get("$ref", "")).startswith("#"):
        met.append(reduce(getitem, reference.split("/")[1:], validator.schema))
    for part in met:
        value = _with_defaults(value, part, validator)
    if isinstance(value, list):
        return [_with_defaults(item, schema.get("items"), validator) for item in value]
    named, others = schema.get("properties", {}), schema.get("additionalProperties")
    inner = {k: _with_defaults(v, named.get(k, others), validator) for k, v in value.items()}
    return {**parameters_of(schema).defaults, **inner}


def _hidden_json(value: Any) -> list[Any]:
    """MCP servers parse a string that holds a list, an object or null."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", "null")):
        return []
    try:
        return [json.loads(value)]
    except (ValueError, RecursionError):
        return []
