"""Holding a call to its tool's JSON Schemas, so that what is judged is what runs."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from jsonschema import ValidationError

from episem_guard.data.validation import Schema, UncheckableError, defaults_of, likeliest
from episem_guard.data.values import frozen, leaves, plain_arguments, with_leaves
from episem_guard.evidence.returned import STRUCTURED, Problem, Returned
from episem_guard.guard.invocation import Parameters


class ArgumentsError(ValueError):
    """The tool would not take these arguments as they are. The message quotes none of them."""


def in_whole_numbers(args: Mapping[str, Any]) -> Any:
    """60.0 is 60."""
    return with_leaves(dict(args), lambda v: int(v) if type(v) is float and v.is_integer() else v)


def without_defaults(args: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in args.items() if k not in defaults or frozen(v) != frozen(defaults[k])}


def parameters_of(schema: Mapping[str, Any]) -> Parameters:
    named, required = schema.get("properties"), schema.get("required")
    named = named if isinstance(named, dict) else {}
    required = required if isinstance(required, list) else []
    defaults = defaults_of({"properties": named})
    # Pydantic gives a secret the format `password`.
    has_secret = "password" in leaves(dict(schema))
    return Parameters(
        frozenset(named), frozenset(required), defaults, takes_any(schema), has_secret
    )


def takes_any(schema: Mapping[str, Any]) -> bool:
    """Whether a tool's schema provides for arguments beside its `properties`."""
    others = ("patternProperties", "$ref", "allOf", "anyOf", "oneOf")
    is_open = schema.get("additionalProperties", "properties" not in schema) is not False
    return is_open or any(key in schema for key in others)


class ToolSchema:
    def __init__(self, schema: Mapping[str, Any], output: Mapping[str, Any] | None = None) -> None:
        """`output` is MCP's `outputSchema`."""
        self._schema, self._output, self.parameters = schema, output, parameters_of(schema)

    # Each is made at its first use, so that a broken schema stops only its own tool.
    @cached_property
    def _of_arguments(self) -> Schema:
        return Schema(self._schema, is_foreign=True)

    @cached_property
    def _of_reply(self) -> Schema:
        return Schema(self._output or {}, is_foreign=True)

    def hold(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as the tool's server will see them, with the defaults that it fills in."""
        given, schema = plain_arguments(args), self._of_arguments
        try:
            if fault := schema.fault(given):
                raise ArgumentsError(_unmet(likeliest(fault)))
            for name in given.keys() & self.parameters.names:
                if any(schema.accepts(given | {name: each}) for each in _hidden_json(given[name])):
                    raise ArgumentsError(
                        f"{name} is JSON inside a string, which the server may unpack after the"
                        " guard has judged it; pass the value itself"
                    )
            return dict(schema.completed(given))
        except UncheckableError as error:
            raise ArgumentsError(f"the call cannot be checked: {error}") from None

    def hold_reply(self, returned: Returned) -> Returned:
        """A reply that breaks the tool's own output schema is no evidence."""
        if self._output is None or returned.error or (returned.problem and returned.failed):
            return returned
        if returned.artifact is None:
            why = "it has no structured content"
        else:
            try:
                fault = self._of_reply.fault(returned.artifact[STRUCTURED])
                if fault is None:
                    return returned
                why = f"it fails at {'.'.join(map(str, fault.absolute_schema_path))}"
            except UncheckableError as error:
                why = str(error)
        detail = f"the reply does not meet its tool's `outputSchema`: {why}; mend the server"
        is_broken = not (returned.problem and returned.problem.reason == "invalid")
        return returned._replace(problem=Problem("invalid", detail)) if is_broken else returned


def _unmet(fault: ValidationError) -> str:
    place = ".".join(map(str, fault.absolute_path)) or "the call"
    return f"{place} does not meet {json.dumps({fault.validator: fault.validator_value})[:200]}"


def _hidden_json(value: Any) -> list[Any]:
    """MCP servers parse a string that holds a list, an object or null."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", "null")):
        return []
    try:
        return [json.loads(value)]
    except (ValueError, RecursionError):
        return []
