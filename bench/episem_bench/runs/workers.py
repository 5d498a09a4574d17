"""Where rollouts run: threads for agents that wait on a service, processes for scripted ones."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from types import ModuleType
from typing import NamedTuple

from episem_bench.runs.arms import load_policies
from episem_bench.runs.errors import RunError
from episem_bench.runs.rollout import Done, Roller
from episem_bench.runs.settings import Pace, Settings
from episem_bench.runs.stored import Key, Manifest

# A process takes seconds to start, which a short run never earns back.
MIN_ROLLOUTS_FOR_PROCESSES = 1000

Digests = tuple[tuple[str, str], ...]


class Workers(NamedTuple):
    executor: Executor
    attempt: Callable[[Key], Done]
    window: int
    """How many rollouts may be under way at once."""


def start_workers(roller: Roller, manifest: Manifest, pace: Pace, rollouts: int) -> Workers:
    settings = manifest.settings
    if not settings.offline:
        return Workers(ThreadPoolExecutor(pace.concurrency), roller.attempt, pace.concurrency)
    processes = min(pace.concurrency, os.cpu_count() or 1)
    if processes == 1 or rollouts < MIN_ROLLOUTS_FOR_PROCESSES:
        return Workers(ThreadPoolExecutor(1), roller.attempt, 1)
    pool = _process_pool(processes)
    return Workers(
        pool,
        partial(_attempt, settings, pace, tuple(manifest.policy_digests.items())),
        4 * processes,
    )


def _process_pool(size: int) -> Executor:
    pool = ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _follow_parent)
    # A spawned process imports the main script, which without a __main__ test would start the run
    # again. Workers need nothing from it, so it is hidden while they start.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        for _ in range(size):
            pool.submit(int)
    finally:
        sys.modules["__main__"] = main
    return pool


def _attempt(settings: Settings, pace: Pace, digests: Digests, key: Key) -> Done:
    return _roller(settings, pace, digests).attempt(key)


@cache
def _roller(settings: Settings, pace: Pace, digests: Digests) -> Roller:
    policies = load_policies(dict(digests), pace.policies)
    if any(policies[domain].digest != digest for domain, digest in digests):
        raise RunError("a policy changed while the run was starting. Restore it to resume.")
    roller = Roller(settings, pace, policies)
    # At its usual pace, the collector takes about a quarter of a scripted rollout's time.
    gc.freeze()
    gc.set_threshold(20_000)
    return roller


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
