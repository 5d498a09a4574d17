"""Makes the guard's reads for one call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from episem_guard.api import Policy, rulebook_of
from episem_guard.authoring.explain.rehearsal import Rehearsal, RehearsalError, rehearse
from episem_guard.authoring.introspection import as_hosted
from episem_guard.authoring.loading import LoadError
from episem_guard.authoring.toolbox import Toolbox
from episem_guard.data.spelling import hint
from episem_guard.guard.effects import run_async
from episem_guard.guard.settings import Options, set_up
from episem_guard.hosts.python import any_tools, current_context


@dataclass(frozen=True)
class Request:
    tool: str
    args: Mapping[str, Any]
    context: Mapping[str, Any]
    said: Sequence[str]
    earlier_reads: Sequence[tuple[str, Mapping[str, Any]]]
    """The model's own, such as a login."""
    now: datetime | None = None
    """A clock that stands still."""


async def try_out(policy: Policy, request: Request, toolbox: Toolbox) -> Rehearsal:
    """Raises `LoadError` if the tools cannot serve the request."""
    try:
        tools = any_tools(list(map(as_hosted, toolbox.tools)), "tools")
        options = Options(clock=(lambda: now) if (now := request.now) else None)
        shared = set_up(policy, options, "memory://", any_tools(toolbox.sources, "sources"))
    except (TypeError, ValueError) as error:
        raise LoadError(str(error)) from None
    for name in (request.tool, *(name for name, _ in request.earlier_reads)):
        if name not in tools:
            raise LoadError(f"'{name}' is not among the agent's tools.{hint(name, tools)}")
    if request.said and not rulebook_of(policy).hears:
        cause = "no fact has a `user` source, and no rule calls `said`"
        raise LoadError(f"{cause}, so --user would change nothing; remove it")
    current_context.set(request.context)
    steps = rehearse(
        shared,
        tools,
        request.tool,
        request.args,
        request.context,
        request.said,
        request.earlier_reads,
    )
    try:
        return await run_async(steps)
    except RehearsalError as error:
        raise LoadError(str(error)) from None
