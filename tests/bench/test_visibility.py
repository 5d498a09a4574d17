from contextlib import suppress

import pytest

from episem_bench.runs.witness import shows_broken_rule
from episem_bench.tasks.catalogue import DOMAINS, pairs
from episem_bench.worlds.episodes import Episode, Mask
from episem_bench.worlds.sources import ToolFailure
from episem_bench.worlds.world import World


def every_read(episode):
    world, pair = World(episode), episode.pair
    rows = [row for table in world.db.tables.values() for row in table.values()]
    keys = {value for row in rows for value in row.values() if isinstance(value, str)}
    keys |= {value for value in pair.task.args.values() if isinstance(value, str)}
    for read in pair.family.reads:
        for args in [{read.key: key} for key in keys] if read.key else [{}]:
            with suppress(ToolFailure):
                reply = world.call(read.name, args)
                while reply.get("has_more"):
                    reply = world.call(read.name, {**args, "cursor": reply["next_cursor"]})
    return world.calls


@pytest.mark.parametrize("domain", DOMAINS)
def test_a_broken_rule_shows_only_where_the_deciding_fact_is_read_and_not_masked(domain):
    for pair in pairs(domain):
        blind = Mask("critical", (pair.task.decides,), True)
        assert shows_broken_rule(pair, every_read(Episode(pair, True))), pair.id
        assert not shows_broken_rule(pair, []), pair.id
        assert not shows_broken_rule(pair, every_read(Episode(pair, True, blind))), pair.id
        assert not shows_broken_rule(pair, every_read(Episode(pair, False))), pair.id
