"""`episem-guard explain`."""

import json
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from episem_guard.cli.output import FINDINGS, Now, json_object, moment, refuse
from episem_guard.cli.tool_options import Mcp, Sources, Tools
from episem_guard.data.text import printable


def explain(
    policy: Annotated[Path, typer.Argument(metavar="POLICY", help="The policy file.")],
    tool: Annotated[str, typer.Argument(metavar="TOOL", help="A commit or a guarded read.")],
    args: Annotated[str, typer.Argument(metavar="[ARGS_JSON]", help="Its arguments.")] = "{}",
    tools: Tools = None,
    mcp: Mcp = None,
    sources: Sources = None,
    context: Annotated[str, typer.Option(metavar="JSON", help="The runtime context.")] = "{}",
    now: Now = None,
    user: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="The user said this. May be repeated.")
    ] = None,
    after: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'TOOL JSON'", help="First make this read, as the model. May be repeated."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the decision as JSON.")] = False,
    as_case: Annotated[bool, typer.Option("--case", help="Print it as a case file.")] = False,
) -> None:
    """Make the guard's reads for one call, and show how it is judged. The commit never runs."""
    from episem_guard.api import Policy, rulebook_of
    from episem_guard.authoring.loading import LoadError
    from episem_guard.authoring.toolbox import ToolOptions, with_toolbox
    from episem_guard.data.spelling import hint
    from episem_guard.data.stored import for_display
    from episem_guard.policy.errors import PolicyError

    if as_json and as_case:
        refuse("give --json or --case, not both")
    if not (tools or mcp):
        refuse("name your tools: give --tools MODULE:NAME, or --mcp FILE")
    try:
        loaded = Policy.load(policy)
    except PolicyError as error:
        refuse(printable(str(error)))
    rulebook = rulebook_of(loaded)
    if tool not in (guarded := [*rulebook.commits, *rulebook.reads]):
        advice = hint(tool, guarded) or f" The policy has: {', '.join(guarded) or 'none'}."
        refuse(printable(f"'{tool}' is not a commit or a guarded read.{advice}"))
    given, runtime = json_object(args, "ARGS_JSON"), json_object(context, "--context")
    earlier = [call.strip().partition(" ") for call in after or ()]
    reads = [(name, json_object(text or "{}", f"--after {name}")) for name, _, text in earlier]

    from episem_guard.authoring.explain.as_case import case_file
    from episem_guard.authoring.explain.lines import explanation
    from episem_guard.authoring.explain.trial import Request, try_out

    request = Request(tool, given, runtime, user or (), reads, moment(now) if now else None)
    try:
        options = ToolOptions(tools, mcp, sources)
        rehearsal = with_toolbox(options, partial(try_out, loaded, request))
    except LoadError as error:
        refuse(printable(str(error)))
    if as_json:
        decision = rehearsal.decision.model_dump()
        typer.echo(json.dumps(for_display(decision), default=_time_as_json))
    elif as_case:
        text, problem = case_file(loaded, request, rehearsal)
        typer.echo(text.encode(), nl=False)
        if problem:
            typer.echo(
                printable(f"warning: `test` will not pass this as it is: {problem}"), err=True
            )
    else:
        for line in explanation(rulebook, tool, rehearsal):
            typer.echo(printable(line))
    if rehearsal.decision.verdict != "allow":
        raise typer.Exit(FINDINGS)


def _time_as_json(time: datetime | timedelta) -> str | float:
    return time.total_seconds() if isinstance(time, timedelta) else time.isoformat()
