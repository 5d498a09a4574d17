"""The record of one attempted commit, or of a read that was withheld."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, WrapValidator

from episem_guard.evidence.records import FactRecord, Frozen, MissingFact, RuleResult, Verdict
from episem_guard.expression.unknown import Unknown

ReceiptOutcome = Literal["executed", "withheld", "failed", "in_doubt"]

DROPPED_ARGUMENTS = Unknown(
    "history is unknown: the arguments of an earlier call were pruned or erased from the journal."
    " A developer can give this commit a `history_window` that has passed since"
)
"""What rules find in place of them. The call itself still counts."""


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
    at: datetime | None = None
    """When they answered. A receipt of format 1 does not say."""
    reviewer: str | None = None
    """Who, if the answer says."""
    by: Literal["reviewer", "user"] = "reviewer"
    """For the user, `message` is their reply."""
    question_id: str | None = None


class PastCommit(Frozen):
    args: dict[str, Any]
    at: datetime
    dropped: bool = Field(default=False, exclude_if=lambda dropped: not dropped)
    """Its arguments have been pruned or erased, and `args` is empty."""

    @classmethod
    def of(cls, call: Mapping[str, Any]) -> Self:
        if call["args"] is DROPPED_ARGUMENTS:
            return cls(args={}, at=call["at"], dropped=True)
        return cls(args=deepcopy(call["args"]), at=call["at"])

    def for_rules(self) -> dict[str, Any]:
        return {"args": DROPPED_ARGUMENTS if self.dropped else self.args, "at": self.at}


class PastCommits(Sequence[PastCommit]):
    """Reads as a list. Its entries are made when asked for, so receipts can share one history."""

    __slots__ = ("_count", "for_rules")

    def __init__(self, count: int, for_rules: Callable[[], list[dict[str, Any]]]) -> None:
        self._count, self.for_rules = count, for_rules

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[PastCommit]:
        return map(PastCommit.of, self.for_rules())

    def __getitem__(self, index: Any) -> Any:
        found = self.for_rules()[index]
        return list(map(PastCommit.of, found)) if isinstance(index, slice) else PastCommit.of(found)

    def __add__(self, other: Sequence[PastCommit]) -> list[PastCommit]:
        return [*self, *other]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | PastCommits) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


_History = Annotated[
    list[PastCommit],
    WrapValidator(lambda calls, validate: calls if type(calls) is PastCommits else validate(calls)),
    PlainSerializer(lambda calls: list(calls), return_type=list[PastCommit]),
]


class Inputs(Frozen):
    """What the rules read besides arguments and facts."""

    now: datetime
    context: Any = None
    history: dict[str, _History] | None
    """None where history was unknown."""
    evaluated: bool = True
    """False where the call was refused before its rules could be evaluated."""
    reads: dict[str, list[PastCommit] | None] = Field(default_factory=dict)
    """The history of each read that the rules count; None where it was unknown."""
    result: Any = None
    """A guarded read's own reply, if its rules read it."""
    said: dict[str, bool] = Field(default_factory=dict)
    """What `said` answered, by the place that asked. It holds none of the user's words."""

    @classmethod
    def of(
        cls,
        *,
        now: datetime,
        context: Any,
        history: Mapping[str, list[dict[str, Any]]] | None,
        evaluated: bool = True,
    ) -> Self:
        """From history as rules read it, which is not copied."""
        shared = None
        if history is not None:
            shared = {tool: PastCommits(len(calls), calls.copy) for tool, calls in history.items()}
        fields = {"now": now, "context": context, "history": shared, "evaluated": evaluated}
        return cls.model_validate(fields)

    def history_for_rules(self) -> dict[str, list[dict[str, Any]]] | None:
        if self.history is None:
            return None
        return {
            tool: calls.for_rules()
            if isinstance(calls, PastCommits)
            else [call.for_rules() for call in calls]
            for tool, calls in self.history.items()
        }


class Failure(Frozen):
    """The error that made a commit fail, or left it in doubt."""

    type: str
    message: str


class Drop(Frozen):
    """Who removed a receipt's contents, and when."""

    how: Literal["pruned", "erased"]
    at: datetime
    by: str


class Settlement(Frozen):
    """An operator's finding about a commit that was in doubt."""

    at: datetime
    by: str
    note: str


class Receipt(Frozen):
    """One attempted commit: the call, the verdict, what happened, and the facts behind it.

    Example:
        ```python
        for receipt in guard.receipts("thread-1"):
            print(receipt.tool, receipt.args, receipt.verdict, receipt.outcome)
        ```
    """

    id: str
    format: Literal[1, 2, 3] = 3
    kind: Literal["commit", "read"] = "commit"
    """A read has a receipt only if it was withheld, or in shadow mode would have been."""
    thread_id: str | None
    call_id: str | None
    at: datetime
    tool: str
    args: dict[str, Any]
    policy: PolicyStamp
    verdict: Verdict
    outcome: ReceiptOutcome
    mode: Literal["enforce", "shadow"]
    caller: str | None = None
    """The value of the policy's `caller`."""
    approval: Approval | None = None
    """The last answer of a person's, who may be the user."""
    consent: Approval | None = None
    """The user's yes, where a reviewer answered after it."""
    rules: list[RuleResult]
    facts: list[FactRecord]
    missing: list[MissingFact]
    inputs: Inputs
    error: Failure | None = None
    settlement: Settlement | None = None
    dropped: Drop | None = None
    """If set, its arguments, rules, facts, inputs, approval, error and notes are gone."""
