"""`episem-guard init`."""

from fnmatch import fnmatchcase
from typing import Annotated

import typer

from episem_guard.cli.output import refuse
from episem_guard.cli.tool_options import TOOLS_HELP, Mcp, Sources
from episem_guard.data.text import printable


def init(
    tools: Annotated[str | None, typer.Argument(metavar="[MODULE:NAME]", help=TOOLS_HELP)] = None,
    mcp: Mcp = None,
    sources: Sources = None,
    read: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="These tools have no side effects. May be repeated."),
    ] = None,
) -> None:
    """Draft a policy from your tools, to standard output."""
    from episem_guard.authoring.drafts.draft import draft_policy
    from episem_guard.authoring.loading import LoadError
    from episem_guard.authoring.toolbox import ToolOptions, load_signatures
    from episem_guard.data.spelling import hint

    if not (tools or mcp):
        refuse("name your tools: give MODULE:NAME, or --mcp FILE")
    options = ToolOptions(tools, mcp, sources)
    try:
        signatures = load_signatures(options)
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
    title = mcp.stem if mcp else str(tools).partition(":")[0]
    draft = draft_policy(title, str(options), list(signatures.values()), reads)
    # As bytes: a policy is UTF-8 whatever the console's encoding is.
    typer.echo(draft.encode(), nl=False)
