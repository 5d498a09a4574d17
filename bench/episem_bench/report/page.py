"""Reports as one HTML page that loads nothing and runs no script."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from episem_bench.report import plots, tables
from episem_bench.report.comparison import Comparison
from episem_bench.report.examples import examples
from episem_bench.report.results import Results
from episem_bench.report.summary import Summary
from episem_bench.report.terms import ARMS


def one_run(results: Results, summary: Summary) -> str:
    return _render(
        "run.html",
        title=summary["run"]["subject"],
        description=tables.describe_run(summary),
        report=summary,
        arms=list(summary["arms"]),
        headlines=tables.headlines(tables.arms_of(summary)),
        plots=[] if tables.is_silent(summary) else plots.safety_against_completion(summary),
        details=tables.details(summary),
        examples=examples(results),
    )


def several_runs(comparison: Comparison) -> str:
    runs = list(zip(comparison["names"], comparison["runs"], strict=True))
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
        arms=arms,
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
    environment.globals["ARMS"] = ARMS
    return environment.get_template(template).render(values)
