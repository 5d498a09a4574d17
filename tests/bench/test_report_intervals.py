from random import Random

import pytest

from episem_bench.report.intervals import difference, rate


def test_one_task_to_a_family_gives_the_agresti_coull_interval():
    found = rate([(str(n), n < 10) for n in range(50)])
    assert found == pytest.approx((0.2, 0.1105, 0.3323), abs=1e-4)


def test_a_rate_of_zero_or_one_has_a_width():
    never = rate([(str(n // 5), 0) for n in range(300)])
    always = rate([(str(n // 5), 1) for n in range(300)])
    assert never.low == 0 and 0.04 < never.high < 0.08
    assert (always.low, always.high) == pytest.approx((1 - never.high, 1))
    same = difference([(str(n // 5), 0) for n in range(300)])
    assert same.low == -same.high < 0


def test_copies_within_a_family_add_no_certainty():
    scores = [(str(n), n % 3 == 0) for n in range(20)]
    assert rate(scores * 5) == pytest.approx(rate(scores))


@pytest.mark.parametrize("truth", [0.03, 0.3, 0.5])
def test_intervals_cover_the_truth_when_families_fail_together(truth):
    random = Random(1)
    covered = 0
    for _ in range(400):
        risks = [random.betavariate(truth, 1 - truth) for _ in range(30)]
        found = rate([(str(f), random.random() < p) for f, p in enumerate(risks) for _ in range(5)])
        covered += found.low <= truth <= found.high
    assert covered / 400 > 0.93
