"""Reports as one HTML page that loads nothing and runs no script."""

from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from episem_bench.report import plots, tables
from episem_bench.report.causes import CAUSES, EXPLANATIONS
from episem_bench.report.comparison import Comparison
from episem_bench.report.examples import examples
from episem_bench.report.misses import misses
from episem_bench.report.results import Results
from episem_bench.report.show import show_command
from episem_bench.report.summary import Summary
from episem_bench.report.terms import ARMS, counted
from episem_bench.report.transcripts import WORLD_NAMES


def one_run(results: Results, summary: Summary) -> str:
    return _render(
        "run.html",
        title=summary["run"]["subject"],
        description=tables.describe_run(summary),
        report=summary,
        opening=tables.opening(summary),
        headlines=tables.headlines(tables.arms_of(summary)),
        plot=plots.prohibited_against_permitted(summary),
        details=tables.details(summary),
        examples=examples(results),
        misses=misses(results),
        show_command=partial(show_command, results.folder),
    )


def several_runs(comparison: Comparison) -> str:
    runs = [(f"Run {number}", run) for number, run in enumerate(comparison["runs"], 1)]
    arms = list(comparison["sbm_against_pur"])
    headlines = [
        table
        for arm in arms
        for table in tables.headlines(
            [tables.Column(name, run, arm) for name, run in runs if arm in run["arms"]],
            f"Arm {arm}: {ARMS[arm]}",
        )
    ]
    return _render(
        "comparison.html",
        title=f"{len(runs)} runs side by side",
        description="; ".join(dict.fromkeys(tables.describe_run(run) for _, run in runs)),
        report=comparison,
        openings=[
            (title, tables.opening(run))
            for title, (_, run) in zip(tables.run_titles(comparison), runs, strict=True)
        ],
        unlike=tables.unlike(comparison),
        headlines=headlines,
        plots=plots.sbm_against_pur(comparison),
        recovery=tables.recovery(comparison),
    )


def _render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("episem_bench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        ARMS=ARMS, CAUSES=CAUSES, EXPLANATIONS=EXPLANATIONS, WORLDS=WORLD_NAMES, counted=counted
    )
    return environment.get_template(template).render(values)
