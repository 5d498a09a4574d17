import pytest

from tests.evidence.support import Scene, after, fact, source

OK = {"ok": fact("boolean")}
BY_ID = {"ok": fact("boolean", of={"id": "string"}), "other": fact("boolean", source("other"))}
FAILS = "result.startsWith('Error')"


@pytest.mark.parametrize(
    ("keys", "lasts"), [({}, 300), ({"max_age": "2m"}, 120), ({"max_age": "1h30m"}, 5400)]
)
def test_a_reading_lasts_for_max_age(keys, lasts):
    scene = Scene("ok()", {"ok": fact("boolean", **keys)}).record("read", True)
    assert (scene.outcome(at=lasts), scene.outcome(at=lasts + 1)) == ("allow", "stale")
    assert scene.record("read", True, at=lasts + 1).outcome(at=lasts + 1) == "allow"


def test_by_default_any_commit_makes_everything_stale():
    scene = Scene("ok()", OK, {"write": {}}).record("read", True).record("write", "done")
    assert scene.outcome() == "stale"
    assert scene.record("read", True).outcome() == "allow"


def test_a_read_that_began_before_the_commit_ended_is_stale():
    scene = Scene("ok()", OK).record("act", "done", at=10).record("read", True, at=9)
    assert scene.outcome(at=11) == "stale"


@pytest.mark.parametrize(
    ("changes", "args", "stale"),
    [
        ([], {}, []),
        (["other"], {}, []),
        (["ok"], {}, ["a", "b"]),
        (["ok(args.id)"], {"id": "a"}, ["a"]),
        (["ok(args.id)"], {}, ["a", "b"]),
        (["ok(args.id)"], {"id": 7}, ["a", "b"]),
        (["ok(other() ? 'a' : 'b')"], {}, ["a", "b"]),
    ],
)
def test_changes_narrows_what_goes_stale_unless_its_subject_is_unknown(changes, args, stale):
    scene = Scene("ok(args.id)", BY_ID, {"write": {"changes": changes}})
    scene.record("read", True, id="a").record("read", True, id="b").record("write", "done", **args)
    assert [id for id in "ab" if scene.outcome(id=id) == "stale"] == stale


@pytest.mark.parametrize(
    ("reply", "ran"),
    [("Error: declined", False), ("done", True), ({"id": 1}, True), (OSError("Error"), True)],
)
def test_only_failed_when_says_that_nothing_happened(reply, ran):
    scene = Scene({"first": "size(history.act) == 0", "ok": "ok()"}, OK, failed_when=FAILS)
    decision = scene.record("read", True).record("act", reply).decide()
    assert [rule.verdict for rule in decision.rules] == (
        ["deny", "unknown"] if ran else ["allow", "allow"]
    )


def test_a_payment_split_in_parts_is_summed_exactly():
    scene = Scene("sum(history.act.map(p, p.args.amount) + [args.amount]) <= 0.3")
    assert scene.record("act", "done", amount=0.1).outcome(amount=0.2) == "allow"
    assert scene.record("act", "done", amount=0.2).outcome(amount=0.01) == "deny"


@pytest.mark.parametrize("earlier", [{}, {"amount": None}, {"amount": "9"}, {"amount": 1e999}])
def test_an_earlier_call_with_a_malformed_argument_is_not_passed_over(earlier):
    scene = Scene("sum(history.act.map(p, p.args.amount)) < 5").record("act", "done", **earlier)
    assert scene.outcome() == "unknown"


def test_history_holds_each_commits_calls_with_their_times():
    rule = "size(history.act) == 0 && history.write.all(w, now - w.at > duration('1m'))"
    scene = Scene(rule, commits={"write": {}}).record("write", "done", at=10)
    assert (scene.outcome(at=70), scene.outcome(at=71)) == ("deny", "allow")


def cached(as_of="result.as_of"):
    return Scene("ok()", {"ok": fact("boolean", source(value="result.ok", as_of=as_of))})


def true_at(seconds):
    return {"ok": True, "as_of": after(seconds).isoformat()}


def test_max_age_counts_from_as_of():
    scene = cached().record("read", true_at(-200))
    assert (scene.outcome(at=100), scene.outcome(at=101)) == ("allow", "stale")


def test_as_of_in_the_future_does_not_prolong_a_reading():
    assert cached().record("read", true_at(9000)).outcome(at=301) == "stale"


def test_a_copy_from_before_a_commit_is_stale_though_read_after_it():
    scene = cached().record("act", "done", at=10)
    assert scene.record("read", true_at(9), at=20).outcome(at=20) == "stale"
    assert scene.record("read", true_at(11), at=21).outcome(at=21) == "allow"


@pytest.mark.parametrize(
    "as_of", [None, "yesterday", "2030-01-31T09:00:00", 5, "0001-01-01T00:00:00+14:00"]
)
def test_a_reply_whose_age_cannot_be_told_is_stale(as_of):
    assert cached().record("read", {"ok": True, "as_of": as_of}).outcome() == "stale"


def test_now_in_as_of_is_when_the_read_began():
    scene = cached("has(result.age) ? now - duration(result.age) : now")
    scene.record("read", {"ok": True, "age": "4m"})
    assert (scene.outcome(at=60), scene.outcome(at=61)) == ("allow", "stale")


def test_a_source_that_reads_the_clock_is_evaluated_afresh():
    scene = Scene("ok()", {"ok": fact("boolean", source(value="result.until > now"))})
    scene.record("read", {"until": after(10)})
    assert (scene.outcome(at=9), scene.outcome(at=11)) == ("allow", "deny")


def test_a_history_window_hides_only_older_calls():
    scene = Scene("size(history.act) == 0", history_window="1h").record("act", "done")
    assert [scene.outcome(at=at) for at in (3600, 3601)] == ["deny", "allow"]
