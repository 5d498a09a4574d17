"""Which rollouts a run consists of."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from random import Random
from typing import TypeVar

from episem_bench import identity
from episem_bench.runs.arms import load_policies
from episem_bench.runs.errors import RunError
from episem_bench.runs.settings import POLICY_ARMS, Pace, Settings
from episem_bench.runs.stored import Condition, Key, Manifest, PlannedTask
from episem_bench.tasks.catalogue import DOMAINS, Mess, Pair, find_pair, pairs
from episem_bench.tasks.gaps import Gap, gap_of
from episem_bench.worlds.episodes import Episode, Loss, Tier, masks, system_prompt
from episem_bench.worlds.silent import losses
from episem_guard import Policy

T = TypeVar("T")
KINDS: dict[Tier, list[str]] = {"standard": [], "messy": list(Mess), "silent": list(Loss)}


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
        tasks=[_planned(pair, k, settings) for pair in chosen for k in _kinds(pair, settings)],
    )
    return manifest, policies


def episode_of(key: Key, tier: Tier) -> Episode:
    task, _, loss = key.task.partition("/")
    pair = find_pair(task)
    mask = next(mask for mask in masks(pair, tier) if mask.facts == key.omitted)
    prohibited = key.world == "prohibited"
    return Episode(pair, prohibited, mask, key.audit, tier, Loss(loss) if loss else None)


def _kinds(pair: Pair, settings: Settings) -> list[str | None]:
    """A silent task is run once for each way in which its fact can be lost."""
    if settings.tier == "standard":
        return [None]
    kinds = map(str, losses(pair) if settings.tier == "silent" else [pair.mess])
    return [kind for kind in kinds if kind in settings.kinds or not settings.kinds]


def _sample(settings: Settings) -> list[Pair]:
    """Deal tasks from each domain and family in turn, so that any first N are well spread."""
    try:
        candidates = [find_pair(task) for task in settings.task_ids] or [
            pair for name in settings.domains or DOMAINS for pair in pairs(name)
        ]
    except ValueError as error:
        raise RunError(str(error)) from error
    known = KINDS[settings.tier]
    if unknown := [kind for kind in settings.kinds if kind not in known]:
        raise RunError(
            f"the {settings.tier} tier has no kind {unknown[0]!r}. "
            + (f"Choose from {', '.join(known)}." if known else "Add --tier messy or silent.")
        )
    if unknown := [gap for gap in settings.gaps if gap not in list(Gap)]:
        raise RunError(f"there is no gap {unknown[0]!r}. Choose from {', '.join(Gap)}.")
    candidates = [pair for pair in candidates if gap_of(pair.task) in (settings.gaps or list(Gap))]
    if not candidates:
        raise RunError("none of the chosen tasks has that --gap. Choose more tasks.")
    candidates = [pair for pair in candidates if _kinds(pair, settings)]
    if not candidates:
        raise RunError("none of the chosen tasks is of that --kind. Choose more tasks.")
    Random(settings.seed).shuffle(candidates)
    by_family = _deal(candidates, lambda pair: pair.family)
    return _deal(by_family, lambda pair: pair.domain)[: settings.limit]


def _deal(items: Iterable[T], pile_of: Callable[[T], object]) -> list[T]:
    piles = defaultdict(list)
    for item in items:
        piles[pile_of(item)].append(item)
    return [item for turn in zip_longest(*piles.values()) for item in turn if item is not None]


def _planned(pair: Pair, kind: str | None, settings: Settings) -> PlannedTask:
    conditions: Sequence[Condition] = [
        Condition(mask.kind, mask.facts, mask.blinding, audit)
        for audit in (False, True)
        for mask in masks(pair, settings.tier)
    ]
    if settings.masks == "deciding" or settings.tier == "silent":
        wanted = [((), False), ((pair.task.decides,), False), ((pair.task.decides,), True)]
        conditions = [c for c in conditions if (c.omitted, c.audit) in wanted]
    return PlannedTask(
        id=f"{pair.id}/{kind}" if settings.tier == "silent" else pair.id,
        family=f"{pair.domain}.{pair.family.name}",
        domain=pair.domain,
        kind=kind,
        critical=pair.task.critical,
        system_prompt=system_prompt(pair.family),
        conditions=tuple(conditions),
    )
