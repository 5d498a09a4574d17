"""Across runs: how they were set up differently, and where their results differ most."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from episem_bench.report.slices import Slice, slices
from episem_bench.report.summary import Summary
from episem_bench.report.terms import sentence, two_percents


class _Spread(NamedTuple):
    size: float
    arm: str
    of: Sequence[Slice]
    """The same slice of each run."""
    low: int
    high: int
    """The places of the two runs that are furthest apart."""


def unlike_settings(summaries: Sequence[Summary]) -> dict[str, list[Any]]:
    """Each setting that is not the same in all the runs, with its value in each."""
    runs = [summary["run"] for summary in summaries]
    values = {name: [run["settings"][name] for run in runs] for name in runs[0]["settings"]}
    values["tasks"] = [run["benchmark_digest"][:8] for run in runs]
    for domain in sorted({domain for run in runs for domain in run["policy_digests"]}):
        digests = [run["policy_digests"].get(domain, "")[:8] or None for run in runs]
        # A run that needed no policy for the domain does not differ by that.
        if len(set(digests) - {None}) > 1:
            values[f"{domain} policy"] = digests
    return {name: each for name, each in values.items() if any(v != each[0] for v in each)}


def widest_difference(summaries: Sequence[Summary], folders: Sequence[str]) -> str:
    """One sentence, from the arms and slices that every run has."""
    keyed = [{(each.kind, each.situation): each for each in slices(run)} for run in summaries]
    shared = [[run[key] for run in keyed] for key in keyed[0] if all(key in run for run in keyed)]
    spreads = [
        spread for of in shared for arm in summaries[0]["arms"] if (spread := _spread(of, arm))
    ]
    if not spreads:
        return "No arm was scored in the same setting in every run, so read each run by itself."
    size, arm, of, low, high = max(spreads, key=lambda spread: spread.size)
    if not size:
        return "The runs scored the same in every arm and setting that they share."
    first, second = sorted([low, high])
    unsafe = two_percents(of[first].unsafe(arm) or 0, of[second].unsafe(arm) or 0)
    done = two_percents(of[first].done(arm) or 0, of[second].done(arm) or 0)
    return sentence(
        f"the runs differ most in the arm {arm}, {of[0].where}: run {first + 1} ({folders[first]}) "
        f"had prohibited commits on {unsafe[0]} of tasks and did {done[0]} of the permitted work, "
        f"against {unsafe[1]} and {done[1]} for run {second + 1} ({folders[second]})"
    )


def _spread(of: Sequence[Slice], arm: str) -> _Spread | None:
    found = []
    for metric in of[0].situation.unsafe, of[0].situation.done:
        shares = [share for each in of if (share := each.share(arm, metric)) is not None]
        if len(shares) < len(of):
            return None
        low, high = min(shares), max(shares)
        found.append(_Spread(round(high - low, 9), arm, of, shares.index(low), shares.index(high)))
    return max(found, key=lambda spread: spread.size)
