"""`receipts list`, `show` and `summary`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from episem_guard.cli.output import console
from episem_guard.cli.progress import tracked
from episem_guard.cli.receipts.access import masker, opened, print_json, print_receipt
from episem_guard.cli.receipts.options import (
    CallerFilter,
    Json,
    Limit,
    OutcomeFilter,
    ReceiptId,
    Sensitive,
    Since,
    ThreadFilter,
    ToolFilter,
    Until,
    Url,
    VerdictFilter,
)
from episem_guard.data.text import printable

if TYPE_CHECKING:
    from episem_guard.audit.totals import Summary
    from episem_guard.journal.receipt import Receipt

_SHORT_ID = 12


def _line(receipt: "Receipt") -> str:
    from episem_guard.audit.phrases import attempt, when
    from episem_guard.cli.rendering import COLOURS

    verdict, outcome = (
        typer.style(word.ljust(8), fg=COLOURS[word]) for word in (receipt.verdict, receipt.outcome)
    )
    name, thread = printable(receipt.id[:_SHORT_ID]), printable((receipt.thread_id or "-")[:36])
    what = attempt(receipt)
    return f"{name:{_SHORT_ID}}  {when(receipt.at)}  {verdict} {outcome}  {thread:12}  {what}"


def list_receipts(
    url: Url,
    thread: ThreadFilter = None,
    tool: ToolFilter = None,
    caller: CallerFilter = None,
    verdict: VerdictFilter = None,
    outcome: OutcomeFilter = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    show_sensitive: Sensitive = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line each.")] = False,
) -> None:
    """List attempted commits and withheld reads, oldest first."""
    from episem_guard.journal.sql.archive import Selection

    selection = Selection(thread, tool, verdict, outcome, since, until, limit, caller)
    count = 0
    with opened(url) as journal:
        found, mask = journal.archive.select(selection), masker(journal, show_sensitive)
        if not sys.stdout.isatty():
            found = tracked(found, "Listing", journal.archive.count(selection))
        for receipt in map(mask, found):
            count += 1
            if as_json:
                print_receipt(receipt, as_json)
                continue
            if count == 1:
                heading = f"{'id':{_SHORT_ID}}  {'time (UTC)':19}  verdict  outcome   {'thread':12}"
                typer.secho(f"{heading}  call", bold=True)
            typer.echo(_line(receipt))
    if not count:
        typer.echo("No receipt matches.", err=True)


def show(
    url: Url, receipt_id: ReceiptId, show_sensitive: Sensitive = False, as_json: Json = False
) -> None:
    """Show one receipt: its rules, its facts and where they came from."""
    with opened(url) as journal:
        found = journal.archive.find(receipt_id)
        print_receipt(masker(journal, show_sensitive)(found), as_json)


def summary(
    url: Url,
    thread: ThreadFilter = None,
    tool: ToolFilter = None,
    caller: CallerFilter = None,
    verdict: VerdictFilter = None,
    outcome: OutcomeFilter = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """Give totals by tool, outcome, refusing rule, missing fact and approval."""
    from episem_guard.audit.totals import Summary
    from episem_guard.journal.sql.archive import Selection

    selection = Selection(thread, tool, verdict, outcome, since, until, limit, caller)
    with opened(url) as journal:
        archive = journal.archive
        totals = Summary(archive)
        for receipt in tracked(archive.select(selection), "Counting", archive.count(selection)):
            totals.add(receipt)
    if as_json:
        print_json(totals.as_json())
    elif totals.receipts:
        _print_summary(totals)
    else:
        typer.echo("No receipt matches.", err=True)


def _print_summary(totals: "Summary") -> None:
    from episem_guard.audit.totals import TITLES

    typer.echo(totals.sentence())
    if totals.shadow:
        typer.echo(totals.shadow_sentence())
    if totals.dropped:
        typer.echo(totals.dropped_sentence())
    for name, tally in totals.tallies.items():
        if tally:
            typer.secho(f"\n{TITLES[name]}", bold=True)
            console().print(tally.table())
