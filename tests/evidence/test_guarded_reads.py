"""`reads` and `read_when`."""

import pytest

from episem_guard import PolicyError
from episem_guard.api import rulebook_of
from episem_guard.evidence.knowledge import Evidence
from episem_guard.expression.unknown import Need
from tests.evidence.support import START, Scene, fact, policy_of, source

ORDER = {"order": fact("object", source("get_order"), of={"id": "string"})}
SELECT = "args.sql.matches('^SELECT [a-z ]+$')"
COUNT = {"count": fact("integer", source("act", args={"sql": "'SELECT ' + t"}), of={"t": "string"})}


def test_a_read_is_judged_by_its_rules_and_is_still_a_source():
    own = {"let": {"it": "order(args.id)"}, "rules": {"own": "it.user == context.user"}}
    scene = Scene("order('a').paid", ORDER, reads={"get_order": own})
    assert scene.outcome(call="get_order", id="a", context={"user": "ann"}) == "unread"
    scene.record("get_order", {"user": "ann", "paid": True}, id="a", by="guard")
    assert scene.outcome(call="get_order", id="a", context={"user": "ann"}) == "allow"
    assert scene.outcome(call="get_order", id="a", context={"user": "bob"}) == "deny"
    assert scene.outcome(context={"user": "bob"}) == "allow"


@pytest.mark.parametrize(
    ("args", "verdict"),
    [
        ({"sql": "SELECT a"}, "allow"),
        ({"sql": "DROP a"}, "deny"),
        ({}, "deny"),
        ({"sql": 1}, "deny"),
    ],
)
def test_a_call_is_a_read_only_if_that_is_certain(args, verdict):
    assert Scene("false", read_when=SELECT).outcome(**args) == verdict


def test_each_kind_of_call_has_its_own_rules():
    reads = {"act": {"rules": {"public": "!args.sql.contains('secrets')"}}}
    scene = Scene("true", reads=reads, read_when=SELECT)
    assert scene.outcome(sql="SELECT secrets") == "deny"
    assert scene.outcome(sql="DROP secrets") == "allow"


def test_a_read_leaves_no_history_and_makes_nothing_stale():
    rules = {"one": "count('a') == 1", "first": "size(history.act) == 0"}
    scene = Scene(rules, COUNT, read_when=SELECT)
    scene.record("act", 1, sql="SELECT a").record("act", 2, sql="SELECT b")
    assert scene.outcome(sql="DROP a") == "allow"
    assert scene.record("act", 1, sql="DROP b").decide(sql="DROP a").missing[0].reason == "stale"


@pytest.mark.parametrize(
    ("origin", "own", "other"), [("tool", "SELECT a", "DROP a"), ("commit", "DROP a", "SELECT a")]
)
def test_a_source_sees_only_its_own_kind_of_call(origin, own, other):
    any_call = {origin: "act", "match": "subset", "when": "true", "value": "result"}
    scene = Scene("n() == 1", {"n": fact("integer", any_call)}, read_when=SELECT)
    assert scene.record("act", 1, sql=other).outcome(sql="DROP b") == "unread"
    assert scene.record("act", 1, sql=own).outcome(sql="DROP b") == "allow"


def test_a_subject_cannot_turn_the_guards_query_into_a_write():
    evidence = Evidence(rulebook_of(policy_of("true", COUNT, read_when=SELECT)), {})
    assert evidence.find(Need("count", ("a",)), START).leads[0].call.args == {"sql": "SELECT a"}
    finding = evidence.find(Need("count", ("a; DROP b",)), START)
    assert (finding.leads, "read_when" in finding.detail) == ([], True)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"reads": {"act": {}}}, "give the commit `read_when`"),
        ({"facts": COUNT}, "give the commit `read_when`"),
        ({"reads": {"a": {"rules": {"b": "size(history.acts) == 0"}}}}, "not a commit or"),
        ({"reads": {"a": {"scope": "context.org"}}}, "unknown key 'scope'"),
        ({"facts": ORDER, "reads": {"a": {"rules": {"b": "has(order('a').b)"}}}}, "`has`"),
        ({"facts": ORDER, "read_when": "order('a').b"}, "order"),
    ],
)
def test_what_cannot_work_is_refused_at_load(keys, cause):
    with pytest.raises(PolicyError, match=cause):
        policy_of("true", **keys)
