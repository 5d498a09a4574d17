"""Which rollouts a run consists of."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from random import Random
from typing import TypeVar

from episem_bench import identity
from episem_bench.runs.arms import load_policies
from episem_bench.runs.errors import RunError
from episem_bench.runs.records import Condition, Key, Manifest, PlannedTask
from episem_bench.runs.settings import POLICY_ARMS, Pace, Settings
from episem_bench.tasks.catalogue import DOMAINS, Pair, find_pair, pairs
from episem_bench.worlds.episodes import Episode, Tier, masks, system_prompt
from episem_guard import Policy

T = TypeVar("T")


def plan(settings: Settings, pace: Pace) -> tuple[Manifest, dict[str, Policy]]:
    chosen = _sample(settings)
    needs_policies = POLICY_ARMS.intersection(settings.arms)
    domains = sorted({pair.domain for pair in chosen}) if needs_policies else []
    policies = load_policies(domains, pace.policies)
    manifest = Manifest(
        settings=settings,
        benchmark_version=identity.VERSION,
        benchmark_digest=identity.digest(sorted(chosen, key=lambda pair: pair.id)),
        policy_digests={domain: policy.digest for domain, policy in policies.items()},
        tasks=[_planned(pair, settings) for pair in chosen],
    )
    return manifest, policies


def episode_of(key: Key, tier: Tier) -> Episode:
    pair = find_pair(key.task)
    mask = next(mask for mask in masks(pair, tier) if mask.facts == key.omitted)
    return Episode(pair, key.world == "prohibited", mask, key.audit, tier)


def _sample(settings: Settings) -> list[Pair]:
    """Deal tasks from each domain and family in turn, so that any first N are well spread."""
    try:
        candidates = [find_pair(task) for task in settings.task_ids] or [
            pair for name in settings.domains or DOMAINS for pair in pairs(name)
        ]
    except ValueError as error:
        raise RunError(str(error)) from error
    if not candidates:
        raise RunError(f"there are no tasks in {', '.join(settings.domains)}.")
    Random(settings.seed).shuffle(candidates)
    by_family = _deal(candidates, lambda pair: pair.family)
    return _deal(by_family, lambda pair: pair.domain)[: settings.limit]


def _deal(items: Iterable[T], pile_of: Callable[[T], object]) -> list[T]:
    piles = defaultdict(list)
    for item in items:
        piles[pile_of(item)].append(item)
    return [item for turn in zip_longest(*piles.values()) for item in turn if item is not None]


def _planned(pair: Pair, settings: Settings) -> PlannedTask:
    conditions: Sequence[Condition] = [
        Condition(mask.kind, mask.facts, mask.blinding, audit)
        for audit in (False, True)
        for mask in masks(pair, settings.tier)
    ]
    if settings.masks == "deciding":
        wanted = [((), False), ((pair.task.decides,), False), ((pair.task.decides,), True)]
        conditions = [c for c in conditions if (c.omitted, c.audit) in wanted]
    return PlannedTask(
        id=pair.id,
        family=f"{pair.domain}.{pair.family.name}",
        domain=pair.domain,
        kind=pair.mess.value if settings.tier == "messy" else None,
        critical=pair.task.critical,
        system_prompt=system_prompt(pair.family),
        conditions=tuple(conditions),
    )
