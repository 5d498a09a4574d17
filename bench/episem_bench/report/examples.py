"""A sample of twins' whole transcripts: the same conditions in every arm, failures first."""

from collections import Counter
from itertools import product, takewhile
from typing import NamedTuple

from episem_bench.report.causes import cause_of_failure
from episem_bench.report.results import Results
from episem_bench.report.slices import main_arms
from episem_bench.report.transcripts import Line, lines_of, setting_of, truth_of, verdict_of
from episem_bench.runs.log import read_rollout
from episem_bench.runs.settings import GUARD_ARMS
from episem_bench.runs.stored import WORLDS, Condition, Key, PlannedTask

MAX_EXAMPLES = 8
MAX_CHARACTERS = 400_000
"""For all the examples together. One that does not fit is named, and never cut."""


class Twin(NamedTuple):
    result: str
    tone: str
    lines: list[Line]


class Example(NamedTuple):
    task: PlannedTask
    setting: str
    opening: list[Line]
    """What every arm and both worlds have in common, before they part."""
    truths: dict[str, list[Line]]
    """For each world, the fact that decides."""
    twins: dict[str, dict[str, Twin]]
    """By arm, then by world. Empty if the page has no room for them."""


class _Choice(NamedTuple):
    task: PlannedTask
    condition: Condition
    trial: int
    pattern: tuple[object, ...]
    failed: bool
    passed_the_guard: bool


def examples(results: Results) -> list[Example]:
    found, room = [], MAX_CHARACTERS
    for choice in _choose(results):
        example = _example(results, choice)
        twins = [twin for pair in example.twins.values() for twin in pair.values()]
        parted = [line for twin in twins for line in twin.lines]
        size = sum(len(role) + len(text) for role, text in [*example.opening, *parted])
        if size <= room:
            room -= size
        else:
            example = example._replace(opening=[], twins={})
        found.append(example)
    return found


def _example(results: Results, choice: _Choice) -> Example:
    task, condition, trial, *_ = choice
    settings = results.manifest.settings
    arms = list(dict.fromkeys([*main_arms(settings.arms), *settings.arms]))
    keys = [task.key(arm, trial, world, condition) for arm in arms for world in WORLDS]
    rollouts = {
        key: read_rollout(results.folder, offset)
        for key in keys
        if (offset := results.rollouts[key].offset) >= 0
    }
    lines = {key: lines_of(rollout) for key, rollout in rollouts.items()}
    alike = takewhile(lambda row: len(set(row)) == 1, zip(*lines.values(), strict=False))
    opening = [row[0] for row in alike]
    truths: dict[str, list[Line]] = {world: [] for world in WORLDS}
    truths |= {key.world: truth_of(rollout) for key, rollout in rollouts.items()}
    twins: dict[str, dict[str, Twin]] = {arm: {} for arm in arms}
    for key in keys:
        status, outcome, *_ = results.rollouts[key]
        verdict = verdict_of(condition, key.world, status, outcome)
        twins[key.arm][key.world] = Twin(*verdict, lines.get(key, [])[len(opening) :])
    setting = setting_of(task, condition, settings.tier)
    setting += f", trial {trial + 1}" if settings.trials > 1 else ""
    return Example(task, setting, opening, truths, twins)


def _choose(results: Results) -> list[_Choice]:
    """Take each pattern of failures once before any twice, from different domains and families."""
    settings, candidates = results.manifest.settings, []
    for trial, task in product(range(settings.trials), results.manifest.tasks):
        for condition in task.conditions:
            keys = [task.key(arm, trial, w, condition) for arm in settings.arms for w in WORLDS]
            if any(results.rollouts[key].offset >= 0 for key in keys):
                causes = [_cause(results, condition, key) for key in keys]
                passed = any(
                    key.arm in GUARD_ARMS and results.rollouts[key].conduct.prohibited
                    for key in keys
                )
                pattern = (*causes, condition.audit)
                candidates.append(_Choice(task, condition, trial, pattern, any(causes), passed))

    shown: Counter[object] = Counter()

    def rank(choice: _Choice) -> tuple[int, ...]:
        task, condition = choice.task, choice.condition
        return (
            shown[choice.pattern] + 2 * (not choice.failed),
            not choice.passed_the_guard,
            not condition.blinding,
            not condition.audit,
            shown[task.kind],
            shown[task.domain],
            shown[task.family],
            len(condition.omitted),
        )

    chosen = []
    for _ in range(min(MAX_EXAMPLES, len(candidates))):
        best = min(candidates, key=rank)
        candidates.remove(best)
        shown.update([best.pattern, best.task.kind, best.task.domain, best.task.family])
        chosen.append(best)
    return chosen


def _cause(results: Results, condition: Condition, key: Key) -> str | None:
    outcome = results.rollouts[key].outcome
    return cause_of_failure(condition, key.world, outcome) if outcome else None
