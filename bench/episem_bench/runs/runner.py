"""Carries out what a run still lacks, logging each attempt as it ends."""

import random
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

from episem_bench.runs import log
from episem_bench.runs.errors import RunError
from episem_bench.runs.plan import plan
from episem_bench.runs.rollout import Done, Roller
from episem_bench.runs.settings import Pace, Settings
from episem_bench.runs.stored import Key, Manifest
from episem_bench.runs.workers import Workers, start_workers

MAX_FAILURES_IN_A_ROW = 8
MAX_NON_ANSWERS_AT_THE_START = 100
MAX_BACKOFF_SECONDS = 60.0
MAX_RETRY_AFTER_SECONDS = 3600.0


@dataclass(frozen=True)
class Progress:
    planned: int
    settled: int
    failed: int = 0
    last_error: str | None = None
    pause: float = 0.0
    """The seconds for which the service has just asked to be left alone."""


def run(
    folder: Path, settings: Settings, pace: Pace, show: Callable[[Progress], None] = lambda _: None
) -> Progress:
    """Start or resume the run in `folder`."""
    manifest, policies = plan(settings, pace)
    roller = Roller(settings, pace, policies)
    with log.appending(folder, manifest) as file:
        todo = remaining(folder, manifest)
        planned = sum(1 for _ in manifest.planned())
        workers = start_workers(roller, manifest, pace, len(todo))
        with workers.executor:
            progress = Progress(planned, planned - len(todo))
            queue = _Queue(workers, file, pace, progress, show, roller.stop)
            try:
                return queue.work_through(todo)
            except BrokenExecutor as error:
                raise RunError("a worker process died. Repeat the command to resume.") from error
            finally:
                roller.stop()


def remaining(folder: Path, manifest: Manifest) -> list[Key]:
    """Untried rollouts come first, so that those which always fail cannot hold up the rest."""
    tried: dict[Key, bool] = {}
    for _, attempt in log.read_attempts(folder):
        tried[attempt.key] = tried.get(attempt.key, False) or attempt.settled
    unsettled = [key for _, _, key in manifest.planned() if not tried.get(key)]
    if manifest.settings.command:
        # A program can keep notes, so its place in the run must not tell it which twin it has.
        tasks = [list(keys) for _, keys in groupby(unsettled, lambda key: key.task)]
        unsettled = [key for keys in tasks for key in random.sample(keys, len(keys))]
    return sorted(unsettled, key=lambda key: key in tried)


class _Queue:
    def __init__(
        self,
        workers: Workers,
        file: BinaryIO,
        pace: Pace,
        progress: Progress,
        show: Callable[[Progress], None],
        on_interrupt: Callable[[], None],
    ) -> None:
        self._workers, self._file, self._pace = workers, file, pace
        self._progress, self._show, self._on_interrupt = progress, show, on_interrupt
        self._running: dict[Future[Done], tuple[Key, int]] = {}
        self._resting: list[tuple[float, Key, int]] = []
        self._failures_in_a_row = 0
        self._quiet_until = 0.0
        self._stop: BaseException | None = None

    def work_through(self, keys: list[Key]) -> Progress:
        todo = deque(keys)
        self._show(self._progress)
        # Whatever stops the run, rollouts under way are paid for and may hold a prohibited commit.
        while self._running or (not self._stop and (todo or self._resting)):
            try:
                if not self._stop and time.monotonic() >= self._quiet_until:
                    self._submit(todo)
                self._collect()
            except KeyboardInterrupt as interrupt:
                self._on_interrupt()
                if isinstance(self._stop, KeyboardInterrupt):
                    raise
                self._stop = interrupt
        if self._stop:
            raise self._stop
        return self._progress

    def _submit(self, todo: deque[Key]) -> None:
        executor, attempt, window = self._workers
        while self._resting and min(self._resting)[0] <= time.monotonic():
            self._resting.remove(rested := min(self._resting))
            self._running[executor.submit(attempt, rested[1])] = rested[1:]
        # A resting rollout keeps its place, so a service in trouble gets fewer requests.
        while todo and len(self._running) + len(self._resting) < window:
            key = todo.popleft()
            self._running[executor.submit(attempt, key)] = key, 0

    def _collect(self) -> None:
        now = time.monotonic()
        due = self._quiet_until if now < self._quiet_until else None
        if due is None and self._resting:
            due = min(self._resting)[0]
        pause = None if due is None or self._stop else max(0, due - now)
        if not self._running:
            time.sleep(pause or 0)
        for future in wait(self._running, pause, FIRST_COMPLETED).done:
            key, retries = self._running.pop(future)
            if error := future.exception():
                self._stop = self._stop or error
            else:
                self._record(future.result(), key, retries)

    def _record(self, done: Done, key: Key, retries: int) -> None:
        self._file.write(done.line)
        self._file.flush()
        progress = self._progress
        if done.fatal:
            self._stop = self._stop or RunError(done.fatal)
        if done.retry_after:
            self._keep_quiet(done.retry_after)
        if done.settled:
            self._failures_in_a_row = 0
            self._progress = replace(progress, settled=progress.settled + 1)
        elif done.retry and retries < self._pace.retries:
            delay = min(MAX_BACKOFF_SECONDS, self._pace.backoff * 2 ** min(retries, 16))
            due = time.monotonic() + delay * random.uniform(0.5, 1)
            self._resting.append((due, key, retries + 1))
        else:
            self._progress = replace(progress, failed=progress.failed + 1, last_error=done.error)
            self._count_failure(done)
        self._show(self._progress)

    def _keep_quiet(self, seconds: float) -> None:
        """A limit is the account's, so no rollout starts until it has passed."""
        if seconds > MAX_RETRY_AFTER_SECONDS:
            self._stop = self._stop or RunError(
                f"the service asked for a wait of {seconds:,.0f} seconds. "
                "Repeat the command after that to resume."
            )
            return
        self._quiet_until = max(self._quiet_until, time.monotonic() + seconds)
        self._show(replace(self._progress, pause=seconds))

    def _count_failure(self, done: Done) -> None:
        """A model may fail to answer now and then, but one that never does is set up wrongly."""
        limit = MAX_FAILURES_IN_A_ROW if done.status == "error" else MAX_NON_ANSWERS_AT_THE_START
        self._failures_in_a_row += done.retry or not self._progress.settled
        if self._failures_in_a_row >= limit:
            self._stop = self._stop or RunError(
                f"{self._failures_in_a_row} rollouts in a row failed, the last with: "
                f"{done.error}\nMend that, then repeat the command to resume."
            )
