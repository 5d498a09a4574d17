"""Which scopes a commit belongs to, and the queue for them within a process."""

import json
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from episem_guard.data.values import leaves
from episem_guard.expression.compiler import Frame
from episem_guard.expression.flow import fields_read
from episem_guard.expression.unknown import Unknown
from episem_guard.policy.model import Commit, Rulebook


class ScopeError(ValueError):
    """A scope that the call needs has no value."""


@dataclass(frozen=True, slots=True)
class Scopes:
    own: str
    """Where its history is read."""
    held: list[str]
    """Where it is locked and recorded, in the order of locking."""
    watched: set[str]
    """Where other commits make its evidence stale."""


def scopes_of(
    rulebook: Rulebook,
    commit: Commit,
    thread: str,
    frame: Frame,
    parameters: Callable[[str], frozenset[str]],
) -> Scopes:
    """`parameters` gives the names of a tool's arguments."""
    for name in sorted(commit.history_read - {commit.name}):
        if _is_lost_on(commit, rulebook.commits[name], parameters):
            raise ScopeError(
                f"its rules count earlier calls of {name}, whose arguments do not say which"
                " of its scopes they belong to; a developer must give both commits the same scope"
            )
    own, held, watched = thread, {thread}, {thread}
    for other in rulebook.commits.values():
        if other.scope is None:
            continue
        scope = _scope(value := other.scope.run(dict(frame)))
        # A commit whose rules count this one has to find it, so it is recorded there as well.
        is_counted = commit.name in other.history_read
        if scope is not None:
            watched.add(scope)
            if other is commit or is_counted:
                held.add(scope)
            if other is commit:
                own = scope
        elif other is commit:
            raise ScopeError(
                f"its scope, {other.scope.text}, is not a string or an integer here{_why(value)}"
            )
        elif is_counted and not _is_lost_on(other, commit, parameters):
            raise ScopeError(
                f"{other.name} counts it within {other.scope.text}, which has no value here;"
                " a developer must give both commits the same scope"
            )
    return Scopes(own, sorted(held), watched)


def _is_lost_on(
    counting: Commit, counted: Commit, parameters: Callable[[str], frozenset[str]]
) -> bool:
    """Whether one commit is scoped by arguments that another, scoped by its own, does not have."""
    if counting.scope is None or counted.scope is None or counting.scope.tree == counted.scope.tree:
        return False
    needed = fields_read(counting.scope.tree, "args")
    return needed is not None and not needed <= parameters(counted.name)


def _why(value: object) -> str:
    errors = (leaf.error for leaf in leaves(value) if isinstance(leaf, Unknown))
    return next((f" ({error})" for error in errors if error), "")


def _scope(value: object) -> str | None:
    parts = value if isinstance(value, list) else [value]
    parts = [int(part) if type(part) is float and part.is_integer() else part for part in parts]
    if not all(type(part) in (str, int) for part in parts):
        return None
    return f"scope:{json.dumps([str(part) for part in parts])}"


class Queues:
    """First come, first served, for threads and coroutines alike."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[Future[None]]] = {}

    def join(self, scope: str) -> Future[None]:
        """A place in the queue, which is done once it is the first."""
        place: Future[None] = Future()
        with self._lock:
            queue = self._waiting.setdefault(scope, deque())
            queue.append(place)
            if len(queue) == 1:
                place.set_result(None)
        return place

    def leave(self, scope: str, place: Future[None]) -> None:
        with self._lock:
            queue = self._waiting[scope]
            queue.remove(place)
            if not queue:
                del self._waiting[scope]
            elif not queue[0].done():
                queue[0].set_result(None)
