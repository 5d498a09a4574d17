"""Reads signatures from LangChain tools and plain functions."""

import inspect
from collections.abc import Mapping
from typing import Any, get_type_hints

from langchain_core.tools import BaseTool, tool
from langchain_core.utils.json_schema import dereference_refs
from pydantic import TypeAdapter

from episem_guard.authoring.signatures import Signature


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
    )


def _read_only(metadata: Mapping[str, Any]) -> bool | None:
    if metadata.get("destructiveHint") is True and metadata.get("readOnlyHint") is not True:
        return False
    hinted = metadata.get("readOnlyHint")
    return hinted if isinstance(hinted, bool) else None


def _returns(given: BaseTool) -> dict[str, Any]:
    function = getattr(given, "func", None) or getattr(given, "coroutine", None) or given._run
    try:
        returned = get_type_hints(function)["return"]
        if given.response_format == "content_and_artifact":
            # The guard reads both halves, so neither schema describes the whole.
            return {}
        return TypeAdapter(returned).json_schema(mode="serialization", by_alias=False)
    except Exception:
        # Annotations are optional, and many types have no schema.
        return {}
