"""A policy that could take a gap for an answer still loads, and no verdict rests on the gap."""

import json
import logging
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from episem_guard import Guard
from episem_guard.api import rulebook_of
from tests.evidence.support import Scene, fact, policy_of, source

ORDER = {"flags": ["gift"], "sizes": [1, 2], "lines": [{"tags": ["a"]}], "body": "Dear Ann"}
ORDER["text"] = json.dumps({"flags": ["gift"]})


def order(is_marked):
    whole = {"type": "array", "x-complete": is_marked}
    text = {"type": "string", "x-complete": is_marked}
    lines = {**whole, "items": {"properties": {"tags": whole}}}
    fields = {"flags": whole, "sizes": whole, "lines": lines, "body": text, "text": text}
    return {"order": fact({"type": "object", "properties": fields})}


def codes(scene):
    return [loophole.code for loophole in rulebook_of(scene.policy).loopholes]


@pytest.mark.parametrize(
    "rule",
    [
        "!('fraud' in order().flags)",
        "!('fraud' in order()['flags'])",
        "!('fraud' in flags)",
        "!('fraud' in order().flags + ['x'])",
        "!('fraud' in (true ? order().flags : []))",
        "!('fraud' in {'a': [order().flags]}.a[0])",
        "!('FRAUD' in order().flags.map(f, f.upperAscii()).distinct())",
        "!('fraud' in json(order().text).flags)",
        "cel.bind(f, order().flags, !f.exists(x, x == 'fraud'))",
        "order().flags.all(i, f, i < 5)",
        "order().flags.exists_one(f, f == 'gift')",
        "order().flags == ['gift']",
        "order().flags != ['gift', 'fraud']",
        "!order().flags.join(',').contains('fraud')",
        "size(order().flags.filter(f, f == 'fraud')) == 0",
        "sum(order().sizes) < 5",
        "math.greatest(order().sizes) < 5",
        "order().sizes.sort()[0] == 1",
        "order().sizes.sortBy(n, -n)[0] == 2",
        "order().lines.exists(line, !('b' in line.tags))",
        "!order().body.lowerAscii().contains('secret')",
        "order().body.indexOf('secret') < 0",
        "size(order().body) < 100",
    ],
)
def test_a_rule_that_needs_all_of_a_part_is_unknown_until_it_is_vouched_for(rule):
    scene = Scene(rule, order(False), let={"flags": "order().flags"}).record("read", ORDER)
    decision = scene.decide()
    assert decision.verdict == "unknown"
    assert "complete" in decision.rules[0].error
    assert set(codes(scene)) & {"partial-collection", "partial-text"}
    scene = Scene(rule, order(True), let={"flags": "order().flags"}).record("read", ORDER)
    assert (scene.outcome(), codes(scene)) == ("allow", [])


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("'gift' in order().flags", "allow"),
        ("'vip' in order().flags", "unknown"),
        ("!('gift' in order().flags)", "deny"),
        ("order().flags.exists(f, f == 'gift')", "allow"),
        ("order().flags.all(f, f != 'gift')", "deny"),
        ("order().flags.filter(f, f != '')[0] == 'gift'", "allow"),
        ("order().body.contains('Ann') && !order().body.startsWith('#')", "allow"),
        ("!order().body.contains('Ann')", "deny"),
        ("true || size(order().flags) == 0", "allow"),
        ("order().flags[0] == order().flags[0]", "allow"),
    ],
)
def test_what_the_part_at_hand_settles_is_settled(rule, verdict):
    assert Scene(rule, order(False)).record("read", ORDER).decide().verdict == verdict


@pytest.mark.parametrize(("keys", "verdict"), [({}, "unknown"), ({"complete": True}, "allow")])
def test_a_text_that_may_have_been_cut_does_not_show_what_it_lacks(keys, verdict):
    text = fact("string", source(parse="text", when="result.startsWith('#')", **keys))
    scene = Scene("!text().contains('DO NOT EDIT')", {"text": text})
    assert scene.record("read", "# Settings").decide().verdict == verdict


def test_a_let_is_doubted_wherever_it_is_used_and_a_person_is_asked_in_doubt():
    let = {"inner": "order().body.contains('secret')", "risky": "inner"}
    assert Scene("!risky", order(False), let=let).record("read", ORDER).outcome() == "unknown"
    scene = Scene("true", order(False), confirm={"when": "'fraud' in order().flags"})
    assert scene.record("read", ORDER).decide().confirm


