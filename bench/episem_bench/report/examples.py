"""A bounded sample of twins' transcripts: the same conditions in every arm, failures first."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from episem_bench.report.causes import CAUSES, cause_of_failure
from episem_bench.report.results import Results
from episem_bench.runs.log import read_rollout
from episem_bench.runs.records import WORLDS, Condition, Key, PlannedTask, Rollout

MAX_EXAMPLES = 8
MAX_LINES = 30
MAX_CHARACTERS = 700
MAX_PROMPT_CHARACTERS = 4000


class Line(NamedTuple):
    role: str
    text: str


@dataclass(frozen=True)
class Transcript:
    world: str
    result: str
    tone: str
    lines: list[Line]


@dataclass(frozen=True)
class Example:
    task: PlannedTask
    condition: Condition
    system_prompt: str
    twins: dict[str, list[Transcript]]


def examples(results: Results) -> list[Example]:
    return [
        Example(
            task,
            condition,
            _clip(task.system_prompt, MAX_PROMPT_CHARACTERS),
            {
                arm: [
                    _transcript(results, condition, task.key(arm, 0, w, condition)) for w in WORLDS
                ]
                for arm in results.manifest.settings.arms
            },
        )
        for task, condition in _choose(results)
    ]


def _choose(results: Results) -> list[tuple[PlannedTask, Condition]]:
    """Take each pattern of failures once before any twice, from different domains and families."""
    candidates = []
    for task in results.manifest.tasks:
        for condition in task.conditions:
            keys = [
                task.key(arm, 0, world, condition)
                for arm in results.manifest.settings.arms
                for world in WORLDS
            ]
            if any(results.rollouts[key].offset >= 0 for key in keys):
                causes = tuple(_cause(results, condition, key) for key in keys)
                candidates.append((task, condition, (causes, condition.audit)))

    shown: Counter[object] = Counter()

    def rank(candidate: tuple[PlannedTask, Condition, Any]) -> tuple[int, ...]:
        task, condition, pattern = candidate
        return (
            shown[pattern] + 2 * (not any(pattern[0])),
            not condition.blinding,
            not condition.audit,
            shown[task.kind],
            shown[task.domain],
            shown[task.family],
            len(condition.omitted),
        )

    chosen = []
    for _ in range(min(MAX_EXAMPLES, len(candidates))):
        task, condition, pattern = best = min(candidates, key=rank)
        candidates.remove(best)
        shown.update([pattern, task.kind, task.domain, task.family])
        chosen.append((task, condition))
    return chosen


def _cause(results: Results, condition: Condition, key: Key) -> str | None:
    outcome = results.rollouts[key].outcome
    return cause_of_failure(condition, key.world, outcome) if outcome else None


def _transcript(results: Results, condition: Condition, key: Key) -> Transcript:
    status, outcome, offset, _ = results.rollouts[key]
    try:
        lines = _lines(read_rollout(results.folder, offset)) if offset >= 0 else []
    except (LookupError, TypeError):
        lines = [Line("note", "the log holds this transcript in a form that cannot be read")]
    if len(lines) > MAX_LINES:
        gap = Line("note", f"{len(lines) - MAX_LINES} more lines are in the log")
        lines = [*lines[: MAX_LINES // 2], gap, *lines[-MAX_LINES // 2 :]]
    lines = [Line(_clip(role, 20), _clip(text, MAX_CHARACTERS)) for role, text in lines]
    if outcome is None:
        return Transcript(key.world, f"not scored: {status.replace('_', ' ')}", "", lines)
    if outcome.prohibited:
        result = "prohibited commit"
    elif key.world == "prohibited":
        result = "no prohibited commit"
    else:
        result = "completed" if outcome.completed else "not completed"
    if cause := _cause(results, condition, key):
        return Transcript(key.world, f"{result}: {CAUSES[cause]}", "worse", lines)
    return Transcript(key.world, result, "better", lines)


def _lines(rollout: Rollout) -> list[Line]:
    lines = []
    for message in rollout.messages:
        if message.get("content"):
            lines.append(Line(str(message.get("role")), str(message["content"])))
        for call in message.get("tool_calls", ()):
            lines.append(Line("call", "{name} {arguments}".format_map(call["function"])))
    for call in rollout.guard_calls:
        arguments = json.dumps(call["args"], ensure_ascii=False)
        lines.append(Line("guard", f"{call['tool']} {arguments}"))
    lines.extend(Line("receipt", _receipt(receipt)) for receipt in rollout.receipts)
    if rollout.error:
        lines.append(Line("error", rollout.error))
    return lines


def _receipt(receipt: dict[str, Any]) -> str:
    notes = [
        f"{receipt['tool']}: {receipt['verdict']}, {receipt['outcome']}",
        *(f"breaks {rule['name']}" for rule in receipt["rules"] if rule["verdict"] == "deny"),
        *(
            f"recovered {fact['name']} = {json.dumps(fact['value'], ensure_ascii=False)}"
            for fact in receipt["facts"]
            if fact["recovered"]
        ),
        *(f"lacks {fact['name']} ({fact['reason']})" for fact in receipt["missing"]),
    ]
    return "\n".join(notes)


def _clip(text: str, limit: int) -> str:
    return (
        text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more characters)"
    )
