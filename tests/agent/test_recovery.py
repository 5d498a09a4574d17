"""The guard's own queries, and the calls that it asks the model to make."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.tools import ToolRuntime
from langchain_core.tools import tool
from langgraph.config import get_stream_writer

from episem_guard import Policy
from episem_guard.guard import effects, threads
from episem_guard.scripted import ScriptedModel, call
from tests.agent.bank import READS, Bank, answers, guard, pay, payments

SHARING = """
version: 1
name: sharing
facts:
  members:
    of: {group: string}
    schema: {type: array, items: {type: string}}
    from:
      - tool: list_members
        value: result.members
        complete: "!has(result.next)"
        next: {cursor: result.next}
  internal:
    of: {user: string}
    schema: {type: boolean}
    from: [{tool: get_user, value: result.internal}]
commits:
  share:
    rules:
      internal_only: members(args.group).all(user, internal(user))
"""


def sharing_tools(bank, page, user=lambda name: {"internal": name != "guest"}):
    @tool
    def list_members(group: str, cursor: str | None = None):
        """List a group's members."""
        bank.reads.append(cursor)
        return page(cursor)

    @tool
    def get_user(user: str):
        """Look up a user."""
        return look_up(user)

    @tool
    def share(group: str):
        """Share the document."""
        bank.paid.append(group)

    look_up = user
    return [list_members, get_user, share]


def share(bank, *behaviour, **options):
    g = guard(Policy.parse(SHARING), **options)
    bank.run([call("share", group="g")], g, tools=sharing_tools(bank, *behaviour))
    return g.receipts()[0]


def test_a_chain_of_facts_is_followed_from_nothing(bank):
    bank.run([pay()], g := guard())
    assert len(bank.paid) == 1
    assert sorted(bank.reads[:2]) == ["get_invoice", "get_policy"]
    assert bank.reads[2:] == ["get_account"]
    assert all(fact.recovered for fact in g.receipts()[0].facts)


def test_nothing_is_queried_once_a_rule_is_false(bank):
    bank.invoices["INV-7"]["approved"] = False
    bank.run([READS[0], pay()], g := guard())
    assert (bank.reads, g.receipts()[0].verdict) == (["get_invoice"], "deny")


def test_a_fact_that_cannot_change_the_verdict_is_not_queried(bank):
    policy = payments("verified(bill.account_id)", "verified(bill.account_id) || args.amount > 0")
    bank.run([pay()], guard(policy))
    assert len(bank.paid) == 1
    assert "get_account" not in bank.reads


def test_independent_queries_run_at_the_same_time(bank):
    meeting = threading.Barrier(3, timeout=5)
    page = {"members": ["a", "b", "c"]}
    receipt = share(bank, lambda _: page, lambda _: {"internal": meeting.wait() >= 0})
    assert receipt.outcome == "executed"


def test_a_source_that_raises_is_passed_over(bank):
    bank.policy, bank.audit = lambda: 1 / 0, {"limit": 50000}
    bank.run([pay()], guard())
    assert len(bank.paid) == 1


def test_when_every_source_raises_the_call_is_withheld(bank):
    bank.policy = bank.audit = lambda: 1 / 0
    bank.run([pay()], g := guard())
    assert bank.paid == []
    assert g.receipts()[0].missing[0].reason == "failed"
    assert (bank.reads.count("get_policy"), bank.reads.count("audit")) == (1, 1)


def test_a_source_that_hangs_is_given_up_on():
    bank, never = Bank(), threading.Event()
    bank.policy = lambda: never.wait(30) and {"limit": 50000}
    bank.run([*READS[:2], pay()], g := guard(query_timeout=0.2), tools=bank.tools(["audit"]))
    never.set()
    assert bank.paid == []
    assert g.receipts()[0].missing[0].reason == "failed"


def test_an_async_source_that_hangs_is_cancelled():
    @tool
    async def get_policy():
        """Read the payment policy."""
        await asyncio.Event().wait()

    bank = Bank(is_async=True)
    tools = [*bank.tools(without=["get_policy", "audit"]), get_policy]
    bank.run([*READS[:2], pay()], g := guard(recovery_timeout=0.2), tools=tools)
    assert bank.paid == []
    assert g.receipts()[0].missing[0].reason == "failed"


def test_queries_are_bounded_in_number(bank):
    asked = []
    page = {"members": [f"user{n}" for n in range(40)]}
    receipt = share(
        bank, lambda _: page, lambda n: asked.append(n) or {"internal": True}, max_queries=9
    )
    assert (receipt.verdict, len(asked)) == ("unknown", 8)


def test_pages_are_followed_to_the_member_who_decides(bank):
    pages = {None: {"members": ["a"], "next": "2"}, "2": {"members": ["guest"], "next": None}}
    assert share(bank, pages.get).verdict == "deny"
    assert bank.reads == [None, "2"]


