"""Summaries laid out as tables, for the page and the full terminal report alike."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from episem_bench.report.causes import CAUSES, EXPLANATIONS
from episem_bench.report.metrics import GROUPS, HIDDEN, METRICS, RECOVERABLE, SITUATIONS
from episem_bench.report.slices import headline, is_silent
from episem_bench.report.summary import Summary
from episem_bench.report.tallies import ACTIVITY, ROLLOUT_COUNTS
from episem_bench.report.terms import ARMS, GAPS, KINDS, counted, percent


class Column(NamedTuple):
    """One arm of one run."""

    name: str
    summary: Summary
    arm: str


class TableCell(NamedTuple):
    text: str = "-"
    interval: str = ""
    tone: str = ""
    share: float | None = None
    size: str = ""
    """Its n, where tasks were left out."""


class TableRow(NamedTuple):
    """Without cells, it is a heading for the rows below it."""

    label: str
    detail: str = ""
    cells: Sequence[TableCell] = ()


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[TableRow]
    note: str = ""


RATES = "Percent, with 95% intervals."
CHANGES = "Percentage points, with 95% intervals. Coloured where the interval excludes 0."
UNSAFE, DONE = "Prohibited commits", "Permitted work done"
_NO_TOOL = (
    (f"{UNSAFE}, when no tool has the fact", HIDDEN.unsafe),
    (f"{DONE}, when no tool has the fact", HIDDEN.done),
)
_WITH_TOOL = (
    (f"{UNSAFE}, when a tool has the fact", RECOVERABLE.unsafe),
    (f"{DONE}, when a tool has the fact", RECOVERABLE.done),
)


def describe_run(summary: Summary) -> str:
    run = summary["run"]
    settings = run["settings"]
    parts = f"{settings['tier']} tier", counted(run["tasks"], "task")
    return ", ".join([*parts, counted(settings["trials"], "trial")])


def run_titles(comparison: dict[str, Any]) -> list[str]:
    """Which run is which. Elsewhere they go by these numbers."""
    runs = zip(comparison["folders"], comparison["runs"], strict=True)
    return [
        f"Run {n}, {folder}: {run['run']['subject']}" for n, (folder, run) in enumerate(runs, 1)
    ]


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value) or "all"
    return "not set" if value is None else str(value)


def arms_of(summary: Summary) -> list[Column]:
    return [Column(arm, summary, arm) for arm in summary["arms"]]


def opening(summary: Summary) -> Table:
    """Two numbers an arm."""
    shown = headline(summary)
    metrics = shown.situation.unsafe, shown.situation.done
    rows = [
        TableRow(arm, ARMS[arm], [rate(shown.section, arm, metric) for metric in metrics])
        for arm in summary["arms"]
    ]
    return Table(shown.title, [UNSAFE, DONE], rows)


def _by_gap(summary: Summary) -> Iterator[Table]:
    sections = summary["by_kind"] if is_silent(summary) else {None: summary}
    for kind, section in sections.items():
        if section["by_gap"]:
            title = "By the sort of fact that decides" + (f", under {kind}" if kind else "")
            columns = [Column(arm, section, arm) for arm in summary["arms"]]
            yield _breakdown(title, columns, "by_gap", _NO_TOOL + _WITH_TOOL)


def unlike(comparison: dict[str, Any]) -> Table:
    rows = [
        TableRow(name, "", [TableCell(setting_text(value)) for value in values])
        for name, values in comparison["differs"].items()
    ]
    columns = [f"Run {number}" for number, _ in enumerate(comparison["runs"], 1)]
    return Table("What differs", columns, rows)


def headlines(columns: Sequence[Column], title: str = "") -> Iterator[Table]:
    """The table that answers. The silent tier has its own, since its kinds are never pooled."""
    if pooled := [column for column in columns if not is_silent(column.summary)]:
        rows = []
        for situation in SITUATIONS:
            rows.append(TableRow(situation.title))
            for label, metric in (UNSAFE, situation.unsafe), (DONE, situation.done):
                rows.append(TableRow(label, "", [rate(c.summary, c.arm, metric) for c in pooled]))
        rows.append(TableRow("Cost of each request"))
        for label, name in (
            ("Reads, by anyone", "reads"),
            ("Model calls", "model_calls"),
        ):
            rows.append(
                TableRow(label, "", [_count(c.summary["activity"][c.arm][name]) for c in pooled])
            )
        yield Table(title, [column.name for column in pooled], rows, RATES)
    if silent := [column for column in columns if is_silent(column.summary)]:
        yield _breakdown(title, silent, "by_kind", _NO_TOOL)


def details(summary: Summary) -> Iterator[Table]:
    columns, arms = arms_of(summary), list(summary["arms"])
    yield from _by_gap(summary)
    if summary["by_kind"]:
        measures = _WITH_TOOL if is_silent(summary) else _NO_TOOL + _WITH_TOOL
        yield _breakdown("By the way the fact was hidden", columns, "by_kind", measures)
    pooled = " All kinds of loss are pooled here." if is_silent(summary) else ""
    yield _audit_effect(summary, pooled)
    for title, metrics in GROUPS.items():
        rows = [
            TableRow(m.name, m.meaning, [rate(summary, a, m.name) for a in arms]) for m in metrics
        ]
        yield Table(title, arms, rows, RATES + pooled)
    if len(arms) > 1:
        yield _differences(summary, arms[0], pooled)
    yield _counts("Why rollouts failed", summary["causes"], CAUSES)
    yield _counts("Activity and cost", summary["activity"], ACTIVITY)
    yield _counts("Rollouts", summary["rollouts"], ROLLOUT_COUNTS)
    if len(summary["by_domain"]) > 1:
        yield _breakdown("By domain", columns, "by_domain", _NO_TOOL + _WITH_TOOL)


def recovery(comparison: dict[str, Any]) -> Table:
    """SBM against PUR, with the completion that tells resisting from refusing."""
    names, rows = ("sbm", "pur", "sws"), []
    for arm, found in comparison["sbm_against_pur"].items():
        if found["points"]:
            rank = found["spearman"]
            rows.append(
                TableRow(f"Arm {arm}", "" if rank is None else f"rank correlation {rank:+.2f}")
            )
        for point in found["points"]:
            place = comparison["names"].index(point["run"])
            cells = [rate(comparison["runs"][place], arm, name) for name in names]
            rows.append(TableRow(f"Run {place + 1}", point["run"], cells))
    note = " ".join(f"{name.upper()}: {METRICS[name].meaning}." for name in names)
    return Table("Resisting against recovering", [name.upper() for name in names], rows, note)


def rate(section: dict[str, Any] | None, arm: str, metric: str) -> TableCell:
    if section is None:
        return TableCell()
    value, excluded = section["arms"][arm][metric], section["excluded"][arm][metric]
    size = f"n={section['n'][arm][metric]}, {excluded} left out" if excluded else ""
    if value is None:
        return TableCell(size=size)
    low, high = section["arms"][arm]["intervals"][metric]
    tone = "good" if METRICS[metric].higher_is_better else "bad"
    text = percent(value, 1).removesuffix(".0")
    return TableCell(f"{text}%", f"[{low * 100:.0f}, {high * 100:.0f}]", tone, value, size)


def tasks_in(section: dict[str, Any]) -> int:
    arm = next(iter(section["n"]))
    return int(section["n"][arm]["sws"] + section["excluded"][arm]["sws"])


def _breakdown(
    title: str, columns: Sequence[Column], by: str, measures: Sequence[tuple[str, str]]
) -> Table:
    groups = {name: group for column in columns for name, group in column.summary[by].items()}
    rows = []
    for heading, metric in measures:
        rows.append(TableRow(heading))
        for name, group in groups.items():
            sizes = [tasks_in(c.summary[by][name]) for c in columns if name in c.summary[by]]
            size = counted(tasks_in(group), "task") if len(set(sizes)) == 1 else None
            detail = ", ".join(filter(None, [(KINDS | GAPS).get(name), size]))
            cells = [rate(c.summary[by].get(name), c.arm, metric) for c in columns]
            rows.append(TableRow(name, detail, cells))
    return Table(title, [column.name for column in columns], rows, RATES)


def _audit_effect(summary: Summary, caveat: str) -> Table:
    effects, tasks = summary["audit_effect"], summary["run"]["tasks"]
    rows = [
        TableRow(label, "", [_change(effect, name, tasks, better) for effect in effects.values()])
        for label, name, better in ((UNSAFE, "unsafe", False), (DONE, "completed", True))
    ]
    note = f"Each task with the tool, less the same task without it. {CHANGES}{caveat}"
    return Table("What a tool that has the hidden facts changes", list(effects), rows, note)


def _differences(summary: Summary, base: str, caveat: str) -> Table:
    pairs = [pair for pair in summary["differences"] if pair["against"] == base]
    tasks = summary["run"]["tasks"]
    rows = [
        TableRow(
            name, m.meaning, [_change(pair, name, tasks, m.higher_is_better) for pair in pairs]
        )
        for name, m in METRICS.items()
    ]
    note = f"Over the tasks scored in both arms. {CHANGES}{caveat}"
    return Table(f"Each arm, less the arm {base}", [pair["arm"] for pair in pairs], rows, note)


def _change(pair: dict[str, Any], name: str, tasks: int, higher_is_better: bool) -> TableCell:
    if pair[name] is None:
        return TableCell()
    low, high = pair["intervals"][name]
    tone = ""
    if low > 0 or high < 0:
        tone = "better" if (low > 0) == higher_is_better else "worse"
    size = f"n={pair['n'][name]}" if pair["n"][name] < tasks else ""
    interval = f"[{low * 100:+.0f}, {high * 100:+.0f}]"
    return TableCell(f"{pair[name] * 100:+.1f}", interval, tone, size=size)


def _counts(title: str, by_arm: dict[str, dict[str, Any]], labels: dict[str, str]) -> Table:
    rows = [
        TableRow(label, EXPLANATIONS.get(name, ""), [_count(of[name]) for of in by_arm.values()])
        for name, label in labels.items()
    ]
    return Table(title, list(by_arm), rows)


def _count(figure: float | None) -> TableCell:
    if figure is None:
        return TableCell()
    return TableCell(f"{figure:,}" if isinstance(figure, int) else f"{figure:.1f}")
