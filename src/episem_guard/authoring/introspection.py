"""Reads signatures from LangChain tools, plain functions and the tools of MCP servers."""

import inspect
import re
from typing import TYPE_CHECKING, Any, Literal, get_type_hints

from langchain_core.tools import BaseTool, tool
from langchain_core.utils.json_schema import dereference_refs
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from episem_guard.authoring.signatures import Signature
from episem_guard.guard.tools import resolved_signature, tools_of
from episem_guard.policy.fit import declared_read_only

if TYPE_CHECKING:
    from episem_guard.hosts.mcp.servers import ServerTool

_FRAMEWORK = re.compile(r"\blang(chain|graph)\w*\.")


def as_tool(given: Any) -> BaseTool:
    if isinstance(given, BaseTool):
        return given
    if not callable(given):
        raise TypeError(f"a {type(given).__name__} is not a tool; give tools or functions")
    made: BaseTool = tool(given, description=inspect.getdoc(given) or "No description.")
    return made


def as_hosted(given: Any) -> Any:
    """A function that takes LangChain's runtime or state is a tool only as LangChain makes it."""
    if isinstance(given, BaseTool) or not callable(given):
        return given
    parameters = resolved_signature(given).parameters.values()
    is_injected = any(_FRAMEWORK.search(repr(parameter.annotation)) for parameter in parameters)
    return as_tool(given) if is_injected else given


def signature_of(function_or_tool: Any) -> Signature:
    given = as_hosted(function_or_tool)
    if not isinstance(given, BaseTool):
        return _signature_of_function(given)
    schema: Any = given.tool_call_schema
    arguments = schema if isinstance(schema, dict) else TypeAdapter(schema).json_schema()
    return Signature(
        name=given.name,
        description=given.description,
        arguments=dereference_refs(arguments),
        returns=_returns(given),
        read_only=declared_read_only(given.metadata),
        # Both of LangChain's adapters make tools of this form.
        is_mcp=isinstance(schema, dict) and given.response_format == "content_and_artifact",
    )


def _signature_of_function(function: Any) -> Signature:
    """With the name and the arguments that `Guard` gives it."""
    (made,) = tools_of([function], "tools").values()
    declared = resolved_signature(function)
    defaults = made.parameters.defaults
    properties = {
        name: _schema_of(parameter.annotation, "validation")
        | ({"default": defaults[name]} if name in defaults else {})
        for name, parameter in declared.parameters.items()
        if name in made.parameters.names
    }
    arguments = {
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name in made.parameters.required],
        "additionalProperties": made.parameters.takes_any,
    }
    description = inspect.getdoc(getattr(function, "func", function)) or ""
    returns = _unless_text(_schema_of(declared.return_annotation, "serialization"))
    return Signature(made.name, description, arguments, returns, read_only=None)


def signature_of_served(served: "ServerTool") -> Signature:
    listed = served.listed
    returns = dereference_refs(listed.output_schema or {})
    # A server wraps whatever is not an object, and the guard unwraps it.
    if list(returns.get("properties", ())) == ["result"]:
        returns = returns["properties"]["result"]
    return Signature(
        name=listed.name,
        description=listed.description or "",
        arguments=dereference_refs(listed.input_schema),
        returns=_unless_text(returns),
        read_only=declared_read_only(listed.annotations.model_dump() if listed.annotations else {}),
        is_mcp=True,
    )


class _AsTheGuardReads(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "number"}


def _returns(given: BaseTool) -> dict[str, Any]:
    if given.response_format == "content_and_artifact":
        # The guard reads both halves, so neither one's type describes the reply.
        return {}
    function = getattr(given, "func", None) or getattr(given, "coroutine", None) or given._run
    try:
        annotation = get_type_hints(function)["return"]
    except Exception:
        # Annotations are optional, and may name what is imported only for type checkers.
        return {}
    return _unless_text(_schema_of(annotation, "serialization"))


def _schema_of(annotation: Any, mode: Literal["validation", "serialization"]) -> dict[str, Any]:
    try:
        schema = TypeAdapter(annotation).json_schema(
            mode=mode, by_alias=False, schema_generator=_AsTheGuardReads
        )
    except Exception:
        # Many types have no schema, nor has a missing annotation.
        return {}
    return dereference_refs(schema)


def _unless_text(schema: Any) -> dict[str, Any]:
    """Text may be JSON of any shape."""
    if not isinstance(schema, dict):
        return {}
    return {} if schema.get("type") == "string" and "enum" not in schema else schema