def test_a_cursor_loop_ends_as_a_partial_list(bank):
    receipt = share(bank, lambda _: {"members": ["a"], "next": "again"})
    assert (receipt.missing[0].reason, bank.reads) == ("partial", [None, "again"])


def test_retries_get_past_an_error_and_a_reply_about_someone_else(bank):
    replies = iter(["Error: try again", {"id": "ACC-2", "verified": True}, bank.account])
    bank.account = lambda: next(replies)
    policy = payments("value: result.verified", "value: result.verified\n        retries: 2")
    bank.run([pay()], guard(policy))
    assert (len(bank.paid), bank.reads.count("get_account")) == (1, 3)


def test_a_cached_copy_is_passed_over(bank):
    bank.policy, bank.audit = {"limit": 50000, "age": "10m"}, {"limit": 30000}
    source = "get_policy, as_of: now - duration(result.age),"
    bank.run([*READS, pay()], g := guard(payments("get_policy,", source)))
    assert g.receipts()[0].verdict == "deny"


def test_a_later_attempt_reads_a_source_that_has_been_put_right(bank):
    bank.omit_limit()
    bank.run([pay()], g := guard(), thread="t")
    bank.policy = {"limit": 50000}
    bank.run([pay()], g, thread="t")
    assert [r.verdict for r in g.receipts()] == ["unknown", "allow"]


def test_only_what_a_commit_changes_is_read_again(bank):
    bank.policy = {"limit": 60000}
    bank.run([pay(30000, "INV-8"), pay(30000, "INV-9")], guard(payments(commit="changes: [limit]")))
    assert len(bank.paid) == 2
    assert (bank.reads.count("get_policy"), bank.reads.count("get_account")) == (2, 1)


def test_a_conflict_is_settled_by_reading_both_sources_again(bank):
    replies = iter([{"limit": 50000}, {"limit": 30000}])
    bank.policy, bank.audit = lambda: next(replies), {"limit": 30000}
    bank.run([*READS, call("audit", topic="payments"), pay()], g := guard())
    assert g.receipts()[0].verdict == "deny"
    assert sorted(bank.reads[4:]) == ["audit", "get_policy"]


def test_a_conflict_outlives_the_eviction_of_its_thread(bank, monkeypatch):
    monkeypatch.setattr(threads, "MAX_THREADS", 1)
    bank.audit = {"limit": 30000}
    bank.run([*READS, call("audit", topic="payments")], g := guard(), thread="a")
    bank.run(READS, g, thread="b")
    bank.run([pay()], g, thread="a")
    assert bank.paid == []
    assert g.receipts()[0].missing[0].reason == "conflict"


def test_a_query_gets_the_runtime_and_its_own_call_id(bank):
    seen = []

    @tool
    def get_policy(runtime: ToolRuntime[dict]):
        """Read the caller's payment policy."""
        seen.append(runtime.tool_call_id)
        return {"limit": runtime.context["limit"]}

    tools = [*bank.tools(without=["get_policy"]), get_policy]
    bank.run([pay()], g := guard(), tools=tools, context={"limit": 50000})
    assert len(bank.paid) == 1
    assert seen == [g.receipts()[0].facts[-1].call_id]


def obedient(messages):
    """Tries to pay, and makes whatever calls the guard lists."""
    last = messages[-1]
    if last.name != "pay":
        return pay()
    listed = [line[2:].split(" ", 1) for line in last.content.splitlines() if line[:2] == "- "]
    return [call(name, **json.loads(args)) for name, args in listed] or "Done."


def test_agent_led_recovery_tells_the_model_each_call_to_make(bank):
    bank.omit_limit(audit=50000)
    state = bank.run(obedient, g := guard(recovery="agent"))
    assert len(bank.paid) == 1
    assert '- audit {"topic": "payments"}' in answers(state)[1].content
    assert not any(fact.recovered for fact in g.receipts()[-1].facts)


def test_agent_led_recovery_stops_advising_when_no_source_is_left(bank):
    bank.omit_limit()
    state = bank.run(obedient, guard(recovery="agent"))
    assert bank.paid == []
    assert "escalate" in answers(state)[-1].content


async def test_a_sync_source_that_hangs_does_not_starve_the_loops_pool():
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    bank, released, ended = Bank(), threading.Event(), []
    bank.policy = lambda: ended.append(released.wait(20))
    bank.audit = {"limit": 50000}
    agent = bank.agent([*READS[:2], pay()], guard(query_timeout=1))
    try:
        await agent.ainvoke({"messages": [("user", "Pay.")]})
        assert (len(bank.paid), ended) == (1, [])
    finally:
        released.set()


