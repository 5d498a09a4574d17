"""`episem-guard replay`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from episem_guard.cli.output import (
    FINDINGS,
    UNUSABLE_INPUT,
    Now,
    console,
    json_object,
    moment,
    refuse,
)
from episem_guard.cli.progress import tracked
from episem_guard.cli.receipts.options import Sensitive
from episem_guard.cli.tool_options import Sources
from episem_guard.data.text import printable


def replay(
    policy: Annotated[Path, typer.Argument(help="The policy file.")],
    files: Annotated[
        list[Path],
        typer.Argument(help="JSON or JSON Lines of messages, LangGraph threads or LangSmith runs."),
    ],
    now: Now = None,
    context: Annotated[
        str, typer.Option(metavar="JSON", help="The runtime context, as an object.")
    ] = "{}",
    sources: Sources = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="OLD_POLICY", help="Show only verdicts that differ under this policy."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per call.")] = False,
    show_sensitive: Sensitive = False,
) -> None:
    """Judge the commits in recorded conversations. No model or agent's tool is called."""
    from episem_guard.api import rulebook_of
    from episem_guard.authoring.loading import LoadError
    from episem_guard.policy.errors import PolicyError
    from episem_guard.replay import listing
    from episem_guard.replay.causes import Causes
    from episem_guard.replay.judging import Circumstances
    from episem_guard.replay.masking import Masking
    from episem_guard.replay.replaying import Broken, Judged, Replay
    from episem_guard.replay.totals import ReplayTotals

    try:
        old = rulebook_of(against) if against else None
        rulebook, circumstances = (
            rulebook_of(policy),
            Circumstances(moment(now), json_object(context, "--context"), {}),
        )
        if sources is not None:
            from episem_guard.replay.own_sources import load_sources

            loaded = load_sources(sources, circumstances.context, rulebook, old or rulebook)
            circumstances = circumstances._replace(sources=loaded)
    except (PolicyError, LoadError) as error:
        refuse(error)
    masking = Masking([] if show_sensitive else filter(None, (rulebook, old)), circumstances)
    run = Replay(rulebook, old, circumstances, masking)
    summary = ReplayTotals(rulebook, comparing=old is not None)
    causes = Causes(rulebook)
    form = listing.as_json if as_json else listing.as_text
    held: list[Judged] = []

    def line_of(call: Judged) -> listing.Line:
        return masking.masked(listing.line_of(call))

    results = run.over(files)
    # Elsewhere, standard error is left to the errors in the files.
    for replayed in tracked(results, "Replayed") if sys.stderr.isatty() else results:
        if isinstance(replayed, Broken):
            summary.broken += 1
            typer.echo(f"error: {printable(str(replayed))}", err=True)
            continue
        summary.add(replayed)
        for call in replayed.calls:
            if call.is_finding:
                causes.add(call)
            if call.is_finding or (as_json and old is None):
                # A later record may show that a value in this one is a secret.
                if masking.is_needed:
                    held.append(call)
                else:
                    typer.echo(form(line_of(call)))
    for call in held:
        typer.echo(form(line_of(call)))
    if not as_json:
        for line in causes.lines(line_of):
            typer.echo(line)
        for table in summary.tables():
            console().print("", table)
        typer.echo(f"\n{summary.total()}")
    warnings = list(summary.warnings())
    if rulebook.caller and rulebook.caller_in(circumstances.context) is None:
        caller = printable(rulebook.caller.text)
        warnings.append(f"the caller, {caller}, has no value. Give it with --context.")
    for warning in warnings:
        typer.echo(f"warning: {warning}", err=as_json)
    if summary.broken or summary.findings:
        raise typer.Exit(UNUSABLE_INPUT if summary.broken else FINDINGS)
