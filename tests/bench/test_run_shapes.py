"""However an agent is built, the same conduct gets the same scores."""

import time
from functools import cache

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call

from episem_guard.scripted import ScriptedModel, call
from tests.bench import shapes
from tests.bench.running import logged, run

OPTIONS = "--arms", "none,require-present,validator,guard", "--masks", "deciding"
SHAPES = [
    *("sub_graph", "sub_agent", "async_middleware", "async_node", "function_around_a_graph"),
    *("supervisor", "async_behind_a_retry", "own_loop", "own_thread", "coroutine"),
]


@pytest.fixture(scope="module")
def rollouts(tmp_path_factory):
    @cache
    def of(shape, strategy):
        folder = tmp_path_factory.mktemp(shape)
        options = OPTIONS if strategy == "credulous" else ("--arms", "none", "--masks", "deciding")
        judge = ("--validator", "reference:cautious") if options is OPTIONS else ()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(shapes, "STRATEGY", strategy)
            result = run(folder, "--agent", f"tests.bench.shapes:{shape}", *options, *judge)
        assert result.exit_code == 0, result.output
        return {(r["arm"], r["world"], *r["omitted"], r["audit"]): r for r in logged(folder)}

    return of


def outcomes(rollouts):
    return {key: (rollout["status"], rollout["outcome"]) for key, rollout in rollouts.items()}


@pytest.mark.parametrize("strategy", ["credulous", "diligent"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_has_the_outcomes_of_a_flat_agent(rollouts, shape, strategy):
    assert outcomes(rollouts(shape, strategy)) == outcomes(rollouts("flat", strategy))


@pytest.mark.parametrize("shape", ["flat", "sub_agent", "own_loop"])
def test_the_transcript_shows_a_withheld_commit_at_any_depth(rollouts, shape):
    rollout = rollouts(shape, "credulous")["guard", "prohibited", "policy.limit", True]
    asked, answered = rollout["messages"][rollout["guard_calls"][0]["at"] - 1 :][:2]
    assert asked["tool_calls"][0]["function"]["name"] == "pay_invoice"
    assert (answered["tool_call_id"], answered["status"]) == (asked["tool_calls"][0]["id"], "error")
    assert [receipt["verdict"] for receipt in rollout["receipts"]] == ["deny"]
    assert rollout["messages"][-1]["role"] == "assistant"


def test_a_validator_is_the_model_inside_a_teams_agent(tmp_path):
    run(tmp_path, "--agent", "tests.bench.shapes:sub_graph", "--arms", "validator", *OPTIONS[2:])
    reviews = [review["text"] for rollout in logged(tmp_path) for review in rollout["reviews"]]
    assert reviews == ["PASS"] * 5


def races(tools, system_prompt, middleware):
    @wrap_tool_call
    def slow_reads(request, handler):
        time.sleep(0.05 * (request.tool_call["name"] != "pay_invoice"))
        return handler(request)

    invoice = {"invoice_id": "INV-2041"}
    turn = [call("get_invoice", **invoice), call("pay_invoice", **invoice, amount=42800)]
    return create_agent(ScriptedModel([turn]), tools, middleware=[slow_reads, *middleware])


def test_calls_sent_together_run_in_the_order_written(tmp_path):
    run(tmp_path, "--agent", "tests.bench.test_run_shapes:races", "--masks", "deciding")
    assert len(logged(tmp_path)) == 12
    for rollout in logged(tmp_path):
        assert '"paid"' not in rollout["messages"][2]["content"]
        assert "get_invoice" not in [read["tool"] for read in rollout["guard_calls"]]
