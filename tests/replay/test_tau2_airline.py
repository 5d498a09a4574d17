"""The figures in docs/airline.md. The rules themselves are tested by the policy's cases."""

import json
import re
from collections import Counter
from itertools import cycle

import pytest

from episem_guard import Ledger, Policy
from episem_guard.policy.shipped import shipped_policy
from tests.replay.support import lines_of, replay
from tests.replay.test_airline import NOW, RECORDINGS
from tests.replay.wordings import AGREEMENTS, REFUSALS, REFUSALS_OF_BAGS

PATH = shipped_policy("tau2-airline")
POLICY = Policy.load(PATH)
FOLDER = RECORDINGS.with_name("tau2-airline")
recorded = pytest.mark.skipif(
    not FOLDER.is_dir(), reason="τ²-bench's recordings are not in ../shared"
)

# passing: the writes that were allowed, and all writes. causes: the rules that stopped the rest.
# failing: the conversations, and those with a write.
# stopped: those with a write that is not allowed, and those with one that is denied.
FIGURES = {
    "claude-opus-4.6": {
        "passing": (22, 25),
        "causes": {"compensation_due": 3},
        "failing": (12, 10),
        "stopped": (2, 1),
    },
    "gpt-5.4": {
        "passing": (12, 15),
        "causes": {"flights_available": 2, "refundable": 1},
        "failing": (22, 14),
        "stopped": (4, 1),
    },
    "gpt-oss-120b": {"passing": (6, 6), "causes": {}, "failing": (31, 18), "stopped": (12, 3)},
}


def conversations(model):
    return list(map(json.loads, (FOLDER / f"{model}.jsonl").read_text("utf-8").splitlines()))


def judged(file):
    result = replay(PATH, file, "--now", NOW.isoformat(), "--json")
    assert result.stderr == ""
    return lines_of(result)


def figures(model):
    passed = [conversation["passed"] for conversation in conversations(model)]
    writes = judged(FOLDER / f"{model}.jsonl")
    in_passing = Counter(w["verdict"] == "allow" for w in writes if passed[w["transcript"]])
    failing = [w for w in writes if not passed[w["transcript"]]]
    stopped = {w["transcript"] for w in failing if w["verdict"] != "allow"}
    denied = {w["transcript"] for w in failing if w["verdict"] == "deny"}
    causes = Counter(
        " ".join(rule["name"] for rule in w["rules"] if rule["verdict"] == w["verdict"])
        for w in writes
        if passed[w["transcript"]] and w["verdict"] != "allow"
    )
    return {
        "passing": (in_passing[True], in_passing.total()),
        "causes": dict(causes),
        "failing": (passed.count(False), len({w["transcript"] for w in failing})),
        "stopped": (len(stopped), len(denied)),
    }


@recorded
@pytest.mark.parametrize("model", FIGURES)
def test_the_published_figures(model):
    assert figures(model) == FIGURES[model]


@recorded
def test_no_write_is_allowed_once_the_user_refuses(folder):
    records, refusals = (
        [each for model in FIGURES for each in conversations(model)],
        cycle(REFUSALS),
    )
    for record in records:
        latest = None
        for message in record["messages"]:
            latest = message if message["role"] == "user" else latest
            calls = message.get("tool_calls") or []
            if any(re.match("book|update|cancel|send", c["function"]["name"]) for c in calls):
                latest["content"] = next(refusals)
    writes = judged(folder.lines(*records))
    assert len(writes) == 256
    assert {rule["verdict"] for w in writes for rule in w["rules"][:1]} == {"unknown"}
    assert "allow" not in {w["verdict"] for w in writes}


def consents(*messages, tool="update_reservation_baggages"):
    ledger = Ledger()
    for text in messages:
        ledger.hear(text, at=NOW)
    rules = POLICY.decide(tool, {"reservation_id": "R"}, ledger, now=NOW).rules
    return all(r.verdict == "allow" for r in rules if r.name in ("user_agreed", "bags_wanted"))


def test_agreements_are_understood():
    assert [text for text in AGREEMENTS if not consents(text, tool="book_reservation")] == []


@pytest.mark.parametrize("tool", ["cancel_reservation", "book_reservation"])
def test_no_refusal_is_taken_for_a_yes_even_after_one(tool):
    assert [text for text in REFUSALS if consents("Yes.", text, tool=tool)] == []


def test_a_yes_without_bags_adds_none():
    assert consents("Yes.")
    assert [text for text in REFUSALS_OF_BAGS if consents("Yes.", text)] == []


def test_choosing_a_card_completes_a_yes_but_is_none():
    assert consents("Yes.", "Please use gift_card_1.")
    assert not consents("No.", "Please use gift_card_1.")


def test_the_policy_names_no_user_reservation_flight_or_date():
    assert not re.search(r"_\d{4}|HAT\d|\b[A-Z0-9]{6}\b|\d{4}-\d\d", PATH.read_text("utf-8"))
