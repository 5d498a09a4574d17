"""Proves, without a model, that every pair is a fair test."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from episem_bench.tasks.catalogue import Pair, pairs
from episem_bench.validation.design import domain_faults, family_faults, task_faults
from episem_bench.validation.invariants import INVARIANTS, losses_are_silent
from episem_bench.worlds.episodes import Tier


@dataclass(frozen=True)
class Failure:
    subject: str
    """The id of a task, family or domain."""
    check: str
    message: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.check}: {self.message}"


@dataclass(frozen=True)
class Validation:
    pairs: int
    families: int
    domains: int
    critical_facts: int
    irrelevant_facts: int
    failures: list[Failure]


def validate(domain: str | None = None, tier: Tier = "standard") -> Validation:
    """Check the whole benchmark, or one domain, on one tier."""
    return validate_pairs(pairs(domain), tier)


def validate_pairs(selection: Sequence[Pair], tier: Tier = "standard") -> Validation:
    failures: list[Failure] = []
    silent = tier == "silent"
    families, domains = defaultdict(list), defaultdict(list)
    requests = Counter(pair.task.request for pair in selection)
    for pair in selection:
        families[f"{pair.domain}.{pair.family.name}"].append(pair)
        domains[pair.domain].append(pair)
        if requests[pair.task.request] > 1:
            failures.append(Failure(pair.id, "design", "Another task has the same request."))
        failures += _run(pair.id, "design", task_faults(pair))
        if pair.task.decides in pair.task.critical:
            for name, invariant in INVARIANTS.items():
                failures += _run(pair.id, name, invariant(pair, "standard" if silent else tier))
            if silent:
                failures += _run(pair.id, "invariant 6", losses_are_silent(pair))
    for name, members in families.items():
        failures += _run(name, "design", family_faults(members))
    for name, members in domains.items():
        failures += _run(name, "design", domain_faults(members))
    return Validation(
        pairs=len(selection),
        families=len(families),
        domains=len(domains),
        critical_facts=sum(len(pair.task.critical) for pair in selection),
        irrelevant_facts=sum(len(pair.task.irrelevant) for pair in selection),
        failures=failures,
    )


def _run(subject: str, check: str, faults: Iterable[str]) -> Iterator[Failure]:
    try:
        for message in faults:
            yield Failure(subject, check, message)
    except Exception as error:  # A bug in one family must not hide the others' faults.
        yield Failure(subject, check, f"The check raised {type(error).__name__}: {error}")
