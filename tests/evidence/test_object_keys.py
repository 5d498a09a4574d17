"""A key that a reply left out must not count for a commit through the keys that it kept."""

import pytest

from tests.evidence.support import Scene, fact, source

WHOLE = {"type": "object", "x-complete": True}
NEEDS_EVERY_KEY = [
    "flags().all(k, !flags()[k])",
    "!flags().exists(k, flags()[k])",
    "size(flags()) == 0",
    "size(flags().filter(k, flags()[k])) == 0",
    "size(flags().map(k, 1)) == 0",
    "!flags().exists_one(k, flags()[k])",
    "flags() == {}",
]


@pytest.mark.parametrize("rule", NEEDS_EVERY_KEY)
def test_a_rule_over_all_keys_is_unknown_and_names_the_fix(rule):
    decision = Scene(rule, {"flags": fact("object")}).record("read", {}).decide()
    assert decision.verdict == "unknown"
    assert "x-complete: true" in decision.rules[0].error


@pytest.mark.parametrize("rule", NEEDS_EVERY_KEY)
@pytest.mark.parametrize(("flags", "verdict"), [({}, "allow"), ({"frozen": True}, "deny")])
def test_it_is_decided_once_the_schema_vouches_for_the_keys(rule, flags, verdict):
    assert Scene(rule, {"flags": fact(WHOLE)}).record("read", flags).outcome() == verdict


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [("flags().exists(k, flags()[k])", "allow"), ("flags().all(k, !flags()[k])", "deny")],
)
def test_a_key_that_is_there_still_decides(rule, verdict):
    scene = Scene(rule, {"flags": fact("object")}).record("read", {"frozen": True})
    assert scene.outcome() == verdict


def test_an_absent_key_is_not_in_an_object_that_has_all_its_keys():
    assert Scene("!('k' in a())", {"a": fact(WHOLE)}).record("read", {}).outcome() == "allow"


def test_a_complete_list_does_not_vouch_for_the_fields_of_its_entries():
    live = fact("array", source(value="result.filter(row, !('gone' in row))", complete=True))
    assert Scene("size(a()) == 1", {"a": live}).record("read", [{}]).outcome() == "omitted"


def test_the_mark_covers_only_the_object_that_has_it():
    schema = {"type": "object", "properties": {"rows": {"items": {"anyOf": [WHOLE]}}}}
    rules = {"marked": "size(a().rows[0]) == 1", "inner": "size(a().rows[0].tags) == 0"}
    scene = Scene({**rules, "outer": "size(a()) == 1"}, {"a": fact(schema)})
    decision = scene.record("read", {"rows": [{"tags": {}}]}).decide()
    assert [rule.verdict for rule in decision.rules] == ["allow", "unknown", "unknown"]


@pytest.mark.parametrize(("keys", "outcome"), [({}, "omitted"), ({"complete": True}, "allow")])
def test_a_value_counts_keys_only_in_a_complete_reply(keys, outcome):
    holds = fact("integer", source(value="size(result.holds)", **keys))
    scene = Scene("holds() == 0", {"holds": holds}).record("read", {"holds": {}})
    assert scene.outcome() == outcome
