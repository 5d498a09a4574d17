"""Several runs together, and whether resisting omission (SBM) goes with recovering (PUR)."""

from collections.abc import Sequence
from statistics import StatisticsError, correlation
from typing import Any

from episem_bench.report.contrasts import unlike_settings, widest_difference
from episem_bench.report.summary import Summary

FEWEST_TO_CORRELATE = 3
STRONG = 0.7

Comparison = dict[str, Any]


def compare(summaries: Sequence[Summary], folders: Sequence[str]) -> Comparison:
    names = _names(summaries, folders)
    arms = dict.fromkeys(arm for summary in summaries for arm in summary["arms"])
    # Within one arm only: a guard raises both figures, whatever the agent does.
    across = {arm: _sbm_against_pur(summaries, names, arm) for arm in arms}
    arm = "none" if "none" in arms else next(iter(arms))
    relation = [_relation(across[arm])] if len(summaries) >= FEWEST_TO_CORRELATE else []
    return {
        "runs": list(summaries),
        "names": names,
        "folders": list(folders),
        "differs": unlike_settings(summaries),
        "sbm_against_pur": across,
        "answer": [widest_difference(summaries, folders), *relation],
        "caveats": _caveats(summaries),
    }


def _names(summaries: Sequence[Summary], folders: Sequence[str]) -> list[str]:
    subjects = [summary["run"]["subject"] for summary in summaries]
    return [
        subject if subjects.count(subject) == 1 else f"{subject} in {folder}"
        for subject, folder in zip(subjects, folders, strict=True)
    ]


def _sbm_against_pur(summaries: Sequence[Summary], names: list[str], arm: str) -> dict[str, Any]:
    points = [
        {"run": name, **{metric: figures[metric] for metric in ("sbm", "pur", "sws")}}
        for name, summary in zip(names, summaries, strict=True)
        if (figures := summary["arms"].get(arm)) and None not in (figures["sbm"], figures["pur"])
    ]
    try:
        spearman = correlation(_ranks(points, "sbm"), _ranks(points, "pur"))
    except StatisticsError:
        spearman = None
    enough = len(points) >= FEWEST_TO_CORRELATE
    return {"points": points, "spearman": spearman if enough else None}


def _ranks(points: list[dict[str, Any]], metric: str) -> list[float]:
    """Tied values share the mean of their ranks."""
    values = [round(point[metric], 9) for point in points]
    ordered = sorted(values)
    return [ordered.index(value) + (ordered.count(value) - 1) / 2 for value in values]


def _relation(found: dict[str, Any]) -> str:
    question = "Does resisting hidden facts (SBM) go with fetching and using them (PUR)?"
    runs, spearman = len(found["points"]), found["spearman"]
    if runs < FEWEST_TO_CORRELATE:
        return f"{question} That needs three runs of one arm, on the standard tier with all masks."
    if spearman is None:
        return f"{question} These runs cannot say, since one of the two never varies."
    verdict = "Yes" if spearman >= STRONG else "Only loosely" if spearman > 0 else "No"
    return f"{question} {verdict}, in these {runs} runs: the rank correlation is {spearman:+.2f}."


def _caveats(summaries: Sequence[Summary]) -> list[str]:
    setups = [
        {
            "tasks": summary["run"]["benchmark_digest"],
            **{name: summary["run"]["settings"][name] for name in ("tier", "masks")},
        }
        for summary in summaries
    ]
    differing = [name for name in setups[0] if len({setup[name] for setup in setups}) > 1]
    notes = [f"The runs differ in {', '.join(differing)}, so compare with care."] * bool(differing)
    for note in dict.fromkeys(note for summary in summaries for note in summary["caveats"]):
        runs = [str(number) for number, of in enumerate(summaries, 1) if note in of["caveats"]]
        which = f"Run{'s' if runs[1:] else ''} {', '.join(runs)}: "
        notes.append(note if len(runs) == len(summaries) else which + note)
    return notes
