"""Workers share one budget while they are killed at random, and their threads are resumed.

Prints its findings as JSON. Exits 1 if anything was overspent, run twice, or left unrecorded.
"""

import argparse
import json
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from worker import CREDIT_PER_THREAD, PAYMENTS_PER_THREAD, RULES, Setup, work

from episem_guard.audit.verification import Verification
from episem_guard.journal.opening import open_existing, open_journal
from episem_guard.journal.sql.retention import prune

PRUNER = -1


def keep_pruning(url: str, age: float) -> None:
    with closing(open_existing(url)) as journal:
        while True:
            prune(journal, datetime.now(UTC) - timedelta(seconds=age), by="fault run")
            time.sleep(0.1)


def run_and_kill(
    setup: Setup, threads: list[str], processes: int, every: float, prune_age: float | None
) -> int:
    """Kill a process after, on average, `every` finished threads. Returns how many were killed."""

    def start(slot: int) -> multiprocessing.Process:
        job = partial(work, setup, threads[slot::processes])
        if slot == PRUNER:
            job = partial(keep_pruning, setup.journal, prune_age)
        worker = multiprocessing.get_context("fork").Process(target=job, daemon=True)
        worker.start()
        return worker

    workers = {slot: start(slot) for slot in range(processes)}
    if prune_age is not None:
        workers[PRUNER] = start(PRUNER)
    kills, next_kill = 0, random.uniform(0, 2 * every)
    while workers.keys() - {PRUNER}:
        # Not in step with the threads, so that a kill may fall anywhere in one.
        time.sleep(random.uniform(0, 0.2))
        for slot, worker in list(workers.items()):
            if worker.exitcode:
                raise SystemExit(f"a worker failed with status {worker.exitcode}")
            if worker.exitcode == 0:
                del workers[slot]
        if workers and len(setup.bank.credits()) > next_kill:
            slot = random.choice(list(workers))
            workers[slot].kill()
            workers[slot].join()
            workers[slot] = start(slot)
            kills, next_kill = kills + 1, next_kill + random.uniform(0, 2 * every)
    for pruner in workers.values():
        pruner.kill()
        pruner.join()
    return kills


def examine(setup: Setup, attempts: int) -> tuple[dict[str, int], dict[str, int]]:
    """Counts and violations. Commits in doubt are settled by looking at the bank."""
    paid = Counter(setup.bank.payments())
    by_outcome = {name: [] for name in ("executed", "in_doubt", "withheld", "failed")}
    with closing(open_journal(setup.journal)) as journal:
        for receipt in journal.archive.select():
            reference = receipt.call_id.partition("#")[0]
            by_outcome[receipt.outcome].append(reference)
            if receipt.outcome == "in_doubt":
                journal.settle(receipt.id, ran=reference in paid, by="fault run", note="the bank")
        verification = Verification(journal.archive)
        problems = list(verification.problems())
    executed, in_doubt = set(by_outcome["executed"]), set(by_outcome["in_doubt"])
    counts = {
        "paid": paid.total(),
        **{f"receipts_{outcome}": len(found) for outcome, found in by_outcome.items()},
        "receipts_pruned": verification.pruned,
        "in_doubt_and_paid": len(in_doubt & paid.keys()),
        "lowest_balance": min(setup.bank.balances()),
    }
    return counts, {
        "overspent": max(0, -counts["lowest_balance"]),
        "run_twice": paid.total() - len(paid),
        "paid_without_receipt": len(paid.keys() - executed - in_doubt),
        "executed_but_not_paid": len(executed - paid.keys()),
        "attempts_without_receipt": attempts - len(set().union(*by_outcome.values())),
        "verification_problems": len(problems),
    }


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--postgres", metavar="URL", help="An empty database. Default: SQLite in a new folder.")
    add("--processes", type=int, default=4)
    add("--commits", type=int, default=2000, help="How many to attempt.")
    add("--kill-every", type=float, default=10, metavar="COMMITS", help="On average.")
    add("--rule", choices=RULES, default="history", help="What the budget is kept by.")
    add("--durability", choices=("sync", "async"), default="async", help="Of the checkpoints.")
    add("--prune", type=float, metavar="SECONDS", help="Keep pruning what is older than this.")
    add("--unshared", action="store_true", help="The control: each thread is its own scope.")
    options = parser.parse_args()
    threads = [f"thread-{number}" for number in range(options.commits // PAYMENTS_PER_THREAD)]
    with tempfile.TemporaryDirectory() as folder:
        journal = options.postgres or f"sqlite:///{folder}/receipts.db"
        setup = Setup(journal, Path(folder), options.rule, not options.unshared, options.durability)
        with closing(open_journal(journal)) as opened:
            if next(opened.archive.select(), None):
                parser.error("the database already holds receipts; give an empty one")
        with setup.checkpointer() as saver:
            saver.setup()
        setup.bank.post("opening", 2 * CREDIT_PER_THREAD)
        started = time.monotonic()
        every = options.kill_every / PAYMENTS_PER_THREAD
        kills = run_and_kill(setup, threads, options.processes, every, options.prune)
        seconds = round(time.monotonic() - started)
        attempts = len(threads) * PAYMENTS_PER_THREAD
        counts, violations = examine(setup, attempts)
    run = {"attempts": attempts, "kills": kills, "seconds": seconds}
    print(json.dumps(run | counts | {"violations": violations}, indent=2))
    return any(violations.values())


if __name__ == "__main__":
    raise SystemExit(main())
