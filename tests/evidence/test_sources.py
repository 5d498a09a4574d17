"""Several sources for one fact: conflicts, searches and the replies of commits."""

import pytest

from episem_guard.evidence.replies import MAX_REPLIES
from tests.evidence.support import Scene, fact, source

BY_ID = {"id": "string"}


def two_sources(rule="n() < 10", schema="integer", **keys):
    facts = {
        "n": fact(schema, source("a", **keys), source("b", **keys)),
        "filler": fact("boolean", source("filler"), of={"id": "integer"}),
    }
    return Scene(rule, facts)


def flood(scene):
    for id in range(MAX_REPLIES):
        scene.record("filler", True, id=id)
    return scene


@pytest.mark.parametrize("other", [1, 1.0, None, "Error", OSError()])
def test_a_source_that_agrees_or_says_nothing_is_no_conflict(other):
    assert two_sources().record("a", other).record("b", 1).outcome() == "allow"


@pytest.mark.parametrize("other", [2, 99])
def test_sources_that_disagree_conflict_even_if_both_would_permit(other):
    assert two_sources().record("a", 1).record("b", other).outcome() == "conflict"


@pytest.mark.parametrize("again", [1, None, OSError()])
def test_a_conflict_lasts_until_both_are_read_again(again):
    scene = two_sources().record("a", 1).record("b", 99)
    assert scene.record("b", again).outcome() == "conflict"
    assert scene.record("a", 1).record("b", 1).outcome() == "allow"


def test_a_failed_read_does_not_settle_a_conflict():
    scene = two_sources().record("a", 1).record("b", 99).record("a", 1)
    assert scene.record("b", TimeoutError()).outcome() == "conflict"


def test_a_conflict_outlasts_the_age_of_one_side():
    scene = two_sources().record("b", 99).record("a", 1, at=200)
    assert scene.outcome(at=400) == "conflict"


def test_a_stale_reply_does_not_conflict_with_a_current_one():
    assert two_sources().record("b", 99).record("a", 1, at=400).outcome(at=400) == "allow"


def test_a_conflict_outlives_eviction():
    scene = flood(two_sources().record("b", 99).record("a", 1))
    assert scene.record("a", 1).outcome() == "conflict"
    assert scene.record("b", 1).outcome() == "allow"


def test_evicting_a_reply_does_not_let_another_source_overrule_it():
    assert flood(two_sources().record("b", 99)).record("a", 1).outcome() == "stale"


def test_a_conflict_is_noticed_when_the_subject_is_not_a_plain_argument():
    keyed = {"args": {"key": "'user:' + id"}}
    scene = Scene("ok('x')", {"ok": fact("boolean", source("a"), source("b", **keyed), of=BY_ID)})
    scene.record("a", True, id="x").record("b", False, key="user:x")
    assert scene.record("b", None, key="user:x").outcome() == "conflict"


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ({"x": 1}, {"y": 1}, "allow"),
        ({"x": 1, "y": None}, {"x": 1, "y": 1}, "allow"),
        ({"x": 1}, {"x": 1}, "omitted"),
        ({"x": 1, "y": 1}, {"y": 2}, "conflict"),
        ({"x": 1, "y": 1}, {"y": True}, "conflict"),
        ({"x": 1, "z": {"p": 1}}, {"y": 1, "z": {"q": 1}}, "allow"),
        ({"x": 1, "z": [1]}, {"y": 1, "z": [1, 2]}, "conflict"),
    ],
)
def test_objects_fill_each_others_gaps(first, second, outcome):
    scene = two_sources("n().x == n().y", "object")
    assert scene.record("a", first).record("b", second).outcome() == outcome


def test_both_sources_of_a_merged_object_are_reported():
    scene = two_sources("n().x == n().y", "object").record("a", {"x": 1}).record("b", {"y": 1})
    assert [record.tool for record in scene.decide().facts] == ["a", "b"]


def searching(**keys):
    found = source(
        "search",
        "result.filter(r, r.id == id)[0].ok",
        match="subset",
        when="result.exists(r, r.id == id)",
        **keys,
    )
    return Scene("ok(args.id)", {"ok": fact("boolean", found, of=BY_ID)})


def test_a_search_is_evidence_for_what_it_lists():
    scene = searching().record("search", [{"id": "a", "ok": True}, {"id": "b", "ok": False}], q="x")
    assert [scene.outcome(id=id) for id in "abc"] == ["allow", "deny", "omitted"]


def test_the_named_arguments_of_a_search_must_match():
    scene, rows = searching(args={"region": "'eu'"}), [{"id": "a", "ok": True}]
    scene.record("search", rows, q="x", region="us").record("search", rows, q="x")
    assert scene.outcome(id="a") == "unread"
    assert scene.record("search", rows, q="x", region="eu").outcome(id="a") == "allow"


def test_two_searches_can_conflict_and_go_stale():
    scene = searching().record("search", [{"id": "a", "ok": True}], q="x")
    assert scene.outcome(id="a", at=301) == "stale"
    assert scene.record("search", [{"id": "a", "ok": False}], q="y").outcome(id="a") == "conflict"


def test_a_conflict_between_searches_outlasts_one_of_them_falling_silent():
    scene = searching().record("search", [{"id": "a", "ok": True}], q="x")
    assert scene.outcome(id="a") == "allow"
    scene.record("search", [{"id": "a", "ok": False}], q="y").record("search", [], q="y")
    assert scene.outcome(id="a") == "conflict"


def test_evicting_a_search_does_not_let_another_overrule_it():
    scene = searching().record("search", [{"id": "a", "ok": False}], q="first")
    for q in range(MAX_REPLIES):
        scene.record("search", [], q=q)
    assert scene.record("search", [{"id": "a", "ok": True}], q="last").outcome(id="a") != "allow"


def with_commit_source(**keys):
    about = {"when": "result.id == id", "value": "result.left"}
    left = fact("integer", {"tool": "read", **about}, {"commit": "act", **about}, of=BY_ID)
    return Scene("left(args.id) > 0", {"left": left}, **keys)


def test_a_commits_reply_is_evidence_and_the_latest_one_counts():
    scene = with_commit_source().record("read", {"id": "a", "left": 2}, id="a")
    assert scene.record("act", {"id": "a", "left": 1}, id="a", n=1).outcome(id="a") == "allow"
    assert scene.record("act", {"id": "a", "left": 0}, id="a", n=2).outcome(id="a") == "deny"


@pytest.mark.parametrize("reply", [{"id": "a"}, {"id": "b", "left": 5}, "done", OSError()])
def test_a_commit_whose_reply_does_not_tell_leaves_the_fact_missing(reply):
    scene = with_commit_source().record("act", {"id": "a", "left": 1}, id="a", n=1)
    assert scene.record("act", reply, id="a", n=2).decide(id="a").verdict == "unknown"


def test_a_failed_commit_is_no_evidence_and_replaces_none():
    scene = with_commit_source(failed_when="has(result.error)")
    scene.record("act", {"id": "a", "left": 0}, id="a")
    assert scene.record("act", {"id": "a", "left": 9, "error": 1}, id="a").outcome(id="a") == "deny"
