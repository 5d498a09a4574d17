"""Reads signatures from LangChain tools, plain functions and the tools of MCP servers."""

import inspect
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_type_hints

from langchain_core.tools import BaseTool, tool
from langchain_core.utils.json_schema import dereference_refs
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from episem_guard.authoring.signatures import Signature

if TYPE_CHECKING:
    from episem_guard.hosts.mcp.servers import ServerTool


def as_tool(given: Any) -> BaseTool:
    if isinstance(given, BaseTool):
        return given
    if not callable(given):
        raise TypeError(f"a {type(given).__name__} is not a tool; give tools or functions")
    made: BaseTool = tool(given, description=inspect.getdoc(given) or "No description.")
    return made


def signature_of(function_or_tool: Any) -> Signature:
    given = as_tool(function_or_tool)
    schema: Any = given.tool_call_schema
    arguments = schema if isinstance(schema, dict) else TypeAdapter(schema).json_schema()
    return Signature(
        name=given.name,
        description=given.description,
        arguments=dereference_refs(arguments),
        returns=dereference_refs(_returns(given)),
        read_only=_read_only(given.metadata or {}),
        # Both of LangChain's adapters make tools of this form.
        is_mcp=isinstance(schema, dict) and given.response_format == "content_and_artifact",
    )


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
        read_only=_read_only(listed.annotations.model_dump() if listed.annotations else {}),
        is_mcp=True,
    )


def _read_only(metadata: Mapping[str, Any]) -> bool | None:
    # langchain-mcp-adapters puts MCP's hints at the top; langchain.mcp nests and renames them.
    hints = metadata.get("mcp", {}).get("tool", {}).get("annotations", metadata)
    if hints.get("destructiveHint", hints.get("destructive_hint")) is True:
        return False
    hinted = hints.get("readOnlyHint", hints.get("read_only_hint"))
    return hinted if isinstance(hinted, bool) else None


class _AsTheGuardReads(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> dict[str, Any]:
        return {"type": "number"}


def _returns(given: BaseTool) -> dict[str, Any]:
    if given.response_format == "content_and_artifact":
        # The guard reads both halves, so neither one's type describes the reply.
        return {}
    function = getattr(given, "func", None) or getattr(given, "coroutine", None) or given._run
    try:
        schema = TypeAdapter(get_type_hints(function)["return"]).json_schema(
            mode="serialization", by_alias=False, schema_generator=_AsTheGuardReads
        )
    except Exception:
        # Annotations are optional, and many types have no schema.
        return {}
    return _unless_text(schema)


def _unless_text(schema: Any) -> dict[str, Any]:
    """Text may be JSON of any shape."""
    if not isinstance(schema, dict):
        return {}
    return {} if schema.get("type") == "string" and "enum" not in schema else schema
