"""`parse`, and what happens to text without it."""

import pytest

from episem_guard import PolicyError
from tests.evidence.support import Scene, fact, mcp, message, source

REGEX = {"regex": r"(?m)^limit: (?P<limit>\d+)$"}
ERRORS = ["503 Service Unavailable", "Account not found", "Database error: no such table"]


def limit_scene(parse=None, value="result.limit"):
    limit = fact("integer", source(parse=parse, value=value))
    return Scene("args.amount <= limit()", {"limit": limit}, version=2)


@pytest.mark.parametrize("envelope", [str, str.encode, message, mcp])
@pytest.mark.parametrize(
    ("parse", "text"),
    [
        ("json", '{"limit": 100}'),
        ("json", '\ufeff\r\n{"limit": 100}\r\n'),
        ("python", "{'limit': 100, 'rows': [(1, None, b'x', -2.5)], 'name': 'Österreich'}"),
        ("python", "\ufeff  {'limit':\r\n 100}\r\n"),
        ("yaml", "name: 東京\nlimit: 100\n"),
        ("yaml", "\ufeff---\r\nlimit: 100\r\n\r\n"),
        (REGEX, "name: 東京\nlimit: 100\nmore"),
        (REGEX, "\ufefflimit: 100\r\n"),
    ],
)
def test_text_is_read_as_declared(parse, text, envelope):
    scene = limit_scene(parse, "int(result.limit)").record("read", envelope(text))
    assert (scene.outcome(amount=100), scene.outcome(amount=101)) == ("allow", "deny")


@pytest.mark.parametrize(
    ("parse", "reply", "detail"),
    [
        ("json", "{'limit': 100}", "try `parse: python`"),
        ("json", '{"limit": 100', "cut short"),
        ("json", "", "blank"),
        ("json", "Error: no such account", "not found"),
        ("json", '{"limit": 1, "limit": 100}', "repeats a key"),
        ("python", "{'limit': 1, 'limit': 100}", "repeats a key"),
        ("python", "{'limit': __import__('os').getpid()}", "a Python literal was expected"),
        ("python", "{**{'limit': 100}}", "a Python literal was expected"),
        ("python", "{[]: 1}", "a Python literal was expected"),
        ("python", "\ud800\0", "a Python literal was expected"),
        pytest.param("python", "[" * 10_000, "a Python literal was expected", id="deep"),
        pytest.param("python", "-" * 100_000 + "1", "a Python literal was expected", id="long"),
        pytest.param("python", "1" * 2**21, "limit of 1,048,576 characters", id="large"),
        ("yaml", "limit: 1\nlimit: 100", "YAML was expected"),
        ("yaml", "limit: !!python/object/apply:os.getpid []", "YAML was expected"),
        pytest.param("yaml", "[" * 100, "limit of 64 levels", id="deep yaml"),
        (REGEX, "the limit is 100", "matches the source's regex"),
        (REGEX, "\ud800", "matches the source's regex"),
        (REGEX, {"limit": 100}, "remove `parse`"),
    ],
)
def test_a_reply_that_does_not_fit_is_invalid(parse, reply, detail):
    scene = limit_scene(parse, "int(result.limit)").record("read", reply)
    assert scene.outcome(amount=1) == "invalid"
    assert detail in scene.detail(amount=1)


@pytest.mark.parametrize(
    ("reply", "detail"),
    [
        ("{'limit': 4711}", "try `parse: python`"),
        ('```json\n{"limit": 4711}\n```', "Markdown fence"),
        ('"{\\"limit\\": 4711}"', "encoded twice"),
        ('{"limit": 4711', "cut short"),
        ("The limit is 4711.", "try `parse: {regex"),
        ([{"limit": 4711}], "the reply is a list"),
    ],
)
@pytest.mark.parametrize("when", [None, "result.limit > 0"])
def test_the_detail_names_the_form_that_came_and_quotes_nothing(reply, detail, when):
    limit = fact("integer", source(value="result.limit", when=when))
    scene = Scene("limit() > 0", {"limit": limit}).record("read", reply)
    assert scene.outcome() == "invalid"
    assert "an object was expected" in scene.detail()
    assert detail in scene.detail()
    assert "4711" not in scene.detail()


def test_the_advice_for_a_fence_works():
    fenced = {"regex": r"(?s)```\w*(?P<body>.*?)```"}
    reply = 'Here:\n```json\n{"limit": 100}\n```'
    assert fenced["regex"] in limit_scene().record("read", reply).detail(amount=1)
    scene = limit_scene(fenced, "json(result.body).limit").record("read", reply)
    assert scene.outcome(amount=100) == "allow"


def test_parse_reads_the_text_even_beside_structured_content():
    reply = mcp("limit: 100", structuredContent={"content": "limit: 100"})
    assert limit_scene("yaml").record("read", reply).outcome(amount=100) == "allow"


def test_data_that_needs_no_parsing_meets_a_parser_of_data():
    assert limit_scene("python").record("read", {"limit": 100}).outcome(amount=100) == "allow"


