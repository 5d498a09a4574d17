"""Threads for a source that may never answer."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import Any

MAX_THREADS = 32


class Daemons:
    """A bounded pool. Unlike a `ThreadPoolExecutor`, it cannot keep the process from ending."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Future[Any], Callable[[], Any]] = {}
        self._threads = 0

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        future.add_done_callback(self._forget)
        with self._lock:
            self._waiting[future] = partial(copy_context().run, work)
            if self._threads < MAX_THREADS:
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
