"""`episem-guard skill`."""

from pathlib import Path
from typing import Annotated

import typer

from episem_guard.cli.output import refuse
from episem_guard.data.text import printable


def skill(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="Your assistant's skills, such as .claude/skills."),
    ],
) -> None:
    """Install the skill that teaches a coding assistant to write a policy."""
    from episem_guard.authoring.skill import install

    try:
        installed = install(folder)
    except OSError as error:
        problem = f"cannot write to {error.filename} ({error.strerror}); give another folder"
        refuse(printable(problem))
    typer.echo(printable(f"Installed {installed}"))
