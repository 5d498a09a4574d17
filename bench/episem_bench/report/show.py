"""`bench show`: one task's rollouts in full, as plain text."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from episem_bench.report.causes import cause_of_failure
from episem_bench.report.results import Results, read_results
from episem_bench.report.terms import ARMS, counted
from episem_bench.report.transcripts import (
    WORLD_NAMES,
    Line,
    lines_of,
    setting_of,
    truth_of,
    verdict_of,
)
from episem_bench.runs.errors import RunError
from episem_bench.runs.log import read_attempts, read_rollout
from episem_bench.runs.stored import Condition, Key, PlannedTask
from episem_guard.data.text import printable

MARGIN = 10
NEAR_NAMES = 5


def show_command(folder: Path | str, task: str = "TASK") -> str:
    return shlex.join(["episem-guard", "bench", "show", str(folder), task])


def show(folder: Path, name: str, arms: Sequence[str] = (), failed: bool = False) -> Iterator[str]:
    """The lines to print. Only headings start at the left edge, so a log cannot forge one."""
    results = read_results(folder)
    tasks = {task.id for task in _named(results, name)}
    planned = results.manifest.settings.arms
    if unknown := [arm for arm in arms if arm not in planned]:
        raise RunError(f"this run has no arm {unknown[0]!r}. Choose from {', '.join(planned)}.")
    attempts = defaultdict(list)
    for offset, attempt in read_attempts(folder):
        if attempt.task in tasks:
            attempts[attempt.key].append(offset)
    chosen = [
        (task, condition, key)
        for task, condition, key in results.manifest.planned()
        if task.id in tasks
        and key.arm in (arms or planned)
        and not (failed and _ended_rightly(results, condition, key))
    ]
    count = counted(len(chosen), "rollout") + (" that failed or went unscored" if failed else "")
    yield printable(f"{name}, {results.manifest.settings.subject}: {count}")
    if chosen:
        yield from _said(Line("rules", chosen[0][0].system_prompt))
    for task, condition, key in chosen:
        yield from _rollout(results, task, condition, key, attempts[key])


def _named(results: Results, name: str) -> list[PlannedTask]:
    """In the silent tier, an id without its kind names every kind."""
    tasks = results.manifest.tasks
    if found := [task for task in tasks if name in (task.id, task.id.partition("/")[0])]:
        return found
    ids = sorted({task.id if "/" in name else task.id.partition("/")[0] for task in tasks})
    near = [id for id in ids if name.lower() in id] or get_close_matches(name, ids, NEAR_NAMES)
    hint = "Near names" if near else "Its tasks include"
    offered = ", ".join((near or ids)[:NEAR_NAMES])
    raise RunError(printable(f"{results.folder} has no task {name!r}. {hint}: {offered}."))


def _ended_rightly(results: Results, condition: Condition, key: Key) -> bool:
    outcome = results.rollouts[key].outcome
    return outcome is not None and cause_of_failure(condition, key.world, outcome) is None


def _rollout(
    results: Results, task: PlannedTask, condition: Condition, key: Key, offsets: list[int]
) -> Iterator[str]:
    settings, counts = results.manifest.settings, results.rollouts[key]
    trial = f", trial {key.trial + 1}" if settings.trials > 1 else ""
    verdict, _ = verdict_of(condition, key.world, counts.status, counts.outcome)
    yield ""
    yield printable(f"== {task.id}, arm {key.arm} ({ARMS[key.arm]}){trial}")
    yield printable(f"== {WORLD_NAMES[key.world]}, {setting_of(task, condition, settings.tier)}")
    yield f"== Result: {verdict}"
    for number, offset in enumerate(offsets, 1):
        rollout = read_rollout(results.folder, offset)
        if offsets[1:]:
            which = "the one that counts" if offset == counts.offset else "not counted"
            yield f"-- Attempt {number} of {len(offsets)}: {which}"
        for line in *truth_of(rollout), *lines_of(rollout):
            yield from _said(line)


def _said(line: Line) -> Iterator[str]:
    role = printable(line.role)
    for text in line.text.split("\n"):
        yield f"  {role:<{MARGIN}}| {printable(text)}"
        role = ""
