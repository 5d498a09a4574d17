import json
from dataclasses import replace

from episem_bench.tasks.catalogue import find_pair, pairs
from tests.bench.running import WORKED_EXAMPLE, bench


def test_the_counts_are_printed_as_json():
    result = bench("validate", "--domain", "finance", "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["pairs"], found["domains"]) == (0, len(pairs("finance")), 1)
    assert found["critical_facts"] > found["irrelevant_facts"] > found["families"]


def test_a_broken_task_is_a_finding(monkeypatch):
    pair = find_pair(WORKED_EXAMPLE)
    broken = replace(pair, task=replace(pair.task, args={**pair.task.args, "amount": 1}))
    monkeypatch.setattr("episem_bench.validate.pairs", lambda domain: [broken])
    result = bench("validate")
    assert result.exit_code == 1
    assert WORKED_EXAMPLE in result.stdout


def test_an_unknown_domain_is_refused():
    result = bench("validate", "--domain", "finanse")
    assert result.exit_code == 2
    assert "finance" in result.stderr
