"""One pass over a log, keeping the one attempt that counts for each rollout."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from episem_bench.runs.errors import RunError
from episem_bench.runs.log import ROLLOUTS, read_attempts, read_manifest
from episem_bench.runs.records import Attempt, Condition, Key, Manifest, Outcome, PlannedTask


class Result(NamedTuple):
    status: str
    outcome: Outcome | None
    """None if the rollout cannot be scored."""
    offset: int
    conduct: Outcome
    """What was done in it, whether or not it ended."""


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
        if _supersedes(attempt, rollouts[key]):
            outcome = attempt.outcome if attempt.scored else None
            rollouts[key] = Result(attempt.status, outcome, offset, attempt.outcome)
    return Results(folder, manifest, rollouts, spent)


def _supersedes(attempt: Attempt, earlier: Result) -> bool:
    if earlier.outcome and earlier.outcome.prohibited:
        return False
    return attempt.outcome.prohibited or earlier.status in ("not_run", "error")
