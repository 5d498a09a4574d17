"""`Policy` and `Ledger`: the guard's decision without any agent framework."""

import threading
from collections.abc import Hashable, Mapping
from datetime import UTC, datetime
from os import PathLike
from typing import Any, Literal

from episem_guard.data.spelling import hint
from episem_guard.data.values import UnreadableError, frozen, plain_arguments
from episem_guard.evidence.context import Context, read_context
from episem_guard.evidence.decision import ARGUMENTS_RULE, refusal, without_caller
from episem_guard.evidence.recording import FinishedCall, Recording, Said
from episem_guard.evidence.records import Decision
from episem_guard.evidence.returned import capture
from episem_guard.policy.compile import load_policy, parse_policy
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.model import Rulebook

_MAX_VIEWS = 8


class Ledger:
    """One conversation: its tool calls, reads and commits alike, and what the user said.

    ```python
    ledger = Ledger()
    ledger.record("get_policy", {}, {"limit": 500})
    ledger.hear("Yes, pay it.")
    ```
    """

    def __init__(self) -> None:
        self._calls: list[FinishedCall | Said] = []
        self._views: dict[Hashable, tuple[Recording, int, Context]] = {}
        self._lock = threading.Lock()

    def record(
        self,
        tool: str,
        args: Mapping[str, Any],
        result: Any,
        *,
        at: datetime | None = None,
        call_id: str | None = None,
        by: Literal["agent", "guard"] = "agent",
    ) -> None:
        """Note a finished call. `result` is what the tool returned, or the exception it raised.

        `at` is when a read began, or a commit ended; by default, now. `by="guard"` says that the
        model was not shown the reply, so it does not count for a fact with `read_by: agent`.
        """
        if by not in ("agent", "guard"):
            raise ValueError('by must be "agent" or "guard"')
        returned = capture(result, call_id=call_id)
        finished = FinishedCall(
            tool,
            plain_arguments(dict(args)),
            returned,
            aware(at, "at"),
            call_id,
            by == "guard",
            at is None,
        )
        with self._lock:
            self._calls.append(finished)

    def hear(self, text: str, *, at: datetime | None = None) -> None:
        """Note a message from the user, for facts with a `user` source."""
        if not isinstance(text, str):
            raise TypeError("give the text of the user's message, as a string")
        said = Said(str(text), aware(at, "at"))
        with self._lock:
            self._calls.append(said)

    def _latest(self, tool: str, args: dict[str, Any]) -> FinishedCall | None:
        calls = (call for call in reversed(self._calls) if isinstance(call, FinishedCall))
        return next((c for c in calls if c.tool == tool and frozen(c.args) == frozen(args)), None)

    def _view(self, rulebook: Rulebook, context: Context) -> Recording:
        key = rulebook, context.key
        view = self._views.get(key)
        if view is not None and view[1] == len(self._calls):
            return view[0]
        recording, seen = view[:2] if view else (Recording(rulebook, context.data), 0)
        for call in self._calls[seen:]:
            recording.observe(call)
        if len(self._views) >= _MAX_VIEWS:
            self._views.clear()
        self._views[key] = recording, len(self._calls), context
        return recording


class Policy:
    """A checked and compiled policy file. It is immutable, and safe to share between threads.

    Example:
        ```python
        policy = Policy.load("payments.yaml")
        guard = Guard(policy, tools=[get_policy, audit, pay])
        ```
    """

    def __init__(self, rulebook: Rulebook) -> None:
        if not isinstance(rulebook, Rulebook):
            raise TypeError("make a Policy with Policy.load(path) or Policy.parse(text)")
        self._rulebook = rulebook

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Policy":
        """Read a YAML or JSON file. Raises `PolicyError` with the file, line and cause."""
        return cls(load_policy(path))

    @classmethod
    def parse(cls, text: str) -> "Policy":
        """Like `load`, for a policy that is already in memory."""
        return cls(parse_policy(text, "<policy>"))

    @property
    def name(self) -> str:
        """The policy's `name`, as on its receipts."""
        return self._rulebook.name

    @property
    def digest(self) -> str:
        """SHA-256 of the content, without comments and layout."""
        return self._rulebook.digest

    def decide(
        self,
        tool: str,
        args: Mapping[str, Any],
        ledger: Ledger,
        *,
        now: datetime | None = None,
        context: Any = None,
    ) -> Decision:
        """Judge a commit or a guarded read on what `ledger` holds. Nothing is queried or recorded.

        ```python
        decision = Policy.load("payments.yaml").decide("pay", {"amount": 120}, ledger)
        print(decision.verdict, [fact.name for fact in decision.missing])
        ```
        """
        rulebook = self._rulebook
        if tool not in rulebook.commits and tool not in rulebook.reads:
            advice = hint(tool, [*rulebook.commits, *rulebook.reads])
            cause = f"'{tool}' is not among the commits or the guarded reads.{advice}"
            raise PolicyError(cause, rulebook.document.file)
        try:
            arguments = plain_arguments(dict(args))
        except UnreadableError as error:
            return refusal(ARGUMENTS_RULE, "deny", f"the arguments cannot be read: {error}")
        with ledger._lock:
            recording = ledger._view(rulebook, runtime := read_context(context))
            guarded = recording.rules_for(tool, arguments, now := aware(now, "now"))
            if guarded is None:
                return Decision(verdict="allow", rules=[], facts=[], missing=[])
            if nobody := without_caller(rulebook, runtime.data):
                return nobody
            own = ledger._latest(tool, arguments) if guarded.reads_result else None
            return recording.judge(guarded, arguments, now, own).decision

    def __repr__(self) -> str:
        return f"<Policy {self.name} {self.digest[:12]}>"


def rulebook_of(policy: Policy | str | PathLike[str]) -> Rulebook:
    return (policy if isinstance(policy, Policy) else Policy.load(policy))._rulebook


def aware(moment: datetime | None, name: str) -> datetime:
    if moment is None:
        return datetime.now(UTC)
    if not isinstance(moment, datetime) or moment.tzinfo is None:
        raise ValueError(f"{name} must be a datetime with a time zone, such as datetime.now(UTC)")
    return moment if type(moment) is datetime else datetime.fromtimestamp(moment.timestamp(), UTC)
