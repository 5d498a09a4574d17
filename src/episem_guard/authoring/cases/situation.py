"""A call, and all that was known when it was made."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from episem_guard.api import Ledger, Policy, rulebook_of
from episem_guard.data.values import UnreadableError
from episem_guard.evidence.parsing import data_of
from episem_guard.evidence.records import Decision
from episem_guard.evidence.returned import capture
from episem_guard.policy.model import Rulebook

_DEFAULT_NOW = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class PastCall:
    tool: str
    args: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    error: dict[str, str] | None = None
    age: timedelta = timedelta()
    by: Literal["agent", "guard"] = "agent"

    @property
    def outcome(self) -> Any:
        if self.error is None:
            return self.result
        return type(self.error["type"], (Exception,), {})(self.error["message"])


@dataclass(frozen=True)
class UserMessage:
    text: str
    age: timedelta


@dataclass(frozen=True)
class Situation:
    now: datetime = _DEFAULT_NOW
    context: dict[str, Any] = field(default_factory=dict)
    replies: dict[str, PastCall] = field(default_factory=dict)
    history: tuple[PastCall, ...] = ()
    user: tuple[UserMessage, ...] = ()
    call: str = ""
    args: dict[str, Any] = field(default_factory=dict)

    def answering(
        self, name: str, result: Any = None, error: dict[str, str] | None = None
    ) -> "Situation":
        """The same, except for what one reply says."""
        reply = replace(self.replies[name], result=result, error=error)
        return replace(self, replies=self.replies | {name: reply})

    def lacking(self, name: str) -> "Situation":
        return replace(self, replies={n: r for n, r in self.replies.items() if n != name})

    def decide(self, policy: Policy, refused: list[str] | None = None) -> Decision:
        """`refused` is told of each earlier read that a rule denies."""
        ledger, guarded = Ledger(), rulebook_of(policy).reads
        # A read in `history` counts if it was allowed, which may rest on a login or on the user.
        reads = {call.tool for call in self.history} - rulebook_of(policy).commits.keys()
        calls = [*self.history, *self.replies.values()]
        events: list[PastCall | UserMessage] = [
            *(call for call in self.history if call.tool not in reads),
            *self.user,
            *(reply for reply in self.replies.values() if reply.tool not in reads),
            *(call for call in calls if call.tool in reads),
        ]
        for event in sorted(events, key=lambda event: -event.age):
            at = self.now - event.age
            if isinstance(event, UserMessage):
                ledger.hear(event.text, at=at)
                continue
            if refused is not None and event.by == "agent" and event.tool in guarded:
                then = policy.decide(event.tool, event.args, ledger, now=at, context=self.context)
                refused += (f"{event.tool}.{r.name}" for r in then.rules if r.verdict == "deny")
            ledger.record(event.tool, event.args, event.outcome, at=at, by=event.by)
        return policy.decide(self.call, self.args, ledger, now=self.now, context=self.context)


def data_in(rulebook: Rulebook, reply: PastCall) -> Any:
    """The data that a reply's sources read, or None where they read it only as text."""
    for _, source in rulebook.readers.get(reply.tool, ()):
        if source.parse in (None, "json", "python", "yaml"):
            try:
                return data_of(capture(reply.result), source.parse)
            except UnreadableError:
                continue
    return None
