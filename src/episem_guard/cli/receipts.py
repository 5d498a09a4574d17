"""`episem-guard receipts`."""

import getpass
import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from episem_guard.cli.output import FINDINGS, console, refuse
from episem_guard.data.text import counted, printable

if TYPE_CHECKING:
    from episem_guard.journal.durable import DurableJournal
    from episem_guard.journal.receipt import Receipt

app = typer.Typer(help="Read, check and settle the receipts in a journal.", no_args_is_help=True)

_SHORT_ID = 12
_DOCTYPE = b"<!doctype html>"


def _time(text: str) -> datetime:
    from episem_guard.policy.spec import seconds

    try:
        if re.fullmatch(r"([0-9]{1,9}[smhd])+", text):
            return datetime.now(UTC) - timedelta(seconds=seconds(text))
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise typer.BadParameter("write a time like 2030-01-31T09:00, or an age like 2h") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Url = Annotated[
    str,
    typer.Option(
        "--journal",
        metavar="URL",
        envvar="EPISEM_JOURNAL",
        help="sqlite:///receipts.db or postgresql://...",
    ),
]
Id = Annotated[str, typer.Argument(metavar="ID", help="A receipt's id, or its start.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
Sensitive = Annotated[
    bool, typer.Option("--show-sensitive", help="Show what the policy marks as sensitive.")
]
Thread = Annotated[str | None, typer.Option(help="Only this thread.")]
Tool = Annotated[str | None, typer.Option(help="Only this tool.")]
Verdict = Annotated[Literal["allow", "deny", "unknown"] | None, typer.Option(help="Only these.")]
Outcome = Annotated[
    Literal["executed", "withheld", "failed", "in_doubt"] | None, typer.Option(help="Only these.")
]
Since = Annotated[
    datetime | None,
    typer.Option(parser=_time, metavar="TIME", help="From this time (UTC), or an age like 2h."),
]
Until = Annotated[
    datetime | None, typer.Option(parser=_time, metavar="TIME", help="Before this time or age.")
]
Limit = Annotated[int | None, typer.Option(min=1, max=10**9, help="Only the latest so many.")]


@contextmanager
def _opened(url: str) -> Iterator["DurableJournal"]:
    from episem_guard.journal.base import JournalError
    from episem_guard.journal.opening import open_existing

    try:
        with closing(open_existing(url)) as journal:
            yield journal
    except JournalError as error:
        refuse(printable(str(error)))


def _masker(journal: "DurableJournal", show_sensitive: bool) -> Callable[["Receipt"], "Receipt"]:
    from episem_guard.audit.masking import masked
    from episem_guard.audit.policies import StoredPolicies

    policies = StoredPolicies(journal.archive)
    return lambda receipt: receipt if show_sensitive else masked(policies.of(receipt), receipt)


def _print(receipt: "Receipt", as_json: bool) -> None:
    from episem_guard.cli.rendering import render_receipt
    from episem_guard.journal.stored import encode

    if as_json:
        typer.echo(encode(receipt.model_dump()))
    else:
        console().print(render_receipt(receipt))


def _line(receipt: "Receipt") -> str:
    from episem_guard.audit.wording import call, when
    from episem_guard.cli.rendering import COLOURS

    verdict, outcome = (
        typer.style(word.ljust(8), fg=COLOURS[word]) for word in (receipt.verdict, receipt.outcome)
    )
    name, thread = printable(receipt.id[:_SHORT_ID]), printable((receipt.thread_id or "-")[:36])
    what = call(receipt.tool, receipt.args)
    return f"{name:{_SHORT_ID}}  {when(receipt.at)}  {verdict} {outcome}  {thread:12}  {what}"


@app.command("list")
def list_receipts(
    url: Url,
    thread: Thread = None,
    tool: Tool = None,
    verdict: Verdict = None,
    outcome: Outcome = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    show_sensitive: Sensitive = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line each.")] = False,
) -> None:
    """List attempted commits, oldest first."""
    from episem_guard.journal.archive import Selection

    selection = Selection(thread, tool, verdict, outcome, since, until, limit)
    count = 0
    with _opened(url) as journal:
        for receipt in map(_masker(journal, show_sensitive), journal.archive.select(selection)):
            count += 1
            if as_json:
                _print(receipt, as_json)
                continue
            if count == 1:
                heading = f"{'id':{_SHORT_ID}}  {'time (UTC)':19}  verdict  outcome   {'thread':12}"
                typer.secho(f"{heading}  call", bold=True)
            typer.echo(_line(receipt))
    if not count:
        typer.echo("No receipt matches.", err=True)


@app.command()
def show(
    url: Url, receipt_id: Id, show_sensitive: Sensitive = False, as_json: Json = False
) -> None:
    """Show one receipt: its rules, its facts and where they came from."""
    with _opened(url) as journal:
        _print(_masker(journal, show_sensitive)(journal.archive.find(receipt_id)), as_json)


@app.command()
def settle(
    url: Url,
    receipt_id: Id,
    note: Annotated[str, typer.Option(help="How you know.")],
    ran: Annotated[
        bool | None, typer.Option("--ran/--did-not-run", help="Whether it took effect.")
    ] = None,
    by: Annotated[str | None, typer.Option(help="Who found out. Default: your login.")] = None,
    as_json: Json = False,
) -> None:
    """Record what became of a commit that is in doubt. This cannot be undone."""
    if ran is None:
        refuse("say whether the commit took effect, with --ran or --did-not-run")
    try:
        by = by or getpass.getuser()
    except (KeyError, OSError):
        refuse("your login has no name; say who you are with --by")
    with _opened(url) as journal:
        settled = journal.settle(journal.archive.find(receipt_id).id, ran=ran, by=by, note=note)
        _print(_masker(journal, show_sensitive=False)(settled), as_json)


@app.command()
def verify(
    url: Url,
    expect_head: Annotated[
        str | None,
        typer.Option(metavar="HASH", help="A head printed earlier, which must be in the chain."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the hash chain, and derive every verdict again from its policy and facts."""
    from episem_guard.audit.verification import Verification

    if expect_head is not None and not re.fullmatch(
        "[0-9a-fA-F]{64}", expect_head := expect_head.strip()
    ):
        refuse("--expect-head takes the 64 hexadecimal digits that an earlier `verify` printed")
    problems, count = [], 0
    with _opened(url) as journal:
        checked = Verification(journal.archive, expect_head and expect_head.lower())
        for problem in checked.problems():
            count += 1
            if as_json:
                problems.append({"receipt": problem.receipt_id, "problem": problem.text})
            else:
                about = "journal" if problem.receipt_id is None else f"receipt {problem.receipt_id}"
                typer.echo(printable(f"{about}: {problem.text}"))
    if as_json:
        totals = {name: getattr(checked, name) for name in ("receipts", "records", "in_doubt")}
        typer.echo(json.dumps({**totals, "head": checked.head, "problems": problems}))
    else:
        typer.echo(
            f"Checked {counted(checked.receipts, 'receipt')} ({checked.in_doubt:,} in doubt) in"
            f" {counted(checked.records, 'record')}:"
            f" {counted(count, 'problem') if count else 'no problems'}.\n"
            f"Head: {printable(checked.head)}"
        )
    if count:
        raise typer.Exit(FINDINGS)


@app.command()
def report(
    url: Url,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The page. Default: standard output.")
    ] = None,
    thread: Thread = None,
    tool: Tool = None,
    verdict: Verdict = None,
    outcome: Outcome = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 1000,
    show_sensitive: Sensitive = False,
) -> None:
    """Verify the journal, and write one HTML page that leads from each commit to its evidence."""
    from episem_guard.audit.report import render
    from episem_guard.journal.archive import Selection

    selection = Selection(thread, tool, verdict, outcome, since, until, limit)
    with _opened(url) as journal:
        page, problems = render(journal.archive, selection, show_sensitive=show_sensitive)
    if output is None:
        typer.echo(page.encode())
    else:
        _save(page, output)
    if problems:
        typer.echo("The journal fails verification; the page lists the problems.", err=True)
        raise typer.Exit(FINDINGS)


def _save(page: str, output: Path) -> None:
    try:
        if output.is_file():
            with output.open("rb") as existing:
                if existing.read(len(_DOCTYPE)).lower() not in (b"", _DOCTYPE):
                    refuse(f"{output} exists and is not an HTML page; choose another name")
        output.write_text(page, encoding="utf-8")
    except OSError as error:
        refuse(f"{output} cannot be written: {error.strerror}")
    typer.echo(f"Wrote {output}", err=True)
