"""What the guard needs from a journal.

A commit goes: `try_hold` its scopes, read the hold, `begin`, run the tool, `finish`, `release`.
Any method may raise; the guard then withholds. Calls on one hold come from several threads, but
never at the same time. Waiters within a process queue before they reach `try_hold`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from episem_guard.journal.receipt import Outcome, Receipt


class JournalError(RuntimeError):
    """A journal cannot be used. The message gives the cause and the fix, and no password."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A receipt, with what the journal needs to answer for it later."""

    receipt: Receipt
    policy_text: str
    run_key: str | None = None
    """Identifies the call across retries and resumes. At most one entry ever has a given key."""
    changes: Sequence[tuple[str, tuple[Any, ...] | None]] | None = None
    """The facts that it makes stale, each with a subject or None for all; None for everything."""


class Recorded(NamedTuple):
    """What became of a call."""

    receipt: Receipt
    reply: dict[str, Any] | None
    """The tool's answer to the model, as JSON, if there was one."""


class Ran(NamedTuple):
    """A commit that ran or may have run."""

    tool: str
    args: dict[str, Any]
    at: datetime


class Change(NamedTuple):
    """A commit that ran or may have run, as far as evidence is concerned."""

    position: int
    """Positive, and growing within a scope."""
    receipt_id: str
    policy_digest: str
    changes: Sequence[tuple[str, tuple[Any, ...] | None]] | None
    ended: int | None
    """This process's `tick()` at or after its end, never before. None while it may be running."""


class Hold(ABC):
    """The exclusive right to commit in some scopes."""

    @abstractmethod
    def history(
        self, scope: str, tools: Collection[str], since: datetime | None = None
    ) -> list[Ran]:
        """The calls of these tools in a held scope that are executed or in doubt, oldest first."""

    @abstractmethod
    def call_ids(self, scope: str, tool: str) -> list[str | None]:
        """The id of each call of a tool that was begun in a held scope, whatever its outcome."""

    @abstractmethod
    def changes(self, scope: str, after: int, within: float) -> list[Change]:
        """What is executed or in doubt in any scope past a position, oldest first.

        Commits that ended more than `within` seconds ago may be left out.
        """

    @abstractmethod
    def begin(self, entry: Entry) -> None:
        """Durably record the intent, as `in_doubt`, in every held scope.

        Raises if the hold has been lost, or the run key is taken.
        """

    @abstractmethod
    def finish(self, outcome: Outcome, reply: dict[str, Any] | None) -> None:
        """Record how the commit that was begun ended."""

    @abstractmethod
    def release(self) -> None:
        """Never raises."""


class Journal(ABC):
    is_durable: bool = True
    """If so, calls wait for I/O, and have to be kept off the event loop."""

    @abstractmethod
    def try_hold(self, scopes: Sequence[str]) -> Hold | None:
        """All of the scopes, or None at once if another process has one of them."""

    @abstractmethod
    def recall(self, run_key: str) -> Recorded | None: ...

    @abstractmethod
    def note(self, entry: Entry) -> None:
        """Record a call that was withheld. Raises if it has a run key that is taken."""

    @abstractmethod
    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        """Oldest first, each with its latest outcome."""

    @abstractmethod
    def settle(self, receipt_id: str, *, ran: bool, by: str, note: str) -> Receipt:
        """Turn a commit in doubt into `executed`, or `failed` if it did not run."""

    @abstractmethod
    def close(self) -> None: ...
