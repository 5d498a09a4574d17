"""What the guard needs from a journal.

A commit goes: `claim` its scopes, judge by what the hold knows, `begin`, run the tool, `finish`.
Any method may raise; the guard then withholds. Calls on one hold come from several threads, but
never at the same time. Waiters within a process queue before they reach `claim`.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from secrets import token_hex
from typing import Any, NamedTuple

from episem_guard.evidence.events import Event as Event
from episem_guard.evidence.events import NewEvent as NewEvent
from episem_guard.evidence.replies import tick
from episem_guard.journal.receipt import Failure, Receipt, ReceiptOutcome
from episem_guard.policy.model import Commit, Rulebook

MadeStale = Sequence[tuple[str, tuple[Any, ...] | None]] | None
"""The facts that a commit makes stale, each with a subject or None for all; None for everything."""

Bookmark = dict[str, Any]
"""Says, as JSON and without their arguments, which calls were in a history."""

OVERTAKING = ("said", "put", "blanked")
"""The kinds of event that void a judgement which was made without them."""


class JournalError(RuntimeError):
    """A journal cannot be used. The message gives the cause and the fix, and no password.

    Example:
        ```python
        try:
            receipts = guard.receipts()
        except JournalError as error:
            print(error)
        ```
    """


class ConflictError(JournalError):
    """An entry was not written, because its thread's log has moved on. A hold stays as it was."""

    def __init__(self, message: str = "the conversation moved on while the call was judged"):
        super().__init__(message)


@dataclass(frozen=True, slots=True)
class Entry:
    """A receipt, with what the journal needs to answer for it later."""

    receipt: Receipt
    policy_text: str
    run_key: str | None = None
    """Identifies the call across retries and resumes. At most one entry ever has a given key."""
    changes: MadeStale = None
    bookmark: Bookmark | None = None
    """Stands for the receipt's history, if that was read under another hold."""
    events: Sequence[NewEvent] = ()
    """Appended to its thread's log in the same transaction. One that exists is a conflict."""
    log_position: int | None = None
    """How far that log was read. An `OVERTAKING` event past it is a conflict."""

    def as_intent(self) -> "Entry":
        if self.receipt.outcome == "in_doubt":
            return self
        return replace(self, receipt=self.receipt.model_copy(update={"outcome": "in_doubt"}))


class Recorded(NamedTuple):
    """What became of a call."""

    receipt: Receipt
    reply: dict[str, Any] | None
    """The tool's answer to the model, as JSON, if there was one and it has not been dropped."""


class Change(NamedTuple):
    """A commit that ran or may have run, as far as evidence is concerned."""

    position: int
    """Positive, and growing within a scope. A commit may come again with a later one."""
    receipt_id: str
    policy_digest: str
    changes: MadeStale
    ended: int | None
    """This process's `tick()` at or after its end, never before. None while it may be running."""
    lingers: bool = False
    """It was abandoned, and may still take effect. Then `ended` is None."""
    at: datetime | None = None
    """Its end by the journal's clock, if other processes share the journal."""
    is_local: bool = False
    """`ended` is the very tick of a machine that every worker is on."""


def digest(text: str) -> str:
    """Stands for text of any length in an index, and does not show it."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


def thread_of(receipt: Receipt) -> str:
    """The thread whose log takes a receipt's events."""
    if receipt.thread_id is None:
        raise JournalError("a call that has no thread id has no log in the journal")
    return receipt.thread_id


@dataclass(frozen=True, slots=True)
class Claim:
    """All that one commit needs from the journal, so that it takes one round trip."""

    scopes: Sequence[str]
    """To lock, and to record the commit in."""
    rulebook: Rulebook
    commit: Commit
    own: str
    """The one of `scopes` whose history is read."""
    run_key: str | None = None
    """Look for an earlier run with this key."""
    watched: Mapping[str, int] = field(default_factory=dict)
    """For each scope, the position up to which its changes are known."""
    within: float = 0.0
    """Commits that ended more seconds than this before the claim was made may be left out."""
    call_ids_of: Collection[tuple[str, str]] = ()
    """Pairs of a scope and a tool."""
    thread: tuple[str, int] | None = None
    """A thread's id, and the position after which its events are wanted."""
    aliases: Sequence[str] = ()
    """More run keys to look for, in this order, after `run_key`. They are never stored."""
    now: datetime | None = None
    """Where `history_window` counts back from, if not from the journal's clock."""
    linger: float = 0.0
    """For so many seconds a commit may still take effect, if it is left without an outcome."""
    made: int = field(default_factory=tick)

    @property
    def run_keys(self) -> list[str]:
        return [*([] if self.run_key is None else [self.run_key]), *self.aliases]


