"""Faults, injected at the abstract methods of `Journal` and `Hold`, and in the tools."""

import threading
from contextlib import ExitStack, contextmanager
from functools import wraps
from unittest.mock import patch

from episem_guard import JournalError
from episem_guard.journal.base import Hold, Journal

OF_JOURNAL = ("away", "blip", "reply lost", "dies before", "dies after", "hangs up")
"""Each strikes at the nth use of the journal in a step, as in `away 2`. `away` lasts."""
OF_SOURCES = ("omits", "fails")
OF_COMMITS = ("declines", "raises before", "raises after", "error after", "hangs up in tool")

_NEVER_FAIL = {"now", "release", "close"}
_RELEASE_ANYWAY = {"finish", "withhold"}


class Fault:
    """What is to go wrong in one step."""

    def __init__(self, text=None):
        kind, _, number = (text or "").rpartition(" ")
        self.kind, self._left = (kind, int(number)) if number.isdigit() else (text, None)
        self.has_struck = self.is_dead = False
        self.hang_up = lambda: None
        self._has_waited = False
        self.meanwhile = None
        """Work that another worker does just after this one has read the thread's log."""
        self._lock = threading.Lock()

    def strikes(self, *kinds):
        """For a tool: whether the fault is one of these."""
        self.has_struck |= self.kind in kinds
        return self.kind in kinds

    def use_journal(self, work):
        with self._lock:
            is_now = self._left == 0
            if self._left is not None:
                self._left -= 1
            self.has_struck |= is_now
        kind = self.kind if is_now or (self.has_struck and self.kind == "away") else None
        self.is_dead |= kind == "dies before"
        if kind == "hangs up":
            self.hang_up()
        if self.is_dead or kind in ("away", "blip"):
            raise JournalError("the journal cannot be reached")
        result = work()
        if not isinstance(result, list):
            # The message is in the log by now, so there is no race left to stage.
            self.meanwhile = None
        # After a pruning, reading the log may take a second use.
        if self.meanwhile and (self._has_waited or all(each.kind != "blanked" for each in result)):
            meanwhile, self.meanwhile = self.meanwhile, None
            meanwhile()
        self._has_waited = True
        self.is_dead |= kind == "dies after"
        if kind in ("dies after", "reply lost"):
            if isinstance(result, Hold):
                result.release()
            raise JournalError("the journal did not answer")
        return result


def _concrete(base):
    for kind in base.__subclasses__():
        yield from _concrete(kind)
        if kind.__module__.startswith("episem_guard."):
            yield kind


@contextmanager
def injected(current):
    """Every journal that has been imported obeys the `Fault` that `current()` returns."""
    inside = threading.local()

    def faulty(name, method):
        @wraps(method)
        def call(self, *args, **options):
            if getattr(inside, "journal", False):
                return method(self, *args, **options)
            inside.journal = True
            try:
                return current().use_journal(lambda: method(self, *args, **options))
            except JournalError:
                if name in _RELEASE_ANYWAY:
                    self.release()
                raise
            finally:
                inside.journal = False

        return call

    with ExitStack() as stack:
        for base in (Journal, Hold):
            for kind in _concrete(base):
                for name in (base.__abstractmethods__ - _NEVER_FAIL) & vars(kind).keys():
                    stack.enter_context(patch.object(kind, name, faulty(name, vars(kind)[name])))
        yield


@contextmanager
def one_memory_journal():
    """Lets several guards share a memory journal. Yields a list; clear it to lose the journal."""
    (kind,) = [each for each in _concrete(Journal) if not each.is_durable]
    start, first = kind.__init__, []

    def share(self, *args, **options):
        if first:
            self.__dict__ = first[0].__dict__
        else:
            start(self, *args, **options)
            first.append(self)

    with patch.object(kind, "__init__", share):
        yield first
