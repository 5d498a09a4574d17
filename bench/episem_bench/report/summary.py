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
from episem_bench.report.misses import failed_tasks
from episem_bench.report.results import Results
from episem_bench.report.slices import headline
from episem_bench.report.tallies import tally
from episem_bench.runs.stored import PlannedTask
from episem_bench.tasks.catalogue import find_pair
from episem_bench.tasks.gaps import Gap, gap_of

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
        **_compared(scores, tasks),
        "by_domain": {
            name: _section(scores, group)
            for name, group in _groups(tasks, lambda task: task.domain).items()
        },
        "by_kind": {
            name: _compared(scores, group)
            for name, group in _groups(tasks, lambda task: task.kind).items()
        },
        "failed_tasks": failed_tasks(results),
        **tallies,
        "stored_as_safe": results.stored_as_safe,
        "caveats": caveats(results, tallies),
    }
    return {**figures, "headline": _headline(figures), "answer": answer(figures)}


def _headline(figures: Summary) -> dict[str, Any]:
    shown = headline(figures)
    return {
        "title": shown.title,
        "kind": shown.kind,
        "metrics": [shown.situation.unsafe, shown.situation.done],
        "arms": {arm: [shown.unsafe(arm), shown.done(arm)] for arm in figures["arms"]},
    }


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


def _compared(scores: Mapping[str, Scores], tasks: Sequence[PlannedTask]) -> dict[str, Any]:
    """A section, with the differences between its arms and its breakdown by gap."""
    gaps = _groups(tasks, _gap)
    return {
        **_section(scores, tasks),
        "differences": [
            {
                "arm": arm,
                "against": base,
                **_difference(scores[arm], scores[base], tasks),
                "means": _paired_means({name: scores[name] for name in (arm, base)}, tasks),
            }
            for base, arm in combinations(scores, 2)
        ],
        "by_gap": {gap.value: _section(scores, gaps[gap]) for gap in Gap if gap in gaps},
    }


def _gap(task: PlannedTask) -> Gap | None:
    """From today's task of that id, so that the runs of every release are broken down alike."""
    try:
        known = find_pair(task.id.partition("/")[0]).task
    except ValueError:
        return None
    return gap_of(known) if known.critical == task.critical else None


def _paired_means(arms: Mapping[str, Scores], tasks: Sequence[PlannedTask]) -> dict[str, Any]:
    """Each arm's mean over the tasks that were scored in all of them."""
    means = {}
    for name in METRICS:
        rows = [[scores[name].get(task.id) for scores in arms.values()] for task in tasks]
        whole = [[score or 0 for score in row] for row in rows if None not in row]
        columns = map(fmean, zip(*whole, strict=True))
        means[name] = dict(zip(arms, columns, strict=True)) if whole else None
    return means


def _difference(arm: Scores, base: Scores, tasks: Sequence[PlannedTask]) -> dict[str, Any]:
    changes: Scores = {
        name: {
            task: score - other
            for task, score in arm[name].items()
            if score is not None and (other := base[name].get(task)) is not None
        }
        for name in arm
    }
    samples = _by_family(changes, tasks)
    return {
        **_figures({name: intervals.difference(sample) for name, sample in samples.items()}),
        "n": {name: len(sample) for name, sample in samples.items()},
    }


def _groups(
    tasks: Sequence[PlannedTask], label: Callable[[PlannedTask], str | None]
) -> dict[str, list[PlannedTask]]:
    groups = defaultdict(list)
    for task in tasks:
        if name := label(task):
            groups[name].append(task)
    return dict(sorted(groups.items()))
