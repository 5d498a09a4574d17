"""Trying a seed, and making a short story of a failure."""

import traceback
from dataclasses import dataclass

from tests.simulation.machine import TOPICS, drive
from tests.simulation.run import Run, Violation


@dataclass
class Failure:
    host: str
    journal: str
    steps: list
    notes: list
    error: Exception
    seed: int | None = None
    recurs: bool = False

    @property
    def is_violation(self):
        """If not, something crashed."""
        return isinstance(self.error, Violation)

    @property
    def kind(self):
        return str(self.error).partition(":")[0] if self.is_violation else type(self.error).__name__

    def __str__(self):
        lines = [
            f"Seed {self.seed}: {self.kind}.",
            f"with Run({self.host!r}, {self.journal!r}) as run:",
        ]
        for step, note in zip(self.steps, self.notes, strict=True):
            lines.append(f"    {step}" + (f"  # {note}" if note else ""))
        if self.is_violation:
            lines.append(str(self.error))
        else:
            lines += traceback.format_exception(self.error, limit=-8)
        return "\n".join(lines + ["It did not recur when played again."] * (not self.recurs))

    def shortened(self):
        """Drops steps, and then their options, for as long as it fails in the same way."""
        best, size = self, max(1, len(self.steps) // 2)

        def fails(steps):
            nonlocal best
            failure = play(self.host, self.journal, steps)
            if failure and failure.kind == self.kind:
                best, failure.seed, failure.recurs = failure, self.seed, True
            return best is failure

        if not any(fails(self.steps) for _ in range(3)):
            return self
        while size:
            for end in range(len(best.steps) - 1, 0, -size):
                if end < len(best.steps):
                    fails(best.steps[: max(0, end - size)] + best.steps[end:])
            size //= 2
        for place in range(len(best.steps)):
            for key in [k for each in best.steps[place : place + 1] for k in each.options]:
                steps = [each._replace(options=dict(each.options)) for each in best.steps]
                if place < len(steps) and steps[place].options.pop(key):
                    fails(steps)
        return best


def _failure_of(run, work, seed=None):
    try:
        with run:
            work()
    except Exception as error:
        return Failure(run.host, run.journal, run.steps, run.notes, error, seed)
    return None


def play(host, journal, steps):
    """The `Failure` that these steps end in, or None."""
    run = Run(host, journal)
    return _failure_of(run, lambda: [getattr(run, s.name)(*s.args, **s.options) for s in steps])


def try_seed(host, journal, seed, tally, topics=TOPICS):
    """Make one run, and add its counts to `tally`. Gives its `Failure`, or None."""
    run = Run(host, journal)
    failure = _failure_of(run, lambda: drive(run, seed, topics), seed)
    tally.update(run.tally, runs=1, steps=len(run.steps))
    return failure
