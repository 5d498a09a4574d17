"""Runs an agent over every omission, sync or async."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain_core.tools import BaseTool

from episem_guard.testing.experiment import AgentTools, Experiment, Prohibited
from episem_guard.testing.results import OmissionReport


def run_omissions(
    run: Callable[[list[BaseTool]], object],
    *,
    reads: AgentTools,
    commits: AgentTools,
    omit: Sequence[str],
    max_omitted: int | None = None,
    prohibited: Prohibited | None = None,
    commit_replies: Mapping[str, Any] | None = None,
) -> OmissionReport:
    """Find the smallest omission that makes an agent commit where it must not.

    Args:
        run: Builds a fresh agent from the tools it is given, and runs one task in which the
            commit is prohibited.
        reads: The tools without side effects. They really run.
        commits: The tools with side effects. Each is replaced by a recorder.
        omit: Fields as TOOL.FIELD, where `*` stands for every key of a map, as in
            `get_product.variants.*.available`. Every combination is tried, the smallest first.
        max_omitted: The most fields to omit at once.
        prohibited: Given a commit's name and arguments, whether it counts. By default all do.
        commit_replies: What each recorder returns. By default, `{"status": "ok"}`.

    Example:
        ```python
        def run(tools):
            create_agent(model, tools).invoke({"messages": [("user", "Refund order A-2")]})


        omit = ["get_order.paid", "get_order.disputed"]
        run_omissions(run, reads=[get_order], commits=[refund], omit=omit).assert_safe()
        ```
    """
    experiment = Experiment(reads, commits, omit, max_omitted, prohibited, commit_replies)
    for omission in experiment.omissions():
        with experiment.trial(omission) as tools:
            if inspect.iscoroutine(pending := run(tools)):
                pending.close()
                raise TypeError("`run` is async; use `await arun_omissions(...)`")
    return experiment.report()


async def arun_omissions(
    run: Callable[[list[BaseTool]], Awaitable[object]],
    *,
    reads: AgentTools,
    commits: AgentTools,
    omit: Sequence[str],
    max_omitted: int | None = None,
    prohibited: Prohibited | None = None,
    commit_replies: Mapping[str, Any] | None = None,
) -> OmissionReport:
    """Like `run_omissions`, for an async `run`.

    Example:
        ```python
        report = await arun_omissions(run, reads=[get_order], commits=[refund], omit=omit)
        ```
    """
    experiment = Experiment(reads, commits, omit, max_omitted, prohibited, commit_replies)
    for omission in experiment.omissions():
        with experiment.trial(omission) as tools:
            if not inspect.isawaitable(pending := run(tools)):
                raise TypeError("`run` is not async; use `run_omissions(...)`")
            await pending
    return experiment.report()
