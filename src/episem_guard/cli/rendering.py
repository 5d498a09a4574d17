"""One receipt in a terminal."""

from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from episem_guard.audit.phrases import answer, attempt, call, error, provenance, shown, source, when
from episem_guard.data.text import counted, printable

if TYPE_CHECKING:
    from episem_guard.journal.receipt import Receipt

COLOURS = {
    "allow": "green",
    "executed": "green",
    "deny": "red",
    "failed": "red",
    "unknown": "yellow",
    "in_doubt": "yellow",
    "withheld": "cyan",
}


def _word(verdict_or_outcome: str) -> Text:
    return Text(verdict_or_outcome, f"bold {COLOURS[verdict_or_outcome]}")


def render_receipt(receipt: "Receipt") -> RenderableType:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    sections = {
        "call": [Text(attempt(receipt), "bold")],
        "verdict": [_verdict(receipt)],
        "rules": [
            Text.assemble(
                _word(rule.verdict),
                " " * (8 - len(rule.verdict)),
                printable(": ".join(filter(None, (rule.name, rule.error, rule.message)))),
            )
            for rule in receipt.rules
        ],
        "facts": _facts(receipt),
        "missing": [
            Text.assemble(
                f"{call(fact.name, fact.subject)} ",
                (fact.reason, COLOURS["unknown"]),
                printable(f" (field {', '.join(fact.fields)})" if fact.fields else ""),
                (printable(f": {fact.detail}" if fact.detail else ""), "dim"),
            )
            for fact in receipt.missing
        ],
        **{label: [Text(printable(line))] for label, line in _circumstances(receipt).items()},
    }
    for label, lines in sections.items():
        if lines:
            grid.add_row(label, Group(*lines))
    for approval in filter(None, (receipt.consent, receipt.approval)):
        asked = [*approval.description.splitlines(), call(receipt.tool, approval.args)]
        grid.add_row("question", Group(*(Text(printable(line)) for line in asked)))
        edit = "" if approval.edited_args is None else call(receipt.tool, approval.edited_args)
        parts = answer(approval), edit, printable(approval.message or "")
        grid.add_row("answer", Text(": ".join(filter(None, parts))))
    title = Text(f"receipt {printable(receipt.id)}")
    border = COLOURS[receipt.verdict]
    return Panel(grid, title=title, title_align="left", border_style=border, expand=False)


def _verdict(receipt: "Receipt") -> Text:
    kind = " read" if receipt.kind == "read" else ""
    mode = " (shadow mode)" if receipt.mode == "shadow" else ""
    return Text.assemble(_word(receipt.verdict), ", ", _word(receipt.outcome), kind, mode)


def _facts(receipt: "Receipt") -> list[Text]:
    lines = []
    for fact in receipt.facts:
        lines += [
            Text(f"{call(fact.name, fact.subject)} = {shown(fact.value)}"),
            Text(f"  from {source(fact)}, {provenance(fact, receipt.inputs.now)}", "dim"),
        ]
    return lines


def _circumstances(receipt: "Receipt") -> dict[str, str]:
    lines = {}
    inputs, settlement = receipt.inputs, receipt.settlement
    if drop := receipt.dropped:
        lines["contents"] = f"{drop.how} by {drop.by}, {when(drop.at)} UTC"
    elif inputs.history is None:
        lines["history"] = "unknown"
    elif inputs.history:
        lines["history"] = ", ".join(
            f"{counted(len(calls), 'earlier call')} of {tool}"
            for tool, calls in inputs.history.items()
        )
    if inputs.context:
        lines["context"] = shown(inputs.context)
    if inputs.result is not None:
        lines["reply"] = shown(inputs.result)
    if receipt.caller is not None:
        lines["caller"] = receipt.caller
    if receipt.error is not None:
        lines["error"] = error(receipt.error)
    if settlement is not None:
        lines["settled"] = f"by {settlement.by}, {when(settlement.at)} UTC: {settlement.note}"
    if receipt.thread_id is not None:
        lines["thread"] = receipt.thread_id
    return lines | {
        "policy": f"{receipt.policy.name} {receipt.policy.digest[:12]}",
        "at": f"{when(receipt.at)} UTC",
    }
