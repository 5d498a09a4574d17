"""Keeps connections and locks from crossing a fork, as under `gunicorn --preload`."""

import os
import threading
import weakref


class ForkAware:
    def watch_forks(self) -> None:
        with _lock:
            _watching.add(self)

    def pause(self) -> None:
        """Called before a fork."""

    def resume(self) -> None:
        """Called after it, in the parent."""

    def start_afresh(self) -> None:
        """Called after it, in the child."""


_lock = threading.Lock()
_watching: weakref.WeakSet[ForkAware] = weakref.WeakSet()
_paused: list[ForkAware] = []


def _before() -> None:
    _lock.acquire()
    _paused.extend(_watching)
    for watcher in _paused:
        watcher.pause()


def _after(*, in_child: bool) -> None:
    try:
        for watcher in _paused:
            (watcher.start_afresh if in_child else watcher.resume)()
    finally:
        _paused.clear()
        _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after(in_child=False),
        after_in_child=lambda: _after(in_child=True),
    )
