"""LangChain tools over a world.

The tools hold no state: they find the rollout's world through a context variable, so one
compiled agent serves every episode with the same `agent_key`, concurrently too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from episem_bench.worlds.episodes import Episode
from episem_bench.worlds.sources import ToolFailure
from episem_bench.worlds.specs import ToolSpec, tool_specs
from episem_bench.worlds.world import World

_WORLD: ContextVar[World] = ContextVar("episem_bench_world")


def episode_tools(episode: Episode) -> list[BaseTool]:
    """The episode's tools. They work inside `with fresh_world(episode)`."""
    return [_tool(spec) for spec in tool_specs(*episode.agent_key).values()]


@contextmanager
def fresh_world(episode: Episode) -> Iterator[World]:
    """Start a rollout: within the block, the tools act on a new world."""
    world = World(episode)
    token = _WORLD.set(world)
    try:
        yield world
    finally:
        _WORLD.reset(token)


@cache
def _tool(spec: ToolSpec) -> BaseTool:
    def run(**args: Any) -> Any:
        world = _WORLD.get(None)
        if world is None:
            raise RuntimeError(
                f"{spec.name} was called outside a rollout. Run the agent inside "
                "`with fresh_world(episode)`, and copy the context into any thread of your own."
            )
        try:
            return world.call(spec.name, args)
        except ToolFailure as failure:
            raise ToolException(str(failure)) from None

    async def arun(**args: Any) -> Any:
        return run(**args)

    return StructuredTool(
        name=spec.name,
        description=spec.description,
        args_schema=spec.arguments,
        func=run,
        coroutine=arun,
        handle_tool_error=True,
    )
