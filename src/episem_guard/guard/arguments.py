"""Holding arguments to a tool's JSON Schema, so that what is judged is what runs."""

import json
from collections.abc import Mapping
from typing import Any

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from episem_guard.data.schemas import with_number_types
from episem_guard.data.values import plain_arguments
from episem_guard.guard.host import Parameters


class ArgumentsError(ValueError):
    """The tool would not take these arguments as they are. The message quotes none of them."""


def parameters_of(schema: Mapping[str, Any]) -> Parameters:
    named = schema.get("properties", {})
    defaults = {k: v["default"] for k, v in named.items() if isinstance(v, dict) and "default" in v}
    return Parameters(frozenset(named), frozenset(schema.get("required", ())), defaults)


def held_to(schema: Mapping[str, Any], args: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments as the tool's server will see them, with the defaults that it fills in."""
    given = plain_arguments(args)
    kind = validators.validator_for(schema, default=Draft202012Validator)
    # An empty registry: no schema is ever fetched from the network.
    validator = kind(schema, registry=Registry())
    if error := best_match(validator.iter_errors(given)):
        place = ".".join(map(str, error.absolute_path)) or "the call"
        demand = json.dumps({error.validator: error.validator_value})[:200]
        raise ArgumentsError(f"{place} does not meet {demand}")
    for name in given.keys() & schema.get("properties", {}).keys():
        if any(validator.is_valid(given | {name: each}) for each in _hidden_json(given[name])):
            raise ArgumentsError(
                f"{name} is JSON inside a string, which the server may unpack after the guard has"
                " judged it; pass the value itself"
            )
    filled: dict[str, Any] = with_number_types({**parameters_of(schema).defaults, **given}, schema)
    return filled


def _hidden_json(value: Any) -> list[Any]:
    """MCP servers parse a string that holds a list, an object or null."""
    try:
        inner = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return []
    return [inner] if inner is not value and isinstance(inner, list | dict | None) else []
