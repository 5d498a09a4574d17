"""Short, seeded forms of `python -m tests.simulation`, and of its list of breaks."""

from collections import Counter

import pytest

from tests.simulation.breaks import BREAKS, find
from tests.simulation.run import JOURNALS
from tests.simulation.search import try_seed
from tests.simulation.workers import HOSTS


@pytest.mark.parametrize("journal", JOURNALS)
@pytest.mark.parametrize("host", HOSTS)
def test_the_guard_does_what_the_model_says(host, journal):
    tally = Counter()
    for seed in range(4):
        failure = try_seed(host, journal, seed, tally)
        assert failure is None, str(failure.shortened())
    assert tally["owed"] and tally["withheld"] and tally["faults"]


@pytest.mark.parametrize("name", BREAKS)
def test_a_deliberate_break_is_found(name):
    """The seeds after its own leave room for a race, or a change to the steps."""
    each = BREAKS[name]
    assert find(each, range(each.seed, each.seed + 200))
