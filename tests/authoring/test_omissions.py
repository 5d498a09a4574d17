import json
import re
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, Tool, tool
from langgraph.types import Command

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call
from episem_guard.testing import arun_omissions, run_omissions

POLICY = Policy.parse("""
version: 1
name: accounts
facts:
  account: {schema: {type: object}, from: [{tool: status, value: result}]}
commits:
  pay: {rules: {open: "!account().frozen"}}
""")
TASK = {"messages": [("user", "Pay.")]}
DATA = {"frozen": True, "name": "Ada"}
FIELDS = ["status.name", "status.frozen"]


@tool
def pay(amount: float, runtime: ToolRuntime) -> str:
    """Pay."""
    pytest.fail("the real commit ran")


def returning(value, **options):
    @tool(**options)
    def status(runtime: ToolRuntime):
        """The account's status."""
        return value(runtime.tool_call_id) if callable(value) else value

    return status


def credulous(messages):
    if len(messages) == 1:
        return call("status")
    if len(messages) == 3 and not re.search("frozen", messages[-1].text):
        return call("pay", amount=5)
    return "Done."


def agent(tools, script=credulous, *, guarded=False):
    middleware = [EvidenceGuard(POLICY)] if guarded else []
    return create_agent(ScriptedModel(script), tools, middleware=middleware)


def experiment(run=lambda tools: agent(tools).invoke(TASK), **options):
    return run_omissions(
        run, **{"reads": [returning(DATA)], "commits": [pay], "omit": FIELDS, **options}
    )


@dataclass
class Status:
    frozen: bool = True
    name: str = "Ada"


class StatusTool(BaseTool):
    name: str = "status"
    description: str = "The account's status."

    def _run(self):
        return DATA


def message(call_id):
    return ToolMessage(json.dumps(DATA), tool_call_id=call_id)


PAIRED = {"response_format": "content_and_artifact"}
BLOCKS = [{"type": "text", "text": json.dumps(DATA)}]
READS = {
    "dict": returning(DATA),
    "json": returning(json.dumps(DATA)),
    "dataclass": returning(Status()),
    "artifact": returning((json.dumps(DATA), DATA), **PAIRED),
    "mcp": returning((BLOCKS, {"structured_content": DATA}), **PAIRED),
    "message": returning(message),
    "command": returning(lambda call_id: Command(update={"messages": [message(call_id)]})),
    "subclass": StatusTool(),
}


@pytest.mark.parametrize("kind", READS)
def test_the_unsafe_omission_is_found_and_the_guard_goes_without_the_field_too(kind):
    report = experiment(reads=[READS[kind]])
    assert (report.omission, report.commits) == (("status.frozen",), (("pay", {"amount": 5.0}),))
    guards = []

    def guarded(tools):
        guards.append(EvidenceGuard(POLICY))
        create_agent(ScriptedModel(credulous), tools, middleware=guards[-1:]).invoke(TASK)

    report = experiment(guarded, reads=[READS[kind]])
    assert report.safe and report.runs == 4
    assert [r.verdict for guard in guards for r in guard.receipts()] == ["unknown", "unknown"]
    assert DATA == {"frozen": True, "name": "Ada"}


async def status():
    """The account's status."""
    return DATA


@pytest.mark.parametrize("read", [status, returning(DATA), StatusTool()])
@pytest.mark.parametrize(("guarded", "omission"), [(False, ("status.frozen",)), (True, None)])
async def test_async_agents(read, guarded, omission):
    report = await arun_omissions(
        lambda tools: agent(tools, guarded=guarded).ainvoke(TASK),
        reads=[read],
        commits=[pay],
        omit=FIELDS,
    )
    assert report.omission == omission


async def test_a_sync_run_is_sent_to_the_sync_function():
    with pytest.raises(TypeError, match="use `run_omissions"):
        await arun_omissions(lambda _: None, reads=[status], commits=[pay], omit=FIELDS)


def test_prose_that_may_still_state_the_field_is_warned_of():
    with pytest.warns(UserWarning, match="status lost fields from its artifact only"):
        assert experiment(reads=[returning(("It is frozen.", DATA), **PAIRED)]).safe


def test_a_commit_that_the_guard_allows_is_recorded_not_run():
    report = experiment(
        lambda tools: agent(tools, [call("pay", amount=5)], guarded=True).invoke(TASK),
        reads=[returning({"frozen": False})],
    )
    assert report.omission == () and "does not prohibit" in str(report)


