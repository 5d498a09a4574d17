"""A server's lists, read so that one odd entry or cursor costs no more than that entry."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from mcp import Client, MCPError, types
from mcp.types.methods import validate_server_result
from pydantic import ValidationError

logger = logging.getLogger(__name__)

ListKind = Literal["tools", "prompts", "resources", "resource_templates"]

_MAX_PAGES = 1_000
_LISTS: dict[str, tuple[str, type[types.Result]]] = {
    "tools/list": ("tools", types.ListToolsResult),
    "prompts/list": ("prompts", types.ListPromptsResult),
    "resources/list": ("resources", types.ListResourcesResult),
    "resources/templates/list": ("resourceTemplates", types.ListResourceTemplatesResult),
}


async def every_page(
    server: str, kind: ListKind, request: Callable[[Callable[[Client], Any]], Awaitable[Any]]
) -> list[Any]:
    """Any text is a cursor, even "". The list ends where one is missing, or comes again."""
    items: dict[str, Any] = {}
    cursors: list[str | None] = [None]
    while len(cursors) <= _MAX_PAGES:
        try:
            page = await request(lambda c: getattr(c, f"list_{kind}")(cursor=cursors[-1]))
        except MCPError as error:
            # Some servers write "" for no cursor, and then refuse it.
            if cursors[-1] == "" or error.code == types.METHOD_NOT_FOUND:
                return list(items.values())
            raise
        items |= {name_of(item): item for item in getattr(page, kind)}
        if page.next_cursor in cursors:
            return list(items.values())
        cursors.append(page.next_cursor)
    logger.warning("the MCP server '%s' lists %s without end; the rest is left out", server, kind)
    return list(items.values())


def name_of(item: Any) -> str:
    """What a request calls a tool, a prompt, a resource or a template."""
    return str(getattr(item, "uri", None) or getattr(item, "uri_template", None) or item.name)


def sifted(
    method: str, version: str, page: dict[str, Any], leave_out: Callable[[str, str], None]
) -> dict[str, Any]:
    """The page without the entries that this version of the protocol does not allow.

    `leave_out` gets the name of each, and what is wrong with it.
    """
    if method not in _LISTS:
        return page
    key, _ = _LISTS[method]
    if page.get(key, ()) is None:
        # As Go writes an empty list.
        return page | {key: []}
    if not isinstance(page.get(key), list) or not _fault(method, version, page):
        return page
    if _fault(method, version, page | {key: []}):
        return page
    kept = []
    for entry in page[key]:
        for form in _forms_of(entry) if key == "tools" and isinstance(entry, dict) else [entry]:
            if not (fault := _fault(method, version, page | {key: [form]})):
                kept.append(form)
                break
        else:
            leave_out(str(entry.get("name") if isinstance(entry, dict) else None), fault)
    return page | {key: kept}


def _forms_of(tool: dict[str, Any]) -> list[dict[str, Any]]:
    """The tool as it is, and then with more and more of what clients commonly forgive."""
    schema = tool.get("inputSchema") or {}
    typed = tool | {"inputSchema": {"type": "object"} | schema} if type(schema) is dict else tool
    return [tool, typed, {key: value for key, value in typed.items() if key != "outputSchema"}]


def _fault(method: str, version: str, page: dict[str, Any]) -> str:
    key, result = _LISTS[method]
    try:
        validate_server_result(method, version, page)
        # The SDK then holds each entry to the fields of every version.
        result.model_validate({key: page[key]})
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc'][2:]))}: {first['msg']}"
    return ""
