"""What a journal costs: as a budget fills, over memory, in a crowd, and on a slow disk.

PostgreSQL is measured if EPISEM_TEST_POSTGRES holds the URL of a server, in a schema that is then
dropped. Run alone, it prints its rows: `python bench/speed/journals.py [PART...]`.
"""

import asyncio
import gc
import multiprocessing
import os
import sqlite3
import sys
import tempfile
import threading
import time
import tracemalloc
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import uuid4

import psycopg
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from sqlalchemy import make_url
from timing import Row, compare
from workload import (
    EPISODE,
    POLICY,
    REQUEST,
    agent,
    get_account,
    get_invoice,
    get_policy,
    must_have_paid,
    pay,
)

from episem_guard import EvidenceGuard, Guard, Policy
from episem_guard.api import rulebook_of
from episem_guard.journal.base import Claim, Entry
from episem_guard.journal.in_memory import MemoryJournal
from episem_guard.journal.opening import MEMORY
from episem_guard.scripted import ScriptedModel

BUDGET = Policy.parse("""
version: 1
name: budget
commits:
  pay:
    scope: context.org
    history_window: 24h
    rules:
      within_budget: sum(history.pay.map(p, p.args.amount) + [args.amount]) <= 1e12
""")
KINDS = ["memory", "SQLite", *["PostgreSQL"] * bool(os.environ.get("EPISEM_TEST_POSTGRES"))]
_FEW, _MANY, _SAMPLE = 100, 10_000, 100
_WORKERS, _COMMITS_EACH = 16, 25
_EPISODES, _TOOL_SECONDS = 1000, 0.2


def measure() -> Iterator[Row]:
    yield from growth()
    yield from expired()
    yield from overhead()
    yield from crowd()
    yield from slow_disk()


@contextmanager
def empty_journal(kind: str) -> Iterator[str]:
    if kind == "PostgreSQL":
        server, schema = os.environ["EPISEM_TEST_POSTGRES"], f"speed_{uuid4().hex}"
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
            try:
                url = make_url(server).update_query_dict({"options": f"-csearch_path={schema}"})
                yield url.render_as_string(hide_password=False)
            finally:
                connection.execute(f"DROP SCHEMA {schema} CASCADE")
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield f"sqlite:///{folder}/receipts.db" if kind == "SQLite" else MEMORY


def payer(stack: ExitStack, url: str, policy: Policy = BUDGET) -> Callable[..., None]:
    """Makes one payment in a new thread, by default in a budget of its own."""
    guard = stack.enter_context(closing(EvidenceGuard(policy, journal=url)))
    paying = agent(EPISODE[-1:], guard)
    return lambda org=None: must_have_paid(
        paying.invoke(REQUEST, _new_thread(), context={"org": org or uuid4().hex})
    )


def growth() -> Iterator[Row]:
    """One more commit in a budget that holds 10,000, against one that holds 100."""
    for kind in KINDS:
        with ExitStack() as stack:
            url = stack.enter_context(empty_journal(kind))
            commit = payer(stack, url)
            for _ in range(_FEW):
                commit("full")
            few = _bytes_a_commit(url, partial(commit, "full"))
            for _ in range(_MANY - _FEW - _SAMPLE):
                commit("full")
            many = _bytes_a_commit(url, partial(commit, "full"))
            name = f"{kind}, a commit in a budget of 10,000 against 100"
            yield Row(f"{name}: bytes", f"{many:,.0f} against {few:,.0f}", many / few, 1.3)
            for _ in range(_FEW):
                commit("new")
            full, new = partial(commit, "full"), partial(commit, "new")
            yield compare(f"{name}: time", full, new, rounds=40, goal=4)


def _bytes_a_commit(url: str, commit: Callable[[], None]) -> float:
    """What the journal's tables and indexes, or else the whole process, keep for each."""
    if url == MEMORY:
        tracemalloc.start()
    try:
        before = _size(url)
        for _ in range(_SAMPLE):
            commit()
        return (_size(url) - before) / _SAMPLE
    finally:
        tracemalloc.stop()


def _size(url: str) -> int:
    if url == MEMORY:
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(database.execute(query).fetchall()[0][0])
    with psycopg.connect(url, autocommit=True) as database:
        tables = (
            "FROM pg_class WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'"
        )
        # Without dead rows, whose number depends on when the server last vacuumed.
        for (table,) in database.execute(f"SELECT relname {tables}").fetchall():
            database.execute(f"VACUUM FULL {table}")
        query = f"SELECT sum(pg_total_relation_size(oid)) {tables}"
        return int(database.execute(query).fetchall()[0][0])


