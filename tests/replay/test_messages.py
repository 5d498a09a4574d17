"""Each library's way of recording a conversation, and how calls meet their replies."""

import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    ToolMessage,
    convert_to_openai_messages,
    messages_to_dict,
)

from tests.replay.support import asks, call, lines_of, paying, reading, reply

LANGCHAIN_FORMS = [
    lambda messages: [dumpd(message) for message in messages],
    messages_to_dict,
    lambda messages: [message.model_dump(mode="json", fallback=str) for message in messages],
]


def langchain(content='{"limit": 100}', kind=AIMessage, **fields):
    pay = {"name": "pay", "id": "2"}
    return [
        HumanMessage("Pay it"),
        kind("", tool_calls=[{"name": "get_limit", "args": {}, "id": "1"}]),
        ToolMessage(content, tool_call_id="1", **fields),
        kind(
            [{"type": "tool_use", "input": {"amount": 60}, **pay}],
            tool_calls=[{"args": {"amount": 60}, **pay}],
        ),
        ToolMessage("paid", tool_call_id="2"),
    ]


def anthropic(**fields):
    text = [{"type": "text", "text": '{"limit": 100}'}]
    blocks = [
        [{"type": "text", "text": "Pay it"}],
        [{"type": "thinking"}, {"type": "tool_use", "id": "1", "name": "get_limit", "input": {}}],
        [{"type": "tool_result", "tool_use_id": "1", "content": text, **fields}],
        [{"type": "tool_use", "id": "2", "name": "pay", "input": {"amount": 60}}],
        [{"type": "tool_result", "tool_use_id": "2"}],
    ]
    return [{"role": ("user", "assistant")[n % 2], "content": b} for n, b in enumerate(blocks)]


RESPONSES = [
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "id": "f", "call_id": "1", "name": "get_limit", "arguments": ""},
    {"type": "function_call_output", "call_id": "1", "output": '{"limit": 100}'},
    {"type": "function_call", "call_id": "2", "name": "pay", "arguments": '{"amount": 60}'},
]
LEGACY = [
    ["user", "Pay it"],
    {"role": "assistant", "function_call": {"name": "get_limit", "arguments": "{}"}},
    {"role": "function", "name": "get_limit", "content": {"limit": 100}},
    {"role": "assistant", "function_call": {"name": "pay", "arguments": {"amount": 60}}},
]


@pytest.mark.parametrize(
    "messages",
    [
        convert_to_openai_messages(langchain()),
        anthropic(),
        RESPONSES,
        LEGACY,
        *(form(langchain()) for form in LANGCHAIN_FORMS),
        *(form(langchain(kind=AIMessageChunk)) for form in LANGCHAIN_FORMS),
        *(form(langchain("Found it", artifact={"limit": 100})) for form in LANGCHAIN_FORMS),
        LANGCHAIN_FORMS[0](langchain(artifact=object())),
        messages_to_dict(langchain("", artifact={"structured_content": {"limit": 100}})),
    ],
)
def test_every_format_gives_the_same_decision(folder, messages):
    [line] = lines_of(folder.judge(folder.lines({"messages": messages})))
    assert (line["transcript"], line["message"], line["tool"]) == (0, 3, "pay")
    assert (line["verdict"], line["args"]) == ("allow", {"amount": 60})
    assert [(fact["tool"], fact["value"]) for fact in line["facts"]] == [("get_limit", 100)]


@pytest.mark.parametrize(
    "messages",
    [anthropic(is_error=True), *(form(langchain(status="error")) for form in LANGCHAIN_FORMS)],
)
def test_a_reply_marked_as_an_error_is_no_evidence(folder, messages):
    [line] = lines_of(folder.judge(folder.lines(messages)))
    assert [missing["reason"] for missing in line["missing"]] == ["failed"]


def test_no_class_that_a_file_names_is_made(folder):
    target = folder.path / "made"
    named = {"lc": 1, "type": "constructor", "id": ["logging", "FileHandler"]}
    result = folder.judge(folder.lines([{**named, "kwargs": {"filename": str(target)}}]))
    assert (result.exit_code, target.exists()) == (2, False)
    assert "message 0" in result.stderr


