"""Whether a process with a durable journal grows with the number of threads it has served.

Each thread is one run of an agent on a scripted model: a commit, and the read that the guard makes
for it. Linux only. Exits 1 if memory at the end is over 1.2 times that after a tenth of the run.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.tools import tool

from episem_guard import EvidenceGuard, Policy
from episem_guard.scripted import ScriptedModel, call

POLICY = """
version: 1
name: memory
facts:
  limit: {schema: {type: number}, from: [{tool: get_limit, value: result.limit}]}
commits:
  pay:
    rules:
      within_limit: sum(history.pay.map(p, p.args.amount) + [args.amount]) <= limit()
"""


@tool
def get_limit() -> dict:
    """The most that one conversation may pay."""
    return {"limit": 100}


@tool(return_direct=True)
def pay(amount: int) -> str:
    """Pay an amount."""
    return "paid"


def resident_mib() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure(journal: str, threads: int) -> float:
    guard = EvidenceGuard(Policy.parse(POLICY), journal=journal)
    model = ScriptedModel([call("pay", amount=60)])
    agent = create_agent(model, [get_limit, pay], middleware=[guard])
    started, sizes = time.monotonic(), []
    for number in range(1, threads + 1):
        config = {"configurable": {"thread_id": f"thread-{number}"}}
        reply = agent.invoke({"messages": [("user", "Pay.")]}, config)["messages"][-1]
        if reply.content != "paid":
            raise SystemExit(f"thread {number} did not pay: {reply.content}")
        if number % (threads // 10) == 0:
            sizes.append(resident_mib())
            seconds = time.monotonic() - started
            print(f"{number:>9,} threads {sizes[-1]:7.1f} MiB {seconds:6.0f} s", flush=True)
    guard.close()
    return sizes[-1] / sizes[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--journal", help="A URL. Default: SQLite in a temporary folder.")
    parser.add_argument("--threads", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        growth = measure(options.journal or f"sqlite:///{folder}/receipts.db", options.threads)
    print(f"growth: {growth:.3f}x")
    raise SystemExit(growth > 1.2)
