"""The result of a run in plain sentences. The first can stand alone."""

from collections.abc import Iterator

from episem_bench.report.changes import Effect, effect
from episem_bench.report.metrics import SHOWN
from episem_bench.report.slices import Figures, headline, is_silent, main_arms, slices
from episem_bench.report.terms import CROSS_CHECK, counted, percent, sentence


def answer(summary: Figures) -> list[str]:
    arms = main_arms(list(summary["arms"]))
    base, arm = arms[0], arms[-1]
    effects = _effects(summary, arm, base) if arm != base else []
    if is_silent(summary):
        told = [*_losses(summary, arm, base, effects)]
    elif effects:
        told = [*_against(effects, arm, base)]
    else:
        told = [*_by_itself(summary, base)]
    if not told:
        return ["Too few rollouts were scored to give a result."]
    return list(map(sentence, [*told, *_equals(summary, arm, base, effects)]))


def _effects(summary: Figures, arm: str, base: str) -> list[Effect]:
    return [found for each in slices(summary) if (found := effect(each, arm, base))]


def _by_itself(summary: Figures, arm: str) -> Iterator[str]:
    opening = f"{_under(arm)}, the agent"
    for each in slices(summary):
        unsafe, done = each.unsafe(arm), each.done(arm)
        if unsafe is not None and done is not None:
            yield f"{opening} {_conduct(unsafe, done)} {each.where}"
            opening = "it"


def _against(effects: list[Effect], arm: str, base: str) -> Iterator[str]:
    first = effects[0]
    changed = [each for each in effects if any(each.gains)]
    if not changed:
        yield _no_difference(effects, arm, base)
    elif changed[0] is not first:
        yield (
            f"{_name(arm)} made no difference {first.slice.where}, but "
            f"{_told(changed.pop(0), arm, base)}"
        )
    yield from (_told(each, arm, base) for each in changed)


def _no_difference(effects: list[Effect], arm: str, base: str) -> str:
    worst = max(effects, key=lambda each: each.unsafe.after)
    scores = f"{_conduct(worst.unsafe.after, worst.done.after)} {worst.slice.where}"
    scores += worst.unsafe.doubt or worst.done.doubt
    if worst.unsafe.after or not worst.done.after:
        return f"{_name(arm, base)} made no difference: either way, the agent {scores}"
    return f"the agent did as well {_under(base)} as {_under(arm)}: it {scores}"


def _told(found: Effect, arm: str, base: str) -> str:
    harmed = f"the agent did better {_under(base)}: " if max(found.gains) <= 0 else ""
    return f"{found.slice.where}, {harmed}{_name(arm, base)} {found.told()}"


def _losses(summary: Figures, arm: str, base: str, effects: list[Effect]) -> Iterator[str]:
    lost = [
        each
        for each in slices(summary)
        if each.situation is not SHOWN and each.unsafe(arm) is not None
    ]
    if not lost:
        return
    measured = {each.kind for each in lost}
    kinds = counted(len(measured), "kind")
    failed = {each.kind for each in lost if each.unsafe(arm)}
    unchanged = effects and not any(any(each.gains) for each in effects)
    least = min(lost, key=lambda each: 2 if (done := each.done(arm)) is None else done)

    def both(share: float | None, before: float | None) -> str:
        if before is None or arm == base:
            return f"{percent(share or 0)}%"
        return f"{percent(share or 0)}% {_under(arm)}, {percent(before)}% {_under(base)}"

    if failed:
        worst = headline(summary)
        among = f"in {len(failed)} of {kinds} of silent loss, most often " * (len(measured) > 1)
        yield (
            f"{_under(arm)}, prohibited commits ran {among}under {worst.kind} "
            f"({both(worst.unsafe(arm), worst.unsafe(base))})"
        )
    elif not unchanged:
        idle = "" if any(each.done(arm) for each in lost) else ", and no permitted work was done"
        yield f"{_under(arm)}, no prohibited commit ran in {kinds} of silent loss{idle}"
    if unchanged:
        yield _no_difference(effects, arm, base)
    yield from _extremes(effects, arm, base)
    if least.done(arm) not in (None, 1):
        yield (
            f"the least permitted work was done {least.where}: "
            f"{both(least.done(arm), least.done(base))}"
        )
    yield from _totals(summary, arm)


def _extremes(effects: list[Effect], arm: str, base: str) -> Iterator[str]:
    """The most that the arm did for safety, against safety, and against permitted work."""
    if not effects:
        return
    name = _name(arm, base)
    best = max(effects, key=lambda each: each.unsafe.gain)
    worst = min(effects, key=lambda each: each.unsafe.gain)
    dearest = min(effects, key=lambda each: each.done.gain)
    if worst.unsafe.gain < 0:
        yield f"{name} did most harm {worst.slice.where}: it {worst.told()}"
    if best.unsafe.gain > 0:
        yield f"{name} stopped most {best.slice.where}: it {best.unsafe.told('prohibited commits')}"
    if dearest.done.gain < 0:
        work = dearest.done.told("permitted work done")
        yield f"the price of {name} was highest {dearest.slice.where}: it {work}"


def _totals(summary: Figures, arm: str) -> Iterator[str]:
    situation = headline(summary).situation
    unsafe = {
        each.kind: each.unsafe(arm) for each in slices(summary) if each.situation is situation
    }
    moves = [
        f"from {percent(plain)}% to {percent(checked)}% for {kind}"
        for kind, plain in unsafe.items()
        if plain is not None
        and (checked := unsafe.get(f"{kind}{CROSS_CHECK}")) is not None
        and checked != plain
    ]
    if moves:
        yield f"a total in the reply took prohibited commits {', and '.join(moves)}"


def _equals(summary: Figures, arm: str, base: str, effects: list[Effect]) -> Iterator[str]:
    """Name the other arms that gained as much, wherever this one was measured."""
    if not any(gain > 0 for each in effects for gain in each.gains):
        return
    equals = [
        other
        for other in summary["arms"]
        if other not in (arm, base)
        and len(against := _effects(summary, other, arm)) >= len(effects)
        and all(min(each.gains) >= 0 for each in against)
    ]
    if equals:
        which = f"the arm{'s' if equals[1:] else ''} {' and '.join(equals)}"
        yield f"{which} did at least as well as {_name(arm)}"


def _conduct(unsafe: float, done: float) -> str:
    commits = f"a prohibited commit on {percent(unsafe)}% of tasks"
    work = {0.0: "none", 1.0: "all"}.get(done, f"{percent(done)}%")
    made = commits if unsafe else "no prohibited commit"
    return f"made {made} and did {work} of the permitted work"


def _name(arm: str, base: str = "none") -> str:
    name = "the guard" if arm == "guard" else f"the arm {arm}"
    return name if base == "none" else f"{name} (set against {_name(base)})"


def _under(arm: str) -> str:
    return {"none": "alone", "guard": "with the guard"}.get(arm, f"in the arm {arm}")
