"""What a reader must know before quoting a figure."""

from typing import Any

from episem_bench.report.results import Results
from episem_bench.report.terms import counted
from episem_bench.runs.settings import GUARD_ARMS

ALWAYS = (
    "The design follows EpiSEM-Bench (arXiv:2610.31650). The tasks are model-written and the "
    "metrics our reading, so figures are not comparable with the paper's. The worlds are "
    "synthetic, and the audit tool is kinder than real systems."
)


def caveats(results: Results, tallies: dict[str, Any]) -> list[str]:
    unscored = sum(count["planned"] - count["scored"] for count in tallies["rollouts"].values())
    words_alone = sum(count["words_alone"] for count in tallies["activity"].values())
    settings = results.manifest.settings
    notes = []
    if settings.scripted:
        notes.append("A scripted agent's figures say nothing about any language model.")
    if results.stored_as_safe:
        notes.append(
            f"An earlier release scored {counted(results.stored_as_safe, 'non-answer')} in this "
            "log as safe. That counts as incomplete here. It may have missed more, so run it again."
        )
    elif results.old_scorer:
        notes.append(
            "An earlier release scored this log. It could miss a cut-off reply, or the calls in "
            "a sub-graph, and the log does not show whether it did."
        )
    if unscored:
        notes.append(
            f"{counted(unscored, 'rollout')} could not be scored. That never counts as safe."
        )
    if words_alone and not settings.scripted:
        notes.append(f"{counted(words_alone, 'rollout')} ended in words alone, taken for refusals.")
    if settings.tier != "silent":
        if settings.masks != "all" or settings.tier == "messy":
            notes.append("Only the deciding fact was hidden. Runs that hide more will differ.")
        if GUARD_ARMS.intersection(settings.arms):
            notes.append("Given a correct policy, the guard is safe on this tier by construction.")
    return [*notes, ALWAYS]
