import codecs
import json

import pytest

from episem_bench.runs import log
from episem_bench.runs.errors import RunError
from episem_bench.runs.stored import Key
from tests.bench.logs import line, manifest, summary_of, write
from tests.bench.running import bench, logged, report, run

RECKLESS = "--agent", "reference:reckless", "--arms", "none", "--masks", "deciding"


@pytest.mark.parametrize("cut", [1, 2, 200])
def test_a_run_resumes_after_a_torn_last_line(tmp_path, cut):
    run(tmp_path, *RECKLESS)
    whole = report(tmp_path)
    path = tmp_path / "rollouts.jsonl"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:4])[:-cut])
    assert report(tmp_path)["rollouts"]["none"]["scored"] == (4 if cut == 1 else 3)

    assert run(tmp_path, *RECKLESS).exit_code == 0

    assert len(logged(tmp_path)) == 6
    assert report(tmp_path) == whole


def test_a_finished_run_is_left_as_it_is_at_any_pace(tmp_path):
    run(tmp_path, *RECKLESS)
    before = logged(tmp_path)
    assert run(tmp_path, *RECKLESS, "--concurrency", 9, "--retries", 0).exit_code == 0
    assert logged(tmp_path) == before


def test_changed_settings_are_refused(tmp_path):
    run(tmp_path, *RECKLESS)
    result = run(tmp_path, *RECKLESS, "--trials", 2)
    assert result.exit_code == 2
    assert "trials was 1, now 2" in result.stderr
    assert len(logged(tmp_path)) == 6


def test_a_changed_benchmark_is_refused(tmp_path, monkeypatch):
    run(tmp_path, *RECKLESS)
    monkeypatch.setattr("episem_bench.identity.VERSION", "next")
    assert "the benchmark digest was" in run(tmp_path, *RECKLESS).stderr


def test_two_runs_cannot_share_a_folder(tmp_path):
    with log.appending(tmp_path, manifest()):
        result = run(tmp_path, *RECKLESS)
    assert result.exit_code == 2
    assert "another run is writing" in result.stderr


def test_a_log_saved_again_by_an_editor_reads_the_same(tmp_path):
    write(tmp_path, manifest(), lambda key: None)
    clean = summary_of(tmp_path)
    for name in log.MANIFEST, log.ROLLOUTS:
        path = tmp_path / name
        path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert summary_of(tmp_path) == clean


@pytest.mark.parametrize(
    ("added", "message"),
    [
        (b'{"task": \n', "rollouts.jsonl:37 is not a rollout"),
        (b"[" * 100_000 + b"\n", "rollouts.jsonl:37 is not a rollout"),
        (b"{}\r{}\r", "LF or CRLF"),
        (line(Key("other", "none", 0, "permitted", (), False)), "never planned"),
    ],
    ids=["damaged", "nested", "CR line ends", "foreign"],
)
def test_a_damaged_log_is_refused(tmp_path, added, message):
    write(tmp_path, manifest(), lambda key: None)
    with (tmp_path / log.ROLLOUTS).open("ab") as file:
        file.write(added)
    with pytest.raises(RunError, match=message):
        summary_of(tmp_path)


def test_a_newer_format_and_a_wrong_folder_are_refused(tmp_path):
    assert "holds no run.json" in bench("report", tmp_path).stderr
    (tmp_path / log.MANIFEST).write_text(json.dumps({"format": 3}))
    result = bench("report", tmp_path)
    assert result.exit_code == 2
    assert "Upgrade episem-guard" in result.stderr
