"""`receipts verify` and `report`."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from episem_guard.cli.output import FINDINGS, refuse
from episem_guard.cli.progress import progress
from episem_guard.cli.receipts.access import opened
from episem_guard.cli.receipts.options import (
    CallerFilter,
    Json,
    Limit,
    OutcomeFilter,
    Sensitive,
    Since,
    ThreadFilter,
    ToolFilter,
    Until,
    Url,
    VerdictFilter,
)
from episem_guard.data.text import counted, printable

_DOCTYPE = b"<!doctype html>"


def verify(
    url: Url,
    expect_head: Annotated[
        str | None,
        typer.Option(metavar="HASH", help="A head printed earlier, which must be in the chain."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the hash chain, and derive every verdict again from its policy and facts."""
    from episem_guard.audit.phrases import caveats
    from episem_guard.audit.verification import Verification

    if expect_head is not None and not re.fullmatch(
        "[0-9a-fA-F]{64}", expect_head := expect_head.strip()
    ):
        refuse("--expect-head takes the 64 hexadecimal digits that an earlier `verify` printed")
    problems, count = [], 0
    with opened(url) as journal, progress() as report:
        head = expect_head and expect_head.lower()
        checked = Verification(journal.archive, head, partial(report, "Verifying"))
        for problem in checked.problems():
            count += 1
            if as_json:
                problems.append({"receipt": problem.receipt_id, "problem": problem.text})
            else:
                about = "journal" if problem.receipt_id is None else f"receipt {problem.receipt_id}"
                typer.echo(printable(f"{about}: {problem.text}"))
    if as_json:
        names = "receipts", "records", "in_doubt", "pruned", "erased", "underived"
        totals = {name: getattr(checked, name) for name in names}
        typer.echo(json.dumps({**totals, "head": checked.head, "problems": problems}))
    else:
        typer.echo(
            f"Checked {counted(checked.receipts, 'receipt')} ({checked.in_doubt:,} in doubt) in"
            f" {counted(checked.records, 'record')}:"
            f" {counted(count, 'problem') if count else 'no problems'}."
        )
        for sentence in caveats(checked):
            typer.echo(sentence)
        typer.echo(f"Head: {printable(checked.head)}")
    if count:
        raise typer.Exit(FINDINGS)


def report(
    url: Url,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The page. Default: standard output.")
    ] = None,
    thread: ThreadFilter = None,
    tool: ToolFilter = None,
    caller: CallerFilter = None,
    verdict: VerdictFilter = None,
    outcome: OutcomeFilter = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 1000,
    show_sensitive: Sensitive = False,
) -> None:
    """Verify the journal, and write one HTML page: what needs attention, totals and receipts."""
    from episem_guard.audit.page import render
    from episem_guard.journal.sql.archive import Selection

    selection = Selection(thread, tool, verdict, outcome, since, until, limit, caller)
    with opened(url) as journal, progress() as report:
        page, problems = render(
            journal, url, selection, show_sensitive=show_sensitive, progress=report
        )
    if output is None:
        typer.echo(page.encode())
    else:
        _save(page, output)
    if problems:
        typer.echo("The journal fails verification; the page lists the problems.", err=True)
        raise typer.Exit(FINDINGS)


def _save(page: str, output: Path) -> None:
    from episem_guard.journal.private import write_private

    try:
        if output.is_file():
            with output.open("rb") as existing:
                if existing.read(len(_DOCTYPE)).lower() not in (b"", _DOCTYPE):
                    refuse(f"{output} exists and is not an HTML page; choose another name")
        write_private(output, page)
    except OSError as error:
        refuse(f"{output} cannot be written: {error.strerror}")
    typer.echo(f"Wrote {output}", err=True)
