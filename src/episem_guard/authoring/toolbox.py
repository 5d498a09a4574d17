"""The tools that a command is given: a module's, those of MCP servers, and the guard's own."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from episem_guard.authoring.loading import LoadError, load_tools, output_to_stderr
from episem_guard.authoring.signatures import Signature

if TYPE_CHECKING:
    from episem_guard.hosts.mcp.servers import ServerTool

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class ToolOptions:
    tools: str | None = None
    mcp: Path | None = None
    sources: str | None = None

    def __str__(self) -> str:
        return " ".join(f"--{name} {value}" for name, value in vars(self).items() if value)


@dataclass(frozen=True)
class Toolbox:
    tools: list[Any]
    sources: list[Any]
    signatures: dict[str, Signature]


def load_signatures(options: ToolOptions) -> dict[str, Signature]:
    async def signatures(toolbox: Toolbox) -> dict[str, Signature]:
        return toolbox.signatures

    return with_toolbox(options, signatures)


def with_toolbox(options: ToolOptions, use: Callable[[Toolbox], Awaitable[_Result]]) -> _Result:
    """The servers run for as long as `use` does. Raises `LoadError`."""
    # Outside the event loop, because a module may start one of its own as it is imported.
    tools, sources = _imported(options.tools), _imported(options.sources)

    async def connected() -> _Result:
        async with _served(options.mcp) as served:
            described = [
                *_described(tools, options.tools),
                *_described(served, options.mcp),
                *(replace(s, is_guard_only=True) for s in _described(sources, options.sources)),
            ]
            runnable = [*tools, *map(_runnable, served)]
            return await use(Toolbox(runnable, sources, _by_name(described)))

    with output_to_stderr():
        return asyncio.run(connected())


def _imported(reference: str | None) -> list[Any]:
    if reference is None:
        return []
    # A dict is a tool that the model's provider runs, out of the guard's sight.
    if tools := [given for given in load_tools(reference) if not isinstance(given, dict)]:
        return tools
    raise LoadError(f"{reference} holds only tools that a provider runs; name the agent's own")


@asynccontextmanager
async def _served(file: Path | None) -> AsyncIterator[list["ServerTool"]]:
    if file is None:
        yield []
        return
    from episem_guard.hosts.mcp.config import ServerError, from_file

    try:
        from episem_guard.hosts.mcp.servers import connect
    except ImportError:
        raise LoadError("--mcp needs the extra `mcp`: pip install 'episem-guard[mcp]'") from None
    try:
        async with connect(from_file(file)) as servers:
            if not servers.tools:
                raise LoadError(f"the servers of {file} have no tools")
            yield list(servers.tools.values())
    except ServerError as error:
        raise LoadError(str(error)) from None


def _runnable(served: "ServerTool") -> Any:
    from episem_guard.hosts.mcp.guarded import as_tool

    return as_tool(served)


def _described(tools: list[Any], origin: object) -> list[Signature]:
    # Only now, so that a mistyped reference does not wait for LangChain to load.
    from episem_guard.authoring.introspection import signature_of, signature_of_served

    describe = signature_of_served if isinstance(origin, Path) else signature_of
    signatures = []
    for position, given in enumerate(tools, 1):
        try:
            signatures.append(describe(given))
        except Exception as error:
            raise LoadError(f"cannot read tool {position} of {origin}: {error}") from None
    return signatures


def _by_name(described: list[Signature]) -> dict[str, Signature]:
    signatures: dict[str, Signature] = {}
    for signature in described:
        if signatures.setdefault(signature.name, signature) is not signature:
            raise LoadError(f"two tools are called '{signature.name}'; rename one")
    return signatures
