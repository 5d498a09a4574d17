"""Logic written once, as a generator of effects, and run either blocking or on an event loop."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import Context, copy_context
from functools import cache, partial
from typing import Any, NamedTuple, TypeVar

from episem_guard.data.blocking import off_any_loop

T = TypeVar("T")
_JOURNAL_THREADS = 16
MAX_DAEMONS = 32
# The loop keeps only weak references to its tasks.
_winding_up: set[asyncio.Task[Any]] = set()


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


def in_a_thread(work: Callable[[], Any]) -> Effect:
    """Blocking work. If its caller is cancelled after it has begun, it goes on alone."""
    return Effect(work, partial(asyncio.to_thread, work))


def on_a_loop(work: Callable[[], Awaitable[Any]]) -> Effect:
    """Async work. For a blocking caller it gets a loop and a thread of its own."""

    async def awaited() -> Any:
        return await work()

    return Effect(lambda: off_any_loop(lambda: asyncio.run(awaited())), work)


def to_its_end(work: Callable[[], Any]) -> Effect:
    """Brief blocking work that a cancelled caller still waits for, so that it knows the state."""

    def off_the_loop() -> Awaitable[Any]:
        return until_it_ends(asyncio.wrap_future(_journal_threads(os.getpid()).submit(work)))

    return Effect(work, off_the_loop)


async def until_it_ends(work: Awaitable[T]) -> T:
    """Wait for work that cannot be stopped, even if the caller is cancelled meanwhile."""
    running = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running])
        raise


@cache
def _journal_threads(process: int) -> ThreadPoolExecutor:
    # Not the loop's own pool, which slow tools can fill. Threads do not survive a fork.
    return ThreadPoolExecutor(_JOURNAL_THREADS, thread_name_prefix="episem-journal")


def cancelled_once(steps: Steps[Any]) -> Effect:
    """Steps that get to clean up. anyio, and so Starlette, cancels again at every `await`."""

    async def in_a_task() -> Any:
        task = asyncio.create_task(run_async(steps))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            _winding_up.add(task)
            task.add_done_callback(_winding_up.discard)
            # A loop that is shutting down has cancelled it already.
            if not task.cancelling():
                task.cancel()
            await asyncio.wait([task])
            raise

    return Effect(partial(run_blocking, steps), in_a_task)


def within(context: Context, steps: Steps[Any]) -> Effect:
    """Steps that run in a copy of the context, and so leave no variable behind."""
    return Effect(
        lambda: context.copy().run(run_blocking, steps),
        lambda: asyncio.create_task(run_async(steps), context=context.copy()),
    )


class Daemons:
    """A bounded pool for work that may never end. It cannot keep the process from ending."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Future[Any], Callable[[], Any]] = {}
        self._threads = 0

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        future.add_done_callback(self._forget)
        with self._lock:
            self._waiting[future] = partial(copy_context().run, work)
            if self._threads < MAX_DAEMONS:
                threading.Thread(target=self._serve, name="episem-query", daemon=True).start()
                self._threads += 1
        return future

    def _forget(self, future: Future[Any]) -> None:
        with self._lock:
            self._waiting.pop(future, None)

    def _serve(self) -> None:
        while True:
            with self._lock:
                future = next(iter(self._waiting), None)
                if future is None:
                    self._threads -= 1
                    return
                work = self._waiting.pop(future)
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)
