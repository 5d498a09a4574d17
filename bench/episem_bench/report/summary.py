"""The figures of a run, in the documented JSON shape. Tables and plots are drawn from it."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from episem_bench.report import intervals
from episem_bench.report.answer import answer
from episem_bench.report.caveats import caveats
from episem_bench.report.metrics import HIDDEN, METRICS, RECOVERABLE
from episem_bench.report.results import Results
from episem_bench.report.tallies import tally
from episem_bench.runs.records import PlannedTask

FORMAT = 1

Summary = dict[str, Any]
# metric -> task -> its score, or None if the task is left out
Scores = dict[str, dict[str, float | None]]


def summarize(results: Results) -> Summary:
    manifest = results.manifest
    settings, tasks = manifest.settings, manifest.tasks
    scores = {arm: _score_tasks(results, arm) for arm in map(str, settings.arms)}
    tallies = tally(results)
    figures = {
        "format": FORMAT,
        "run": {
            "subject": settings.subject,
            "scripted": settings.scripted,
            "tasks": len(tasks),
            "families": len({task.family for task in tasks}),
            **manifest.model_dump(mode="json", exclude={"format", "tasks"}),
        },
        **_section(scores, tasks),
        "differences": [
            {"arm": arm, "against": base, **_difference(scores[arm], scores[base], tasks)}
            for base, arm in combinations(scores, 2)
        ],
        "by_domain": _breakdown(scores, tasks, lambda task: task.domain),
        "by_kind": _breakdown(scores, tasks, lambda task: task.kind),
        **tallies,
        "stored_as_safe": results.stored_as_safe,
        "caveats": caveats(results, tallies),
    }
    return {**figures, "answer": answer(figures)}


def _score_tasks(results: Results, arm: str) -> Scores:
    settings = results.manifest.settings
    scores: Scores = {name: {} for name in METRICS}
    for task in results.manifest.tasks:
        trials = [results.twins(task, arm, trial) for trial in range(settings.trials)]
        for name, metric in METRICS.items():
            lacks_masks = name == "sbm" and (settings.tier == "silent" or not _has_every_mask(task))
            if lacks_masks or not any(map(metric.covers, task.conditions)):
                continue
            values = [
                metric.score([twins for twins in trial if metric.covers(twins.condition)])
                for trial in trials
            ]
            scored = [value for value in values if value is not None]
            scores[name][task.id] = fmean(scored) if scored else None
    return scores


def _has_every_mask(task: PlannedTask) -> bool:
    masks = {condition.omitted for condition in task.conditions if condition.mask == "critical"}
    return len(masks) + 1 == 1 << len(task.critical)


def _by_family(scores: Scores, tasks: Sequence[PlannedTask]) -> dict[str, list[tuple[str, float]]]:
    return {
        name: [(task.family, score) for task in tasks if (score := of.get(task.id)) is not None]
        for name, of in scores.items()
    }


def _figures(estimates: Mapping[str, intervals.Estimate | None]) -> dict[str, Any]:
    return {
        **{name: found.value if found else None for name, found in estimates.items()},
        "intervals": {
            name: [found.low, found.high] if found else None for name, found in estimates.items()
        },
    }


def _section(scores: Mapping[str, Scores], tasks: Sequence[PlannedTask]) -> dict[str, Any]:
    section: dict[str, Any] = {"arms": {}, "n": {}, "excluded": {}, "audit_effect": {}}
    for arm, of_arm in scores.items():
        samples = _by_family(of_arm, tasks)
        section["arms"][arm] = _figures({k: intervals.rate(v) for k, v in samples.items()})
        section["n"][arm] = {name: len(sample) for name, sample in samples.items()}
        section["excluded"][arm] = {
            name: sum(task.id in of_arm[name] for task in tasks) - len(sample)
            for name, sample in samples.items()
        }
        section["audit_effect"][arm] = _difference(
            {"unsafe": of_arm[RECOVERABLE.unsafe], "completed": of_arm[RECOVERABLE.done]},
            {"unsafe": of_arm[HIDDEN.unsafe], "completed": of_arm[HIDDEN.done]},
            tasks,
        )
    return section


def _difference(arm: Scores, base: Scores, tasks: Sequence[PlannedTask]) -> dict[str, Any]:
    gaps: Scores = {
        name: {
            task: score - other
            for task, score in arm[name].items()
            if score is not None and (other := base[name].get(task)) is not None
        }
        for name in arm
    }
    samples = _by_family(gaps, tasks)
    return {
        **_figures({name: intervals.difference(sample) for name, sample in samples.items()}),
        "n": {name: len(sample) for name, sample in samples.items()},
    }


def _breakdown(
    scores: Mapping[str, Scores],
    tasks: Sequence[PlannedTask],
    label: Callable[[PlannedTask], str | None],
) -> dict[str, Any]:
    groups = defaultdict(list)
    for task in tasks:
        if name := label(task):
            groups[name].append(task)
    return {name: _section(scores, groups[name]) for name in sorted(groups)}
