"""The `receipts` commands that write to a journal."""

import getpass
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from episem_guard.cli.output import FINDINGS, refuse
from episem_guard.cli.progress import progress
from episem_guard.cli.receipts.access import masker, opened, print_receipt
from episem_guard.cli.receipts.options import (
    Before,
    Json,
    Operator,
    ReceiptId,
    Url,
    Yes,
)
from episem_guard.data.text import counted, printable

if TYPE_CHECKING:
    from episem_guard.journal.edits import ScopeChange
    from episem_guard.journal.sql.durable import DurableJournal
    from episem_guard.journal.sql.retention import Dropped


def settle(
    url: Url,
    receipt_id: ReceiptId,
    note: Annotated[str, typer.Option(help="How you know.")],
    ran: Annotated[
        bool | None, typer.Option("--ran/--did-not-run", help="Whether it took effect.")
    ] = None,
    by: Operator = None,
    as_json: Json = False,
) -> None:
    """Record what became of a commit that is in doubt. This cannot be undone."""
    if ran is None:
        refuse("say whether the commit took effect, with --ran or --did-not-run")
    by = by or _login()
    with opened(url) as journal:
        settled = journal.settle(journal.archive.find(receipt_id).id, ran=ran, by=by, note=note)
        print_receipt(masker(journal, show_sensitive=False)(settled), as_json)


def prune(url: Url, before: Before, by: Operator = None, yes: Yes = False) -> None:
    """Drop the contents of old receipts. The journal still verifies."""
    from episem_guard.audit.phrases import when
    from episem_guard.journal.sql import retention

    with opened(url) as journal:
        drop = partial(retention.prune, journal, before, by=by or _login())
        dropped = _drop(journal, drop, f"from before {when(before)} UTC", yes=yes)
    if dropped.in_doubt:
        typer.echo(f"Kept {counted(dropped.in_doubt, 'commit')} in doubt, to be settled first.")


def erase(
    url: Url,
    thread: Annotated[str, typer.Option(metavar="ID", help="The conversation's thread id.")],
    by: Operator = None,
    yes: Yes = False,
) -> None:
    """Drop one conversation's arguments, facts and replies, wherever the journal holds them."""
    from episem_guard.audit.phrases import shown
    from episem_guard.journal.sql import retention

    with opened(url) as journal:
        drop = partial(retention.erase, journal, thread, by=by or _login())
        _drop(journal, drop, f"of the thread {shown(thread)}", yes=yes)


def accept_scope(
    url: Url,
    policy: Annotated[Path, typer.Argument(help="The policy file, with its new scopes.")],
    renamed: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OLD=NEW", help="A commit's new name, under which its history goes on."
        ),
    ] = None,
    by: Operator = None,
    yes: Yes = False,
) -> None:
    """Accept that a policy has changed a commit's scope or name, which hides its history."""
    from episem_guard.api import rulebook_of
    from episem_guard.audit.phrases import rescoped
    from episem_guard.journal.sql.scoping import accept_scopes, changed_scopes, check_renames
    from episem_guard.policy.errors import PolicyError

    try:
        rulebook = rulebook_of(policy)
    except PolicyError as error:
        refuse(error)
    by = by or _login()
    pairs = [pair.partition("=")[::2] for pair in renamed or ()]
    names = dict(pairs)
    if len(names) < len(set(pairs)) or not all(old and new for old, new in pairs):
        refuse("write --renamed OLD=NEW, once for each commit that has a new name")
    with opened(url) as journal:
        if journal.needs_upgrade:
            _confirm(journal, yes=yes)
            journal.upgrade()
        changes = changed_scopes(journal.archive, rulebook)
        check_renames(changes, names)
        if not changes:
            typer.echo("No scope or name in this policy differs from the journal's.")
            return
        for change in changes:
            typer.echo(rescoped(change))
            typer.echo(printable(f"  {_consequence(change, names)}"))
        _confirm(journal, yes=yes)
        accepted = accept_scopes(journal.archive, rulebook, by=by, renamed=names)
    typer.echo(f"Accepted {counted(len(accepted), 'change')}.")


def _consequence(change: "ScopeChange", renamed: dict[str, str]) -> str:
    tool, was, now, former = change
    if former is None:
        return "Earlier commits will not count in the new scope: its budgets start afresh."
    if renamed.get(former) != tool:
        return f"Calls of {former} will not count. If they should, add --renamed {former}={tool}."
    moved = "" if was == now else " Its scope has changed too, and they do not count in a new one."
    return f"Earlier calls of {former} will count as calls of {tool}.{moved}"


def upgrade(url: Url, yes: Yes = False) -> None:
    """Bring a journal to this release's format, where workers have no right to do so."""
    with opened(url) as journal:
        if journal.needs_upgrade:
            _confirm(journal, yes=yes)
            journal.upgrade()
    typer.echo("The journal is in this release's format.")


def _drop(
    journal: "DurableJournal", drop: Callable[..., "Dropped"], which: str, *, yes: bool
) -> "Dropped":
    with progress() as report:
        planned = drop(dry_run=True, progress=partial(report, "Counting"))
    if planned.receipts or planned.events:
        typer.echo(f"This drops {_contents(planned)} {which}. It cannot be undone.")
        if planned.counted:
            typer.echo(
                f"Rules still count {planned.counted:,} of those calls. A rule that reads their"
                " arguments will be unknown until they leave its commit's history_window, or for"
                " good if it has none."
            )
        _confirm(journal, yes=yes)
    elif journal.needs_upgrade:
        typer.echo(f"There is nothing {which} to drop.")
        return planned
    # With nothing left to drop, this finishes a run that was interrupted.
    with progress() as report:
        dropped = drop(progress=partial(report, "Dropping"))
    is_nothing = not dropped.receipts and not dropped.events
    typer.echo(
        f"There is nothing {which} to drop." if is_nothing else f"Dropped {_contents(dropped)}."
    )
    return dropped


def _contents(dropped: "Dropped") -> str:
    events = (
        f" and {counted(dropped.events, 'event')} (messages, kept facts, questions)"
        if dropped.events
        else ""
    )
    return f"the contents of {counted(dropped.receipts, 'receipt')}{events}"


def _confirm(journal: "DurableJournal", *, yes: bool) -> None:
    if journal.needs_upgrade:
        typer.echo("This upgrades the journal, after which workers of older releases withhold.")
    try:
        if yes or typer.confirm("Go ahead?"):
            return
    except typer.Abort:
        typer.echo()
    typer.echo("Nothing was changed. To go ahead without being asked, add --yes.", err=True)
    raise typer.Exit(FINDINGS)


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        refuse("your login has no name; say who you are with --by")
