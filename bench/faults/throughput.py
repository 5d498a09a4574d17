"""Commits per second on a journal alone: hold, read, intent, outcome, release, in one thread."""

import argparse
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from uuid import uuid4

from episem_guard import Ledger, Policy
from episem_guard.journal.base import Entry
from episem_guard.journal.opening import open_journal
from episem_guard.journal.receipt import Inputs, PolicyStamp, Receipt

POLICY = "{version: 1, name: throughput, commits: {pay: {rules: {positive: args.amount > 0}}}}"


def measure(url: str | None, commits: int) -> str:
    policy, now, args = Policy.parse(POLICY), datetime.now(UTC), {"amount": 1}
    receipt = Receipt(
        **dict(policy.decide("pay", args, Ledger())),
        id="",
        thread_id=None,
        call_id="call",
        at=now,
        tool="pay",
        args=args,
        policy=PolicyStamp(name=policy.name, digest=policy.digest),
        outcome="in_doubt",
        mode="enforce",
        inputs=Inputs(now=now, history={}),
    )
    with closing(open_journal(url)) as journal:
        started, processor = time.perf_counter(), time.process_time()
        for _ in range(commits):
            name = uuid4().hex
            hold = journal.try_hold([name])
            journal.recall(name)
            hold.changes(name, 0, 300)
            hold.history(name, ["pay"])
            hold.begin(Entry(receipt.model_copy(update={"id": name}), POLICY, name))
            hold.finish("executed", {"content": "paid"})
            hold.release()
        rate = commits / (time.perf_counter() - started)
        cost = (time.process_time() - processor) / commits * 1000
    return f"{rate:8,.0f} commits/s {cost:6.2f} ms of this process's CPU each"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="A database to fill with receipts.")
    parser.add_argument("--commits", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        urls = {"memory": None, "sqlite": f"sqlite:///{folder}/receipts.db"}
        for name, url in (
            urls | ({"postgres": options.postgres} if options.postgres else {})
        ).items():
            print(f"{name:9}{measure(url, options.commits)}")
