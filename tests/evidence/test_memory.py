"""`keep`, `read_by` and `user`: facts that depend on who read them, and when."""

import pytest

from episem_guard import PolicyError
from episem_guard.api import rulebook_of
from episem_guard.evidence.knowledge import Evidence
from episem_guard.evidence.memory import Kept, Memory
from episem_guard.evidence.recording import Recording
from episem_guard.evidence.replies import Moment, Reply
from episem_guard.evidence.returned import NO_REPLY, capture
from episem_guard.expression.unknown import Need
from tests.evidence.support import START, Scene, fact, policy_of, source

LOGIN = source("find_user", match="subset", when="true")
CUSTOMER = fact({"type": "string", "pattern": r"^u_\d+$"}, LOGIN, keep="first")
YES = {"user": "last", "when": "result.matches('(?i)^yes')", "value": "true"}
USER_ID = {
    "user": "any",
    "parse": {"regex": r"(?P<id>u_\d+)"},
    "when": "true",
    "value": "result.id",
}


def live(facts, memory):
    evidence = Evidence(rulebook_of(policy_of("true", facts)), {})
    evidence.remember(memory)
    return evidence


def test_the_first_value_stands_whatever_comes_after():
    scene = Scene("customer() == args.id", {"customer": CUSTOMER}, version=2)
    scene.record("find_user", "Error: not found", email="a").record(
        "find_user", "nobody", email="b"
    )
    assert scene.outcome(id="u_1") == "invalid"
    scene.record("find_user", "u_1", email="c").record("find_user", "u_2", email="d")
    scene.record("find_user", OSError(), email="c").record("act", "done", at=1)
    assert (scene.outcome(id="u_1", at=10**6), scene.outcome(id="u_2", at=2)) == ("allow", "deny")
    [record] = scene.decide(id="u_1").facts
    assert (record.origin, record.args) == ("kept", {"email": "c"})


def test_each_subject_keeps_its_own_first_value():
    scene = Scene(
        "price(args.id) == 1", {"price": fact("integer", of={"id": "string"}, keep="first")}
    )
    scene.record("read", 1, id="a").record("read", 2, id="b").record("read", 1, id="b")
    assert [scene.outcome(id=id) for id in "abc"] == ["allow", "deny", "unread"]


def test_a_value_that_was_not_kept_does_not_count_and_its_call_is_not_advised():
    evidence = live({"customer": CUSTOMER}, Memory())
    evidence.add(Reply("find_user", {"email": "a"}, capture("u_1"), Moment.now()))
    evidence.absorb()
    finding = evidence.find(Need("customer", ()), START)
    assert (finding.reason, finding.leads[0].call.args) == ("unread", {})


def test_a_later_value_does_not_take_the_place_of_an_erased_one():
    later = Reply("find_user", {}, capture("u_2"), Moment.now())
    evidence = live({"customer": CUSTOMER}, Memory(kept=[Kept(None), Kept(later)]))
    finding = evidence.find(Need("customer", ()), START)
    assert (finding.records, finding.leads, "erased" in finding.detail) == ((), [], True)


def file_scene(**keys):
    text = source(parse="text", when="true")
    facts = {"seen": fact("string", text, read_by="agent"), "current": fact("string", text)}
    return Scene("seen() == current()", facts, version=2, **keys)


def test_only_what_the_model_was_shown_counts():
    scene = file_scene().record("read", "a", by="guard")
    assert scene.outcome() == "unread"
    assert "the model's own read" in scene.detail()
    assert scene.record("read", "a").outcome() == "allow"
    assert [record.origin for record in scene.decide().facts] == ["shown", "tool"]
    assert scene.record("read", "b", by="guard").outcome() == "deny"
    assert scene.record("read", "b").outcome() == "allow"


def test_what_the_model_read_ages_and_goes_stale():
    scene = file_scene().record("read", "a").record("read", "a", at=301, by="guard")
    assert scene.outcome(at=301) == "stale"
    scene = file_scene().record("read", "a").record("act", "done").record("read", "a", by="guard")
    assert scene.outcome() == "stale"


def test_a_read_that_the_guard_withholds_was_not_shown():
    scene = file_scene(reads={"read": {"rules": {"mine": "context.admin"}}}).record("read", "a")
    assert scene.outcome(context={"admin": False}) == "unread"
    assert scene.outcome(context={"admin": True}) == "allow"


def test_the_first_value_that_the_model_read_can_be_kept():
    scene = Scene("n() == 2", {"n": fact("integer", keep="first", read_by="agent")})
    assert scene.record("read", 1, by="guard").outcome() == "unread"
    assert scene.record("read", 2).record("read", 3).outcome() == "allow"