def test_a_group_that_took_no_part_is_absent():
    hold = source(parse={"regex": r"ok(?: hold=(?P<hold>\w+))?"}, value="result.hold")
    scene = Scene("hold() == null", {"hold": fact({"type": ["string", "null"]}, hold)})
    assert scene.record("read", "ok").outcome() == "omitted"


def test_a_regex_cannot_be_made_to_backtrack():
    scene = limit_scene({"regex": r"^(?P<limit>(a+)+)$"}).record("read", "a" * 100_000 + "!")
    assert scene.outcome(amount=1) == "invalid"


@pytest.mark.parametrize("text", ['{"a": 1}', "", " \r\n", "Error: x", "N/A", "12", "\ufeffa"])
@pytest.mark.parametrize("envelope", [str, lambda t: mcp(t, structuredContent={"content": t})])
def test_parse_text_leaves_a_file_alone(text, envelope):
    file = fact("string", source(parse="text", when="true"))
    scene = Scene("file() == args.text", {"file": file}, version=2, placeholders=["", "N/A"])
    assert scene.record("read", envelope(text)).outcome(text=text) == "allow"


@pytest.mark.parametrize(
    ("text", "outcome"),
    [("@@ lines 1-100 of 3002 @@ a", "partial"), ("a", "allow"), ("DO NOT EDIT", "deny")],
)
def test_text_that_is_cut_short_is_partial(text, outcome):
    whole = source(parse="text", when="true", complete="!result.startsWith('@@ lines')")
    scene = Scene("!text().contains('DO NOT EDIT')", {"text": fact("string", whole)}, version=2)
    assert scene.record("read", text).outcome() == outcome


@pytest.mark.parametrize(
    ("schema", "keys"),
    [
        ("string", {}),
        ({"type": ["string", "null"]}, {}),
        ({"type": "string", "format": "made-up"}, {}),
        ({"anyOf": [{"const": "open"}, {"type": "string"}]}, {}),
        ("integer", {"parse": "text", "value": "size(result)"}),
        ("boolean", {"value": "result.contains('active')"}),
        ("boolean", {"value": "result != 'frozen'"}),
        ("boolean", {"value": "result in ['frozen']"}),
    ],
)
def test_version_2_refuses_a_source_that_takes_any_text(schema, keys):
    facts = {"a": fact(schema, source(**keys))}
    with pytest.raises(PolicyError, match=r"facts.a.from.0: .*Say what a real answer looks like"):
        Scene("true", facts, version=2)
    assert Scene("true", facts, version=1).outcome() == "allow"


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("envelope", [str, mcp, lambda t: mcp(t, structuredContent={"result": t})])
def test_where_loading_cannot_see_that_the_fact_is_invalid(error, envelope):
    scene = Scene("a() != 'frozen'", {"a": fact({}, source(value="string(result)"))}, version=2)
    assert scene.record("read", envelope(error)).outcome() == "invalid"
    assert "Say what a real answer looks like" in scene.detail()


@pytest.mark.parametrize(
    ("schema", "keys"),
    [
        ({"enum": ["open", "frozen"]}, {}),
        ({"anyOf": [{"const": "open"}, {"type": "null"}]}, {}),
        ({"type": "string", "pattern": "^[a-z]+$"}, {}),
        ("string", {"when": "result in ['open', 'frozen']"}),
        ("string", {"parse": {"regex": "^(?P<s>open|frozen)$"}, "value": "result.s"}),
    ],
)
def test_a_source_that_knows_its_answers_takes_no_error_for_one(schema, keys):
    scene = Scene("status() != 'frozen'", {"status": fact(schema, source(**keys))}, version=2)
    assert {scene.record("read", error).decide().verdict for error in ERRORS} == {"unknown"}
    assert scene.record("read", "open").outcome() == "allow"


def test_version_1_loads_with_any_text_and_takes_none():
    scene = Scene("status() != 'frozen'", {"status": fact("string")}, version=1)
    assert "allow" not in {scene.record("read", text).outcome() for text in (*ERRORS, "open")}
    assert "Say what a real answer looks like" in scene.detail()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"parse": "jsn"}, "Did you mean 'json'"),
        ({"parse": {"pattern": "a"}}, "or {regex: 'PATTERN'}"),
        ({"parse": {"regex": "(?=a)"}}, "RE2's syntax"),
        ({"parse": {"regex": "(?P<size>a)"}, "value": "result.sise"}, "Did you mean 'size'"),
        ({"on_error": {"when": "error.text == ''", "value": "1"}}, "`type` and `message`"),
        ({"on_error": {"when": "true", "value": "result"}}, "result"),
        ({"on_error": {"value": "1"}}, "'when' is missing"),
    ],
)
def test_a_mistake_in_how_to_read_is_found_at_load(keys, cause):
    with pytest.raises(PolicyError, match=cause):
        Scene("true", {"a": fact("integer", source(**keys))})
