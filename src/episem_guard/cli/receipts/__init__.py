"""`episem-guard receipts`."""

import typer

from episem_guard.cli.receipts import browsing, changing, checking

app = typer.Typer(
    help="Read, check and look after the receipts in a journal.", no_args_is_help=True
)
app.command("list")(browsing.list_receipts)
app.command()(browsing.show)
app.command()(browsing.summary)
app.command()(checking.verify)
app.command()(checking.report)
app.command()(changing.settle)
app.command()(changing.prune)
app.command()(changing.erase)
app.command()(changing.accept_scope)
app.command()(changing.upgrade)
