"""What a run would cost, worked out without calling the model."""

import json
from collections import Counter
from pathlib import Path
from random import Random
from typing import NamedTuple

from episem_bench.reference.review import INSTRUCTIONS
from episem_bench.runs import log
from episem_bench.runs.plan import episode_of, plan
from episem_bench.runs.rollout import Roller
from episem_bench.runs.runner import remaining
from episem_bench.runs.settings import Pace, Settings
from episem_bench.runs.stored import Key
from episem_bench.worlds.specs import tool_specs

CHARACTERS_A_TOKEN = 4
REHEARSALS = 60


class Cost(NamedTuple):
    tasks: int
    rollouts: int
    remaining: int
    model_calls: int
    input_tokens: int
    output_tokens: int

    def dollars(self, input_price: float, output_price: float) -> float:
        """Prices are for a million tokens."""
        return (self.input_tokens * input_price + self.output_tokens * output_price) / 1e6


def estimate(folder: Path | None, settings: Settings, pace: Pace) -> Cost:
    """Rehearse a sample with the scripted diligent agent, and scale up what it read and wrote."""
    manifest, policies = plan(settings, pace)
    todo = planned = [key for _, _, key in manifest.planned()]
    if folder and log.has_begun(folder):
        log.require_same_run(folder, manifest)
        todo = remaining(folder, manifest)
    sample = Random(settings.seed).sample(todo, min(len(todo), REHEARSALS))
    stand_in = Settings(agent="reference:diligent", tier=settings.tier, arms=settings.arms)
    roller = Roller(stand_in, pace, policies)
    total: Counter[str] = Counter()
    for key in sample:
        total += _rehearse(roller, key, stand_in)
    scale = len(todo) / max(1, len(sample))
    return Cost(
        len(manifest.tasks),
        len(planned),
        len(todo),
        round(total["calls"] * scale),
        round(total["read"] * scale / CHARACTERS_A_TOKEN),
        round(total["written"] * scale / CHARACTERS_A_TOKEN),
    )


def _rehearse(roller: Roller, key: Key, settings: Settings) -> Counter[str]:
    episode = episode_of(key, settings.tier)
    schemas = [spec.schema() for spec in tool_specs(*episode.agent_key).values()]
    context = len(episode.system_prompt) + len(json.dumps(schemas))
    used: Counter[str] = Counter()
    rollout = json.loads(roller.attempt(key).line)
    for review in rollout["reviews"]:
        asked = [INSTRUCTIONS, episode.system_prompt, rollout["messages"][: review["at"]]]
        used.update(calls=1, read=len(json.dumps(asked)), written=len(review["text"]))
    for message in rollout["messages"]:
        size = len(json.dumps(message))
        if message["role"] == "assistant":
            used.update(calls=1, read=context, written=size)
        context += size
    return used
