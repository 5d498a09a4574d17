"""Opening a journal, and printing its receipts."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

import typer

from episem_guard.cli.output import console, refuse
from episem_guard.cli.progress import progress
from episem_guard.data.text import printable

if TYPE_CHECKING:
    from episem_guard.journal.receipt import Receipt
    from episem_guard.journal.sql.durable import DurableJournal


@contextmanager
def opened(url: str) -> Iterator["DurableJournal"]:
    from episem_guard.journal.base import JournalError
    from episem_guard.journal.opening import open_existing

    try:
        with closing(open_existing(url)) as journal:
            yield journal
    except JournalError as error:
        refuse(printable(str(error)))


def masker(journal: "DurableJournal", show_sensitive: bool) -> Callable[["Receipt"], "Receipt"]:
    from episem_guard.audit.masking import Masker

    with progress() as report:
        return Masker(journal.archive, report, show_sensitive=show_sensitive).receipt


def print_receipt(receipt: "Receipt", as_json: bool) -> None:
    from episem_guard.cli.rendering import render_receipt

    if as_json:
        print_json(receipt.model_dump())
    else:
        console().print(render_receipt(receipt))


def print_json(value: Any) -> None:
    from episem_guard.data.stored import for_display

    typer.echo(json.dumps(for_display(value), separators=(",", ":"), default=datetime.isoformat))
