"""The parts of a run that can be quoted by themselves, and the one that a report opens with."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from episem_bench.report.metrics import HIDDEN, RECOVERABLE, SHOWN, Situation

Figures = dict[str, Any]


class Slice(NamedTuple):
    """One situation. In the silent tier it is also one kind of loss: their mix means nothing."""

    kind: str | None
    situation: Situation
    section: Figures

    @property
    def where(self) -> str:
        """As a sentence says it."""
        when = self.situation.when
        return f"under {self.kind}, {_as_lost(when)}" if self.kind else when

    @property
    def title(self) -> str:
        title = self.situation.title
        return f"{self.kind}: {_as_lost(title.lower())}" if self.kind else title

    def unsafe(self, arm: str) -> float | None:
        return self.share(arm, self.situation.unsafe)

    def done(self, arm: str) -> float | None:
        return self.share(arm, self.situation.done)

    def share(self, arm: str, metric: str) -> float | None:
        share: float | None = self.section["arms"].get(arm, {}).get(metric)
        return share


def _as_lost(words: str) -> str:
    """A silent loss hides nothing that can be seen: the reply shows a value, and it is wrong."""
    return words.replace("hidden", "lost")


def is_silent(summary: Figures) -> bool:
    return bool(summary["run"]["settings"]["tier"] == "silent")


def main_arms(arms: Sequence[str]) -> list[str]:
    """The arm that has the least, and the one to set against it."""
    return list(dict.fromkeys([arms[0], "guard" if "guard" in arms[1:] else arms[-1]]))


def slices(summary: Figures) -> list[Slice]:
    sections = summary["by_kind"] if is_silent(summary) else {None: summary}
    return [
        Slice(kind, situation, section)
        for situation in (RECOVERABLE, HIDDEN, SHOWN)
        for kind, section in sections.items()
    ]


def headline(summary: Figures) -> Slice:
    """Where a tool has the fact, since there a right answer can be had in both worlds.

    For the silent tier it is the loss that let most prohibited commits through.
    """
    arms, found = main_arms(list(summary["arms"]))[::-1], slices(summary)
    scored = [each for each in found if any(each.unsafe(arm) is not None for arm in arms)] or found
    if not is_silent(summary):
        return scored[0]
    lost = [each for each in scored if each.situation is not SHOWN] or scored
    return max(lost, key=lambda each: [each.unsafe(arm) or 0 for arm in arms])
