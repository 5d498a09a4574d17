"""Calls that a provider runs itself, the rest of OpenAI's forms, and forms that are not known."""

import json

import pytest
from langchain_core.messages import AIMessage, messages_to_dict

from tests.replay.support import POLICY, asks, call, lines_of, paying, reading, replay
from tests.replay.test_messages import RESPONSES


def assistant(*blocks, **fields):
    return {"role": "assistant", "content": list(blocks), **fields}


def anthropic_mcp(tool, args, output, *, failed=False):
    text = [{"type": "text", "text": output}]
    return [
        {"type": "mcp_tool_use", "id": tool, "name": tool, "server_name": "bank", "input": args},
        {"type": "mcp_tool_result", "tool_use_id": tool, "content": text, "is_error": failed},
    ]


def openai_mcp(tool, args, output, *, failed=False):
    item = {"type": "mcp_call", "id": tool, "name": tool, "arguments": json.dumps(args)}
    return [{**item, "output": output, "error": "down" if failed else None}]


def standardized(provider, blocks):
    content = AIMessage(blocks, response_metadata={"model_provider": provider}).content_blocks
    assert content[0]["type"] == "server_tool_call"
    return messages_to_dict([AIMessage(content)])


MCP_FORMS = [
    (anthropic_mcp, lambda blocks: [assistant(*blocks)]),
    (anthropic_mcp, lambda blocks: standardized("anthropic", blocks)),
    (openai_mcp, lambda items: items),
    (openai_mcp, lambda items: messages_to_dict([AIMessage(items)])),
    (openai_mcp, lambda items: standardized("openai", items)),
    (openai_mcp, lambda items: [assistant(additional_kwargs={"tool_outputs": items})]),
]


@pytest.mark.parametrize(("exchange", "record"), MCP_FORMS)
@pytest.mark.parametrize(
    ("amount", "failed", "verdicts"),
    [(60, False, ["allow", "deny"]), (500, False, ["deny", "deny"]), (1, True, ["unknown"] * 2)],
)
def test_mcp_calls_are_judged_on_the_results_before_them(
    folder, exchange, record, amount, failed, verdicts
):
    read = exchange("get_limit", {}, '{"limit": 100}', failed=failed)
    messages = record([*read, *exchange("pay", {"amount": amount}, "paid")])
    assert folder.verdicts([*messages, *paying(60)]) == verdicts


def test_a_result_is_evidence_only_for_the_calls_after_it(folder):
    asked, answered = anthropic_mcp("get_limit", {}, '{"limit": 100}')
    pay, paid = anthropic_mcp("pay", {"amount": 1}, "paid")
    message = assistant(asked, pay, answered, paid, tool_calls=[call("pay", amount=1)])
    assert folder.verdicts([message]) == ["unknown", "allow"]


def test_a_streamed_block_is_judged_on_its_arguments(folder):
    pay, _ = anthropic_mcp("pay", {}, "paid")
    streamed = assistant({**pay, "partial_json": '{"amount": 500}'})
    assert folder.verdicts([*reading(100), streamed]) == ["deny"]


SEARCH = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "q"}}
CUSTOM = {"name": "think", "input": "free text"}


@pytest.mark.parametrize(
    "harmless",
    [
        [SEARCH],
        [{"type": "file_search_call", "id": "w", "queries": ["q"], "results": None}],
        [{"type": "shell_call", "call_id": "s"}, {"type": "shell_call_output", "call_id": "s"}],
        [{"type": "mcp_list_tools", "tools": [{"name": "pay"}]}],
        [{"type": "mcp_approval_request", "name": "pay", "arguments": "{}"}],
        [{"type": "custom_tool_call", "call_id": "c", **CUSTOM}],
        [asks({"type": "custom", "id": "c", "custom": CUSTOM})],
        [{"role": "assistant", "refusal": "No."}],
        standardized("openai", [SEARCH]),
        [
            assistant(
                {"type": "server_tool_use", "id": "w", "name": "web_search", "input": {}},
                {"type": "web_search_tool_result", "tool_use_id": "w", "content": []},
            )
        ],
        [{"role": "user", "content": [{"type": "text", "text": "pay"}], "name": "pay"}],
        [assistant({"type": "novel", "url": "https://bank.test/pay"}, note="will pay soon")],
    ],
)
def test_what_holds_no_commit_costs_nothing(folder, harmless):
    result = folder.judge(folder.lines([*harmless, *RESPONSES]))
    assert ([line["verdict"] for line in lines_of(result)], result.stderr) == (["allow"], "")


