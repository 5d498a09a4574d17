"""From raw replies to the verdict: no value of a missing fact could overturn an `allow`."""

from collections import Counter
from random import Random

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from episem_guard import Ledger
from tests.evidence.support import Scene
from tests.promise.rules import OVER_EVERY_KEY, TESTS, answers, conditions
from tests.promise.situations import COMMITS, ID, PARSERS, PLACEHOLDERS, Situation, facts


def scene_of(rules, parse, **keys):
    return Scene(rules, facts(parse), COMMITS, version=2, placeholders=PLACEHOLDERS, **keys)


def decide(scene, situation, call="act"):
    scene.ledger = Ledger()
    for at, tool, reply, args in sorted(situation.events, key=lambda event: event[0]):
        if tool is None:
            scene.hear(reply, at)
        else:
            scene.record(tool, reply, at, **args)
    return scene.decide(at=2, context=situation.context, call=call, amount=1, id=ID)


def check(verdict, text, meaning, situation):
    """A verdict is certain only if every possible world agrees, and unknown only for a reason."""
    possible = answers(meaning, situation.possible)
    if verdict != "unknown":
        assert possible == {verdict == "allow"}, text
    elif not any(test in text for test in OVER_EVERY_KEY):
        assert reads_an_open_part(meaning, situation.possible), text
    return verdict, len(possible)


def reads_an_open_part(meaning, possible):
    try:
        answers(meaning, {part: values for part, values in possible.items() if len(values) == 1})
    except KeyError:
        return True
    return False


@pytest.mark.parametrize("parse", PARSERS)
def test_each_kind_of_rule_on_each_kind_of_reply(parse):
    tests, random, seen = TESTS | OVER_EVERY_KEY, Random(42_800), Counter()
    scene = scene_of({text: text for text in tests}, parse)
    for situation in (Situation(random, parse) for _ in range(300 if parse is None else 80)):
        for rule in decide(scene, situation).rules:
            check(rule.verdict, rule.name, tests[rule.name], situation)
            seen[rule.name, rule.verdict] += 1
    assert all(seen[text, "unknown"] and seen[text, "allow"] + seen[text, "deny"] for text in TESTS)


def test_rules_of_any_shape_in_a_commit_a_read_and_a_confirmation():
    seen = Counter()

    @seed(42_800)
    @settings(max_examples=80, deadline=None, database=None, suppress_health_check=HealthCheck)
    @given(conditions, conditions, st.sampled_from(PARSERS), st.integers())
    def explore(rule, asking, parse, number):
        random, rules = Random(number), {"only": rule[0]}
        scene = scene_of(
            rules, parse, confirm={"when": asking[0]}, reads={"peek": {"rules": rules}}
        )
        for situation in (Situation(random, parse) for _ in range(8)):
            decision = decide(scene, situation)
            seen[check(decision.verdict, *rule, situation)] += 1
            read = scene.decide(at=2, context=situation.context, call="peek", amount=1, id=ID)
            assert read.verdict == decision.verdict
            if decision.verdict != "deny" and not decision.confirm:
                seen["unconfirmed"] += 1
                assert answers(asking[1], situation.possible) == {False}

    explore()
    assert min(seen["allow", 1], seen["deny", 1], seen["unknown", 2], seen["unconfirmed"]) >= 40
