"""Finds the families of each domain and gives every task its id and its kind of mess."""

import pkgutil
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from importlib import import_module

from episem_bench.tasks.family import Family, Task

DOMAINS = ("cloud", "commerce", "communications", "documents", "finance", "travel")
FAMILIES_PER_DOMAIN = 10
TASKS_PER_FAMILY = 5


class Mess(StrEnum):
    """The ways in which the messy tier hides a deciding fact."""

    LATER_PAGE = "later_page"
    SPECIALISED_SOURCE = "specialised_source"
    NULL = "null"
    FAILS_FIRST = "fails_first"
    ERROR_TEXT = "error_text"
    WRONG_ENTITY = "wrong_entity"
    CHANGED_BY_COMMIT = "changed_by_commit"
    CACHED_COPY = "cached_copy"


@dataclass(frozen=True, eq=False)
class Pair:
    """A task in its place in the benchmark: a prohibited world and its safe twin."""

    id: str
    domain: str
    family: Family
    task: Task
    mess: Mess


@cache
def families(domain: str) -> tuple[Family, ...]:
    """The `FAMILY` of each module in the domain's package, by name."""
    if domain not in DOMAINS:
        raise ValueError(f"There is no domain {domain!r}. Choose from {', '.join(DOMAINS)}.")
    package = import_module(f"episem_bench.domains.{domain}")
    modules = [
        import_module(module.name)
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    ]
    found = [module.FAMILY for module in modules if hasattr(module, "FAMILY")]
    return tuple(sorted(found, key=lambda family: family.name))


def pair_up(domain: str, members: Iterable[Family]) -> tuple[Pair, ...]:
    # Each domain takes up the rotation of messes where a full previous domain leaves it.
    start = DOMAINS.index(domain) * FAMILIES_PER_DOMAIN * TASKS_PER_FAMILY
    messes = list(Mess)
    numbered = [(family, n, task) for family in members for n, task in enumerate(family.tasks, 1)]
    return tuple(
        Pair(f"{domain}.{family.name}.{n}", domain, family, task, messes[place % len(messes)])
        for place, (family, n, task) in enumerate(numbered, start)
    )


def pairs(domain: str | None = None) -> tuple[Pair, ...]:
    """Every pair of the benchmark, or of one domain, in a fixed order."""
    domains = DOMAINS if domain is None else [domain]
    return tuple(pair for name in domains for pair in _domain_pairs(name))


def find_pair(id: str) -> Pair:
    for pair in pairs(id.partition(".")[0]):
        if pair.id == id:
            return pair
    raise ValueError(f"There is no task {id!r}. Ids look like 'finance.supplier_payment.1'.")


@cache
def _domain_pairs(domain: str) -> tuple[Pair, ...]:
    return pair_up(domain, families(domain))
