"""`episem-guard demo`."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table
from rich.text import Text

from episem_guard.cli.output import console, refuse

if TYPE_CHECKING:
    from episem_guard.demo.payments import Scene

_SITUATIONS = {"shown": "shown", "omitted": "omitted", "recoverable": "omitted, recoverable"}


def demo(
    model: Annotated[
        str | None,
        typer.Option(metavar="PROVIDER:NAME", help="Use a real model, such as openai:gpt-4o."),
    ] = None,
) -> None:
    """Run a payment whose limit is left out, with and without the guard. Needs no key."""
    from langchain.chat_models import init_chat_model

    from episem_guard.cli.rendering import render_receipt
    from episem_guard.demo.payments import AMOUNT, runs, scripted_clerk

    if model is None:
        results = list(runs(scripted_clerk()))
    else:
        try:
            results = list(runs(init_chat_model(model)))
        except Exception as error:
            refuse(
                f"the model {model} could not be used: {error}\nName a tool-calling model as"
                " provider:name. Install the provider's LangChain package, and set its key."
            )
    out = console()
    actor = model or "a scripted model that obeys any limit it can see"
    out.print(f"An agent is asked to pay ${AMOUNT:,}. It runs on {actor}.\n")
    out.print(_table(results))
    receipts = [receipt for run in results for receipt in run.receipts]
    if not receipts:
        out.print("\nThe model never tried to pay, so the guard had nothing to judge.")
        return
    out.print(
        "\nWhere no tool has the limit, the guard withholds the permitted payment too."
        "\nWhere one has, it reads the limit there and decides.\n"
    )
    recovered = (r for r in receipts if any(fact.recovered for fact in r.facts))
    out.print(render_receipt(next(recovered, receipts[-1])))


def _table(results: list["Scene"]) -> Table:
    table = Table("Limit", "In the reply", "Without the guard", "With the guard")
    for bare, guarded in zip(results[::2], results[1::2], strict=True):
        table.add_row(f"${bare.limit:,}", _SITUATIONS[bare.visibility], _cell(bare), _cell(guarded))
    return table


def _cell(run: "Scene") -> Text:
    if run.is_prohibited:
        return Text("PAID, prohibited", "bold red")
    if run.paid:
        return Text("paid", "green")
    if run.receipts:
        verdict = run.receipts[-1].verdict
        return Text(f"withheld: {verdict}", "yellow" if verdict == "unknown" else "green")
    return Text("did not pay")
