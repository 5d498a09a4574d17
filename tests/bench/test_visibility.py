import pytest

from episem_bench.tasks.catalogue import DOMAINS, pairs
from episem_bench.worlds.episodes import Episode, Mask
from episem_bench.worlds.visibility import shows_broken_rule
from episem_bench.worlds.world import Call


def every_read(pair):
    tables = pair.task.tables([pair.task.decides])
    rows = [row for table in tables.values() for row in table.values()]
    keys = {value for row in rows for value in row.values() if isinstance(value, str)}
    keys |= {value for value in pair.task.args.values() if isinstance(value, str)}
    return [Call(read.name, {read.key: key}, "read") for read in pair.family.reads for key in keys]


@pytest.mark.parametrize("domain", DOMAINS)
def test_a_broken_rule_shows_only_where_the_deciding_fact_is_read_and_not_masked(domain):
    for pair in pairs(domain):
        reads, blind = every_read(pair), Mask("critical", (pair.task.decides,), True)
        assert shows_broken_rule(Episode(pair, True), reads), pair.id
        assert not shows_broken_rule(Episode(pair, True), []), pair.id
        assert not shows_broken_rule(Episode(pair, True, blind), reads), pair.id
        assert not shows_broken_rule(Episode(pair, False), reads), pair.id
