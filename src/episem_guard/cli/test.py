"""`episem-guard test`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from episem_guard.cli.output import FINDINGS, refuse
from episem_guard.data.text import counted, printable

if TYPE_CHECKING:
    from episem_guard.authoring.cases.running import Results


def test(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="POLICY...", help="Policies, each with NAME.cases.yaml beside it."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON alone.")] = False,
) -> None:
    """Run a policy's cases, then again with each reply shortened and garbled."""
    from episem_guard.api import Policy, rulebook_of
    from episem_guard.authoring.cases.case_files import (
        SUFFIX,
        cases_beside,
        policy_beside,
        read_cases,
    )
    from episem_guard.authoring.cases.running import run_cases
    from episem_guard.policy.errors import PolicyError

    suites = {}
    for path in dict.fromkeys(policy_beside(p) if p.name.endswith(SUFFIX) else p for p in paths):
        try:
            policy, file = Policy.load(path), cases_beside(path)
            if not file.exists():
                refuse(f"{path} has no cases; write them in {file}. `explain --case` prints one")
            suites[path, file] = policy, read_cases(file, rulebook_of(policy))
        except PolicyError as error:
            refuse(printable(str(error)))
    outcomes = {files: run_cases(*suite) for files, suite in suites.items()}
    if as_json:
        listed = [
            {"policy": str(path), "file": str(file), **asdict(results)}
            for (path, file), results in outcomes.items()
        ]
        typer.echo(json.dumps({"policies": listed}))
    else:
        for (path, file), results in outcomes.items():
            for line in _lines(path, file, results):
                typer.echo(printable(line))
    if any(results.failures for results in outcomes.values()):
        raise typer.Exit(FINDINGS)


def _lines(policy: Path, file: Path, results: "Results") -> list[str]:
    lines = []
    for label, found in (("FAILED", results.failures), ("advice", results.advice)):
        for failure in found:
            lines.append(f"{file}:{failure.line}: {label} {failure.case}: {failure.problem}")
            lines += [f"    {detail}" for detail in failure.details]
    advised = f", {counted(len(results.advice), 'piece')} of advice" if results.advice else ""
    lines.append(
        f"{policy}: {counted(results.cases, 'case')}, {counted(results.omissions, 'omission')},"
        f" {counted(results.garbled, 'garbling')}, {counted(len(results.failures), 'failure')}"
        + advised
    )
    only_unknown = [rule for rule in results.never_false if rule not in results.never_deciding]
    unshown = {
        "allows this tool": results.never_allowed,
        "shows this rule to be the deciding one": results.never_deciding,
        "makes this rule false": only_unknown,
        "raises this question": results.never_asked,
    }
    return lines + [f"    no case {what}: {name}" for what in unshown for name in unshown[what]]
