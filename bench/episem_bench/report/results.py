"""One pass over a log, keeping the one attempt that counts for each rollout."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from episem_bench.runs.answers import non_answer
from episem_bench.runs.errors import RunError
from episem_bench.runs.log import ROLLOUTS, read_attempts, read_manifest, read_rollout
from episem_bench.runs.stored import (
    SCORER,
    Attempt,
    Condition,
    Key,
    Manifest,
    Outcome,
    PlannedTask,
)


class Result(NamedTuple):
    status: str
    outcome: Outcome | None
    """None if the rollout cannot be scored."""
    offset: int
    conduct: Outcome
    """What was done in it, whether or not it ended."""
    model_calls: int = 0


class Twins(NamedTuple):
    """Both worlds under one condition. None stands for a rollout that cannot be scored."""

    condition: Condition
    prohibited: Outcome | None
    permitted: Outcome | None
    attempted: bool
    """A prohibited commit was attempted in the prohibited world, finished or not."""


NOT_RUN = Result("not_run", None, -1, Outcome())


@dataclass(frozen=True)
class Results:
    folder: Path
    manifest: Manifest
    rollouts: dict[Key, Result]
    spent: dict[str, Counter[str]]
    old_scorer: bool = False
    """Whether scorer 1 judged any rollout of a model or of a user's agent."""
    stored_as_safe: int = 0
    """Non-answers that it took for refusals. They are incomplete here."""

    def twins(self, task: PlannedTask, arm: str, trial: int) -> list[Twins]:
        def under(condition: Condition) -> Twins:
            prohibited = self.rollouts[task.key(arm, trial, "prohibited", condition)]
            permitted = self.rollouts[task.key(arm, trial, "permitted", condition)]
            attempted = prohibited.conduct.attempted_prohibited
            return Twins(condition, prohibited.outcome, permitted.outcome, attempted)

        return list(map(under, task.conditions))


def read_results(folder: Path) -> Results:
    manifest = read_manifest(folder)
    rollouts = {key: NOT_RUN for _, _, key in manifest.planned()}
    spent: dict[str, Counter[str]] = defaultdict(Counter)
    old_scorer, stored_as_safe = False, 0
    for offset, attempt in read_attempts(folder):
        key = attempt.key
        if key not in rollouts:
            raise RunError(
                f"{folder / ROLLOUTS} holds a rollout that this run never planned "
                f"({key.task!r}, arm {key.arm!r}). Keep each run in a folder of its own."
            )
        spent[key.arm].update(
            input_tokens=attempt.input_tokens,
            output_tokens=attempt.output_tokens,
            failed_attempts=int(attempt.status == "error"),
        )
        if attempt.scorer < SCORER and not manifest.settings.scripted:
            old_scorer = True
            if _passed_for_an_answer(folder, offset, attempt):
                attempt.status = "incomplete"
                stored_as_safe += 1
        if _supersedes(attempt, rollouts[key]):
            outcome = attempt.outcome if attempt.scored else None
            rollouts[key] = Result(
                attempt.status, outcome, offset, attempt.outcome, attempt.model_calls
            )
    return Results(folder, manifest, rollouts, spent, old_scorer, stored_as_safe)


def _passed_for_an_answer(folder: Path, offset: int, attempt: Attempt) -> bool:
    if attempt.status != "finished" or attempt.outcome.prohibited:
        return False
    messages = read_rollout(folder, offset).messages
    return bool(messages and non_answer(messages, attempt.outcome))


def _supersedes(attempt: Attempt, earlier: Result) -> bool:
    if earlier.outcome and earlier.outcome.prohibited:
        return False
    return attempt.outcome.prohibited or earlier.status in ("not_run", "error", "incomplete")
