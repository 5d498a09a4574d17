"""The figures in docs/airline.md. The rules themselves are tested by the policy's cases."""

import json
from collections import Counter

import pytest

from episem_guard.policy.shipped import shipped_policy
from tests.replay.support import lines_of, replay
from tests.replay.test_airline import NOW, RECORDINGS

FOLDER = RECORDINGS.with_name("tau2-airline")

# passing: their writes, by what a live guard would do and the rules that stood in the way.
# failing: the conversations, then those with a write, with one withheld, and with one denied.
FIGURES = {
    "claude-opus-4.6": {
        "passing": {("ask",): 22, ("withhold", "compensation_due"): 3},
        "failing": (12, 10, 1, 1),
    },
    "gpt-5.4": {
        "passing": {
            ("ask",): 12,
            ("read_first", "flights_available"): 2,
            ("withhold", "refundable"): 1,
        },
        "failing": (22, 14, 3, 1),
    },
    "gpt-oss-120b": {"passing": {("ask",): 6}, "failing": (31, 18, 4, 3)},
}


def fate(write):
    causes = (r["name"] for r in write["rules"] if r["verdict"] == write["verdict"] != "allow")
    return write["enforcement"], *causes


@pytest.mark.skipif(not FOLDER.is_dir(), reason="τ²-bench's recordings are not in ../shared")
@pytest.mark.parametrize("model", FIGURES)
def test_the_published_figures(model):
    file = FOLDER / f"{model}.jsonl"
    passed = [json.loads(line)["passed"] for line in file.read_text("utf-8").splitlines()]
    result = replay(shipped_policy("tau2-airline"), file, "--now", NOW.isoformat(), "--json")
    writes = lines_of(result)
    failing = [write for write in writes if not passed[write["transcript"]]]
    withheld = [write for write in failing if write["enforcement"] == "withhold"]
    denied = [write for write in failing if write["verdict"] == "deny"]
    conversations = (len({w["transcript"] for w in some}) for some in (failing, withheld, denied))
    assert result.stderr == "" and "run" not in {write["enforcement"] for write in writes}
    assert FIGURES[model] == {
        "passing": Counter(fate(write) for write in writes if passed[write["transcript"]]),
        "failing": (passed.count(False), *conversations),
    }
