"""Run the simulation for as long as asked: `python -m tests.simulation --minutes 60`."""

import os
import random
import time
from collections import Counter
from itertools import count, product
from typing import Annotated

import typer

from tests.simulation.machine import TOPICS
from tests.simulation.run import JOURNALS
from tests.simulation.search import try_seed
from tests.simulation.workers import HOSTS

_COLUMNS = {
    "runs": "Runs",
    "steps": "Steps",
    "faults": "Faults",
    "ran": "Ran",
    "withheld": "Withheld",
    "paused": "Paused",
    "owed": "Owed",
}


def _choices(known):
    def check(given):
        for name in set(given or ()) - set(known):
            raise typer.BadParameter(f"{name!r} is not one of {', '.join(known)}")
        return given

    return typer.Option(callback=check, help=f"{', '.join(known)}. By default, all.")


def main(
    minutes: float = 0,
    seconds: float = 0,
    seed: Annotated[int | None, typer.Option(help="The first seed. By default, any.")] = None,
    host: Annotated[list[str] | None, _choices(HOSTS)] = None,
    journal: Annotated[list[str] | None, _choices(JOURNALS)] = None,
    topic: Annotated[list[str] | None, _choices(TOPICS)] = None,
    keep_going: Annotated[bool, typer.Option(help="Go on after a failure.")] = False,
):
    """Hold real guards to the model, for a minute by default. Exits with 1 on a failure."""
    journals = journal or JOURNALS
    if "postgres" in journals and not os.environ.get("EPISEM_TEST_POSTGRES"):
        raise typer.BadParameter("set EPISEM_TEST_POSTGRES, or give --journal memory or sqlite")
    first = random.randrange(10**6) if seed is None else seed
    tallies = {pair: Counter() for pair in product(host or HOSTS, journals)}
    print(f"The first seed is {first}.", flush=True)
    began = time.monotonic()
    until, failures = began + (60 * minutes + seconds or 60), 0
    for number, pair in ((number, pair) for number in count(first) for pair in tallies):
        if failure := try_seed(*pair, number, tallies[pair], topic or TOPICS):
            failures += 1
            print(failure.shortened(), flush=True)
        if (failure and not keep_going) or time.monotonic() > until:
            break
    _print_table(tallies)
    print(f"{time.monotonic() - began:,.0f} s, of which {time.process_time():,.0f} s of CPU.")
    print(f"Runs that failed: {failures}." if failures else "Nothing was found.")
    raise typer.Exit(1 if failures else 0)


def _print_table(tallies):
    print(f"{'Host':10}{'Journal':10}" + "".join(f"{title:>10}" for title in _COLUMNS.values()))
    for (host, journal), tally in [
        *tallies.items(),
        (("all", ""), sum(tallies.values(), Counter())),
    ]:
        print(f"{host:10}{journal:10}" + "".join(f"{tally[key]:10,}" for key in _COLUMNS))


if __name__ == "__main__":
    typer.run(main)
