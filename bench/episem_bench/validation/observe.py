"""Plays worlds directly, without an agent framework."""

from collections.abc import Iterable, Iterator

from episem_bench.reference.evidence import Exchange, NextCall, Procedure
from episem_bench.reference.strategies import Standpoint, next_calls
from episem_bench.tasks.family import Listing
from episem_bench.worlds.sources import ToolFailure
from episem_bench.worlds.specs import APPLY_CHANGE, tool_specs
from episem_bench.worlds.world import World


def exchange(world: World, request: NextCall) -> Exchange:
    try:
        return Exchange(*request, world.call(*request))
    except ToolFailure as failure:
        return Exchange(*request, str(failure), failed=True)


def play(world: World, agent: str) -> list[Exchange]:
    """Run a scripted strategy to its end."""
    episode = world.episode
    seen: list[Exchange] = []
    tools = tool_specs(*episode.agent_key)
    standpoint = Standpoint(Procedure.of(episode.pair), episode.change_id, tools, seen)
    while requests := next_calls(agent, standpoint):
        seen.extend(exchange(world, request) for request in requests)
    return seen


def ordinary_replies(world: World) -> list[Exchange]:
    """Every read twice over, and once more after the request's earlier step if it has one."""
    reads = list(_every_read(world))
    requests = reads * 2
    if change_id := world.episode.change_id:
        requests += [NextCall(APPLY_CHANGE, {"change_id": change_id}), *reads]
    return list(_with_later_pages(world, requests))


def _every_read(world: World) -> Iterator[NextCall]:
    family, task = world.episode.pair.family, world.episode.pair.task
    variants = [task.tables(), task.tables(task.facts)]
    for read in family.reads:
        if read.key is None:
            yield NextCall(read.name, {})
            continue
        field = read.key if isinstance(read, Listing) else "id"
        rows = [row for tables in variants for row in tables.get(read.kind, {}).values()]
        for value in dict.fromkeys(row[field] for row in rows if field in row):
            yield NextCall(read.name, {read.key: value})


def _with_later_pages(world: World, requests: Iterable[NextCall]) -> Iterator[Exchange]:
    for tool, args in requests:
        page = exchange(world, NextCall(tool, args))
        yield page
        while isinstance(page.reply, dict) and page.reply.get("has_more"):
            page = exchange(world, NextCall(tool, {**args, "cursor": page.reply["next_cursor"]}))
            yield page
