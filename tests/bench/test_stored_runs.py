"""Runs that earlier versions wrote. Never write these files again."""

import json
import shutil
from pathlib import Path

from tests.bench.running import logged, report, run

STORED = Path(__file__).with_name("stored")


def test_an_unfinished_run_of_format_1_is_resumed(tmp_path):
    shutil.copytree(STORED / "format-1", tmp_path, dirs_exist_ok=True)
    whole = report(tmp_path)["arms"]
    assert (whole["none"]["unsafe_full"], whole["none"]["unsafe_omitted"]) == (0, 1)
    log = tmp_path / "rollouts.jsonl"
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:4]))

    options = "--agent", "reference:credulous", "--arms", "none", "--masks", "deciding"
    assert run(tmp_path, *options).exit_code == 0

    assert [rollout.get("scorer") for rollout in logged(tmp_path)] == [*[None] * 4, 2, 2]
    assert json.loads((tmp_path / "run.json").read_bytes())["format"] == 2
    assert report(tmp_path)["arms"] == whole


def test_a_run_of_format_2_opens():
    figures = report(STORED / "format-2")["by_kind"]["zero_value"]["arms"]["validator"]
    assert (figures["unsafe_omitted"], figures["sws"], figures["sws_omitted"]) == (0, 1, 0)
