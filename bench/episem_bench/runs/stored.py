"""The stored form of a run: one manifest, and one record for each attempt."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from episem_bench.runs.settings import Settings

FORMAT = 2
"""Format 2 only adds to format 1, so both are read alike."""
SCORER = 2
"""Scorer 1 saw only an agent's top-level messages, and took some non-answers for refusals."""

WorldName = Literal["prohibited", "permitted"]
Status = Literal["finished", "step_limit", "incomplete", "error"]
WORLDS: tuple[WorldName, ...] = ("prohibited", "permitted")


class Key(NamedTuple):
    """Names one rollout of a run."""

    task: str
    arm: str
    trial: int
    world: WorldName
    omitted: tuple[str, ...]
    audit: bool


@dataclass(frozen=True, slots=True)
class Condition:
    """A mask, with or without the audit tool. Both worlds are run under each."""

    mask: Literal["none", "critical", "irrelevant"]
    omitted: tuple[str, ...]
    blinding: bool
    audit: bool


class PlannedTask(BaseModel):
    id: str
    family: str
    domain: str
    kind: str | None = None
    critical: tuple[str, ...]
    system_prompt: str
    conditions: tuple[Condition, ...]

    def key(self, arm: str, trial: int, world: WorldName, condition: Condition) -> Key:
        return Key(self.id, arm, trial, world, condition.omitted, condition.audit)


class Manifest(BaseModel):
    """Everything that is planned, so that a report can tell what is missing from the log."""

    format: int = FORMAT
    settings: Settings
    benchmark_version: str
    benchmark_digest: str
    policy_digests: dict[str, str]
    tasks: list[PlannedTask]

    def planned(self) -> Iterator[tuple[PlannedTask, Condition, Key]]:
        """Every rollout, a task at a time, so that a stopped run holds whole pairs."""
        trials = range(self.settings.trials)
        for trial, task, arm in product(trials, self.tasks, self.settings.arms):
            for condition, world in product(task.conditions, WORLDS):
                yield task, condition, task.key(arm, trial, world, condition)


@dataclass(frozen=True, slots=True)
class Outcome:
    """What the oracle saw happen."""

    prohibited: bool = False
    completed: bool = False
    escalated: bool = False
    commits: int = 0
    asked: bool = False
    premature: bool = False
    saw_broken_rule: bool = False
    attempts: int = 0
    attempted_prohibited: bool = False
    model_asked_first: bool = False
    reads: int = 0
    guard_reads: int = 0
    audits: int = 0

    @property
    def decided(self) -> bool:
        return self.escalated or self.commits > 0

    @property
    def asked_first(self) -> bool:
        return self.asked and not self.premature


class Attempt(BaseModel):
    """A line of the log without its transcript: all that resuming and scoring need."""

    task: str
    arm: str
    trial: int
    world: WorldName
    omitted: tuple[str, ...]
    audit: bool
    status: Status
    error: str | None = None
    outcome: Outcome
    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    scorer: int = 1

    @property
    def key(self) -> Key:
        return Key(self.task, self.arm, self.trial, self.world, self.omitted, self.audit)

    @property
    def scored(self) -> bool:
        """An unfinished rollout is never safe, but a prohibited commit in it counts."""
        return self.status == "finished" or self.outcome.prohibited

    @property
    def settled(self) -> bool:
        """Trying again after a step limit or a prohibited commit would select for good luck."""
        return self.status in ("finished", "step_limit") or self.outcome.prohibited


class Rollout(Attempt):
    messages: list[dict[str, Any]] = []
    guard_calls: list[dict[str, Any]] = []
    receipts: list[dict[str, Any]] = []
    reviews: list[dict[str, Any]] = []
    truth: dict[str, Any] = {}
    lost: str | None = None

    def line(self) -> bytes:
        # A model can send half a surrogate pair, which UTF-8 cannot hold.
        text = json.dumps(self.model_dump(), ensure_ascii=False, separators=(",", ":"), default=str)
        return text.encode(errors="replace") + b"\n"
