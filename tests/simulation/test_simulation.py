"""A short, seeded form of `python -m tests.simulation`."""

import pytest

from tests.simulation.machine import Search
from tests.simulation.run import JOURNALS
from tests.simulation.workers import HOSTS


@pytest.mark.parametrize("journal", JOURNALS)
@pytest.mark.parametrize("host", HOSTS)
def test_the_guard_does_what_the_model_says(host, journal):
    seed = list(HOSTS).index(host) * len(JOURNALS) + JOURNALS.index(journal)
    search = Search(host, journal, seed, runs=4)()
    assert search.failure is None, search.failure
    assert search.tally["owed"] and search.tally["withheld"]
