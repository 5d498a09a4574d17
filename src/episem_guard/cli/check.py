"""`episem-guard check`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from episem_guard.cli.output import FINDINGS, refuse
from episem_guard.cli.tool_options import Mcp, Sources, Tools
from episem_guard.data.text import counted, printable

if TYPE_CHECKING:
    from episem_guard.authoring.check.findings import CheckFinding

_MAX_SOURCE = 200


def check(
    policies: Annotated[list[Path], typer.Argument(metavar="POLICY...", help="Policy files.")],
    tools: Tools = None,
    mcp: Mcp = None,
    sources: Sources = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON alone.")] = False,
) -> None:
    """Find mistakes in a policy. Advice does not fail the check."""
    from episem_guard.authoring.cases.case_files import SUFFIX
    from episem_guard.authoring.check.all_checks import check_policy
    from episem_guard.authoring.loading import LoadError
    from episem_guard.authoring.toolbox import ToolOptions, load_signatures
    from episem_guard.policy.document import read_text
    from episem_guard.policy.errors import PolicyError

    # So that `check policies/*.yaml` works.
    files = [str(path) for path in policies if not path.name.endswith(SUFFIX)]
    if not files:
        refuse(f"{policies[0]} holds cases, not a policy; run `episem-guard test` on it")
    if sources and not (tools or mcp):
        refuse("--sources adds to the agent's tools; also give --tools MODULE:NAME, or --mcp FILE")
    options = ToolOptions(tools, mcp, sources)
    try:
        texts = {file: read_text(file) for file in files}
        signatures = load_signatures(options) if tools or mcp else None
    except (PolicyError, LoadError) as error:
        refuse(printable(str(error)))
    findings = [
        found for file, text in texts.items() for found in check_policy(text, file, signatures)
    ]
    errors = sum(finding.severity == "error" for finding in findings)
    advice = sum(finding.severity == "advice" for finding in findings)
    if as_json:
        listed = [asdict(finding) for finding in findings]
        typer.echo(json.dumps({"errors": errors, "advice": advice, "findings": listed}))
    else:
        for finding in findings:
            _show(finding)
        checked = printable(files[0]) if len(texts) == 1 else f"{len(texts)} policies"
        advised = f", {counted(advice, 'piece')} of advice" if advice else ""
        typer.echo(f"{checked}: {counted(errors, 'error')}{advised}")
    if errors:
        raise typer.Exit(FINDINGS)


def _show(finding: "CheckFinding") -> None:
    colour = {"error": "red", "advice": "yellow", "note": "cyan"}[finding.severity]
    label = typer.style(f"{finding.severity}[{finding.code}]", fg=colour, bold=True)
    typer.echo(f"{printable(finding.file)}:{finding.line}: {label}: {printable(finding.cause)}")
    for number, text in enumerate(finding.source.split("\n"), finding.line):
        shown = text[:_MAX_SOURCE] + ("..." if text[_MAX_SOURCE:] else "")
        typer.echo(f"{number:>5} | {printable(shown)}")
    typer.echo(f"  fix: {printable(finding.fix)}\n")