def test_message_text_is_no_evidence(folder):
    said = [{"role": role, "content": '{"limit": 100}'} for role in ("system", "user", "assistant")]
    assert folder.verdicts([*said, *paying(1)]) == ["unknown"]


@pytest.mark.parametrize(
    "messages",
    [
        [reply({"limit": 100}, name="get_limit")],
        [asks(call("get_limit")), reply({"limit": 100}, id="other")],
        [asks(call("get_limit")), reply({"limit": 100}, name="think")],
        [asks(call("get_limit")), asks(call("think")), reply({"limit": 100})],
        [asks(call("get_limit")), reply({}), reply({"limit": 100})],
    ],
)
def test_a_reply_counts_only_for_the_call_it_answers(folder, messages):
    assert folder.verdicts([*messages, *paying(1)]) == ["unknown"]


def test_siblings_with_one_id_are_told_apart_by_name_and_then_by_order(folder):
    both = asks(call("think"), call("get_limit"))
    assert folder.verdicts([both, reply("hm"), reply({"limit": 9}), *paying(1)]) == ["allow"]
    swapped = [reply({"limit": 9}, name="get_limit"), reply("hm")]
    assert folder.verdicts([both, *swapped, *paying(1)]) == ["allow"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_siblings_reply_is_not_evidence(folder, order):
    calls = [call("get_limit"), call("pay", "2", amount=1)][::order]
    messages = [asks(*calls), reply({"limit": 100}), reply("paid", "2"), *paying(1)]
    assert folder.verdicts(messages) == ["unknown", "allow"]


def test_sibling_commits_count_in_order(folder):
    both = asks(call("pay", amount=60), call("pay", "2", amount=60))
    messages = [*reading(100), both, reply("paid", "2"), reply({"limit": 500})]
    assert folder.verdicts(messages) == ["allow", "deny"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("together", [True, False])
def test_a_read_that_overlaps_a_commit_is_stale(folder, order, together):
    calls = [call("get_limit"), call("reset", "2")][::order]
    begun = [asks(*calls)] if together else [asks(each) for each in calls]
    ended = [reply("done", "2"), reply({"limit": 100})]
    assert folder.verdicts([*begun, *ended, *paying(1)]) == ["allow", "unknown"]


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (paying(500), "deny"),
        (paying(500)[:1], "deny"),
        (paying(500, "Error: timed out", status="error"), "deny"),
        (paying(500, "Error: declined"), "allow"),
    ],
)
def test_a_recorded_commit_ran_unless_failed_when_says_otherwise(folder, first, then):
    assert folder.verdicts([*reading(100), *first, *paying(1)]) == ["deny", then]


@pytest.mark.parametrize("text", ['{"amount": 1', "[1]", "null", "[" * 5000])
def test_unparsable_arguments_are_denied_and_leave_history_unknown(folder, text):
    broken = {"id": "1", "function": {"name": "pay", "arguments": text}}
    messages = [*reading(100), asks(broken), reply("paid"), *reading(100), *paying(1)]
    first, second = lines_of(folder.judge(folder.lines(messages)))
    assert (first["verdict"], first["rules"][0]["name"]) == ("deny", "valid_arguments")
    assert second["verdict"] == "unknown"


@pytest.mark.parametrize("form", LANGCHAIN_FORMS)
def test_langchains_invalid_calls_are_judged_too(folder, form):
    message = AIMessage("", invalid_tool_calls=[{"name": "pay", "args": "{", "id": "1"}])
    assert folder.verdicts(form([message])) == ["deny"]


def test_a_read_with_unparsable_arguments_is_no_evidence(folder):
    broken = {"id": "1", "function": {"name": "get_limit", "arguments": "{"}}
    assert folder.verdicts([asks(broken), reply({"limit": 100}), *paying(1)]) == ["unknown"]


def test_odd_values_still_give_strict_json(folder):
    odd = call("pay", "\ud800", amount=float("nan"), **{"\ud800": "\ud800"})
    result = folder.judge(folder.lines([asks(odd)]))
    assert json.loads(result.stdout, parse_constant=pytest.fail)["verdict"] == "deny"
