"""Logic written once, as a generator of effects, and run either blocking or on an event loop."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
_BLOCKING_THREADS = 16


class Effect(NamedTuple):
    """Something that waits, in both of its forms."""

    run: Callable[[], Any]
    arun: Callable[[], Awaitable[Any]]


Steps = Generator[Effect, Any, T]


def run_blocking(steps: Steps[T]) -> T:
    resume: Callable[[Any], Effect] = steps.send
    outcome = None
    while True:
        try:
            effect = resume(outcome)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        try:
            resume, outcome = steps.send, effect.run()
        except BaseException as error:
            resume, outcome = steps.throw, error


async def run_async(steps: Steps[T]) -> T:
    resume: Callable[[Any], Effect] = steps.send
    outcome = None
    while True:
        try:
            effect = resume(outcome)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        try:
            resume, outcome = steps.send, await effect.arun()
        except GeneratorExit:
            raise
        except BaseException as error:
            resume, outcome = steps.throw, error


def sleep(seconds: float) -> Effect:
    return Effect(partial(time.sleep, seconds), partial(asyncio.sleep, seconds))


def wait_for(future: Future[None], seconds: float) -> Effect:
    """Ends when the future is done or the time is up."""
    return Effect(
        lambda: wait([future], seconds),
        lambda: asyncio.wait([asyncio.wrap_future(future)], timeout=seconds),
    )


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # Not the loop's own pool, which slow tools can fill. Threads do not survive a fork.
    return ThreadPoolExecutor(_BLOCKING_THREADS, thread_name_prefix="episem-journal")


def off_the_loop(work: Callable[[], Any]) -> Effect:
    """Blocking work. A cancelled caller still waits for it, so that no lock is left behind."""

    async def in_a_thread() -> Any:
        running = asyncio.wrap_future(_pool(os.getpid()).submit(work))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.wait([running])
            raise

    return Effect(work, in_a_thread)


def abandonable(steps: Steps[Any]) -> Effect:
    """Blocking steps that may never end. In the loop's own pool they would starve other tools."""

    def work(outcome: Future[Any]) -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(run_blocking(steps))
            except BaseException as error:
                outcome.set_exception(error)

    def in_a_daemon() -> Awaitable[Any]:
        outcome: Future[Any] = Future()
        threading.Thread(target=copy_context().run, args=(work, outcome), daemon=True).start()
        return asyncio.wrap_future(outcome)

    return Effect(partial(run_blocking, steps), in_a_daemon)


def together(jobs: Sequence[Steps[None]], seconds: float) -> Effect:
    """Run jobs concurrently, and stop waiting for them after a time."""

    def in_threads() -> None:
        deadline = time.monotonic() + seconds
        # Daemons, so that a tool that never returns cannot keep the process alive.
        threads = [
            threading.Thread(target=copy_context().run, args=(run_blocking, job), daemon=True)
            for job in jobs
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    async def in_tasks() -> None:
        tasks = [asyncio.create_task(run_async(job)) for job in jobs]
        try:
            await asyncio.wait(tasks, timeout=seconds)
        finally:
            for task in tasks:
                task.cancel()

    return Effect(in_threads, in_tasks)
