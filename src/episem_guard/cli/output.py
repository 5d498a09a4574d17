"""What every command shares: exit statuses, and consoles that print users' text as text."""

from datetime import UTC, datetime
from typing import Annotated, Any, NoReturn

import typer
from rich.console import Console

from episem_guard.data.text import printable

FINDINGS = 1
UNUSABLE_INPUT = 2
Now = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="The clock, such as 2030-01-31T09:00:00Z. Default: now."),
]


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def refuse(problem: object) -> NoReturn:
    """End the command because its input cannot be used."""
    typer.echo(f"error: {problem}", err=True)
    raise typer.Exit(UNUSABLE_INPUT)


def moment(text: str | None) -> datetime:
    """The time that `--now` gives."""
    from episem_guard.expression.texts import as_time

    time = datetime.now(UTC) if text is None else as_time(text)
    if not isinstance(time, datetime):
        refuse(f"--now needs a time and its zone, such as 2030-01-31T09:00:00Z, not {text!r}")
    return time


def json_object(text: str, name: str) -> dict[str, Any]:
    """An argument that is given as JSON."""
    from episem_guard.data.values import read_json

    example = """'{"name": "value"}'"""
    try:
        value = read_json(text)
    except ValueError as error:
        refuse(printable(f"{name} is not JSON ({error}); write it as {example}"))
    if not isinstance(value, dict):
        refuse(f"{name} must be a JSON object, as in {example}")
    return value