@pytest.mark.parametrize(
    ("message", "tool", "args"),
    [
        (SEARCH, "web_search", {"query": "q"}),
        (asks({"type": "custom", "custom": CUSTOM}), "think", {"__arg1": "free text"}),
    ],
)
def test_a_built_in_or_custom_tool_may_be_a_commit(folder, message, tool, args):
    policy = folder.write("other.yaml", f"version: 1\nname: other\ncommits: {{{tool}: {{}}}}")
    [line] = lines_of(replay(policy, folder.lines([message]), "--json"))
    assert (line["tool"], line["args"]) == (tool, args)


@pytest.mark.parametrize(
    "record",
    [
        {"model": "m", "input": RESPONSES, "tools": [{"type": "function", "name": "pay"}]},
        {"input": RESPONSES[:3], "output": RESPONSES[3:]},
        {"input": "Pay it", "output": RESPONSES[1:]},
    ],
)
@pytest.mark.parametrize("in_array", [False, True])
def test_a_responses_request_is_a_conversation(folder, record, in_array):
    [line] = lines_of(folder.judge(folder.lines([record] if in_array else record)))
    assert (line["message"], line["verdict"]) == (3, "allow")


def test_the_text_parts_of_a_responses_output_are_unwrapped(folder):
    output = {**RESPONSES[2], "output": [{"type": "input_text", "text": '{"limit": 100}'}]}
    assert folder.verdicts([RESPONSES[1], output, RESPONSES[3]]) == ["allow"]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (
            [assistant({"type": "tool-call", "toolName": "pay"})],
            "type 'tool-call' names the commit",
        ),
        ([assistant({"type": "tool-pay"}, tool_calls=[call("pay")])], "type 'tool-pay' names"),
        (
            [assistant({"type": "non_standard", "value": {"type": "x", "pay": {}}})],
            "type 'x' names",
        ),
        ([assistant(toolCalls=[call("pay")])], "key 'toolCalls' names the commit pay"),
        ([assistant(toolCalls=[call("pay", "2")], tool_calls=[call("pay")])], "key 'toolCalls'"),
        ([assistant(calls=json.dumps([call("pay")]))], "key 'calls' names"),
        ([assistant(additional_kwargs={"action": "bank.pay"})], "key 'additional_kwargs' names"),
        ([{"role": "assistant", "content": {"type": "call", "name": "pay"}}], "type 'call' names"),
        ({"messages": [], "choices": [{"message": asks(call("pay"))}]}, "key 'choices' names"),
        ([{"role": "user", "content": anthropic_mcp("pay", {}, "")}], "not the assistant's"),
        ([{"role": "assistant", "parts": [{"text": "Hello"}]}], "it has role 'assistant'"),
        ([{"role": "model", "parts": []}], "it has role 'model'"),
        ([{"type": "item_reference", "id": "1"}], "it has type 'item_reference'"),
    ],
)
def test_an_unknown_form_that_may_hide_a_commit_is_reported(folder, record, cause):
    result = folder.judge(folder.lines(record))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "log.jsonl:1: " in result.stderr and cause in result.stderr


def test_a_commit_of_the_old_policy_is_looked_for_too(folder):
    old = folder.write("old.yaml", POLICY.replace("reset", "wire"))
    file = folder.lines([assistant(toolCalls=[call("wire")])])
    assert replay(folder.policy, file).exit_code == 0
    assert replay(folder.policy, file, "--against", old).exit_code == 2


def test_langchains_copies_of_a_listed_call_are_not_hidden_commits(folder):
    message = AIMessage(
        [{"toolUse": {"toolUseId": "7", "name": "pay"}}],
        tool_calls=[{"name": "pay", "args": {"amount": 1}, "id": "7"}],
        additional_kwargs={"function_call": {"name": "pay", "arguments": "{}"}},
    )
    assert folder.verdicts([*reading(100), *messages_to_dict([message])]) == ["allow"]
