"""`episem-guard init`."""

from fnmatch import fnmatchcase
from typing import Annotated

import typer

from episem_guard.cli.output import refuse
from episem_guard.data.text import printable


def init(
    tools: Annotated[
        str,
        typer.Argument(
            metavar="MODULE:NAME", help="A list of tools, or a function that gives one."
        ),
    ],
    read: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="These tools have no side effects. May be repeated."),
    ] = None,
) -> None:
    """Draft a policy from your tools, to standard output."""
    from episem_guard.authoring.drafts.draft import draft_policy
    from episem_guard.authoring.loading import LoadError, load_signatures
    from episem_guard.data.spelling import hint

    try:
        signatures = load_signatures(tools)
    except LoadError as error:
        refuse(printable(str(error)))
    reads: set[str] = set()
    for pattern in read or ():
        matched = {name for name in signatures if fnmatchcase(name, pattern)}
        if not matched:
            refuse(printable(f"--read '{pattern}' matches no tool.{hint(pattern, signatures)}"))
        for name in sorted(matched - {pattern}):
            if signatures[name].seems_to_change:
                advice = "narrow the glob, or give its exact name if it only reads"
                refuse(printable(f"--read '{pattern}' covers {name}, a likely commit; {advice}"))
        reads |= matched
    draft = draft_policy(tools.partition(":")[0], tools, list(signatures.values()), reads)
    # As bytes: a policy is UTF-8 whatever the console's encoding is.
    typer.echo(draft.encode(), nl=False)
