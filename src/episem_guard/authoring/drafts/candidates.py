"""The fact that a read tool could supply."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from episem_guard.authoring.check.shapes import Shape
from episem_guard.authoring.signatures import Signature
from episem_guard.expression.syntax import OWN_FUNCTIONS, is_builtin
from episem_guard.policy.spec import Name

_SUBJECT_TYPES = ("string", "integer", "boolean")
_VARIABLES = ("args", "history", "result", "context", "now")
_MAX_DEPTH = 4


@dataclass(frozen=True)
class Candidate:
    name: str
    tool: Signature
    parameters: dict[str, str]
    """For each required argument of the tool, the parameter that stands for it."""
    schema: dict[str, Any]
    """Empty if the tool does not declare what it returns."""

    @property
    def subject(self) -> dict[str, str | None]:
        given = self.tool.parameters
        return {name: Shape(given[argument]).kind for argument, name in self.parameters.items()}

    @property
    def echoed(self) -> list[str]:
        """The parameters that the reply repeats, so that it can be seen to be about them."""
        fields = self.schema.get("properties", {})
        return [name for name, kind in self.subject.items() if fields.get(name) == {"type": kind}]

    def call_from(self, commit: Signature) -> str | None:
        """How a rule would look the fact up, if the commit's arguments name its subject."""
        if any(name not in commit.parameters for name in self.parameters):
            return None
        arguments = (f"args.{a}" if is_name(a) else f"args[{a!r}]" for a in self.parameters)
        return f"{self.name}({', '.join(arguments)})"


def candidate_of(tool: Signature, taken: Collection[str]) -> Candidate | None:
    """None if the tool requires an argument that cannot be part of a subject."""
    parameters: dict[str, str] = {}
    for argument in tool.required:
        schema = tool.parameters.get(argument)
        if not isinstance(schema, Mapping) or Shape(schema).kind not in _SUBJECT_TYPES:
            return None
        parameters[argument] = _free_name(argument, parameters.values())
    words = tool.words[1:] if tool.begins_with_reading_verb else tool.words
    name = _free_name("_".join(words or tool.words), taken)
    returns = Shape(tool.returns, "reply").declared
    return Candidate(name, tool, parameters, _simplified(returns, _MAX_DEPTH))


def is_name(text: str) -> bool:
    try:
        TypeAdapter(Name).validate_python(text)
    except ValidationError:
        return False
    return True


def _free_name(wanted: str, taken: Collection[str]) -> str:
    name = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
    name = name if name[:1].isalpha() else f"the_{name}"
    while not is_name(name) or name in (*taken, *_VARIABLES, *OWN_FUNCTIONS) or is_builtin(name):
        name += "_"
    return name


def _simplified(schema: Any, depth: int) -> dict[str, Any]:
    """Types and choices alone. Without `required` and null: an absent field is unknown anyway."""
    if not isinstance(schema, Mapping) or not depth:
        return {}
    shape = Shape(schema)
    if shape.kind is None:
        return {}
    declared = shape.declared
    simple = {"type": shape.kind} | {k: declared[k] for k in ("enum", "format") if k in declared}
    if fields := declared.get("properties"):
        simple["properties"] = {name: _simplified(part, depth - 1) for name, part in fields.items()}
    for key in ("items", "additionalProperties"):
        if inner := _simplified(declared.get(key), depth - 1):
            simple[key] = inner
    return simple
