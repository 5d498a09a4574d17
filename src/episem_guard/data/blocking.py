"""Blocking work for a caller that may be on an event loop."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


def off_any_loop(work: Callable[[], T]) -> T:
    """Waits for work that may not run on a loop's thread. LangGraph Server refuses I/O there."""
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(copy_context().run, work)
    return done.result()
