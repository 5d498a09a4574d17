"""A record that shows that turns are missing is not taken for a whole conversation."""

import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.replay.support import asks, call, lines_of, replay, reply

POLICY = """\
version: 2
name: gaps
facts:
  customer:
    schema: {type: integer}
    keep: first
    from: [{tool: log_in, match: subset, when: "true", value: result.id}]
  named:
    schema: {type: string}
    from: [{user: any, when: "result.startsWith('I am')", value: result}]
  latest:
    schema: {type: string}
    from: [{user: last, when: "true", value: result}]
commits:
  pay:
    changes: []
    rules:
      budget: sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 100
      login: customer() == 2
      named: named() == 'I am Bo'
      latest: latest() == 'I am Bo'
      small: args.amount <= 100
unguarded: [think]
"""
REST = [
    {"role": "user", "content": "I am Bo"},
    asks(call("log_in", name="Bo")),
    reply({"id": 2}),
    asks(call("pay", amount=60)),
]
COMPACTED = {"type": "compaction", "content": "Ada paid 60."}
THINKING = AIMessage("", tool_calls=[{"name": "think", "args": {}, "id": "t"}])
CLEARED = {"context_editing": {"cleared": True, "strategy": "clear_tool_uses"}}
CLEARED_INPUT = {"context_editing": {"cleared_tool_inputs": ["t"]}}
SUMMARY = HumanMessage("Ada paid 60.", additional_kwargs={"lc_source": "summarization"})
OPENINGS = {
    "compaction item": [{"type": "compaction", "id": "c", "encrypted_content": "x"}],
    "compaction block": [{"role": "assistant", "content": [COMPACTED]}],
    "wrapped block": [dumpd(AIMessage([{"type": "non_standard", "value": COMPACTED}]))],
    "summary": [dumpd(SUMMARY)],
    "dumped summary": [SUMMARY.model_dump()],
    "summary as sent": [["user", "Here is a summary of the conversation to date:\n\nAda paid."]],
    "system summary": [["system", "Summary of the conversation so far: Ada paid."]],
    "trimmed": [reply("paid", id="gone")],
    "cleared reply": [
        dumpd(THINKING),
        dumpd(ToolMessage("[cleared]", tool_call_id="t", response_metadata=CLEARED)),
    ],
    "cleared call": [dumpd(THINKING.model_copy(update={"response_metadata": CLEARED_INPUT}))],
}
RUN = {"run_type": "llm", "inputs": {"messages": [REST]}}
RECORDS = {name: [*opening, *REST] for name, opening in OPENINGS.items()} | {
    "previous response": {"input": REST, "previous_response_id": "resp_1"},
    "in the response": {"input": REST, "response": {"previous_response_id": "resp_1"}},
    "kept by the provider": {"input": REST, "conversation": {"id": "conv_1"}},
    "run's inputs": {"run_type": "llm", "inputs": {"input": REST, "previous_response_id": "r"}},
    "run's options": RUN | {"extra": {"invocation_params": {"previous_response_id": "r"}}},
    "bulk export": RUN | {"extra": json.dumps({"invocation_params": {"conversation": "c"}})},
}


def rules_of(folder, record):
    folder.write("policy.yaml", POLICY)
    result = folder.judge(folder.lines(record))
    (line,) = lines_of(result)
    return {rule["name"]: rule["verdict"] for rule in line["rules"]}, result.stderr


@pytest.mark.parametrize("name", RECORDS)
def test_what_the_missing_turns_may_hold_is_unknown(folder, name):
    rules, warnings = rules_of(folder, RECORDS[name])
    unknown = dict.fromkeys(["budget", "login", "named"], "unknown")
    assert rules == unknown | {"latest": "allow", "small": "allow"}
    assert "turns are missing from 1 record" in warnings


@pytest.mark.parametrize(
    "record",
    [
        REST,
        {"input": REST, "previous_response_id": None, "conversation": None},
        {"messages": REST, "conversation": "the log's own name"},
        [asks(call("think")), reply("Here is a summary of the conversation to date"), *REST],
        [asks(call("think")), reply("once"), reply("twice"), *REST],
        {"input": REST, "output": [{"type": "compaction", "encrypted_content": "x"}]},
    ],
    ids=range(6),
)
def test_a_whole_conversation_is_judged_whole(folder, record):
    assert set(rules_of(folder, record)[0].values()) == {"allow"}


def test_a_call_after_missing_turns_is_not_said_to_need_only_a_read(folder):
    file = folder.lines({"input": [asks(call("pay", amount=60))], "previous_response_id": "r"})
    assert (
        "would withhold 1 commit, and would read first for 0" in replay(folder.policy, file).stdout
    )