def expired() -> Iterator[Row]:
    """The memory journal alone, since an agent would take minutes to fill it."""
    with closing(EvidenceGuard(BUDGET, journal=MEMORY)) as guard:
        agent(EPISODE[-1:], guard).invoke(REQUEST, context={"org": "any"})
        (receipt,) = guard.receipts()
    journal, rulebook = MemoryJournal(), rulebook_of(BUDGET)

    def commit(scope: str) -> None:
        hold = journal.claim(
            Claim([scope], rulebook, rulebook.commits["pay"], scope, None, {scope: 0})
        )
        old = receipt.model_copy(update={"id": uuid4().hex, "at": receipt.at - timedelta(days=2)})
        hold.begin(Entry(old, rulebook.text))
        hold.finish("executed", None)

    for _ in range(100_000):
        commit("old")
    name = "memory, the journal's part of a commit after 100,000 expired ones against few"
    yield compare(
        name, partial(commit, "old"), partial(commit, "new"), rounds=40, calls=10, goal=1.5
    )


def overhead() -> Iterator[Row]:
    for kind in KINDS[1:]:
        with ExitStack() as stack:
            durable, memory = (
                payer(stack, stack.enter_context(empty_journal(kind))),
                payer(stack, MEMORY),
            )
            yield compare(f"a commit, {kind} against memory", durable, memory, rounds=40, calls=10)


def crowd() -> Iterator[Row]:
    bare = _all_at_once()
    for kind in KINDS:
        with empty_journal(kind) as url, closing(EvidenceGuard(POLICY, journal=url)) as guard:
            guarded = _all_at_once(guard)
        yield Row(
            f"1,000 async episodes with 200 ms tools, {kind} against no guard",
            f"{guarded:.1f} s against {bare:.1f} s",
            guarded / bare,
            2 if kind == "PostgreSQL" else None,
        )


def _all_at_once(*middleware: Any) -> float:
    tools = [_slow(tool) for tool in (get_invoice, get_account, get_policy, pay)]
    paying = create_agent(ScriptedModel(EPISODE), tools, middleware=middleware)

    async def run() -> list[Any]:
        return await asyncio.gather(
            *(paying.ainvoke(REQUEST, _new_thread()) for _ in range(_EPISODES))
        )

    began = time.perf_counter()
    states = asyncio.run(run())
    seconds = time.perf_counter() - began
    for state in states:
        must_have_paid(state)
    return seconds


def slow_disk() -> Iterator[Row]:
    """Workers in separate scopes, where a flush takes 100 ms. Setting that needs a superuser.

    It slows the server's other clients too. The ratio is of the time for a commit.
    """
    if "PostgreSQL" not in KINDS:
        return
    with empty_journal("PostgreSQL") as plain:
        url = make_url(plain)
        options = f"{url.query['options']} -ccommit_delay=100000 -ccommit_siblings=0"
        slow = url.update_query_dict({"options": options}).render_as_string(hide_password=False)
        alone = _rate([_commit_in_own_scope(slow, threading.Barrier(1))])
        if alone > 10:
            raise SystemExit("the server does not wait for its disk; turn fsync on")
        fork = multiprocessing.get_context("fork")
        pools = {
            "processes": partial(ProcessPoolExecutor, mp_context=fork),
            "threads": ThreadPoolExecutor,
        }
        for kind, pool in pools.items():
            with fork.Manager() as manager, pool(_WORKERS) as workers:
                start = [manager.Barrier(_WORKERS)] * _WORKERS
                rate = _rate(list(workers.map(partial(_commit_in_own_scope, slow), start)))
            yield Row(
                f"PostgreSQL with a 100 ms flush, {_WORKERS} {kind} against one",
                f"{rate:.1f} commits a second against {alone:.1f}",
                alone / rate,
                1 / 8,
            )


def _commit_in_own_scope(url: str, start: Any) -> tuple[float, float]:
    """When it began and ended."""

    def pay(amount: int) -> str:
        """Pay an amount."""
        return "paid"

    with closing(Guard(BUDGET, tools=[pay], journal=url)) as guard:
        chat = guard.conversation(uuid4().hex, context={"org": uuid4().hex})
        outcomes = [chat.call("pay", {"amount": 1})]
        start.wait(120)
        began = time.monotonic()
        outcomes += [chat.call("pay", {"amount": 1}) for _ in range(_COMMITS_EACH)]
        ended = time.monotonic()
    assert all(outcome.status == "ran" for outcome in outcomes), outcomes
    return began, ended


def _rate(spans: list[tuple[float, float]]) -> float:
    began, ended = zip(*spans, strict=True)
    return len(spans) * _COMMITS_EACH / (max(ended) - min(began))


def _slow(tool: Any) -> StructuredTool:
    async def wait_and_run(**args: Any) -> Any:
        await asyncio.sleep(_TOOL_SECONDS)
        return tool.func(**args)

    return StructuredTool.from_function(
        None, wait_and_run, tool.name, tool.description, args_schema=tool.args_schema
    )


def _new_thread() -> dict[str, Any]:
    return {"configurable": {"thread_id": uuid4().hex}}


if __name__ == "__main__":
    parts = {"growth": growth, "expired": expired, "overhead": overhead, "crowd": crowd}
    parts["slow_disk"] = slow_disk
    for part in sys.argv[1:] or parts:
        for row in parts[part]():
            print(f"{row.name}: {row.figures}, {row.ratio:.2f}{'' if row.is_met else ' MISSED'}")
