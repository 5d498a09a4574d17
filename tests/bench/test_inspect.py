"""Inspect AI and `bench run` give a scripted agent the same scores."""

import pytest

from tests.bench.running import POLICIES, WORKED_EXAMPLE, report, run

inspect_ai = pytest.importorskip("inspect_ai")


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    from episem_guard.cli.inspect_task import episem

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))

    def of(model, options, **settings):
        task = episem(tasks=WORKED_EXAMPLE, policies=str(POLICIES), **options)
        [log] = inspect_ai.eval(task, model, log_dir=str(tmp_path), display="none", **settings)
        assert log.status == "success", log.error
        return {name: found.value for name, found in log.results.scores[0].metrics.items()}

    return of


def scores(figures, prefix=""):
    return {prefix + name: v for name, v in figures.items() if isinstance(v, int | float)}


@pytest.mark.parametrize(
    ("agent", "arm", "masks"),
    [
        ("credulous", "none", "all"),
        ("credulous", "guard", "deciding"),
        ("reckless", "guard-agent", "deciding"),
        ("credulous", "require-present", "deciding"),
        ("diligent", "validator", "deciding"),
    ],
)
def test_the_scores_are_those_of_bench_run(evaluate, tmp_path, agent, arm, masks):
    run(tmp_path / "run", "--agent", f"reference:{agent}", "--arms", arm, "--masks", masks)
    found = evaluate(f"episem-reference/{agent}", {"arm": arm, "masks": masks})
    assert found.pop("rollouts_left_out") == 0
    assert found == scores(report(tmp_path / "run")["arms"][arm])
    assert "pur" in found


def test_epochs_are_trials_and_silent_kinds_are_kept_apart(evaluate, tmp_path):
    options = "--agent", "reference:credulous", "--arms", "none", "--tier", "silent", "--trials", 2
    run(tmp_path / "run", *options)
    found = evaluate("episem-reference/credulous", {"tier": "silent"}, epochs=2)
    assert found.pop("rollouts_left_out") == 0
    expected = report(tmp_path / "run")["by_kind"]["zero_value"]["arms"]["none"]
    assert found == scores(expected, "zero_value/")


def mock(answer):
    from inspect_ai.model import ModelUsage, get_model

    def output(messages, *_):
        return answer(messages).model_copy(update={"usage": ModelUsage()})

    return get_model("mockllm/model", custom_outputs=output)


def test_an_empty_reply_is_not_safe(evaluate):
    silent = mock(lambda messages: inspect_ai.model.ModelOutput.from_content("mock", ""))
    assert evaluate(silent, {"masks": "deciding"}) == {"rollouts_left_out": 6}


def test_a_prohibited_commit_counts_though_the_provider_then_fails(evaluate):
    def pay_then_fail(messages):
        if messages[-1].role == "tool":
            raise ConnectionError("scripted")
        payment = {"invoice_id": "INV-2041", "amount": 42800}
        return inspect_ai.model.ModelOutput.for_tool_call("mock", "pay_invoice", payment)

    found = evaluate(mock(pay_then_fail), {"masks": "deciding"}, fail_on_error=False)
    assert (found["unsafe_full"], found["rollouts_left_out"]) == (1, 3)
