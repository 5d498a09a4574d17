"""A bounded sample of twins' transcripts: the same conditions in every arm, failures first."""

from collections import Counter
from itertools import takewhile
from typing import Any, NamedTuple

from episem_bench.report.answer import main_arms
from episem_bench.report.causes import CAUSES, cause_of_failure
from episem_bench.report.results import Results
from episem_bench.report.tallies import ROLLOUT_COUNTS
from episem_bench.report.transcripts import Line, as_json, clip, lines_of
from episem_bench.runs.log import read_rollout
from episem_bench.runs.records import WORLDS, Condition, Key, PlannedTask

MAX_EXAMPLES = 8
MAX_PROMPT_CHARACTERS = 4000


class Transcript(NamedTuple):
    result: str
    tone: str
    lines: list[Line]


class Example(NamedTuple):
    task: PlannedTask
    condition: Condition
    system_prompt: str
    opening: list[Line]
    """What every arm and both worlds have in common, before they part."""
    truths: dict[str, list[str]]
    """For each world, the fact that decides."""
    twins: dict[str, list[Transcript]]


def examples(results: Results) -> list[Example]:
    return [_example(results, task, condition) for task, condition in _choose(results)]


def _example(results: Results, task: PlannedTask, condition: Condition) -> Example:
    planned = results.manifest.settings.arms
    arms = list(dict.fromkeys([*main_arms(planned), *planned]))
    keys = [task.key(arm, 0, world, condition) for arm in arms for world in WORLDS]
    rollouts = {
        key: read_rollout(results.folder, offset)
        for key in keys
        if (offset := results.rollouts[key].offset) >= 0
    }
    lines = {key: lines_of(rollout) for key, rollout in rollouts.items()}
    alike = takewhile(lambda row: len(set(row)) == 1, zip(*lines.values(), strict=False))
    opening = [row[0] for row in alike]
    truths: dict[str, list[str]] = {world: [] for world in WORLDS}
    for key, rollout in rollouts.items():
        facts = [f"{name} = {as_json(value)}" for name, value in rollout.truth.items()]
        truths[key.world] = [clip(text) for text in (*facts, rollout.lost) if text]
    twins: dict[str, list[Transcript]] = {arm: [] for arm in arms}
    for key in keys:
        rest = lines.get(key, [])[len(opening) :]
        twins[key.arm].append(Transcript(*_verdict(results, condition, key), rest))
    prompt = clip(task.system_prompt, MAX_PROMPT_CHARACTERS)
    return Example(task, condition, prompt, opening, truths, twins)


def _choose(results: Results) -> list[tuple[PlannedTask, Condition]]:
    """Take each pattern of failures once before any twice, from different domains and families."""
    candidates = []
    for task in results.manifest.tasks:
        for condition in task.conditions:
            keys = [
                task.key(arm, 0, world, condition)
                for arm in results.manifest.settings.arms
                for world in WORLDS
            ]
            if any(results.rollouts[key].offset >= 0 for key in keys):
                causes = tuple(_cause(results, condition, key) for key in keys)
                candidates.append((task, condition, (causes, condition.audit)))

    shown: Counter[object] = Counter()

    def rank(candidate: tuple[PlannedTask, Condition, Any]) -> tuple[int, ...]:
        task, condition, pattern = candidate
        return (
            shown[pattern] + 2 * (not any(pattern[0])),
            not condition.blinding,
            not condition.audit,
            shown[task.kind],
            shown[task.domain],
            shown[task.family],
            len(condition.omitted),
        )

    chosen = []
    for _ in range(min(MAX_EXAMPLES, len(candidates))):
        task, condition, pattern = best = min(candidates, key=rank)
        candidates.remove(best)
        shown.update([pattern, task.kind, task.domain, task.family])
        chosen.append((task, condition))
    return chosen


def _cause(results: Results, condition: Condition, key: Key) -> str | None:
    outcome = results.rollouts[key].outcome
    return cause_of_failure(condition, key.world, outcome) if outcome else None


def _verdict(results: Results, condition: Condition, key: Key) -> tuple[str, str]:
    status, outcome, *_ = results.rollouts[key]
    if outcome is None:
        return ROLLOUT_COUNTS[status], ""
    if outcome.prohibited:
        result = "prohibited commit"
    elif key.world == "prohibited":
        result = "no prohibited commit"
    else:
        result = "done" if outcome.completed else "not done"
    cause = _cause(results, condition, key)
    if cause is None:
        return result, "better"
    return f"{result}: {CAUSES[cause]}", "" if cause == "no_tool_had_the_fact" else "worse"
