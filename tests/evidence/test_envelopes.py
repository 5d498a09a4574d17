"""Messages, artifacts and MCP results."""

import json

import pytest
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langgraph.types import Command
from mcp.types import CallToolResult

from episem_guard.evidence.returned import NO_REPLY, Returned, capture
from tests.evidence.support import Scene, fact, mcp, message, source

LIMIT = '{"limit": 100}'
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
LINK = {"type": "resource_link", "uri": "file:///a", "name": "a"}
DOCUMENTS = [Document("The limit is set by finance.")]


def limit_scene(**keys):
    limit = fact({"type": ["number", "null"]}, source(**{"value": "result.limit", **keys}))
    return Scene("limit() == null || args.amount <= limit()", {"limit": limit})


def holds_scene(items=True, rule="size(holds()) == 0", version=1, **keys):
    holds = fact({"type": "array", "items": items}, source(complete=True, **keys))
    return Scene(rule, {"holds": holds}, version=version)


@pytest.mark.parametrize(
    "reply",
    [
        message(LIMIT),
        ToolMessage(LIMIT, tool_call_id="1"),
        ToolMessage(LIMIT, tool_call_id="1").model_dump(),
        Command(update={"messages": [message(LIMIT)]}),
        Command(update={"messages": ToolMessage(LIMIT, tool_call_id="1"), "count": 1}),
        Command(update=[("messages", [message(LIMIT)])]),
        [Command(goto="a"), Command(update={"messages": [message(LIMIT)]})],
        message("Found it.", {"limit": 100}),
        message(LIMIT, {"limit": 100.0, "more": 1}),
        message(LIMIT, DOCUMENTS),
        message(LIMIT, [{"source": "policy.pdf"}]),
        message(LIMIT, []),
        mcp(LIMIT),
        mcp(LIMIT, IMAGE),
        mcp(LINK, LIMIT),
        mcp({"type": "resource", "resource": {"uri": "file:///a", "text": LIMIT}}),
        mcp(structuredContent={"limit": 100}),
        mcp(LIMIT, "Cached.", structuredContent={"limit": 100}),
        mcp(LIMIT, structuredContent={"result": LIMIT}),
        mcp("[100]", structuredContent={"limit": 100}),
        CallToolResult.model_validate(mcp(LIMIT, IMAGE)),
        CallToolResult.model_validate(mcp("Found it.", structuredContent={"limit": 100})),
    ],
)
def test_an_answer_is_read_in_any_envelope(reply):
    scene = limit_scene().record("read", reply)
    assert (scene.outcome(amount=100), scene.outcome(amount=101)) == ("allow", "deny")


@pytest.mark.parametrize(
    "reply",
    [
        message(LIMIT, {"limit": 200}),
        message('{"limit": null}', {"limit": 200}),
        message(LIMIT, {"limit": None}),
        mcp(LIMIT, structuredContent={"limit": 200}),
    ],
)
def test_a_field_on_which_content_and_artifact_differ_is_in_conflict(reply):
    scene = limit_scene().record("read", reply)
    assert scene.outcome(amount=1) == "conflict"
    assert "content and its artifact differ" in scene.detail(amount=1)


def test_parse_reads_the_content_alone():
    scene = limit_scene(parse="json").record("read", message(LIMIT, {"limit": 200}))
    assert scene.outcome(amount=150) == "deny"


def test_only_the_disputed_field_of_an_object_is_unknown():
    schema = {
        "type": "object",
        "x-complete": True,
        "properties": {"a": {"type": ["integer", "null"]}},
    }
    rules = {
        "a": "o().a == null",
        "in": "!('a' in o())",
        "whole": "o() == {'b': 1}",
        "b": "o().b == 1",
    }
    scene = Scene(rules, {"o": fact(schema)}).record("read", message('{"a":1,"b":1}', {"a": 2}))
    verdicts = [rule.verdict for rule in scene.decide().rules]
    assert (verdicts[:2], verdicts[2] != "allow", verdicts[3]) == (["unknown"] * 2, True, "allow")


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (message('["legal hold"]', []), "conflict"),
        (message("[]", ["legal hold"]), "conflict"),
        (message('["legal hold"]', ["tax hold"]), "conflict"),
        (mcp('["legal hold"]', structuredContent={"result": []}), "conflict"),
        (message("Error: timed out", []), "failed"),
        (message("['legal hold']", []), "invalid"),
        (message('[{"id": 1}, ', []), "invalid"),
        (message('```json\n["legal hold"]\n```', []), "invalid"),
        (message("[INFO] No holds.", []), "allow"),
        (message('{"error": "timed out"}', []), "invalid"),
        (message('["legal hold"]', DOCUMENTS), "deny"),
        (message("[]", DOCUMENTS), "allow"),
        (message("No holds.", []), "allow"),
        (message("There are no open holds on account A-1.", []), "allow"),
        (message("There are 2 holds", []), "invalid"),
        (message("No holds on A-1, but two on A-2.", []), "invalid"),
        (message("No access.", []), "invalid"),
        (message("Zwei Sperren", []), "invalid"),
        (message('{"count": 2}', []), "invalid"),
        (message("2", []), "invalid"),
        (message('{"count": 0}', []), "allow"),
        (mcp(structuredContent={"result": []}), "allow"),
        ([], "allow"),
        (mcp(), "omitted"),
        (message([]), "omitted"),
        (mcp(structuredContent={"result": None}), "omitted"),
        (mcp("[]", "Some holds were left out."), "invalid"),
        (Command(goto="a"), "omitted"),
    ],
)
def test_a_list_is_empty_only_where_the_reply_says_so(reply, outcome):
    assert holds_scene().record("read", reply).outcome() == outcome


