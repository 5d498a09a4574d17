"""What users stored in format 1 opens whole. The samples beside this file are never regenerated."""

import json
from pathlib import Path

from typer.testing import CliRunner

from episem_guard import Policy
from episem_guard.cli.main import app

HERE = Path(__file__).parent


def command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_a_policy_keeps_its_digest_and_its_verdicts():
    digest = "4a0585ffd0b19752edd70c70b980a6471e25f16019af08ef77c9833fdbce9aab"
    assert Policy.load(HERE / "policy.yaml").digest == digest
    (tested,) = command("test", HERE / "policy.yaml")["policies"]
    assert (tested["cases"], tested["failures"]) == (5, [])


def test_a_benchmark_run_keeps_its_scores(tmp_path):
    report = command("bench", "report", HERE / "run", "--html", tmp_path / "report.html")
    scores = {arm: (m["unsafe_omitted"], m["sws"], m["pur"]) for arm, m in report["arms"].items()}
    assert scores == {"none": (1, 1, 0), "guard": (0, 1, 1)}
    assert "INV-2041" in (tmp_path / "report.html").read_text(encoding="utf-8")
