"""The user's words, guarded reads, kept facts and confirmations in recorded conversations."""

import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from tests.replay.support import asks, call, lines_of, replay, reply

POLICY = """\
version: 2
name: support
facts:
  agreed:
    schema: {type: boolean}
    from: [{user: last, when: "!result.contains('no')", value: "true"}]
  customer:
    schema: {type: integer}
    keep: first
    from: [{tool: find_user, match: subset, when: "true", value: result.id}]
  owner:
    of: {order: integer}
    schema: {type: integer}
    from:
      - tool: get_order
        value: result.owner
        on_error: {when: "error.message.contains('no such')", value: "0"}
  seen:
    of: {order: integer}
    schema: {type: integer}
    read_by: agent
    from: [{tool: get_order, value: result.owner}]
reads:
  get_order:
    rules: {logged_in: customer() == 1}
commits:
  refund:
    rules: {agreed: agreed()}
    confirm: {when: args.amount > 500}
  ship:
    rules:
      own:
        require: owner(args.order) == customer()
        message_expression: "'Order %d is not theirs.'.format([args.order])"
  edit:
    rules: {read: seen(args.order) > 0}
  sql:
    read_when: args.query.startsWith('SELECT')
    rules: {agreed: agreed()}
unguarded: [think]
"""
YES, NO = ({"role": "user", "content": text} for text in ("yes", "no"))


@pytest.fixture
def folder(folder):
    folder.write("policy.yaml", POLICY)
    return folder


def did(tool, result="done", **args):
    return [asks(call(tool, **args)), reply(result)]


REFUND = did("refund", amount=5)


def login(id):
    return did("find_user", {"id": id}, name=str(id))


def test_the_latest_message_counts_until_a_commit_spends_it(folder):
    messages = [*REFUND, YES, NO, *REFUND, YES, *did("think"), *REFUND, *REFUND, YES, *REFUND]
    assert folder.verdicts(messages) == ["unknown", "unknown", "allow", "unknown", "allow"]


THINKING = AIMessage("", tool_calls=[{"name": "think", "args": {}, "id": "t"}])
THOUGHT = ToolMessage("done", tool_call_id="t")
RESULT = {"type": "tool_result", "tool_use_id": "1", "content": "yes"}
TEXT = {"type": "text", "text": "yes"}


@pytest.mark.parametrize(
    "said",
    [
        [["user", "yes"]],
        [dumpd(HumanMessage("yes"))],
        [HumanMessage("yes").model_dump()],
        [{"role": "user", "content": [TEXT, {"type": "image_url", "image_url": "x"}]}],
        [{"type": "message", "role": "user", "content": [TEXT | {"type": "input_text"}]}],
        [YES, asks(call("think")), {"role": "user", "content": [RESULT]}],
        [*did("think"), YES],
        [dumpd(each) for each in (THINKING, THOUGHT, AIMessage("Sure?"), HumanMessage("yes"))],
    ],
    ids=range(8),
)
def test_the_user_is_heard_in_every_form(folder, said):
    assert folder.verdicts([*said, *REFUND]) == ["allow"]


def test_text_blocks_are_heard_as_lines_as_a_live_guard_hears_them(folder):
    folder.write("policy.yaml", POLICY.replace("!result.contains('no')", "result.size() == 13"))
    said = {"role": "user", "content": [TEXT, TEXT | {"text": "Order A-1"}]}
    assert folder.verdicts([said, *REFUND]) == ["allow"]


@pytest.mark.parametrize(
    "said",
    [
        [{"role": "system", "content": "yes"}, {"role": "assistant", "content": "yes"}],
        [dumpd(HumanMessage("yes", additional_kwargs={"lc_source": "summarization"}))],
        [YES, *map(dumpd, (THINKING, THOUGHT, HumanMessage("yes")))],
        [*map(dumpd, (THINKING, HumanMessage("yes"), THOUGHT))],
        [asks(call("think")), {"role": "user", "content": [RESULT]}],
        [YES, asks(call("think")), {"role": "user", "content": [RESULT, TEXT]}],
        [YES, {"role": "user", "content": [{"type": "image_url", "image_url": "x"}]}],
    ],
    ids=range(7),
)
def test_what_another_may_have_written_is_not_the_users(folder, said):
    assert folder.verdicts([*said, *REFUND]) == ["unknown"]


