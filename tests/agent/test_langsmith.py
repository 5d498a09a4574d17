"""The guard's hooks under the LangSmith wrapper that `create_agent` puts around them."""

import asyncio
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
from langchain_core.tracers import LangChainTracer
from langsmith import Client, tracing_context, utils

from episem_guard.scripted import call
from tests.agent.bank import READS, Bank, answers, guard, pay


def traced(bank, agent):
    """Each run that the real tracer sends, by its id."""
    runs = defaultdict(dict)

    def keep(**sent):
        runs[sent.get("id") or sent["run_id"]] |= {k: v for k, v in sent.items() if v is not None}

    client = Mock(spec=Client, otel_exporter=None, create_run=keep, update_run=keep)
    agent = agent.with_config(callbacks=[LangChainTracer(client=client)])
    with tracing_context(client=client):
        bank.invoke(agent)
    return runs


def named(runs, name):
    (run,) = (run for run in runs.values() if run["name"] == name)
    return run


def test_the_async_hooks_wait_for_no_thread():
    def jobs(*middleware):
        bank, pool = Bank(), Mock(spec=ThreadPoolExecutor, wraps=ThreadPoolExecutor())

        async def run():
            asyncio.get_running_loop().set_default_executor(pool)
            await bank.agent(READS, *middleware).ainvoke({"messages": [("user", "Look.")]})

        asyncio.run(run())
        assert len(bank.reads) == len(READS)
        return pool.submit.call_count

    assert jobs(guard()) == jobs() > 0


@pytest.mark.parametrize("variable", ["LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"])
def test_with_langsmith_on_a_tools_run_is_inside_the_hooks(bank, monkeypatch, variable):
    with monkeypatch.context() as environment:
        environment.setenv(variable, "true")
        agent = bank.agent([call("get_policy")], guard())
    runs = traced(bank, agent)
    hook = runs[named(runs, "get_policy")["parent_run_id"]]
    assert hook["name"].endswith("wrap_tool_call")
    assert "50000" in hook["outputs"]["content"]


def test_a_tracer_for_one_run_gets_the_model_and_the_tools(bank):
    runs = traced(bank, bank.agent([*READS, pay()], guard()))
    assert named(runs, "pay")["outputs"]["output"].content == "paid"
    assert sum(run["run_type"] == "llm" for run in runs.values()) == len(READS) + 2
    assert all("end_time" in run and "error" not in run for run in runs.values())
    assert len(answers(named(runs, "LangGraph")["outputs"])) == len(bank.paid) == 1


def test_building_an_agent_does_not_settle_whether_langsmith_is_on(monkeypatch):
    utils.get_env_var.cache_clear()
    Bank().agent(READS, guard())
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    try:
        assert utils.tracing_is_enabled()
    finally:
        utils.get_env_var.cache_clear()
