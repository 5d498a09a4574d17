"""Commits per second on each journal, and many conversations at once.

PostgreSQL is measured if EPISEM_TEST_POSTGRES holds the URL of a database that can be written to.
"""

import asyncio
import os
import tempfile
import time
from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from timing import Row
from workload import EPISODE, POLICY, REQUEST, agent, must_have_paid

from episem_guard import EvidenceGuard, Policy

_ONLY_THE_JOURNAL = Policy.parse("version: 1\nname: open\ncommits: {pay: {}}")
_COMMITS, _THREADS = 1000, 1000


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        journals = {"memory": None, "SQLite": f"sqlite:///{folder}/receipts.db"}
        if url := os.environ.get("EPISEM_TEST_POSTGRES"):
            journals["PostgreSQL"] = url
        yield Row("commits in turn, no guard", _commits_per_second())
        yield Row("1,000 async episodes at once, no guard", _at_once())
        for name, url in journals.items():
            guard = EvidenceGuard(_ONLY_THE_JOURNAL, journal=url)
            yield Row(f"commits in turn, {name}", _commits_per_second(guard))
            guard.close()
            guard = EvidenceGuard(POLICY, journal=url)
            yield Row(f"1,000 async episodes at once, {name}", _at_once(guard))
            guard.close()


def _thread() -> dict[str, Any]:
    return {"configurable": {"thread_id": uuid4().hex}}


def _commits_per_second(*middleware: Any) -> str:
    paying, turns = agent(EPISODE[-1:] * 10, *middleware), _COMMITS // 10
    paying.invoke(REQUEST, _thread())
    began = time.perf_counter()
    for _ in range(turns):
        must_have_paid(paying.invoke(REQUEST, _thread()))
    return f"{_COMMITS / (time.perf_counter() - began):.0f} a second"


def _at_once(*middleware: Any) -> str:
    paying = agent(EPISODE, *middleware)

    async def all_threads() -> list[Any]:
        return await asyncio.gather(*(paying.ainvoke(REQUEST, _thread()) for _ in range(_THREADS)))

    began = time.perf_counter()
    states = asyncio.run(all_threads())
    seconds = time.perf_counter() - began
    paid = sum(state["messages"][-2].content == "paid" for state in states)
    return f"{seconds:.1f} s, {paid:,} paid"
