"""What a decision reports. Receipts store the same records."""

from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Verdict = Literal["allow", "deny", "unknown"]
Origin = Literal["tool", "user", "kept", "shown"]
Reason = Literal["unread", "omitted", "partial", "invalid", "stale", "failed", "conflict"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class RuleResult(Frozen):
    name: str
    verdict: Verdict
    error: str | None = None
    message: str | None = None
    """The text of a false rule's `message_expression`, if it has a value."""


class FactRecord(Frozen):
    """A fact that a rule read, and the call that it came from."""

    name: str
    subject: dict[str, Any]
    value: Any
    tool: str
    args: dict[str, Any]
    call_id: str | None
    observed_at: datetime
    recovered: bool
    """The guard made the call, not the agent."""
    origin: Origin = "tool"
    """`kept` under `keep`, `shown` under `read_by`, and `user` for a message."""


class MissingFact(Frozen):
    name: str
    subject: dict[str, Any]
    reason: Reason
    fields: list[str] = []
    """For an object that was read, the fields that it lacked."""
    detail: str | None = None
    """What was expected, what came, and the fix. It holds no value."""


class Confirmation(Frozen):
    """An entry of `confirm` that applies to a call."""

    by: Literal["reviewer", "user"]
    text: str | None
    """The policy's message, if it has one."""
    expires: timedelta | None = None
    when: str = "true"


class Decision(Frozen):
    """The verdict on one call, with the rules and facts behind it.

    Attributes:
        verdict: `allow`, `deny` or `unknown`.
        rules: Each rule's `name` and `verdict`.
        facts: The facts that the rules read, each with the call that it came from.
        missing: The facts that they lacked, each with its `reason` and `detail`.
        confirm: A person must approve the call, even on `allow`. Never so on `deny`.
        question: What the policy says to ask that person.
        confirmations: Each entry of `confirm` that applies, with its `by` and `text`.

    Example:
        ```python
        decision = policy.decide("pay", {"amount": 120}, ledger)
        for fact in decision.missing:
            print(fact.name, fact.reason, fact.detail)
        ```
    """

    verdict: Verdict
    rules: list[RuleResult]
    facts: list[FactRecord]
    missing: list[MissingFact]
    confirm: bool = False
    question: str | None = None
    confirmations: list[Confirmation] = Field(default_factory=list)
    said: dict[str, bool] = Field(default_factory=dict, exclude=True, repr=False)
    """What `said` answered, for the receipt."""