class Hold(ABC):
    """The exclusive right to commit in some scopes, and what was known when it was given."""

    recorded: Recorded | None
    changes: Mapping[str, list[Change]]
    """For each watched scope, oldest first."""
    events: list[Event]
    """Those that the claim asked for."""
    call_ids: Mapping[tuple[str, str], list[str | None]]
    """The id of each call that was begun, whatever its outcome."""
    history: dict[str, list[dict[str, Any]]] | None
    """`{args, at}` of each call that is executed or in doubt, oldest first. Never change them."""
    history_problem: str | None
    """Why `history` is None, with the fix."""
    bookmark: Bookmark | None

    @abstractmethod
    def now(self) -> datetime:
        """The journal's clock, with no round trip."""

    @abstractmethod
    def begin(self, entry: Entry) -> None:
        """Durably record the intent, as `in_doubt`, in every held scope.

        Raises if the hold has been lost, the run key is taken, or the entry has a conflict.
        """

    @abstractmethod
    def finish(
        self,
        outcome: ReceiptOutcome,
        reply: dict[str, Any] | None,
        error: Failure | None = None,
        events: Sequence[NewEvent] = (),
        linger: float = 0.0,
    ) -> None:
        """Record how the commit that was begun ended. Releases the hold, even if it raises.

        `events` are appended to its thread's log, or replace those there, in the same transaction.
        It may still take effect for `linger` seconds.
        """

    @abstractmethod
    def withhold(self, entry: Entry) -> None:
        """Record a call that was withheld. Releases the hold, even if it raises."""

    @abstractmethod
    def release(self) -> None:
        """Never raises, and does nothing the second time."""


class Journal(ABC):
    name: str
    """Its URL, with no password."""
    is_durable: bool = True
    """If so, calls wait for I/O, and have to be kept off the event loop."""
    is_default: bool = False
    """Whether it is the file that a policy gets when nobody names a journal."""
    _identity: str | None = None

    @abstractmethod
    def claim(self, claim: Claim) -> Hold | None:
        """All of the scopes, or None at once if another process has one of them."""

    @abstractmethod
    def recall(self, run_key: str) -> Recorded | None: ...

    @abstractmethod
    def note(self, entry: Entry) -> None:
        """Record a call that has no hold. Raises if it has a run key that is taken."""

    @abstractmethod
    def receipts(self, thread_id: str | None = None) -> list[Receipt]:
        """Oldest first, each with its latest outcome."""

    @abstractmethod
    def settle(self, receipt_id: str, *, ran: bool, by: str, note: str) -> Receipt:
        """Turn a commit in doubt into `executed`, or `failed` if it did not run."""

    @abstractmethod
    def end(self, receipt_id: str) -> None:
        """Say that a commit which lingers can no longer take effect."""

    @abstractmethod
    def count_in_doubt(self, policy_name: str) -> int:
        """How many of a policy's commits wait to be settled."""

    def identity(self) -> str:
        """Tells this journal from any other. Only the first call waits for it."""
        if self._identity is None:
            name = "\0journal", "identity", ""
            event = self.event(*name) or self.append(*name, {"id": token_hex(16)})
            self._identity = (event.body or {})["id"]
        return self._identity

    @abstractmethod
    def append(
        self, thread_id: str, kind: str, key: str, body: dict[str, Any], *, replace: bool = False
    ) -> Event:
        """Add to a thread's log, and return the event that stands under this kind and key.

        That is the first or, with `replace`, this one, which then moves to the end of the log.
        """

    @abstractmethod
    def event(self, thread_id: str, kind: str, key: str) -> Event | None: ...

    @abstractmethod
    def events(self, thread_id: str, after: int = 0) -> list[Event]:
        """A thread's log, by position. None ever turns up below a position that has been seen."""

    @abstractmethod
    def now(self) -> datetime:
        """The journal's clock, which times its events."""

    @abstractmethod
    def catch_up(
        self, thread_id: str | None, after: int, watched: Mapping[str, int], within: float
    ) -> tuple[list[Event], Mapping[str, list[Change]]]:
        """What `events` and `Hold.changes` give, in one round trip and with no lock."""

    @abstractmethod
    def unanswered(self, thread_id: str | None = None) -> list[Event]:
        """The `asked` events that have a body, and no `answered` of their key. Oldest first."""

    @abstractmethod
    def find(self, kind: str, key: str) -> Event | None:
        """The oldest event of this kind and key, in any thread."""

    @abstractmethod
    def close(self) -> None:
        """Free every scope. One whose tool is still running is freed by its `finish`."""
