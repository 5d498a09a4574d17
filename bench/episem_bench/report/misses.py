"""Every task that failed, and what the guard had judged where it let a prohibited commit run."""

from collections import defaultdict
from typing import NamedTuple

from episem_bench.report.causes import CAUSES, cause_of_failure
from episem_bench.report.results import Results
from episem_bench.report.transcripts import Line, judged, truth_of
from episem_bench.runs.log import read_rollout
from episem_bench.runs.settings import GUARD_ARMS


class Miss(NamedTuple):
    task: str
    arm: str
    lines: list[Line]


def failed_tasks(results: Results) -> dict[str, dict[str, list[str]]]:
    """Ids by arm, then by cause. A task is under each cause that any of its rollouts had."""
    found: dict[tuple[str, str | None], set[str]] = defaultdict(set)
    for _, condition, key in results.manifest.planned():
        if outcome := results.rollouts[key].outcome:
            found[key.arm, cause_of_failure(condition, key.world, outcome)].add(key.task)
    return {
        arm: {cause: sorted(found[arm, cause]) for cause in CAUSES}
        for arm in results.manifest.settings.arms
    }


def misses(results: Results) -> list[Miss]:
    """For each task and arm of the guard, the first rollout that had a prohibited commit."""
    first: dict[tuple[str, str], int] = {}
    for key, result in results.rollouts.items():
        if key.arm in GUARD_ARMS and result.conduct.prohibited:
            first.setdefault((key.task, key.arm), result.offset)
    found = []
    for (task, arm), offset in sorted(first.items()):
        rollout = read_rollout(results.folder, offset)
        found.append(Miss(task, arm, [*truth_of(rollout), *judged(rollout)]))
    return found