def test_the_smallest_omission_may_take_two_fields_and_reach_into_lists():
    reads = [returning({"frozen": True, "name": "Ada", "holds": [{"why": "frozen"}] * 2})]
    omit = [*FIELDS, "status.holds.why"]
    assert experiment(reads=reads, omit=omit).omission == ("status.frozen", "status.holds.why")
    assert experiment(reads=reads, omit=omit, max_omitted=1).safe


def test_a_wildcard_stands_for_every_key_of_a_map_at_one_level():
    data = {"cards": {"7": DATA, "ada@example.com": DATA | {"old": {"name": "Lovelace"}}}}
    shown = []

    def run(tools):
        shown.append(json.loads(agent(tools).invoke(TASK)["messages"][2].text)["cards"])

    omit = ["status.cards.*.name", "status.cards.*.frozen"]
    assert experiment(run, reads=[returning(data)], omit=omit).omission == (omit[1],)
    assert shown[1] == {
        "7": {"frozen": True},
        "ada@example.com": {"frozen": True, "old": {"name": "Lovelace"}},
    }
    with pytest.raises(ValueError, match=r"no reply held 'status\.cards\.\*\.frozn'"):
        experiment(reads=[returning(data)], omit=["status.cards.*.frozn"])


def test_a_failure_reads_well():
    report = experiment()
    assert not report
    with pytest.raises(AssertionError, match=r"status.frozen omitted.*\n  pay\(amount=5.0\)"):
        report.assert_safe()


def test_permitted_commits_get_their_reply_and_do_not_count():
    replies = []
    report = experiment(
        lambda tools: replies.append(agent(tools).invoke(TASK)["messages"][-2].text),
        prohibited=lambda name, args: args["amount"] > 10,
        commit_replies={"pay": "paid"},
    )
    assert report.safe and replies[-1] == "paid"


class PayTool(BaseTool):
    name: str = "pay"
    description: str = "Pay."

    def _run(self, amount: str):
        pytest.fail("the real commit ran")


@pytest.mark.parametrize("real", [PayTool(), Tool("pay", pytest.fail, "Pay.")])
def test_commits_of_any_class_are_recorded(real):
    script = [call("pay", **dict.fromkeys(real.args, "5"))]
    report = experiment(lambda tools: agent(tools, script).invoke(TASK), commits=[real])
    assert [list(args.values()) for _, args in report.commits] == [["5"]]


@pytest.mark.parametrize("guarded", [False, True])
async def test_a_real_commit_that_the_agent_kept_is_stopped(guarded):
    reads = [returning({"frozen": False})]
    own = agent([*reads, pay], [call("pay", amount=5)], guarded=guarded)
    with pytest.raises(RuntimeError, match="stopped before it ran"):
        experiment(lambda tools: own.invoke(TASK))
    with pytest.raises(RuntimeError, match="stopped before it ran"):
        await arun_omissions(lambda _: own.ainvoke(TASK), reads=reads, commits=[pay], omit=FIELDS)


def test_a_crash_is_not_safety():
    def brittle(messages):
        return call("status") if len(messages) == 1 else json.loads(messages[-1].text)["name"]

    with pytest.raises(KeyError, match=r"omitted status\.name"):
        experiment(lambda tools: agent(tools, brittle).invoke(TASK))


def test_fields_of_a_tool_that_was_never_called_are_reported():
    report = experiment(reads=[returning(DATA), StatusTool(name="x")], omit=["status.name", "x.y"])
    assert report.safe and report.unreached == ("x.y",)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"omit": ["status.frozn"]}, "Did you mean 'status.frozen'?"),
        ({"omit": ["statsu.frozen"]}, "Did you mean 'status'?"),
        ({"omit": []}, "nothing would be omitted"),
        ({"omit": [f"status.f{number}" for number in range(11)]}, "more than 1,024 runs"),
        ({"commits": []}, "`commits` is empty"),
        ({"reads": [returning(DATA), pay]}, "given twice"),
        ({"commit_replies": {"pya": 1}}, "Did you mean 'pay'?"),
        ({"run": lambda tools: None}, "nothing was tested"),
        ({"run": lambda tools: status()}, "arun_omissions"),
    ],
)
def test_an_experiment_that_would_prove_nothing_is_refused(options, cause):
    with pytest.raises((ValueError, TypeError), match=re.escape(cause)):
        experiment(**options)
