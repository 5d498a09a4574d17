"""LangSmith runs and LangGraph states, as the real tracer and a real graph produce them."""

import json
from collections import defaultdict
from unittest.mock import Mock

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_core.tracers import LangChainTracer
from langgraph.checkpoint.memory import InMemorySaver
from langsmith import Client
from langsmith._internal._serde import dumps_json

from episem_guard.scripted import ScriptedModel
from episem_guard.scripted import call as wants
from tests.replay.support import asks, call, conversation, lines_of, reading, replay

FIELDS = "id name run_type inputs outputs extra error trace_id parent_run_id"


@tool
def get_limit() -> dict:
    """Read the limit."""
    return {"limit": 100}


@tool
def pay(amount: int) -> str:
    """Pay."""
    if amount == 13:
        raise TimeoutError
    return "paid"


def script(messages):
    """Reads the limit, and pays what the user last said."""
    if messages[-1].type == "human":
        return wants("get_limit")
    if messages[-1].name == "get_limit":
        return wants("pay", amount=int(messages[-3].content))
    return "Done."


def as_json(value):
    return json.loads(dumps_json(value))


class Chat:
    def __init__(self, *amounts):
        self._runs = defaultdict(dict)
        client = Mock(spec=Client, otel_exporter=None, create_run=self._keep, update_run=self._keep)
        tracer = LangChainTracer(client=client)
        self.config = {"configurable": {"thread_id": "t"}, "callbacks": [tracer]}
        model, saver = ScriptedModel(script), InMemorySaver()
        self.agent = create_agent(model, [get_limit, pay], checkpointer=saver)
        for amount in amounts:
            try:
                self.agent.invoke({"messages": [("user", str(amount))]}, self.config)
            except TimeoutError:
                break
        self.runs = list(self._runs.values())

    def _keep(self, **sent):
        fields = {name: sent[name] for name in FIELDS.split() if sent.get(name) is not None}
        self._runs[sent.get("id") or sent["run_id"]] |= as_json(fields)

    def states(self):
        return [
            as_json({"values": state.values, "checkpoint": state.config["configurable"]})
            for state in self.agent.get_state_history(self.config)
        ]


@pytest.fixture(scope="module")
def chat():
    return Chat(60, 70)


def judged(folder, *records):
    result = folder.judge(folder.lines(*records))
    assert result.stderr == ""
    return sorted((line["args"]["amount"], line["verdict"]) for line in lines_of(result))


def nested(runs, parent=None):
    children = [run for run in runs if run.get("parent_run_id") == parent]
    return [run | {"child_runs": nested(runs, run["id"])} for run in children]


EXPORTS = {
    "every run": lambda runs: runs,
    "newest first": lambda runs: runs[::-1],
    "roots": lambda runs: [run for run in runs if not run.get("parent_run_id")],
    "model calls": lambda runs: [run for run in runs if run["run_type"] == "llm"],
    "an array": lambda runs: [runs],
    "a query's answer": lambda runs: [{"runs": runs, "cursors": {}}],
    "with child runs": nested,
    "objects as text": lambda runs: [
        run | {key: json.dumps(run.get(key)) for key in ("inputs", "outputs", "extra")}
        for run in runs
    ],
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_commit_in_a_langsmith_export_is_judged_once(folder, chat, export):
    assert judged(folder, *EXPORTS[export](chat.runs)) == [(60, "allow"), (70, "deny")]


def test_the_runs_of_a_thread_are_one_conversation(folder, chat):
    assert "2 commits in 1 conversation:" in replay(folder.policy, folder.lines(*chat.runs)).stdout


def test_a_trace_that_ended_in_an_error_still_shows_its_commit(folder):
    result = folder.judge(folder.lines(*Chat(13).runs))
    assert [line["args"] for line in lines_of(result)] == [{"amount": 13}]
    assert "1 trace gave no outputs" in result.stderr


@pytest.mark.parametrize(("kind", "cause"), [("tool", "a run of pay"), ("chain", "holds messages")])
def test_runs_without_their_conversation_are_not_passed_in_silence(folder, chat, kind, cause):
    runs = [run for run in chat.runs if run.get("parent_run_id") and run["run_type"] == kind]
    result = folder.judge(folder.lines(*runs))
    assert (result.exit_code, cause in result.stderr) == (2, True)


PAYING = asks(call("pay", amount=160))
BLOCK = {"type": "tool_use", "id": "2", "name": "pay", "input": {"amount": 160}}


@pytest.mark.parametrize(
    "outputs",
    [
        {"choices": [{"message": PAYING}]},
        {"messages": [PAYING]},
        {"messages": [*reading(100), PAYING]},
        {"output": PAYING},
        {"message": PAYING},
        {"role": "assistant", "type": "message", "content": [BLOCK]},
        {"output": [{"type": "function_call", "name": "pay", "arguments": '{"amount": 160}'}]},
    ],
    ids=range(7),
)
def test_the_last_turn_of_a_traced_client_is_judged(folder, outputs):
    run = {"run_type": "llm", "inputs": {"messages": reading(100)}, "outputs": outputs}
    assert judged(folder, run) == [(160, "deny")]


def test_outputs_in_another_form_cannot_hide_a_commit(folder):
    run = {"inputs": {"messages": reading(100)}, "outputs": {"action": {"tool": "pay"}}}
    assert "names the commit pay" in folder.judge(folder.lines(run)).stderr


def test_a_threads_state_and_its_whole_history_give_the_same(folder, chat):
    states = chat.states()
    assert judged(folder, states[0]) == judged(folder, states) == [(60, "allow"), (70, "deny")]


def test_threads_are_judged_apart_and_may_be_empty(folder):
    threads = [{"thread_id": name, "values": {"messages": conversation(60)}} for name in "ab"]
    assert judged(folder, [{"thread_id": "new", "values": None}, *threads]) == [(60, "allow")] * 2


def test_a_paused_subgraph_is_judged(folder):
    task = {"name": "clerk", "state": {"values": {"messages": [*reading(100), PAYING]}}}
    assert judged(folder, {"values": {"messages": []}, "tasks": [task]}) == [(160, "deny")]


@pytest.mark.parametrize("logged_twice", [[], [{"role": "assistant", "content": [BLOCK]}]])
def test_a_commit_in_anthropics_final_content_is_judged(folder, logged_twice):
    record = {"messages": reading(100) + logged_twice, "role": "assistant", "content": [BLOCK]}
    assert judged(folder, record) == judged(folder, [record]) == [(160, "deny")]


@pytest.mark.parametrize("content", ["pay", [{"type": "text", "text": "pay"}], [{"page": 1}]])
def test_other_content_is_metadata(folder, content):
    assert judged(folder, {"messages": conversation(60), "content": content}) == [(60, "allow")]
