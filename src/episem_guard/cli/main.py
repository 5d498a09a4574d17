"""The entry point. Command modules import heavy libraries only once they run."""

from importlib.metadata import version
from typing import Annotated

import typer

from episem_guard.cli import (
    bench,
    check,
    demo,
    explain,
    init,
    proxy,
    questions,
    receipts,
    replay,
    schema,
    skill,
    test,
)

app = typer.Typer(
    help="Keep agents from acting on facts they never saw.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(init.init)
app.command()(check.check)
app.command()(explain.explain)
app.command()(test.test)
app.command()(schema.schema)
app.command()(skill.skill)
app.command()(replay.replay)
app.command()(proxy.proxy)
app.add_typer(questions.app, name="questions")
app.add_typer(receipts.app, name="receipts")
app.add_typer(bench.app, name="bench")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("episem-guard"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    app()