@pytest.mark.parametrize("value", ["'fraud' in result.flags", "result.body.contains('secret')"])
@pytest.mark.parametrize(("keys", "outcome"), [({}, "partial"), ({"complete": True}, "allow")])
def test_a_source_that_folds_a_part_into_a_value_needs_complete(value, keys, outcome):
    scene = Scene("!bad()", {"bad": fact("boolean", source(value=value, **keys))})
    assert scene.record("read", ORDER).outcome() == outcome


BROAD = ["true", "error.message != ''", "!error.message.contains('timed out')"]


@pytest.mark.parametrize("test", [*BROAD, "args.n > 0 && error.type != 'KeyError'"])
def test_a_failed_on_error_that_matches_any_error_matches_none(test):
    scene = Scene("size(history.act) == 0", failed_on_error=test)
    assert scene.record("act", OSError("reset"), n=1).outcome() == "deny"
    narrow = Scene("size(history.act) == 0", failed_on_error="error.message == 'declined'")
    assert narrow.record("act", OSError("declined")).outcome() == "allow"


@pytest.mark.parametrize("test", BROAD)
def test_an_on_error_that_matches_any_error_matches_none(test):
    scene = Scene("n() == 0", {"n": fact("integer", source(on_error={"when": test, "value": "0"}))})
    assert scene.record("read", OSError("reset")).outcome() == "failed"
    assert "Match the one error" in scene.detail()
    assert codes(scene) == ["broad-error"]


def test_the_guard_logs_each_at_its_start_and_gives_the_fix(caplog):
    def read():
        return ORDER

    def act():
        raise AssertionError

    policy = policy_of("!('fraud' in order().flags)", order(False))
    with caplog.at_level(logging.WARNING, "episem_guard"):
        guard = Guard(policy, [read, act], journal="memory://")
    assert ["x-complete" in line for line in caplog.messages if "partial-" in line] == [True]
    assert "x-complete" in guard.conversation("t").call("act", {}).message


@pytest.mark.parametrize(("args", "status"), [(None, "withheld"), ({"offset": "0"}, "ran")])
def test_one_page_is_not_taken_for_the_whole_list(args, status):
    def read(offset: int = 0):
        return []

    def act():
        return "done"

    facts = {"holds": fact("array", source(complete=True, args=args))}
    guard = Guard(policy_of("size(holds()) == 0", facts), [read, act], journal="memory://")
    assert guard.conversation("t").call("act", {}).status == status


class Account(BaseModel):
    kind: Literal["account"] = "account"
    frozen: bool = False
    hold: str | None = None
    tags: list[str] = Field(default_factory=list)


class Page(BaseModel):
    rows: list[Account]


@pytest.mark.parametrize(
    ("rule", "given"),
    [
        ("!a().frozen", {"frozen": False}),
        ("a().hold == null", {"hold": None}),
        ("size(a().tags) == 0", {"tags": []}),
    ],
)
def test_a_field_that_a_model_left_at_its_default_is_no_answer(rule, given):
    fields = {"hold": {"type": ["string", "null"]}, "tags": {"x-complete": True}}
    facts = {"a": fact({"properties": fields}, source(value="result.rows[0]"))}
    scene = Scene(f"a().kind == 'account' && {rule}", facts)
    assert scene.record("read", Page(rows=[Account()])).outcome() == "omitted"
    assert scene.record("read", Page(rows=[Account(**given)])).outcome() == "allow"


@pytest.mark.parametrize(
    ("second", "at", "outcome"), [(True, 50, "conflict"), (False, 50, "deny"), (True, 65, "allow")]
)
def test_searches_that_disagreed_while_current_conflict_after_one_has_aged(second, at, outcome):
    search = source(value="result.ok", match="subset", when="result.id == id")
    scene = Scene("ok('a')", {"ok": fact("boolean", search, of={"id": "string"}, max_age="1m")})
    scene.record("read", {"id": "a", "ok": False}, q="one")
    scene.record("read", {"id": "a", "ok": second}, at=at, q="two")
    assert scene.outcome(at=70) == outcome
    if outcome == "conflict":
        for query in ("one", "two"):
            scene.record("read", {"id": "a", "ok": True}, at=71, q=query)
        assert scene.outcome(at=72) == "allow"
