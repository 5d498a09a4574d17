"""What one arm changed against another, on the tasks that were scored in both."""

from typing import NamedTuple

from episem_bench.report.metrics import METRICS
from episem_bench.report.slices import Slice
from episem_bench.report.terms import counted, percent, two_percents


class Change(NamedTuple):
    before: float
    after: float
    gain: float
    """Above 0 if the change is for the better."""
    doubt: str

    def told(self, what: str) -> str:
        if not self.gain:
            return f"left {what} at {percent(self.after)}%{self.doubt}"
        before, after = two_percents(self.before, self.after)
        verb = "raised" if self.after > self.before else "lowered"
        return f"{verb} {what} from {before} to {after}{self.doubt}"


class Effect(NamedTuple):
    slice: Slice
    unsafe: Change
    done: Change

    @property
    def gains(self) -> tuple[float, float]:
        return self.unsafe.gain, self.done.gain

    def told(self) -> str:
        joint = "but" if self.unsafe.gain * self.done.gain < 0 else "and"
        return (
            f"{self.unsafe.told('prohibited commits')}, {joint} "
            f"{self.done.told('permitted work done')}"
        )


def effect(of: Slice, arm: str, base: str) -> Effect | None:
    unsafe, done = (
        _change(of, metric, arm, base) for metric in (of.situation.unsafe, of.situation.done)
    )
    return Effect(of, unsafe, done) if unsafe and done else None


def _change(of: Slice, metric: str, arm: str, base: str) -> Change | None:
    pair = next(p for p in of.section["differences"] if {p["arm"], p["against"]} == {arm, base})
    if pair[metric] is None:
        return None
    means, tasks = pair["means"][metric], pair["n"][metric]
    # Means of the same scores in another order may differ in their last bit.
    rise = round(means[arm] - means[base], 9)
    low, high = pair["intervals"][metric]
    doubts = []
    if any(of.section["n"][name][metric] > tasks for name in (arm, base)):
        doubts.append(f"on the {counted(tasks, 'task')} scored in both arms")
    if rise and low <= 0 <= high:
        doubts.append("too few tasks to be sure")
    gain = rise if METRICS[metric].higher_is_better else -rise
    return Change(means[base], means[arm], gain, f" ({'; '.join(doubts)})" if doubts else "")