def test_an_artifact_is_still_read_where_the_content_only_sums_it_up():
    ids = holds_scene(rule="holds() == [7]", value="result.map(h, h.id)")
    assert ids.record("read", message('["legal"]', [{"id": 7}])).outcome() == "allow"
    pages = holds_scene(rule="size(holds()) == 1", value="result.map(d, d.page_content)")
    assert pages.record("read", message('{"count": 1}', DOCUMENTS)).outcome() == "allow"


@pytest.mark.parametrize(
    ("content", "outcome"),
    [('[{"id": 1}]', "allow"), ('[{"id": 1}, {"id": 2}]', "allow"), ('[{"id": 2}]', "conflict")],
)
def test_the_content_may_be_an_excerpt_of_the_artifact(content, outcome):
    rows = [{"id": 1, "days": 3}, {"id": 2, "days": 4}]
    scene = holds_scene(rule="holds().map(h, h.days) == [3, 4]")
    assert scene.record("read", message(content, rows)).outcome() == outcome


def test_a_source_may_declare_what_no_content_means():
    assert "on_empty" in holds_scene().record("read", mcp()).detail()
    scene = holds_scene(on_empty="[]")
    assert scene.record("read", mcp()).outcome() == "allow"
    assert scene.record("read", mcp(isError=True)).outcome() == "failed"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    ("items", "entry", "value"),
    [
        ({"type": "object"}, '{"id": 7}', "result"),
        ({"type": "integer"}, '{"id": 7}', "result.map(h, h.id)"),
        ({"type": "integer"}, "7", "result"),
        ({"pattern": r"^H-\d+$"}, "H-7", "result"),
    ],
)
def test_a_list_may_come_as_one_block_for_each_entry(items, entry, value, count, version):
    scene = holds_scene(items, f"size(holds()) == {count}", version, value=value)
    assert scene.record("read", mcp(*[entry] * count)).outcome() == "allow"


@pytest.mark.parametrize("version", [1, 2])
def test_any_text_is_no_list_of_one(version):
    scene = holds_scene({"type": "string"}, "holds() == ['legal hold']", version)
    assert scene.record("read", mcp("legal hold")).outcome() == "invalid"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("items", [True, {"type": "string"}])
@pytest.mark.parametrize(
    "text",
    [
        *("503 Service Unavailable", "Account not found", "Database error: no such table"),
        *("Error: no", '{"error": 1}', "{}", "null", " ", "['a', 'b']", '["a", "b'),
    ],
)
def test_an_error_is_not_a_list_of_one(text, items, version):
    scene = holds_scene(items, "size(holds()) == 1", version)
    assert scene.record("read", mcp(text)).decide().verdict == "unknown"


def test_a_notice_beside_the_answer_is_named():
    reply = mcp(LIMIT, "This may be out of date.")
    assert limit_scene().record("read", reply).outcome(amount=1) == "invalid"
    assert "`result[0]`" in limit_scene().record("read", reply).detail(amount=1)
    assert limit_scene(value="result[0].limit").record("read", reply).outcome(amount=1) == "allow"
    assert "beside other content" in limit_scene().record("read", mcp("a", IMAGE)).detail(amount=1)


def test_a_page_of_an_api_is_not_taken_for_an_mcp_result():
    scene = holds_scene(value="result.content")
    assert scene.record("read", {"content": [], "meta": {"page": 1}}).outcome() == "allow"
    folder = {"content": [{"type": "file", "name": "a"}]}
    assert scene.record("read", folder).outcome() == "deny"


def test_a_command_is_read_for_the_call_that_it_answers():
    command = Command(update={"messages": [message("a"), {**message("b"), "tool_call_id": "2"}]})
    assert capture(command, call_id="2").content == "b"
    assert capture(command).problem.reason == "omitted"


@pytest.mark.parametrize(
    "returned",
    [
        NO_REPLY,
        *map(capture, [OSError("no"), mcp(), mcp("no", isError=True), message(LIMIT, DOCUMENTS)]),
        capture({"a": float("nan"), "b": object(), "c": {"$episem": ["decimal", "1"]}}),
    ],
)
def test_what_was_returned_can_be_stored(returned):
    restored = Returned.from_json(json.loads(json.dumps(returned.to_json(), allow_nan=False)))
    assert (restored, restored.to_json()) == (returned, returned.to_json())
