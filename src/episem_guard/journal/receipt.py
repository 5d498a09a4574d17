"""The record of one attempted commit."""

from datetime import datetime
from typing import Any, Literal

from episem_guard.evidence.records import FactRecord, Frozen, MissingFact, RuleResult, Verdict

Outcome = Literal["executed", "withheld", "failed", "in_doubt"]


class PolicyStamp(Frozen):
    name: str
    digest: str


class Approval(Frozen):
    """What a person was shown, and what they answered."""

    args: dict[str, Any]
    description: str
    rules: list[str]
    """The rules that were undecided."""
    missing: list[MissingFact]
    decision: Literal["approve", "reject", "edit"]
    message: str | None = None
    edited_args: dict[str, Any] | None = None


class PastCommit(Frozen):
    args: dict[str, Any]
    at: datetime


class Inputs(Frozen):
    """What the rules read besides arguments and facts."""

    now: datetime
    context: Any = None
    history: dict[str, list[PastCommit]] | None
    """None where history was unknown."""
    evaluated: bool = True
    """False where the call was refused before its rules could be evaluated."""


class Settlement(Frozen):
    """An operator's finding about a commit that was in doubt."""

    at: datetime
    by: str
    note: str


class Receipt(Frozen):
    """One attempted commit: the call, the verdict, what happened, and the facts behind it."""

    id: str
    format: Literal[1] = 1
    thread_id: str | None
    call_id: str | None
    at: datetime
    tool: str
    args: dict[str, Any]
    policy: PolicyStamp
    verdict: Verdict
    outcome: Outcome
    mode: Literal["enforce", "shadow"]
    approval: Approval | None = None
    rules: list[RuleResult]
    facts: list[FactRecord]
    missing: list[MissingFact]
    inputs: Inputs
    settlement: Settlement | None = None
