"""Hands the client's tool calls to the guard, and its outcomes back as MCP results."""

import asyncio
import logging
from collections.abc import Awaitable, Mapping
from typing import Any

from mcp import MCPError, types
from pydantic import ValidationError

from episem_guard.data.stored import for_display
from episem_guard.evidence.context import read_context
from episem_guard.guard.direct import DirectHost
from episem_guard.guard.effects import run_async
from episem_guard.guard.outcome import Outcome
from episem_guard.guard.settings import Shared
from episem_guard.guard.tools import Tool, schema_tool
from episem_guard.hosts.mcp.caller import Caller
from episem_guard.hosts.mcp.config import ServerError
from episem_guard.hosts.mcp.proxy import error_result
from episem_guard.hosts.mcp.servers import Servers, ServerTool
from episem_guard.policy.fit import declares_writes, require_fit

logger = logging.getLogger(__name__)

WIND_DOWN = 5.0
"""Seconds for which a cancelled commit keeps its scope. MCP has no word for "I have stopped"."""

_APPROVAL = "approval"
_NO_FIELDS = {"type": "object", "properties": {}}
_CANNOT_ASK = "which this MCP client cannot ask for: that needs elicitation. Tell the user."


def as_tool(tool: ServerTool, caller: Caller | None = None, wind_down: float = 0) -> Tool:
    """A server's tool as the guard runs it."""

    async def run(arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            return await tool.call(arguments, caller)
        except asyncio.CancelledError:
            await asyncio.sleep(wind_down)
            raise

    hints = tool.listed.annotations
    writes = declares_writes(hints.model_dump() if hints else None)
    return schema_tool(tool.listed.name, tool.schema, run, writes=writes)


class GuardedCalls:
    """All of one client's calls are one conversation."""

    def __init__(
        self, shared: Shared, thread_id: str, context: Mapping[str, Any], servers: Servers
    ) -> None:
        for name in sorted(shared.sources.keys() & servers.tools.keys()):
            raise ServerError(f"'{name}' is both a server's tool and a source; rename the source")
        known = {name: as_tool(tool) for name, tool in servers.tools.items()} | {**shared.sources}
        require_fit(shared.rulebook, known, lambda name: known[name].parameters.taken)
        self._shared, self._servers = shared, servers
        self._thread_id, self._context = thread_id, read_context(context)
        self._listed: dict[str, ServerTool] = {}
        self._tools: dict[str, Tool] = {}

    async def __call__(
        self, tool: ServerTool, arguments: dict[str, Any], caller: Caller
    ) -> types.CallToolResult:
        name, rulebook = tool.listed.name, self._shared.rulebook
        # A guarded read may run before its verdict, and its progress could give the reply away.
        is_quiet = name in rulebook.reads and self._shared.options.enforce
        wind_down = WIND_DOWN if name in rulebook.commits else 0
        own = as_tool(tool, None if is_quiet else caller, wind_down)

        def call(answer: object, can_ask: bool) -> Awaitable[Outcome]:
            tool.server.require_alive()
            host = self._host(None if can_ask else _CANNOT_ASK)
            return run_async(host.call(own, arguments, caller.id, answer))

        # An answer comes with the request if another process asked, or asked long ago.
        outcome = await call(_decision(caller.answers.get(_APPROVAL)), caller.can_ask())
        while outcome.question is not None:
            form = types.ElicitRequestFormParams(
                message=outcome.question, requested_schema=_NO_FIELDS
            )
            try:
                answer = await caller.ask(_APPROVAL, form)
            except (MCPError, ValidationError) as error:
                logger.warning("the client could not ask its user: %s", error)
                answer = None
            outcome = await call(_decision(answer), answer is not None)
        return _as_result(outcome)

    def _host(self, cannot_pause: str | None) -> DirectHost:
        if self._listed is not self._servers.tools:
            self._listed = self._servers.tools
            self._tools = {name: as_tool(tool) for name, tool in self._listed.items()}
        thread = self._shared.threads.of(self._thread_id, self._context)
        return DirectHost(self._shared, thread, self._tools, hears=False, cannot_pause=cannot_pause)


def _decision(answer: object) -> dict[str, str] | None:
    if not isinstance(answer, types.ElicitResult):
        return None
    return {"type": "approve" if answer.action == "accept" else "reject"}


def _as_result(outcome: Outcome) -> types.CallToolResult:
    if outcome.result is None:
        return error_result(outcome.message)
    if isinstance(outcome.result, types.CallToolResult):
        return outcome.result
    return types.CallToolResult.model_validate(for_display(outcome.result))
