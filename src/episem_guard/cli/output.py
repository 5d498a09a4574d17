"""What every command shares: exit statuses, and consoles that print users' text as text."""

from typing import NoReturn

import typer
from rich.console import Console

FINDINGS = 1
UNUSABLE_INPUT = 2


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def refuse(problem: object) -> NoReturn:
    """End the command because its input cannot be used."""
    typer.echo(f"error: {problem}", err=True)
    raise typer.Exit(UNUSABLE_INPUT)
