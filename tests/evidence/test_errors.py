"""Errors, as answers to a read and as the end of a commit."""

import asyncio

import pytest
from langgraph.types import Command

from episem_guard import PolicyError
from tests.evidence.support import Scene, fact, mcp, message, source

NO_FILE = {"when": "error.message.startsWith('ENOENT')", "value": "0"}


def errors(text):
    return [OSError(text), message(text, status="error"), mcp(text, isError=True)]


def size_scene(on_error=NO_FILE, **keys):
    size = fact("integer", source(value="result.size", on_error=on_error, **keys))
    return Scene("bytes_held() < 10", {"bytes_held": size})


@pytest.mark.parametrize("error", errors("ENOENT: no such file"))
def test_an_error_may_be_an_answer(error):
    scene = size_scene(complete="result.whole").record("read", error)
    assert (scene.outcome(), scene.decide().facts[0].value) == ("allow", 0)
    assert scene.outcome(at=301) == "stale"


@pytest.mark.parametrize("error", [*errors("EACCES"), mcp('{"size": 1}', isError=True)])
def test_any_other_error_stays_a_failure(error):
    assert size_scene().record("read", error).outcome() == "failed"


@pytest.mark.parametrize(
    ("error", "kind"), [(KeyError(), "KeyError"), (mcp(isError=True), "tool_error")]
)
def test_an_error_has_a_type(error, kind):
    scene = size_scene({"when": f"error.type == '{kind}' && error.message == ''", "value": "0"})
    assert scene.record("read", error).outcome() == "allow"


def test_a_cancelled_read_is_never_an_answer():
    scene = size_scene({"when": "true", "value": "0"})
    assert scene.record("read", asyncio.CancelledError()).outcome() == "failed"


def test_the_value_for_an_error_is_held_to_the_schema():
    scene = size_scene({"when": "error.type == 'OSError'", "value": "'none'"}).record(
        "read", OSError()
    )
    assert scene.outcome() == "invalid"
    assert "on_error" in scene.detail()


def test_the_error_of_another_search_is_no_answer():
    scene = size_scene(match="subset", when="result.size > 0")
    assert scene.record("read", OSError("ENOENT"), query="other").outcome() == "failed"


def test_the_error_of_a_later_page_does_not_end_a_list():
    paged = source(
        value="result.holds",
        complete="!has(result.next)",
        next={"cursor": "result.next"},
        on_error={"when": "true", "value": "[]"},
    )
    scene = Scene("size(holds()) == 0", {"holds": fact("array", paged)})
    scene.record("read", {"holds": [], "next": "2"}).record("read", OSError(), cursor="2")
    assert scene.outcome() == "failed"


def test_the_error_of_a_commit_cannot_be_declared_an_answer():
    own = {"commit": "act", "when": "true", "value": "1", "on_error": NO_FILE}
    with pytest.raises(PolicyError, match="failed_on_error"):
        Scene("true", {"a": fact("integer", own)})


@pytest.mark.parametrize("reply", ["Error: order A-17 not found", *errors("no such order A-17")])
@pytest.mark.parametrize("when", [None, "result.id == order_id"])
def test_the_detail_tells_a_wrong_id_from_an_outage(reply, when):
    order = fact("object", source(when=when), of={"order_id": "string"})
    scene = Scene("order('A-17').paid", {"order": order}).record("read", reply, order_id="A-17")
    assert scene.outcome() == "failed"
    assert "not found; check the order_id" in scene.detail()
    assert "A-17" not in scene.detail()
    assert "not found" not in scene.record("read", TimeoutError(), order_id="A-17").detail()


def once(**keys):
    return Scene("size(history.act) == 0", failed_when="result.startsWith('Error')", **keys)


@pytest.mark.parametrize("error", [*errors("Error: lost the connection"), asyncio.CancelledError()])
def test_a_commit_that_ends_in_an_error_may_have_run(error):
    assert once().record("act", error).outcome() == "deny"


@pytest.mark.parametrize(
    "reply", ["Error: declined", Command(update={"messages": [message("Error: declined")]})]
)
def test_failed_when_reads_an_ordinary_reply(reply):
    assert once().record("act", reply).outcome() == "allow"


@pytest.mark.parametrize("error", errors("declined"))
def test_failed_on_error_recognises_an_error_that_means_nothing_happened(error):
    assert (
        once(failed_on_error="error.message == 'declined'").record("act", error).outcome()
        == "allow"
    )
    assert once(failed_on_error="error.message == 'other'").record("act", error).outcome() == "deny"


def test_a_cancelled_commit_may_have_run_whatever_the_policy_says():
    assert once(failed_on_error="true").record("act", asyncio.CancelledError()).outcome() == "deny"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (message('{"ok": false}', ["a"]), "allow"),
        (message('{"ok": false}', {"ok": True}), "deny"),
        ('{"ok": true, "ok": false}', "deny"),
    ],
)
def test_a_commit_has_failed_only_if_its_reply_plainly_says_so(reply, outcome):
    scene = Scene("size(history.act) == 0", failed_when="!result.ok")
    assert scene.record("act", reply).outcome() == outcome


@pytest.mark.parametrize(
    ("error", "blames_the_id"),
    [(KeyError("7"), True), (FileNotFoundError(), True), (ConnectionError("refused"), False)],
)
def test_an_outage_is_not_blamed_on_the_subject(error, blames_the_id):
    scene = Scene("ok('7')", {"ok": fact("boolean", of={"order_id": "string"})})
    assert ("order_id" in scene.record("read", error, order_id="7").detail()) is blames_the_id


def test_what_a_sources_arguments_lack_is_named():
    scene = Scene("ok()", {"ok": fact("boolean", source(args={"team": "context.org"}))})
    assert "'org'" in scene.detail()
