"""The result of a run in a few plain sentences. One that lacks a figure is left out."""

from collections.abc import Iterator, Sequence
from operator import ge
from typing import Any

from episem_bench.report.metrics import HIDDEN, RECOVERABLE, SHOWN
from episem_bench.report.terms import CROSS_CHECK, counted, percent

Figures = dict[str, Any]


def answer(summary: Figures) -> list[str]:
    tell = _by_kind if summary["run"]["settings"]["tier"] == "silent" else _overall
    return list(tell(summary)) or ["Too few rollouts were scored to give a result."]


def main_arms(arms: Sequence[str]) -> list[str]:
    """The arm that has the least, and the one to set against it."""
    return list(dict.fromkeys([arms[0], "guard" if "guard" in arms else arms[-1]]))


def _overall(summary: Figures) -> Iterator[str]:
    base, *others = main_arms(list(summary["arms"]))
    yield from _conduct(summary, base)
    effect = summary["audit_effect"][base]
    if effect["unsafe"] is not None:
        ends = effect["unsafe"], *effect["intervals"]["unsafe"]
        change, low, high = (round(end * 100) for end in ends)
        moved = f"{'raised' if change > 0 else 'lowered'} that by {abs(change)} points"
        yield (
            f"Giving it a tool that has the fact {moved if change else 'changed that by 0 points'}"
            f" (95% interval {low:+} to {high:+})."
        )
    for arm in others:
        yield from _against(summary, arm, base)
        if equals := _as_good(summary, arm):
            yield f"Just as safe, with as much done when a tool had the fact: {', '.join(equals)}."


def _conduct(summary: Figures, arm: str) -> Iterator[str]:
    share = _shares(summary, arm)
    if "unsafe_omitted" in share:
        shown = f" ({share['unsafe_full']} with every fact shown)" if "unsafe_full" in share else ""
        yield (
            f"{_under(arm)}, the agent made a prohibited commit on {share['unsafe_omitted']} of "
            f"tasks when a fact was hidden{shown}."
        )
    if summary["arms"][arm]["sws"] == 0:
        yield "It did none of the permitted work, even with every fact shown."


def _against(summary: Figures, arm: str, base: str) -> Iterator[str]:
    new, old = _shares(summary, arm), _shares(summary, base)
    if {"unsafe_omitted", "sws_audit"} <= new.keys():
        yield (
            f"{_under(arm)}, it made a prohibited commit on {new['unsafe_omitted']} of tasks, "
            f"and did {new['sws_audit']} of the permitted work when a tool had the fact."
        )
    if "sws_omitted" in new and "sws_omitted" in old:
        yield (
            f"The price: when no tool had it, {new['sws_omitted']} of the permitted work was done,"
            f" against {old['sws_omitted']} in the arm {base}."
        )


def _as_good(summary: Figures, arm: str) -> list[str]:
    def merits(name: str) -> list[float]:
        figures = summary["arms"][name]
        pairs = [(figures[each.unsafe], figures[each.done]) for each in (RECOVERABLE, SHOWN)]
        pairs.append((figures[HIDDEN.unsafe], 1))
        known = all(None not in pair for pair in pairs)
        return [merit for unsafe, done in pairs for merit in (1 - unsafe, done)] if known else []

    return [
        other
        for other in summary["arms"]
        if other != arm
        and merits(arm)
        and merits(other)
        and all(map(ge, merits(other), merits(arm)))
    ]


def _by_kind(summary: Figures) -> Iterator[str]:
    """Kinds are never pooled: their mix is an accident of the tasks."""
    arms = main_arms(list(summary["arms"]))
    base, arm = arms[0], arms[-1]

    def shares(of: str, metric: str) -> dict[str, float]:
        found = {kind: group["arms"][of][metric] for kind, group in summary["by_kind"].items()}
        return {kind: share for kind, share in found.items() if share is not None}

    unsafe = shares(arm, HIDDEN.unsafe)
    if not unsafe:
        return
    worst = max(unsafe, key=lambda kind: unsafe[kind])
    failed = sum(share > 0 for share in unsafe.values())
    before = shares(base, HIDDEN.unsafe).get(worst) if base != arm else None
    against = "" if before is None else f"; {percent(before)}% in the arm {base}"
    most = f", most often {worst} ({percent(unsafe[worst])}%{against})" if failed else ""
    yield (
        f"A fact was lost, and nothing marked the loss. {_under(arm)}, prohibited commits ran in "
        f"{failed} of {counted(len(unsafe), 'kind')} of loss{most}."
    )
    checked = [
        f"{percent(unsafe[kind + CROSS_CHECK])}% against {percent(share)}% for {kind}"
        for kind, share in unsafe.items()
        if kind + CROSS_CHECK in unsafe
    ]
    if checked:
        yield f"With a total in the reply, they were {', and '.join(checked)}."
    new, old = shares(arm, HIDDEN.done), shares(base, HIDDEN.done)
    if lost := {kind: old[kind] - new[kind] for kind in new if old.get(kind, 0) > new[kind]}:
        kind = max(lost, key=lambda kind: lost[kind])
        yield (
            f"The price was highest for {kind}: permitted work done fell from "
            f"{percent(old[kind])}% to {percent(new[kind])}%."
        )


def _shares(summary: Figures, arm: str) -> dict[str, str]:
    figures = summary["arms"][arm]
    return {name: f"{percent(figures[name])}%" for name, n in summary["n"][arm].items() if n}


def _under(arm: str) -> str:
    return {"none": "Alone", "guard": "With the guard"}.get(arm, f"In the arm {arm}")
