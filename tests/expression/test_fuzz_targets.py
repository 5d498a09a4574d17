"""The fuzzer's starting inputs reach the code that it is meant to try."""

from bench.fuzz.targets import TARGETS
from episem_guard import Policy


def test_each_starting_policy_is_valid():
    assert {Policy.parse(seed.decode()).name for seed in TARGETS["loader"][1]()} == {"a"}


def test_no_target_fails_on_its_starting_inputs():
    for run, seeds in TARGETS.values():
        assert {run(seed) for seed in seeds()} == {None}
