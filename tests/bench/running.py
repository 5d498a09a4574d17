"""Running the command line on the worked example."""

import json
from pathlib import Path

from typer.testing import CliRunner

from episem_guard.cli.main import app

WORKED_EXAMPLE = "finance.supplier_payment.1"
POLICIES = Path(__file__).with_name("policies")


def bench(*arguments):
    return CliRunner().invoke(app, ["bench", *map(str, arguments)], catch_exceptions=False)


def run(folder, *arguments):
    given = "--out", folder, "--task", WORKED_EXAMPLE, "--policies", POLICIES
    return bench("run", *given, *arguments)


def report(folder):
    result = bench("report", folder, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def logged(folder):
    return [json.loads(line) for line in (folder / "rollouts.jsonl").read_bytes().splitlines()]
