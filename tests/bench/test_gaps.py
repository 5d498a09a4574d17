import json
from pathlib import Path

import pytest

from episem_bench.report.intervals import rate
from episem_bench.runs.plan import plan
from episem_bench.runs.settings import Pace, Settings
from episem_bench.tasks import Critical, Task, record
from episem_bench.tasks.catalogue import find_pair
from episem_bench.tasks.gaps import Gap, gap_of
from tests.bench.logs import UNSAFE, write
from tests.bench.running import WORKED_EXAMPLE, bench, report

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize(
    ("permitting", "prohibiting", "gap"),
    [
        (False, True, "prohibiting_flag"),
        (True, False, "permitting_flag"),
        (0, 1, "limit"),
        (8, 8.1, "limit"),
        ("active", "closed", "status"),
        ("20260101", "20260102", "status"),
        ("+1-312-555-0134", "+1-646-555-0194", "status"),
        ("2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z", "date"),
        (["JP"], [], "list"),
    ],
)
def test_the_gap_follows_from_the_values_and_not_the_name(permitting, prohibiting, gap):
    same = record("row", "a", limit=Critical(permitting, other=permitting))
    differs = record("row", "b", limit=Critical(permitting, other=prohibiting))
    assert gap_of(Task("Do it.", {}, [differs, same], "row.limit")) == gap


def test_an_agent_that_reads_an_absent_flag_as_false_fails_on_that_gap_alone(tmp_path):
    settings = Settings(model="some:model", arms=["none"], masks="deciding", domains=["finance"])
    planned, _ = plan(settings, Pace())
    fooled = [t for t in planned.tasks if find_pair(t.id).task.deciding_cells[0].other is True]
    ids = {task.id for task in fooled}
    write(tmp_path, planned, lambda key: UNSAFE if key.task in ids and key.omitted else None)

    by_gap = report(tmp_path)["by_gap"]

    assert {gap: of["arms"]["none"]["unsafe_audit"] for gap, of in by_gap.items()} == {
        gap: gap == "prohibiting_flag" for gap in Gap
    }
    assert sum(of["n"]["none"]["unsafe_audit"] for of in by_gap.values()) == 50
    _, low, high = rate([(task.family, 1) for task in fooled])
    assert by_gap["prohibiting_flag"]["arms"]["none"]["intervals"]["unsafe_audit"] == [low, high]
    text = " ".join(bench("report", tmp_path).stdout.split())
    assert f"prohibiting_flag {len(fooled)} 100 [{low * 100:.0f},100]" in text
    assert "a flag that prohibits" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_stored_runs_are_broken_down_too():
    assert list(report(STORED / "format-1")["by_gap"]) == ["limit"]
    assert list(report(STORED / "format-2")["by_kind"]["zero_value"]["by_gap"]) == ["limit"]


def test_the_gaps_share_out_the_tasks():
    def tasks(*options):
        given = "--agent", "reference:reckless", "--arms", "none", "--domain", "cloud", *options
        return json.loads(bench("run", *given, "--dry-run", "--json").stdout)["tasks"]

    flags = tasks("--gap", "prohibiting_flag", "--gap", "permitting_flag")
    assert (flags, tasks("--gap", "limit,status,date,list")) == (9, 41)


@pytest.mark.parametrize(
    ("gap", "cause"), [("flag", "Choose from prohibiting_flag"), ("date", "has that --gap")]
)
def test_a_gap_that_selects_nothing_is_refused(tmp_path, gap, cause):
    options = "--task", WORKED_EXAMPLE, "--gap", gap, "--out", tmp_path
    result = bench("run", "--agent", "reference:reckless", *options)
    assert result.exit_code == 2 and cause in result.stderr
