"""What the schemas say about the value of an expression."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from episem_guard.data.schemas import types_of

ShapeOrigin = Literal["arguments", "fact", "reply"]


@dataclass(frozen=True)
class Shape:
    schema: Mapping[str, Any] = field(default_factory=dict)
    origin: ShapeOrigin | None = None
    owner: str = ""
    """The fact or tool that the value comes from."""
    label: str = ""
    may_be_decimal: bool = False
    """Its numbers may come from `decimal`, and so mix with integers and doubles alike."""
    parts: Mapping[str, "Shape"] | None = None
    """The fields of a value that the guard builds itself."""
    entries: "Shape | None" = None
    """The entries of a list that an expression builds."""

    @classmethod
    def of(cls, kind: str | None) -> "Shape":
        return cls({"type": kind} if kind else {})

    @property
    def kind(self) -> str | None:
        """Its one type when it is not null, if that is certain."""
        types = types_of(self.schema) - {"null"}
        # A tool's annotation is not enforced, and `-> float` may well return an integer.
        if (self.origin == "reply" or self.may_be_decimal) and types & {"number", "integer"}:
            return None
        return types.pop() if len(types) == 1 and _is_one_schema(self.schema) else None

    @property
    def declared(self) -> Mapping[str, Any]:
        """The schema, looking through a union with null or, for a reply, with error text."""
        options = _options(self.schema)
        if self.origin == "reply" and len(options) > 1:
            options = [option for option in options if types_of(option) != {"string"}]
        return options[0] if len(options) == 1 else self.schema

    def select(self, name: str) -> "Shape":
        if self.parts is not None:
            return self.parts.get(name, Shape())
        others = self.declared.get("additionalProperties")
        return self._inner(self.declared.get("properties", {}).get(name, others), f".{name}")

    def entry(self) -> "Shape":
        if self.entries is not None:
            return self.entries
        key = "additionalProperties" if self.kind == "object" else "items"
        return self._inner(self.declared.get(key), "[]")

    def lacks(self, name: str) -> bool:
        properties = self.declared.get("properties")
        if properties is None or (not properties and self.origin != "arguments"):
            return False
        is_open = self.declared.get("additionalProperties") or "patternProperties" in self.declared
        return name not in properties and not is_open

    def _inner(self, schema: Any, step: str) -> "Shape":
        schema = schema if isinstance(schema, Mapping) else {}
        return replace(self, schema=schema, label=self.label + step)


def list_of(entries: Shape, source: Shape | None = None) -> Shape:
    """A list that is computed from `source`."""
    return Shape({"type": "array"}, label=source.label if source else "", entries=entries)


def common(shapes: list[Shape]) -> Shape:
    kinds = {shape.kind for shape in shapes}
    return Shape.of(kinds.pop() if len(kinds) == 1 else None)


def _options(schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    options = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return [o if isinstance(o, Mapping) else {} for o in options if types_of(o) != {"null"}]


def _is_one_schema(schema: Mapping[str, Any]) -> bool:
    """Whether no alternative leaves the type open."""
    return "type" in schema or all(map(types_of, _options(schema)))
