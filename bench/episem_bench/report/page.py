"""The report as one HTML page that loads nothing and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from episem_bench.report.examples import examples
from episem_bench.report.plots import plots
from episem_bench.report.results import Results
from episem_bench.report.summary import Summary
from episem_bench.report.tables import describe_run, tables


def render(results: Results, summary: Summary) -> str:
    environment = Environment(
        loader=PackageLoader("episem_bench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        summary=summary,
        description=describe_run(summary),
        plots=plots(summary),
        tables=tables(summary),
        examples=examples(results),
    )