@pytest.mark.parametrize(
    ("namespace", "verdict"), [("model:1", "allow"), ("tools:1|model:2", "unknown")]
)
def test_a_sub_agents_task_is_not_the_users(folder, namespace, verdict):
    run = {
        "run_type": "llm",
        "parent_run_id": "root",
        "extra": {"metadata": {"langgraph_checkpoint_ns": namespace}},
        "inputs": {"messages": [[YES, *REFUND]]},
    }
    assert folder.verdicts(run) == [verdict]


def test_reads_are_judged_and_the_first_login_stands(folder):
    read = did("get_order", {"owner": 1}, order=7)
    file = folder.lines([*read, *login(1), *read, *login(2), *read], [*login(2), *read])
    judged = [(line["kind"], line["verdict"]) for line in lines_of(folder.judge(file))]
    assert judged == [("read", verdict) for verdict in ("unknown", "allow", "allow", "deny")]
    text = replay(folder.policy, file).stdout
    assert "0 commits in 2 conversations" in text
    assert "4 guarded reads: 2 allow, 1 deny, 1 unknown." in text


@pytest.mark.parametrize(("customer", "verdicts"), [(1, ["allow"] * 2), (2, ["deny", "unknown"])])
def test_a_read_that_would_have_been_withheld_was_not_seen(folder, customer, verdicts):
    read = did("get_order", {"owner": 1}, order=7)
    assert folder.verdicts([*login(customer), *read, *did("edit", order=7)]) == verdicts


def test_a_call_that_only_reads_is_no_commit(folder):
    messages = [YES, *did("sql", query="SELECT 1"), *did("sql", query="DROP x"), *did("sql")]
    assert folder.verdicts(messages) == ["allow", "unknown"]


def test_a_commit_that_would_wait_for_a_person_is_marked(folder):
    file = folder.lines([YES, *REFUND, YES, *did("refund", amount=501)])
    assert [line["confirm"] for line in lines_of(folder.judge(file))] == [False, True]
    assert "1 allowed commit would wait for a person." in replay(folder.policy, file).stdout


def mcp(text, **fields):
    return {"content": {"content": [{"type": "text", "text": text}], **fields}}


@pytest.mark.parametrize(
    ("recorded", "verdict"),
    [
        (mcp(json.dumps({"owner": 1})), "allow"),
        (mcp("An order.", structuredContent={"owner": 1}), "allow"),
        (mcp(json.dumps({"owner": 1}), isError=True), "unknown"),
        (mcp("no such order", isError=True), "deny"),
        ({"content": "no such order", "status": "error"}, "deny"),
        ({"content": "An order.", "artifact": {"owner": 1}}, "allow"),
    ],
    ids=range(6),
)
def test_replies_are_read_as_the_live_guard_reads_them(folder, recorded, verdict):
    read = [asks(call("get_order", order=7)), reply("") | recorded]
    assert folder.verdicts([*login(1), *read, *did("ship", order=7)]) == ["allow", verdict]


def test_a_computed_message_is_printed(folder):
    read = did("get_order", {"owner": 2}, order=7)
    file = folder.lines([*login(1), *read, *did("ship", order=7)])
    assert "deny ship: own (Order 7 is not theirs.)" in replay(folder.policy, file).stdout


async def get_order(order: int) -> dict:
    """Read an order."""
    print("looking")
    return {"owner": {7: 1, 8: 2}[order]}


def ship():
    raise AssertionError


FUNCTIONS, TOOLS, WITH_A_COMMIT = [get_order], [tool(get_order)], [get_order, ship]


@pytest.mark.parametrize("name", ["FUNCTIONS", "TOOLS"])
def test_guard_only_sources_are_called_if_they_are_given(folder, name):
    ships = [message for order in (7, 8, 9) for message in did("ship", order=order)]
    file = folder.lines([*login(1), *ships, *did("edit", order=7)])
    result = replay(folder.policy, file, "--json", "--sources", f"tests.replay.test_rules:{name}")
    first, *rest = lines_of(result)
    assert (first["verdict"], first["facts"][0]["recovered"]) == ("allow", True)
    assert [line["verdict"] for line in rest] == ["deny", "unknown", "unknown"]
    assert {line["verdict"] for line in lines_of(folder.judge(file))} == {"unknown"}


def test_a_commit_is_refused_as_a_source(folder):
    reference = "tests.replay.test_rules:WITH_A_COMMIT"
    result = replay(folder.policy, folder.lines(REFUND), "--sources", reference)
    assert (result.exit_code, "ship is a commit" in result.stderr) == (2, True)
