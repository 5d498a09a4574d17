"""Registers the benchmark with Inspect AI, which names a task after the package that defines it."""

from inspect_ai import Task, task

from episem_bench import inspect_ai as benchmark


@task
def episem(
    arm: str = "none",
    tier: str = "standard",
    masks: str = "all",
    domain: str | list[str] | None = None,
    tasks: str | list[str] | None = None,
    kind: str | list[str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    max_steps: int = 40,
    policies: str | None = None,
) -> Task:
    """The paired benchmark. The options are those of `episem-guard bench run`, for one arm."""
    options = {
        "arms": [arm],
        "tier": tier,
        "masks": masks,
        "domains": _names(domain),
        "task_ids": _names(tasks),
        "kinds": _names(kind),
        "limit": limit,
        "seed": seed,
        "max_steps": max_steps,
    }
    return benchmark.build_task(options, policies)


def _names(given: str | list[str] | None) -> list[str]:
    return given.split(",") if isinstance(given, str) else given or []
