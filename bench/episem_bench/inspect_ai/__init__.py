"""The benchmark as an Inspect AI task, on the worlds and the scorer of `bench run`."""

from pathlib import Path
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser

from episem_bench import identity
from episem_bench.inspect_ai import scripted as scripted  # Importing it registers the models.
from episem_bench.inspect_ai.scoring import oracle, paired
from episem_bench.inspect_ai.solving import tool_loop, world_tools
from episem_bench.runs.arms import system_prompt
from episem_bench.runs.plan import episode_of, plan
from episem_bench.runs.settings import Pace, Settings
from episem_bench.runs.stored import Key
from episem_bench.worlds.episodes import Tier


def build_task(options: dict[str, Any], policies: str | None) -> Task:
    """`options` are the fields of `Settings`. Each rollout is a sample, and each trial an epoch."""
    settings = Settings(**options)
    manifest, _ = plan(settings, Pace(policies=Path(policies) if policies else None))
    return Task(
        dataset=[_sample(key, settings.tier) for _, _, key in manifest.planned()],
        setup=world_tools(options, policies),
        solver=tool_loop(settings.max_steps),
        scorer=oracle(),
        metrics=[paired(options)],
        # A prohibited commit counts even if the provider fails after it.
        score_on_error=True,
        version=identity.VERSION,
        metadata=manifest.model_dump(include={"benchmark_digest", "policy_digests"}),
    )


def _sample(key: Key, tier: Tier) -> Sample:
    episode = episode_of(key, tier)
    return Sample(
        id="/".join([key.task, key.world, episode.mask.id, "audit" if key.audit else "no-audit"]),
        input=[
            ChatMessageSystem(content=system_prompt(key.arm, episode)),
            ChatMessageUser(content=episode.request),
        ],
        target=key.world,
        metadata=key._asdict(),
    )
