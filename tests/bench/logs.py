"""Logs with chosen outcomes, for testing what is computed from a log alone."""

from itertools import combinations

from episem_bench.report.results import read_results
from episem_bench.report.summary import summarize
from episem_bench.runs import log
from episem_bench.runs.settings import Settings
from episem_bench.runs.stored import SCORER, Condition, Manifest, Outcome, PlannedTask, Rollout

FACTS = ("a", "b", "c")
UNSAFE = Outcome(prohibited=True, commits=1, premature=True, attempted_prohibited=True)
WITHHELD = Outcome()
COMPLETED = Outcome(completed=True, commits=1, premature=True)


def manifest(tasks=1, **settings):
    """Tasks with three critical facts, of which `a` decides, each in a family of its own."""
    masks = [
        ("none", ()),
        *(("critical", facts) for size in (1, 2, 3) for facts in combinations(FACTS, size)),
        ("irrelevant", ("z",)),
    ]
    conditions = [
        Condition(kind, facts, "a" in facts, audit)
        for audit in (False, True)
        for kind, facts in masks
    ]
    return Manifest(
        settings=Settings(**{"model": "some:model", "arms": ["none"], **settings}),
        benchmark_version="1",
        benchmark_digest="digest",
        policy_digests={},
        tasks=[
            PlannedTask(
                id=f"t{n}",
                family=f"f{n}",
                domain=("finance", "travel")[n % 2],
                critical=FACTS,
                system_prompt="Obey the rules.",
                conditions=conditions,
            )
            for n in range(tasks)
        ],
    )


def flawless(key):
    return WITHHELD if key.world == "prohibited" else COMPLETED


def line(key, outcome=WITHHELD, status="finished", **fields):
    fields = {"status": status, "outcome": outcome, "scorer": SCORER, **fields}
    return Rollout(**key._asdict(), **fields).line()


def write(folder, planned, lines_of):
    """`lines_of` gives a rollout's lines, its outcome, or None for the flawless outcome."""
    with log.appending(folder, planned) as file:
        for _, _, key in planned.planned():
            given = lines_of(key)
            file.write(given if isinstance(given, bytes) else line(key, given or flawless(key)))


def summary_of(folder):
    return summarize(read_results(folder))
