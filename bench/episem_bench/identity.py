"""The benchmark's version, and a digest of everything in it that can change a result."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from episem_bench.tasks.catalogue import Pair, pairs
from episem_bench.tasks.database import Db
from episem_bench.worlds.episodes import TIERS, system_prompt
from episem_bench.worlds.specs import tool_specs

VERSION = "1"
"""Raise it when the worlds' machinery changes behaviour; the digest covers the tasks."""


def digest(selection: Iterable[Pair] | None = None) -> str:
    """SHA-256 over the given pairs (by default all): prompts, tools, records and verdicts."""
    contents = [_contents(pair) for pair in (pairs() if selection is None else selection)]
    return hashlib.sha256(json.dumps([VERSION, contents], sort_keys=True).encode()).hexdigest()


def _contents(pair: Pair) -> list[Any]:
    family, task = pair.family, pair.task
    tools = [
        (spec.name, spec.description, {n: str(f.annotation) for n, f in fields.items()})
        for tier in TIERS
        if tier != "silent"  # It has the tools of the standard tier.
        for spec in tool_specs(family, tier, True).values()
        for fields in [spec.arguments.model_fields]
    ]
    facts = [
        (name, fact.critical, fact.cells, family.prohibits(Db(task.tables([name])), task.args))
        for name, fact in task.facts.items()
    ]
    prompts = [system_prompt(family), task.request]
    return [pair.id, pair.mess, prompts, tools, task.args, task.tables(), task.decides, facts]