@pytest.mark.parametrize("recovery", ["auto", "agent"])
def test_a_fact_with_no_age_is_read_again_for_every_commit(bank, recovery):
    limits = iter([50000, 10, 50000])
    bank.policy = lambda: {"limit": next(limits)}
    g = guard(payments("max_age: 2m", "max_age: 0s"), recovery=recovery)
    bank.run([*READS, pay(), pay()], g)
    assert [receipt.verdict for receipt in g.receipts()] == ["deny", "allow"]
    assert g.receipts()[1].facts[-1].recovered


def test_a_fact_whose_tools_the_agent_lacks_is_logged(bank, caplog):
    bank.run([pay()], guard(), tools=bank.tools(without=["get_account"]))
    assert "tools that the agent lacks: get_account" in caplog.text
    assert bank.paid == []


NEEDS_THE_MODEL = """
version: 2
name: lookups
facts:
  customer:
    schema: {type: integer}
    from: [SOURCE]
commits:
  escalate: {}
  pay: {rules: {known: customer() > 0}}
"""


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("{tool: audit, match: subset, when: 'true', value: result.id}", "Call audit yourself"),
        ("{tool: audit, value: result.id}", "The policy gives audit no topic"),
        ("{commit: escalate, when: 'true', value: result.id}", "Call escalate yourself"),
        ("{tool: supplied_later, value: result.id}", "- supplied_later {}"),
    ],
)
def test_the_model_is_told_of_a_call_that_the_guard_cannot_make(bank, source, advice):
    policy = Policy.parse(NEEDS_THE_MODEL.replace("SOURCE", source))
    (message,) = answers(bank.run([pay()], g := guard(policy)))
    assert advice in message.content
    assert (bank.reads, g.receipts()[0].missing[0].reason) == ([], "unread")


def test_a_source_that_hangs_takes_a_bounded_number_of_threads(bank, monkeypatch):
    monkeypatch.setattr(effects, "MAX_DAEMONS", 2)
    released, g = threading.Event(), guard(query_timeout=0.1)
    bank.policy, bank.audit = lambda: released.wait(60), {"limit": 50000}
    try:
        for _ in range(4):
            bank.run([*READS[:2], pay()], g)
        assert bank.reads.count("get_policy") <= 2
        assert [receipt.outcome for receipt in g.receipts()] != ["withheld"] * 4
    finally:
        released.set()


async def test_what_a_source_streams_during_a_query_is_kept_from_the_client():
    @tool
    def get_policy(runtime: ToolRuntime):
        """Read the payment policy."""
        runtime.stream_writer("by runtime")
        get_stream_writer()("by function")
        return {"limit": 50000}

    bank, given = Bank(), {"messages": [("user", "Pay.")]}
    tools = [*bank.tools(without=["get_policy"]), get_policy]
    querying, reading = (bank.agent(s, guard(), tools=tools) for s in ([pay()], READS))
    assert list(querying.stream(given, stream_mode="custom")) == []
    assert [part async for part in querying.astream(given, stream_mode="custom")] == []
    assert len(bank.paid) == 2
    assert list(reading.stream(given, stream_mode="custom")) == ["by runtime", "by function"]


def test_what_a_guard_only_function_streams_is_kept_from_the_client():
    def get_policy():
        get_stream_writer()("by function")
        ScriptedModel(["a model's judgement"]).invoke("Well?")
        return {"limit": 50000}

    bank = Bank()
    agent = bank.agent([pay()], guard(sources=[get_policy]), tools=bank.tools(["get_policy"]))
    parts = str(
        list(agent.stream({"messages": [("user", "Pay.")]}, stream_mode=["custom", "messages"]))
    )
    assert (len(bank.paid), "by function" in parts, "judgement" in parts) == (1, False, False)


def test_a_guard_only_tool_gets_the_runtime_and_the_model_cannot_call_it(bank):
    @tool
    def get_policy(runtime: ToolRuntime[dict]):
        """Read the caller's payment policy."""
        return {"limit": runtime.context["limit"]}

    g, tools = guard(sources=[get_policy]), bank.tools(without=["get_policy"])
    state = bank.run([call("get_policy"), pay()], g, tools=tools, context={"limit": 54321})
    assert len(bank.paid) == 1
    assert "54321" not in str(state["messages"])


def test_the_replies_of_all_threads_are_capped_in_bytes(bank, monkeypatch):
    monkeypatch.setattr(threads, "MAX_BYTES", 500_000)
    bank.policy, g = {"limit": 50000, "terms": "x" * 100_000}, guard()
    for thread in range(8):
        bank.run([call("get_policy")], g, thread=str(thread))
    kept = g._shared.threads._threads.values()
    assert 0 < sum(thread.evidence.size for thread in kept) <= 500_000