def test_only_the_latest_message_counts_and_it_does_not_age():
    scene = Scene("agreed()", {"agreed": fact("boolean", YES)}, version=2)
    assert scene.outcome() == "unread"
    assert scene.hear("Yes, go on.").outcome(at=10**6) == "allow"
    assert [(r.origin, r.tool) for r in scene.decide().facts] == [("user", "user")]
    assert scene.hear("NO. Do not exchange anything").outcome() == "omitted"
    assert "ask them" in scene.detail()
    assert scene.hear("yes", at=-1).outcome() == "omitted"


@pytest.mark.parametrize(
    ("changes", "reply", "outcome"),
    [
        (None, "done", "stale"),
        (None, OSError(), "stale"),
        (["agreed"], "done", "stale"),
        (["agreed('a')"], "done", "stale"),
        (["agreed('b')"], "done", "stale"),
        ([], "done", "stale"),
        (None, "declined", "allow"),
    ],
)
def test_a_commit_spends_the_latest_message_until_the_user_speaks_again(changes, reply, outcome):
    facts = {"agreed": fact("boolean", YES, of={"id": "string"})}
    scene = Scene("agreed('a')", facts, changes=changes, failed_when="result == 'declined'")
    assert scene.hear("yes").record("act", reply).outcome() == outcome
    assert scene.hear("yes").outcome() == "allow"


def test_a_message_from_before_a_commit_is_spent_however_late_it_is_noted():
    scene = Scene("agreed()", {"agreed": fact("boolean", YES)})
    assert scene.record("act", "done", at=2).hear("yes", at=1).outcome(at=3) == "stale"


def test_any_message_counts_and_is_never_spent():
    scene = Scene("who() == 'u_1'", {"who": fact("string", USER_ID)}, version=2)
    assert scene.hear("Hello").outcome() == "omitted"
    assert scene.hear("I am u_1").hear("Thanks").record("act", "done").outcome() == "allow"
    assert scene.hear("I am u_2").outcome() == "conflict"


def test_the_first_thing_that_the_user_said_can_be_kept():
    scene = Scene("who() == 'u_1'", {"who": fact("string", USER_ID, keep="first")})
    assert scene.hear("Hello").hear("I am u_1").hear("I am u_2").outcome() == "allow"


@pytest.mark.parametrize("text", ["42", '{"a": 1}', "Error: my card was charged twice", "N/A"])
def test_a_message_is_text_whatever_it_looks_like(text):
    said = fact("string", {"user": "last", "when": "true", "value": "result"})
    scene = Scene("said() == args.text", {"said": said}, placeholders=["N/A"])
    assert scene.hear(text).outcome(text=text) == "allow"


@pytest.mark.parametrize(
    ("heard", "texts", "is_known"),
    [
        (YES, None, False),
        (YES, ["yes", None], False),
        (YES, [None, "yes"], True),
        ({**YES, "user": "any"}, ["yes", None], True),
        (USER_ID, [None, "u_1"], False),
    ],
)
def test_a_message_that_is_lost_could_have_said_anything(heard, texts, is_known):
    said = texts and [Reply("user", {}, capture(t) if t else NO_REPLY, Moment.now()) for t in texts]
    finding = live({"a": fact({}, heard)}, Memory(said=said)).find(Need("a", ()), START)
    assert (bool(finding.records), finding.leads) == (is_known, [])


def test_a_message_from_someone_else_ends_the_latest_and_is_not_among_any():
    rulebook = rulebook_of(
        policy_of(
            {"last": "a()", "any": "who() == 'u_1'"},
            {"a": fact("boolean", YES), "who": fact("string", USER_ID)},
        )
    )
    conversation = Recording(rulebook, {})
    conversation.hear("yes, u_1", START)
    conversation.hear(None, START)
    decision = conversation.judge(rulebook.commits["act"], {}, START).decision
    assert [rule.verdict for rule in decision.rules] == ["unknown", "allow"]


@pytest.mark.parametrize(
    ("mistaken", "cause"),
    [
        (fact("boolean", {"user": "last", "value": "true"}), "needs `when`"),
        (fact("boolean", {**YES, "tool": "read"}), "exactly one of"),
        (fact("boolean", {**YES, "retries": 1}), "retries: this is for a tool's call"),
        (fact("boolean", YES, source(), keep="first"), "not both"),
        (fact("array", source(complete=True, next={"page": "2"}), keep="first"), "`next`"),
        (fact("boolean", read_by="agent", max_age="0s"), "max_age: with `read_by`"),
        (fact("boolean", keep="last"), "'first'"),
    ],
)
def test_what_cannot_work_is_refused_at_load(mistaken, cause):
    with pytest.raises(PolicyError, match=cause):
        policy_of("true", {"a": mistaken})
