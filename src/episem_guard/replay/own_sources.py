"""The user's guard-only sources, as functions that a replay can call."""

from collections.abc import Callable
from functools import partial
from typing import Any

from episem_guard.authoring.loading import LoadError, load_tools, output_to_stderr
from episem_guard.evidence.returned import NO_REPLY, Returned
from episem_guard.guard.effects import run_blocking
from episem_guard.guard.queries import observe
from episem_guard.guard.tools import Tool
from episem_guard.hosts.python import any_tools, current_context
from episem_guard.policy.model import Rulebook


def load_sources(
    reference: str, context: Any, *rulebooks: Rulebook
) -> dict[str, Callable[[dict[str, Any]], Returned]]:
    try:
        tools = any_tools(load_tools(reference), "sources")
    except (TypeError, ValueError) as error:
        raise LoadError(str(error)) from None
    for name in tools:
        if any(name in rulebook.commits for rulebook in rulebooks):
            raise LoadError(
                f"{name} is a commit, and a replay runs none; take it out of {reference}"
            )
    return {name: partial(_ask, tool, context) for name, tool in tools.items()}


def _ask(tool: Tool, context: Any, args: dict[str, Any]) -> Returned:
    token = current_context.set(context)
    try:
        with output_to_stderr():
            reply = run_blocking(observe(tool.invocation(args, "replay"))).reply
    finally:
        current_context.reset(token)
    return NO_REPLY if reply is None else reply.returned
